"""Split millions of lines of plain words into columns, without making a Python string of each word."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import overload

import numpy as np

from acoustic_plda.arrays import Array

_MAX_WORD_BYTES = 256
_MAX_LENGTH_RATIO = 8
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # an odd number whose bits have no pattern
_FIRST_BYTES = np.array([2 ** (8 * count) - 1 for count in range(9)], np.uint64)  # masks, by the bytes to keep


@dataclass(frozen=True)
class Words(Sequence[str]):
    """A column as its ``distinct`` words, in the order in which they first occur, and each row's index among them."""

    distinct: list[str]
    indices: Array

    def __len__(self) -> int:
        return len(self.indices)

    def __iter__(self) -> Iterator[str]:
        return map(self.distinct.__getitem__, self.indices)

    @overload
    def __getitem__(self, rows: int) -> str: ...

    @overload
    def __getitem__(self, rows: slice) -> list[str]: ...

    def __getitem__(self, rows: int | slice) -> str | list[str]:
        if isinstance(rows, slice):
            return [self.distinct[index] for index in self.indices[rows].tolist()]
        return self.distinct[self.indices[rows]]


def _groups(hashes: Array) -> tuple[Array, Array]:
    """Each row's group among those whose hashes start alike, and each group's first row.

    The row numbers take the place of the last bits, since NumPy sorts numbers many times faster than it orders them.
    """
    n_bits = np.uint64(len(hashes).bit_length())
    keys = np.sort(hashes >> n_bits << n_bits | np.arange(len(hashes), dtype=np.uint64))
    heads = keys >> n_bits
    rows, is_first = (keys - (heads << n_bits)).view(np.int64), np.append(True, heads[1:] != heads[:-1])
    groups = np.empty(len(rows), np.int64)
    groups[rows] = np.cumsum(is_first) - 1
    return groups, rows[is_first]


def _column(content: bytes, starts: Array, lengths: Array) -> Sequence[str]:
    """Words are told apart by a hash of their bytes, taken eight at a time. If two share one, all become strings."""

    def words(rows: Array | slice) -> list[str]:
        spans = zip(starts[rows].tolist(), lengths[rows].tolist(), strict=True)
        return [content[start : start + length].decode() for start, length in spans]

    if lengths.max() > _MAX_LENGTH_RATIO * lengths.mean():  # every word would take as much memory as the longest
        return words(slice(None))
    from_any_byte = np.ndarray(len(content) - 7, "<u8", content, strides=(1,))
    pieces = [
        from_any_byte[offset:][starts] & _FIRST_BYTES.take(lengths - offset, mode="clip")
        for offset in range(0, lengths.max(), 8)
    ]
    hashes = np.zeros(len(starts), np.uint64)
    for piece in pieces:
        hashes ^= hashes >> np.uint64(29)
        hashes ^= piece
        hashes *= _MIXER
    groups, first_rows = _groups(hashes)
    if any((piece != piece[first_rows][groups]).any() for piece in pieces):
        return words(slice(None))
    order = np.argsort(first_rows)
    return Words(words(first_rows[order]), np.argsort(order)[groups])


def split_words(text: str, max_columns: int) -> list[Sequence[str]] | None:
    """None unless every line has the same number of ASCII words, parted by single spaces, and ends in a line feed."""
    n_columns = text.count(" ", 0, text.find("\n")) + 1
    if not text.isascii() or not text.endswith("\n") or n_columns > max_columns:
        return None
    content = text.encode() + b"." * _MAX_WORD_BYTES  # so that a piece may reach past the last word
    codes = np.frombuffer(content, np.uint8)
    ends = np.flatnonzero(codes <= ord(" "))
    if len(ends) % n_columns or (codes[ends].reshape(-1, n_columns) != list(b" " * (n_columns - 1) + b"\n")).any():
        return None
    lengths = np.diff(ends, prepend=-1) - 1
    if lengths.min() < 1 or lengths.max() > _MAX_WORD_BYTES:
        return None
    starts = ends - lengths
    return [_column(content, starts[k::n_columns].copy(), lengths[k::n_columns].copy()) for k in range(n_columns)]
