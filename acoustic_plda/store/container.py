"""The file that holds every artifact: raw arrays, then a JSON header that describes them (docs/formats.md)."""

import hashlib
import json
import math
import mmap
import os
import struct
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from acoustic_plda import __version__
from acoustic_plda.arrays import Array, slices
from acoustic_plda.errors import ApldaError, DamagedError

MAGIC = b"\x89APLDA\r\n"
FORMAT = 2
NPZ_MEMBER = "aplda.artifact"
MAX_HEADER_BYTES = 2**26
_TRAILER = struct.Struct("<QI8s")  # the header's length and CRC, and the magic again
_DTYPES = ("<f2", "<f4", "<f8", "<i4", "<i8", "|u1")
_ALIGNMENT = 64
_RESIDENT_BYTES = 2**26


def digest(*values: Any) -> str:
    """A short fingerprint of JSON values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


def start_of_member(file: IO[bytes], member: zipfile.ZipInfo) -> int:
    """Where the bytes of a zip's member start: after 30 of header, which end with the lengths of two more fields."""
    file.seek(member.header_offset + 26)
    name_length, extra_length = struct.unpack("<HH", file.read(4))
    return member.header_offset + 30 + name_length + extra_length


def _locate(file: IO[bytes]) -> range | None:
    """The bytes of the artifact: a whole file, or the member of an .npz that extract wrote. None if there is none."""
    head = file.read(len(MAGIC))
    if head == MAGIC:
        return range(os.fstat(file.fileno()).st_size)
    if head.startswith(b"PK"):
        with suppress(KeyError, zipfile.BadZipFile, struct.error, ValueError, NotImplementedError, OSError):
            member = zipfile.ZipFile(file).getinfo(NPZ_MEMBER)
            if member.compress_type == zipfile.ZIP_STORED:
                start = start_of_member(file, member)
                return range(start, start + member.file_size)
    return None


