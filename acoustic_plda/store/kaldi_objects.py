"""Kaldi's vectors, matrices, archives and PLDA models, in binary and in text."""

import math
import mmap
import os
import re
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.errors import ApldaError
from acoustic_plda.store.kaldi_tables import read_script
from acoustic_plda.store.vector_files import VectorFile

_BINARY = b"\0B"
_HEAD = 10  # bytes of a binary vector before its values
_TYPES = {b"FV \4": ("<f4", 1), b"DV \4": ("<f8", 1), b"FM \4": ("<f4", 2), b"DM \4": ("<f8", 2)}
_TOKEN = re.compile(rb"\s*(\S{1,4096})\s")
_BRACKETS = re.compile(rb"\s*\[([^\]]*)\]")


class _Reader:
    def __init__(self, path: Path) -> None:
        self.path, self.position, self.binary = path, 0, False
        with path.open("rb") as file:
            self.bytes = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if path.stat().st_size else b""

    def fault(self, expected: str) -> ApldaError:
        found = bytes(self.bytes[self.position : self.position + 12])
        return ApldaError(
            f"{self.path}, byte {self.position}: expected {expected}, found {found!r}; write it again with Kaldi"
        )

    def begin(self) -> "_Reader":
        """Each object says for itself whether it is binary."""
        self.binary = self.bytes[self.position : self.position + 2] == _BINARY
        self.position += 2 * self.binary
        return self

    def token(self) -> str | None:
        match = _TOKEN.match(self.bytes, self.position)
        self.position = match.end() if match else self.position
        return match[1].decode(errors="backslashreplace").lstrip("\ufeff") if match else None

    def array(self, dimensions: int) -> Array:
        kind = ("a vector", "a matrix")[dimensions - 1]
        try:
            return self._binary(dimensions) if self.binary else self._text(dimensions)
        except (KeyError, ValueError, struct.error):
            raise self.fault(f"{kind} of plain numbers, whole") from None

    def _binary(self, dimensions: int) -> Array:
        dtype, found = _TYPES[self.bytes[self.position : self.position + 4]]
        shape = struct.unpack_from("<" + "xi" * dimensions, self.bytes, self.position + 3)
        if found != dimensions or min(shape) < 1:
            raise ValueError
        start = self.position + 3 + 5 * dimensions
        array = np.frombuffer(self.bytes, dtype, math.prod(shape), start).reshape(shape)
        self.position = start + array.nbytes
        return array

    def _text(self, dimensions: int) -> Array:
        match = _BRACKETS.match(self.bytes, self.position)
        rows = np.array([line.split() for line in match[1].splitlines() if line.strip()] if match else [], float)
        if not match or rows.ndim != 2 or (dimensions == 1 and len(rows) != 1):
            raise ValueError
        self.position = match.end()
        return rows if dimensions == 2 else rows[0]


class _Records:
    """Binary vectors of one type and size, left where they lie in a mapped archive."""

    def __init__(self, reader: _Reader, offsets: Array, sample: Array) -> None:
        self.shape, self._offsets = (len(offsets), len(sample)), offsets
        starts = len(reader.bytes) - sample.nbytes + 1
        self._anywhere = np.ndarray((starts, len(sample)), sample.dtype, reader.bytes, strides=(1, sample.itemsize))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> Array:
        return self._anywhere[self._offsets[rows]]


def _even_archive(reader: _Reader) -> tuple[list[str], Array, Array] | None:
    """The keys, the offsets of their values and the first vector, if all are binary and alike, as is usual."""
    reader.position = 0
    if reader.token() is None or not reader.begin().binary:
        return None
    start, sample = reader.position - len(_BINARY), reader.array(1)
    record = re.compile(
        rb"(\S{1,4096}) %b.{%d}" % (re.escape(reader.bytes[start : start + _HEAD]), sample.nbytes), re.DOTALL
    )
    keys, end = [], 0
    while match := record.match(reader.bytes, end):
        keys.append(match[1])
        end = match.end()
    if end < len(reader.bytes):
        return None
    ends = np.cumsum(np.fromiter(map(len, keys), np.int64) + 1 + _HEAD + sample.nbytes)
    return b" ".join(keys).decode(errors="backslashreplace").split(" "), ends - sample.nbytes, sample


def read_array(path: Path, dimensions: int) -> Array:
    return _Reader(path).begin().array(dimensions).astype(float)


