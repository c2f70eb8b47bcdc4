"""Find one recording in two places: under two labels, or in both training and test."""

import hashlib
import logging
import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.corpora.manifest import index_names
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.files import signature
from acoustic_plda.data.steps import as_vectors
from acoustic_plda.errors import some
from acoustic_plda.levels import Level

log = logging.getLogger(__name__)

_SAMPLE_BYTES = 4096
_SAMPLE_FRAMES = 1024
_SAMPLE_VALUES = 8


def _hash_of(path: str, *, whole: bool) -> Hashable:
    """Of a file's bytes, or just of some from its middle. One that cannot be read is like no other."""
    with suppress(OSError), open(path if os.path.isfile(path) else "", "rb") as file:
        if whole:
            return hashlib.file_digest(file, "sha1").digest()
        file.seek(os.fstat(file.fileno()).st_size // 2)
        return hashlib.sha1(file.read(_SAMPLE_BYTES)).digest()
    return path


def _alike(groups: Iterable[list[str]], key: Callable[[str], Hashable]) -> list[list[str]]:
    """Each group divided by ``key``, without the paths that are then alone."""
    divided = []
    for group in groups:
        by_key: dict[Hashable, list[str]] = {}
        for path in group:
            by_key.setdefault(key(path), []).append(path)
        divided += [paths for paths in by_key.values() if len(paths) > 1]
    return divided


def file_ids(paths: Array) -> Array:
    """(rows,): equal numbers for files with the same bytes. Few files are read whole."""
    distinct, ids = index_names(paths)
    copies = _alike([list(distinct)], lambda path: signature(path).size)
    copies = _alike(copies, lambda path: _hash_of(path, whole=False))
    copies = _alike(copies, lambda path: _hash_of(path, whole=True))
    index_of = {path: index for index, path in enumerate(distinct)}
    first_copy = np.arange(len(distinct))
    for group in copies:
        first_copy[[index_of[path] for path in group]] = index_of[group[0]]
    return first_copy[ids]


def _hash_rows(values: Array) -> Array:
    """(rows,) 64-bit hashes of the bits of (rows, values). Whole numbers wrap around, and so sum alike in any order."""
    words = np.ascontiguousarray(values).view(np.uint32)
    factors = np.random.default_rng(0).integers(2**63, size=words.shape[1], dtype=np.uint64) * 2 + 1
    return words @ factors


def content_ids(data: Dataset) -> Array:
    """(rows,): equal numbers for the same segment of the same audio, or the same vector. The rows must be ok."""
    rows = data.rows
    if data.is_audio:
        spans = np.column_stack([file_ids(rows.path), np.nan_to_num(rows.start), np.nan_to_num(rows.end), rows.channel])
        return np.unique(spans, axis=0, return_inverse=True)[1].ravel()
    if data.level is Level.FRAMES:
        recordings = (frames for part in data.parts() for frames in part.load())
        return np.concatenate([_hash_rows(frames[:_SAMPLE_FRAMES].reshape(1, -1)) for frames in recordings])
    # The first few values tell most vectors apart. Only the others are read whole.
    hashes = _hash_vectors(data, slice(_SAMPLE_VALUES))
    if len(alike := np.flatnonzero(np.isin(hashes, _repeated(hashes)))):
        hashes[alike] = _hash_vectors(data[alike], slice(None))
    return hashes


def _hash_vectors(data: Dataset, columns: slice) -> Array:
    return np.concatenate([_hash_rows(as_vectors(part.load())[:, columns]) for part in data.parts()])


def _repeated(values: Array) -> Array:
    ordered = np.sort(values)
    return ordered[1:][ordered[1:] == ordered[:-1]]


def _usable_originals(data: Dataset) -> tuple[Dataset, Array]:
    mask = data.rows.ok & data.rows.originals
    return data if mask.all() else data[mask], mask


def warn_of_two_labels(data: Dataset) -> None:
    data, _ = _usable_originals(data)
    contents, rows = content_ids(data), data.rows
    alike = np.flatnonzero(np.isin(contents, _repeated(contents)))
    order = alike[np.argsort(contents[alike], kind="stable")]
    repeats = np.flatnonzero(contents[order[1:]] == contents[order[:-1]])
    first, second = order[repeats], order[repeats + 1]
    differ = rows.label[first] != rows.label[second]
    if differ.any():
        pairs = [
            f"{rows.id[one]} ({rows.label[one]}) = {rows.id[other]} ({rows.label[other]})"
            for one, other in zip(first[differ], second[differ], strict=True)
        ]
        log.warning(
            "%d inputs are listed again under another label; keep the right one: %s", len(pairs), some(pairs, 3)
        )


def warn_of_overlap(data: Dataset, divisions: Sequence[tuple[Array, Array]]) -> bool:
    """Name the test rows that repeat a training row. A division is a mask of each side. Returns whether any do."""
    usable, mask = _usable_originals(data)
    if not len(usable):
        return False
    contents = content_ids(usable)
    repeated = np.zeros(len(usable), bool)
    for training, test in divisions:
        repeated |= test[mask] & np.isin(contents, contents[training[mask]])
    if repeated.any():
        names = usable.rows.id[repeated]
        log.warning(
            "%d recordings are on both sides, in training and in test, so the results are optimistic: %s",
            len(names),
            some(names, 3),
        )
    return bool(repeated.any())
