"""Kaldi's vectors, matrices and PLDA models, in binary and in text.

A binary object starts with ``\\0B``, and an array then has a token for its type, its sizes and its values. Each size is
the byte 4 and an int32. In text, an array stands between brackets, and a matrix starts each row on a new line.
"""

import math
import re
import struct
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.errors import ApldaError
from acoustic_plda.store.kaldi_files import map_content


class _PlainType(NamedTuple):
    dtype: str
    n_axes: int


class KaldiPlda(NamedTuple):
    """``transform`` (D, D) takes x - ``mean`` to where the covariances are I within classes and diag(psi) between."""

    mean: Array
    transform: Array
    psi: Array


_BINARY_MARK = b"\0B"
_PLAIN_TYPES = {
    b"FV": _PlainType("<f4", n_axes=1),
    b"DV": _PlainType("<f8", n_axes=1),
    b"FM": _PlainType("<f4", n_axes=2),
    b"DM": _PlainType("<f8", n_axes=2),
}
_TYPE_TOKEN = re.compile(rb"([FD][VM]|CM[23]?) ")
_SIZE = struct.Struct("<bi")
_COMPRESSED_HEADER = struct.Struct("<ffii")  # the least value, the range, the rows and the columns
_QUARTILE_CODES = (0, 64, 192, 255)  # the bytes that stand for a column's percentiles 0, 25, 75 and 100
_TOKEN = re.compile(rb"\s*(\S{1,4096})\s")
_BRACKETS = re.compile(rb"\s*\[([^\]]*)\]")