def read_plda(path: Path) -> tuple[Array, Array, Array]:
    """The mean, the transform and psi."""
    reader = _Reader(path).begin()
    if reader.token() != "<Plda>":
        reader.position = 0
        raise reader.fault("<Plda>, as ivector-compute-plda writes")
    mean, transform, psi = (reader.array(dimensions).astype(float) for dimensions in (1, 2, 1))
    if transform.shape != (len(psi), len(mean)) or len(psi) != len(mean) or not (psi >= 0).all():
        raise ApldaError(f"{path}: its mean, transform {transform.shape} and psi do not fit; write it again with Kaldi")
    return mean, transform, psi


def _stacked(path: Path, entries: Iterable[tuple[str, Array]]) -> VectorFile:
    ids: list[str] = []
    vectors: list[Array] = []
    for key, vector in entries:
        if vectors and len(vector) != len(vectors[0]):
            raise ApldaError(
                f"{path}: {key} has {len(vector)} values, and {ids[0]} has {len(vectors[0])}; keep one kind"
            )
        ids.append(key)
        vectors.append(vector)
    if not vectors:
        raise ApldaError(f"{path} holds no vectors; check the path")
    return VectorFile(np.concatenate(vectors).reshape(len(ids), -1), {"id": ids})


def read_ark(path: Path) -> VectorFile:
    def entries(reader: _Reader) -> Iterator[tuple[str, Array]]:
        while (key := reader.token()) is not None:
            yield key, reader.begin().array(1)
        if reader.bytes[reader.position : reader.position + 8192].strip():
            raise reader.fault("a key and its vector")

    if even := _even_archive(reader := _Reader(path)):
        return VectorFile(_Records(reader, *even[1:]), {"id": even[0]})
    return _stacked(path, entries(_Reader(path)))


def read_scp(path: Path) -> VectorFile:
    readers: dict[str, _Reader] = {}

    def entry(key: str, place: str) -> tuple[str, Array]:
        match = re.fullmatch(r"(.*):(\d{1,15})", place)
        name, offset = (match[1], int(match[2])) if match else (place, 0)
        if name not in readers:
            if len(readers) > 200:  # each map holds a file descriptor
                readers.clear()
            # Kaldi's paths start from the working directory; files that were moved together may lie beside the list.
            file = next(
                (
                    file
                    for file in (Path(name), path.parent / name, path.parent / Path(name).name)
                    if os.path.isfile(file)
                ),
                None,
            )
            if file is None:
                raise ApldaError(f"{path}: {key} is in {name}, which does not exist; run aplda where Kaldi ran")
            readers[name] = _Reader(file)
        readers[name].position = offset
        return key, readers[name].begin().array(1).copy()

    return _stacked(path, (entry(*item) for item in read_script(path).items()))


def array_bytes(array: Array, *, text: bool) -> bytes:
    if text:
        rows = "\n  ".join(" ".join(map(str, row)) for row in np.atleast_2d(array))
        return (f" [ {rows} ]\n" if array.ndim == 1 else f" [\n  {rows} ]\n").encode()
    dtype = "<f4" if array.dtype == np.float32 else "<f8"
    tag = next(tag for tag, kind in _TYPES.items() if kind == (dtype, array.ndim))
    return tag[:3] + b"".join(struct.pack("<bi", 4, size) for size in array.shape) + array.astype(dtype).tobytes()


def object_bytes(body: bytes, *, text: bool) -> bytes:
    return body if text else _BINARY + body


def plda_bytes(mean: Array, transform: Array, psi: Array, *, text: bool) -> bytes:
    arrays = b"".join(array_bytes(array, text=text) for array in (mean, transform, psi))
    return object_bytes(b"<Plda> " + arrays + b"</Plda> ", text=text)


def key_of(name: str) -> str:
    """Kaldi's keys cannot hold white space."""
    return re.sub(r"[\s%]", lambda match: "".join(f"%{byte:02X}" for byte in match[0].encode()), name)


def write_ark(file: BinaryIO, entries: Iterable[tuple[str, Array]], *, text: bool) -> dict[str, int]:
    """Returns each key's offset, for an scp file."""
    offsets = {}
    for name, vector in entries:
        file.write(key_of(name).encode() + b" ")
        offsets[key_of(name)] = file.tell()
        file.write(object_bytes(array_bytes(vector.astype(np.float32), text=text), text=text))
    return offsets
