"""Kaldi's archives: a key, a space and an object, over and over."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.errors import ApldaError
from acoustic_plda.store.kaldi_files import Content
from acoustic_plda.store.kaldi_objects import Reader
from acoustic_plda.store.kaldi_tables import HOW_TO_UNPACK_AUDIO
from acoustic_plda.store.vector_files import VectorFile

MAX_COUNT = 10**6
# Kaldi stores WAV. Python tools also store FLAC, perhaps after the word AUDIO.
_AUDIO_MARKS = (b"RIFF", b"RIFX", b"RF64", b"fLaC", b"OggS", b"NIST_1A", b"AUDIO")
# The key, and what precedes the values, of an uncompressed binary vector or matrix of one row.
_PLAIN_RECORD = re.compile(rb"\S{1,4096} (\x00B[FD](?:V |M \x04\x01\x00\x00\x00)\x04.{4})", re.DOTALL)


class Entry(NamedTuple):
    """``offset`` is where the object starts, just after its key, as an scp file gives it."""

    key: str
    offset: int
    array: Array


def is_at_audio(reader: Reader) -> bool:
    return reader.peek(8).startswith(_AUDIO_MARKS)


def _keys(reader: Reader) -> Iterator[str]:
    """Each key from the start of the archive. The caller reads a key's object before it asks for the next."""
    reader.position = 0
    while (key := reader.token()) is not None:
        yield key
    if reader.peek(8192).strip():
        raise reader.fault("a key and its value")


def entries(reader: Reader) -> Iterator[Entry]:
    for key in _keys(reader):
        if is_at_audio(reader):
            raise ApldaError(
                f"{reader.path} is an archive of audio, and aplda reads audio only from files; "
                + HOW_TO_UNPACK_AUDIO.format(source=f"ark:{reader.path}")
            )
        offset = reader.position
        reader.begin_object()
        yield Entry(key, offset, reader.array("a vector"))


def as_vector(source: Path, key: str, array: Array) -> Array:
    """A vector as it is, or the one row of a matrix."""
    if array.ndim == 2 and len(array) > 1:
        n_rows, n_columns = array.shape
        raise ApldaError(
            f"{source}: {key} is a {n_rows} x {n_columns} matrix, such as a recording's frames, and not one vector; "
            "give the i-vectors or x-vectors (ivector.scp, xvector.scp), or a data directory with a wav.scp, "
            "from whose audio aplda computes its own frames"
        )
    return array.reshape(-1)


def stack(source: Path, keyed_vectors: Iterable[tuple[str, Array]]) -> VectorFile:
    ids: list[str] = []
    vectors: list[Array] = []
    for key, vector in keyed_vectors:
        if vectors and len(vector) != len(vectors[0]):
            raise ApldaError(
                f"{source}: {key} has {len(vector)} values, and {ids[0]} has {len(vectors[0])}; "
                "give the vectors of one extractor, and not values for each frame such as those of vad.scp"
            )
        ids.append(key)
        vectors.append(vector)
    if not vectors:
        raise ApldaError(f"{source} holds no vectors; check the path")
    return VectorFile(np.concatenate(vectors).reshape(len(ids), -1), {"id": ids})


class _MappedVectors:
    """Binary vectors like ``sample``, left where they lie in an archive. Their values start at the ``offsets``."""

    def __init__(self, content: Content, offsets: Array, sample: Array) -> None:
        self.shape = (len(offsets), len(sample))
        self._offsets = offsets
        # Keys differ in length, so no one stride fits. This view has a row that starts at every byte.
        n_starts = len(content) - sample.nbytes + 1
        self._from_any_byte = np.ndarray((n_starts, len(sample)), sample.dtype, content, strides=(1, sample.itemsize))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> Array:
        return self._from_any_byte[self._offsets[rows]]


def _map_uniform_archive(reader: Reader) -> VectorFile | None:
    """The usual archive, of binary vectors of one type and size, without copying them. None for any other."""
    first = _PLAIN_RECORD.match(reader.content)
    if not first:
        return None
    header, sample = first[1], next(entries(reader)).array.reshape(-1)
    record_or_rest = rb"(\S{1,4096}+) %b.{%d}|.+" % (re.escape(header), sample.nbytes)
    keys = re.findall(record_or_rest, reader.content, re.DOTALL)
    if not keys[-1]:  # the rest, which is no such record
        return None
    record_sizes = np.fromiter(map(len, keys), np.int64) + len(b" ") + len(header) + sample.nbytes
    offsets = np.cumsum(record_sizes) - sample.nbytes
    ids = b" ".join(keys).decode(errors="backslashreplace").split(" ")
    return VectorFile(_MappedVectors(reader.content, offsets, sample), {"id": ids})


def read_ark(path: Path) -> VectorFile:
    reader = Reader(path)
    if (uniform := _map_uniform_archive(reader)) is not None:
        return uniform
    return stack(path, ((entry.key, as_vector(path, entry.key, entry.array)) for entry in entries(reader)))


def read_counts(path: Path) -> dict[str, int]:
    """A table like the num_utts.ark of ivector-mean, in text or binary."""
    reader = Reader(path)
    counts: dict[str, int] = {}
    for key in _keys(reader):
        if key in counts:
            raise ApldaError(f"{path}: {key} is listed twice; remove one")
        reader.begin_object()
        counts[key] = reader.integer()
        if not 1 <= counts[key] <= MAX_COUNT:
            raise ApldaError(f"{path}: {key} has the count {counts[key]}; give one from 1 to {MAX_COUNT:,}")
    return counts