class Reader:
    """Reads on from ``position`` in a file's ``content``. Plain binary arrays are views of that content."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.content = map_content(path)
        self.position = 0
        self.is_binary = False

    def peek(self, n_bytes: int) -> bytes:
        return self.content[self.position : self.position + n_bytes]

    def fault(self, expected: str) -> ApldaError:
        return ApldaError(
            f"{self.path}, byte {self.position}: expected {expected}, found {self.peek(12)!r}; "
            "check that this is the right file, and if it is, write it again with Kaldi"
        )

    def begin_object(self) -> None:
        """Each object says for itself whether it is binary."""
        self.is_binary = self.peek(len(_BINARY_MARK)) == _BINARY_MARK
        if self.is_binary:
            self.position += len(_BINARY_MARK)

    def token(self) -> str | None:
        """The next word, or None if there is none."""
        match = _TOKEN.match(self.content, self.position)
        if not match:
            return None
        self.position = match.end()
        return match[1].decode(errors="backslashreplace").lstrip("\ufeff")

    def array(self, expected: str) -> Array:
        """A vector or a matrix, whichever comes. ``expected`` is for the message if neither does."""
        start = self.position
        try:
            return self._binary_array() if self.is_binary else self._text_array()
        except (ValueError, struct.error):
            self.position = start
            raise self.fault(f"{expected}, whole and not empty") from None

    def vector(self) -> Array:
        """A matrix of one row will do."""
        array = self.array("a vector")
        if array.ndim == 2 and len(array) > 1:
            raise ApldaError(f"{self.path} has a matrix of {len(array)} rows where a vector belongs; check the path")
        return array.reshape(-1)

    def matrix(self) -> Array:
        return np.atleast_2d(self.array("a matrix"))

    def integer(self) -> int:
        start = self.position
        try:
            return self._binary_integer() if self.is_binary else int(self._rest_of_line())
        except (ValueError, struct.error):
            self.position = start
            raise self.fault("a whole number") from None

    def _rest_of_line(self) -> str:
        """The last line of a file may lack its newline."""
        end = self.content.find(b"\n", self.position)
        line = self.peek((len(self.content) if end < 0 else end) - self.position)
        self.position += len(line)
        return line.decode()

    def _binary_integer(self) -> int:
        n_bytes, value = _SIZE.unpack_from(self.content, self.position)
        if n_bytes != 4:
            raise ValueError("not an int32")
        self.position += _SIZE.size
        return int(value)

    def _values(self, dtype: str, *shape: int) -> Array:
        if min(shape) < 1:
            raise ValueError("empty")
        values = np.frombuffer(self.content, dtype, math.prod(shape), self.position).reshape(shape)
        self.position += values.nbytes
        return values

    def _binary_array(self) -> Array:
        match = _TYPE_TOKEN.match(self.content, self.position)
        if not match:
            raise ValueError("not an array")
        self.position = match.end()
        if match[1] not in _PLAIN_TYPES:
            return self._compressed_matrix(match[1])
        dtype, n_axes = _PLAIN_TYPES[match[1]]
        shape = [self._binary_integer() for _ in range(n_axes)]
        return self._values(dtype, *shape)

    def _compressed_matrix(self, token: bytes) -> Array:
        """CM2 and CM3 spread 16 or 8 bits over the matrix's range. CM spreads 8 between each column's quartiles."""
        least, span, n_rows, n_columns = _COMPRESSED_HEADER.unpack_from(self.content, self.position)
        self.position += _COMPRESSED_HEADER.size
        if not math.isfinite(least + span):
            raise ValueError("no range")

        def spread(codes: Array) -> Array:
            return least + span * (codes / np.iinfo(codes.dtype).max)

        if token != b"CM":
            return spread(self._values("<u2" if token == b"CM2" else "u1", n_rows, n_columns))
        quartiles = spread(self._values("<u2", n_columns, len(_QUARTILE_CODES)))
        codes = self._values("u1", n_columns, n_rows)
        # The share of each stretch between two quartiles that a code has passed: (columns, rows, 3).
        passed = np.clip((codes[:, :, None] - np.array(_QUARTILE_CODES[:-1])) / np.diff(_QUARTILE_CODES), 0, 1)
        return (quartiles[:, :1] + np.vecdot(passed, np.diff(quartiles)[:, None, :])).T

    def _text_array(self) -> Array:
        match = _BRACKETS.match(self.content, self.position)
        if not match or not match[1].strip():
            raise ValueError("no numbers in brackets")
        lines = match[1].splitlines()
        rows = np.array([line.split() for line in lines if line.strip()], float)
        self.position = match.end()
        is_vector = len(rows) == 1 and bool(lines[0].strip())
        return rows[0] if is_vector else rows


def _open_object(path: Path) -> Reader:
    reader = Reader(path)
    reader.begin_object()
    return reader


def read_vector(path: Path) -> Array:
    return _open_object(path).vector().astype(float)


def read_matrix(path: Path) -> Array:
    return _open_object(path).matrix().astype(float)


def read_plda(path: Path) -> KaldiPlda:
    reader = _open_object(path)
    if reader.token() != "<Plda>":
        reader.position = 0
        raise reader.fault("<Plda>, as ivector-compute-plda writes")
    mean = reader.vector().astype(float)
    transform = reader.matrix().astype(float)
    psi = reader.vector().astype(float)
    if transform.shape != (len(psi), len(mean)) or len(psi) != len(mean) or not (psi >= 0).all():
        raise ApldaError(f"{path}: its mean, transform {transform.shape} and psi do not fit; write it again with Kaldi")
    return KaldiPlda(mean=mean, transform=transform, psi=psi)


def array_bytes(array: Array, *, text: bool) -> bytes:
    if text:
        rows = "\n  ".join(" ".join(map(str, row)) for row in np.atleast_2d(array))
        return (f" [ {rows} ]\n" if array.ndim == 1 else f" [\n  {rows} ]\n").encode()
    wanted = _PlainType("<f4" if array.dtype == np.float32 else "<f8", array.ndim)
    token = next(token for token, kind in _PLAIN_TYPES.items() if kind == wanted)
    sizes = b"".join(_SIZE.pack(4, size) for size in array.shape)
    return token + b" " + sizes + array.astype(wanted.dtype).tobytes()


def object_bytes(body: bytes, *, text: bool) -> bytes:
    return body if text else _BINARY_MARK + body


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
