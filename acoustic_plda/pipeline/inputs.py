"""Turn the DATA arguments of a command into one dataset."""

import logging
import os
import zlib
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from acoustic_plda.corpora.folders import printable, read_folder
from acoustic_plda.corpora.layouts import read_layout
from acoustic_plda.corpora.lists import is_list, read_list
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.errors import ApldaError, UsageError, suggest
from acoustic_plda.pipeline.artifacts import load_dataset
from acoustic_plda.pipeline.dataset import Dataset
from acoustic_plda.pipeline.outside import READERS, vector_dataset
from acoustic_plda.store.container import digest, is_artifact
from acoustic_plda.store.vector_files import read_labels, read_vector_table

log = logging.getLogger(__name__)

LIST_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".jsonl", ".ndjson", ".lst", ".list")


def _holds_vectors(path: Path) -> bool:
    if path.suffix.lower() in LIST_SUFFIXES and path.is_file():
        return not is_list(path)
    return path.suffix.lower() in READERS and path.is_file()


def _read_folder(path: Path, labels: str, classes: Collection[str] | None) -> Manifest:
    if labels == "auto" and (corpus := read_layout(path)) is not None:
        return corpus
    rows = read_folder(path)
    if labels == "none" or (labels == "auto" and classes is not None and set(classes).isdisjoint(rows.label)):
        return Manifest.of(rows.id, path=rows.path)
    return rows


def choose_split(data: Dataset, asked: str | None, default: str) -> Dataset:
    """The rows of one split. Unless one is asked for, data that has no ``default`` split is taken whole."""
    split, present = (asked or default).lower(), set(data.rows.split.tolist())
    if split == "all" or (not asked and split not in present) or present == {split}:
        return data
    if split not in present:
        raise UsageError(f"{data.source} has no split {asked}; {suggest(split, [*sorted(present - {''}), 'all'])}")
    chosen = data.rows.split == split
    log.info("using the %d rows of the split %s; --split all takes all %d", chosen.sum(), split, len(chosen))
    return data.subset(chosen) if data.fingerprint else data[chosen]


def open_data(arguments: Sequence[str], *, labels: str = "auto", classes: Collection[str] | None = None) -> Dataset:
    """``labels`` says whether folder names are labels: ``auto`` takes them unless none is among ``classes``.

    For vectors it may instead name a file of labels.
    """
    label_file = None if labels.lower() in ("auto", "folders", "none") else labels
    labels = labels.lower()
    if len(arguments) == 2 and arguments[0].lower().endswith(".npy") and not label_file:
        arguments, label_file = arguments[:1], arguments[1]
    for argument in [*arguments, *filter(None, [label_file])]:
        if not os.path.exists(argument):
            raise ApldaError(f"{argument!r} does not exist; check the path, and that its disk is mounted")
    paths = [Path(argument) for argument in arguments]
    for path in paths:
        if is_artifact(path) or _holds_vectors(path):
            if len(paths) > 1:
                raise UsageError(f"{path} is neither audio nor a list with a path column; give it as the only DATA")
            if not is_artifact(path):
                vectors = READERS.get(path.suffix.lower(), read_vector_table)(path)
                extra = read_labels(Path(label_file), vectors) if label_file else {}
                return vector_dataset(replace(vectors, columns=vectors.columns | extra), str(path))
            if not label_file:
                return load_dataset(path)
    if label_file:
        raise UsageError(f"--labels {label_file} labels outside vectors only; give audio a list with a label column")
    manifests = []
    for argument, path in zip(arguments, paths, strict=True):
        if path.is_dir():
            rows = _read_folder(path, labels, classes)
            if len(paths) > 1:  # the same name in two folders must give two ids
                rows = replace(rows, id=printable(os.path.normpath(argument)) + "/" + rows.id)
        elif path.suffix.lower() in LIST_SUFFIXES:
            rows = read_list(path)
        else:
            rows = Manifest.of([printable(argument)], path=str(path.absolute()))
        manifests.append(rows)
    source = arguments[0] if len(arguments) == 1 else f"{arguments[0]} and {len(arguments) - 1} more"
    rows = Manifest.join(manifests)
    if len(manifests) > 1:
        rows.check_unique(source)
    return Dataset(rows, source)


def signature(path: str) -> list[int]:
    """What tells that a file has changed, without reading it."""
    try:
        status = os.stat(path)
    except OSError:
        return [-1, 0, 0]
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def canonical(dataset: Dataset) -> Dataset:
    """Ready to train on or extract: in an order that no list can change, and with a fingerprint."""
    if dataset.fingerprint:
        return dataset
    dataset = dataset if dataset.numbered else dataset[dataset.rows.canonical_order()]
    rows = dataset.rows
    if dataset.level != "audio":
        crc = 0
        for part in dataset.parts():
            texts = "\0".join(
                np.concatenate(
                    [part.rows.id.astype(object), part.rows.label, part.rows.session, part.rows.fold, part.rows.split]
                )
            )
            crc = zlib.crc32(np.ascontiguousarray(part.load()).data.cast("B") if part.rows.ok.any() else b"", crc)
            crc = zlib.crc32(texts.encode(), crc)
        return replace(dataset, fingerprint=digest(len(rows), dataset.width, crc))
    columns = [column.tolist() for column in (rows.id, rows.path, rows.label, rows.session, rows.fold, rows.split)]
    files = [signature(path) for path in dict.fromkeys(rows.path)]
    return replace(dataset, fingerprint=digest(columns, rows.start.tolist(), rows.end.tolist(), files))