def is_artifact(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _locate(file) is not None


class Mapped:
    """An array mapped from a file. Sent to another process, it travels as its place in that file."""

    def __init__(
        self,
        path: Path,
        offset: int,
        dtype: str,
        shape: tuple[int, ...],
        order: Any = "C",
        columns: slice | None = None,
    ) -> None:
        self._place, self._columns = (path.absolute(), offset, dtype, shape, order), columns
        with path.open("rb") as file:
            self._map = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        self._bytes_read = 0
        whole = np.frombuffer(self._map, dtype, math.prod(shape), offset).reshape(shape, order=order)
        self._array = whole if columns is None else whole[:, columns]
        self.shape = self._array.shape

    def with_columns(self, columns: slice) -> "Mapped":
        """Some of the columns that the file's matrix has."""
        return Mapped(*self._place, columns)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> Array:
        if self._bytes_read > _RESIDENT_BYTES:  # the system keeps the pages cached, but no longer counts them as ours
            self._bytes_read = 0
            self._map.madvise(mmap.MADV_DONTNEED)
        part = self._array[rows]
        self._bytes_read += part.nbytes
        return part

    def __reduce__(self) -> tuple[Any, ...]:
        return Mapped, (*self._place, self._columns)


class Writer:
    """Write arrays one after another, each whole or in parts, and then the header."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._arrays: dict[str, dict[str, Any]] = {}
        file.write(MAGIC)

    def add(self, name: str, parts: Iterable[Array]) -> None:
        """One array, from parts that are joined along their first axis."""
        self._file.write(bytes(-self._file.tell() % _ALIGNMENT))
        offset, crc, length = self._file.tell(), 0, 0
        dtype, row_shape = None, ()
        for part in parts:
            dtype = dtype or part.dtype.newbyteorder("<").str
            row_shape = part.shape[1:]
            raw = np.ascontiguousarray(part, dtype).reshape(-1).view(np.uint8).data
            self._file.write(raw)
            crc, length = zlib.crc32(raw, crc), length + len(part)
        self._arrays[name] = {"offset": offset, "dtype": dtype or "<f4", "shape": [length, *row_shape], "crc32": crc}

    def finish(self, kind: str, content: Any, arrays: Mapping[str, Array]) -> str:
        """Write the remaining arrays and the header, and return the artifact's fingerprint."""
        for name, array in arrays.items():
            self.add(name, [array])
        header = {"kind": kind, "content": content, "arrays": self._arrays}
        fingerprint = digest(header)
        header |= {"format": FORMAT, "written_by": __version__, "fingerprint": fingerprint}
        text = json.dumps(header, sort_keys=True).encode()
        self._file.write(text + _TRAILER.pack(len(text), zlib.crc32(text), MAGIC))
        return fingerprint


@dataclass(frozen=True)
class Container:
    """An opened artifact. ``content`` is JSON, which refers to the ``arrays`` by name."""

    path: Path
    format: int
    kind: str
    fingerprint: str
    written_by: str
    content: Any
    arrays: dict[str, Any]


def damaged(path: Path, cause: object) -> DamagedError:
    return DamagedError(f"{path} is damaged ({cause}); restore it from a copy, or make it again")


def read_container(path: Path, *, check_data: bool = True) -> Container:
    """Check every byte's checksum. The array named ``data`` is mapped, and the others are read into memory.

    For a file that this run has just written, ``check_data`` may be false, which saves reading that array.
    """
    if not path.exists():
        raise ApldaError(f"{path} does not exist; check the path")
    if not is_artifact(path):
        raise ApldaError(f"{path} is not an aplda artifact; give a file that aplda train or aplda extract wrote")
    with path.open("rb") as file:
        span = _locate(file)
        assert span is not None
        try:
            header, n_array_bytes = _read_header(file, span)
            if header["format"] > FORMAT:
                raise ApldaError(
                    f"{path} has format {header['format']}, written by aplda {header['written_by']}; "
                    f"this is {__version__}, which reads up to format {FORMAT}, so upgrade aplda"
                )
            if sum(_size(entry) for entry in header["arrays"].values()) > n_array_bytes:
                raise ValueError("its arrays claim more bytes than it has")
            arrays: dict[str, Any] = {}
            for name, entry in header["arrays"].items():
                file.seek(span.start + entry["offset"])
                arrays[name] = (
                    _map_data(path, file, entry, check_data) if name == "data" else _read_array(file, name, entry)
                )
            return Container(
                path=path,
                format=header["format"],
                kind=header["kind"],
                fingerprint=header["fingerprint"],
                written_by=header["written_by"],
                content=header["content"],
                arrays=arrays,
            )
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
            raise damaged(path, error) from error


def _read_header(file: IO[bytes], span: range) -> tuple[dict[str, Any], int]:
    """The header, and the number of the artifact's bytes that come before it."""
    end = span.stop - _TRAILER.size
    file.seek(max(end, 0))
    length, crc, magic = _TRAILER.unpack(file.read(_TRAILER.size).rjust(_TRAILER.size))
    if magic != MAGIC or length > min(end - span.start, MAX_HEADER_BYTES):
        raise ValueError("it is cut short")
    file.seek(end - length)
    text = file.read(length)
    if zlib.crc32(text) != crc:
        raise ValueError("its header fails its checksum")
    return json.loads(text), end - length - span.start


def _size(entry: dict[str, Any]) -> int:
    """The bytes of the array that a header's entry describes."""
    if entry["dtype"] not in _DTYPES or min(entry["offset"], *entry["shape"]) < 0:
        raise ValueError(f"an array has type {entry['dtype']} and shape {entry['shape']}")
    return math.prod(entry["shape"]) * np.dtype(entry["dtype"]).itemsize


def _check(name: str, entry: dict[str, Any], crc: int) -> None:
    if crc != entry["crc32"]:
        raise ValueError(f"array {name} fails its checksum")


def _map_data(path: Path, file: IO[bytes], entry: dict[str, Any], check: bool) -> Mapped:
    data = Mapped(path, file.tell(), entry["dtype"], tuple(entry["shape"]))
    if check:
        crc = 0
        for part in slices(_size(entry), 2**20):
            crc = zlib.crc32(file.read(part.stop - part.start), crc)
        _check("data", entry, crc)
    return data


def _read_array(file: IO[bytes], name: str, entry: dict[str, Any]) -> Array:
    array = np.fromfile(file, entry["dtype"], math.prod(entry["shape"])).reshape(entry["shape"])
    _check(name, entry, zlib.crc32(array.reshape(-1).view(np.uint8).data))
    return array
