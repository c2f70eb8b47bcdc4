"""Array types, and the means to walk a long recording's frames without holding them whole."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

# Small enough for a chunk and its temporaries to stay in cache.
CHUNK = 2048


class Matrix(Protocol):
    """Rows that can be read by slice: an array, a mapped file or a lazy view."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __len__(self) -> int: ...

    def __getitem__(self, rows: Any, /) -> Any: ...


@dataclass(frozen=True)
class _Lazy:
    shape: tuple[int, int]
    compute: Callable[[int, int], Array]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(len(self))
        return self.compute(start, stop)


def derive(length: int, width: int, compute: Callable[[int, int], Array]) -> Matrix:
    """The matrix whose rows start..stop are ``compute(start, stop)``: an array if short, else a lazy view."""
    if length <= 0:
        return np.empty((0, width), np.float32)
    return compute(0, length) if length <= 8 * CHUNK else _Lazy((length, width), compute)


def part_of(matrix: Matrix, rows: slice) -> Matrix:
    """Some rows, without reading them yet."""
    if isinstance(matrix, np.ndarray):
        return matrix[rows]
    first, last, _ = rows.indices(len(matrix))
    return _Lazy((last - first, matrix.shape[1]), lambda start, stop: matrix[first + start : first + stop])


def column(matrix: Matrix, place: int) -> Array:
    return np.concatenate([matrix[rows][:, place].copy() for rows in slices(len(matrix), 8 * CHUNK)])


def slices(length: int, size: int) -> Iterator[slice]:
    """Consecutive slices of at most ``size`` that cover ``length``."""
    return (slice(start, min(start + size, length)) for start in range(0, length, size))


def pack(sizes: Array, most_size: int, most_items: int) -> Iterator[slice]:
    """Consecutive runs of items whose sizes add up to at most ``most_size``. A larger item stands alone."""
    ends = np.cumsum(sizes)
    start = 0
    while start < len(sizes):
        fitting = int(np.searchsorted(ends, ends[start] - sizes[start] + most_size, side="right"))
        stop = max(start + 1, min(fitting, start + most_items))
        yield slice(start, stop)
        start = stop


def chunks(recordings: Sequence[Matrix]) -> Iterator[tuple[Array, list[tuple[int, slice]]]]:
    """Pack recordings' frames into chunks. Each comes with (recording number, its rows in the chunk) pairs."""
    parts: list[Array] = []
    owners: list[tuple[int, slice]] = []
    filled = 0
    for number, frames in enumerate(recordings):
        for rows in slices(len(frames), CHUNK):
            part = frames[rows]
            if filled + len(part) > CHUNK:
                yield np.concatenate(parts), owners
                parts, owners, filled = [], [], 0
            parts.append(part)
            owners.append((number, slice(filled, filled + len(part))))
            filled += len(part)
    if parts:
        yield np.concatenate(parts), owners


def ranges(first: Array, count: Array) -> Array:
    """``arange(first[i], first[i] + count[i])`` for every i, joined."""
    return np.repeat(first - (np.cumsum(count) - count), count) + np.arange(count.sum())


def logsumexp(values: Array, axis: int) -> Array:
    """SciPy's function without its import, which would take half the time of scoring one clip."""
    peak = values.max(axis=axis, keepdims=True)
    return np.log(np.exp(values - peak).sum(axis=axis)) + peak.squeeze(axis)


def log_softmax(values: Array) -> Array:
    """Normalise each row of log weights."""
    shifted = values - values.max(axis=1, keepdims=True)
    return shifted - logsumexp(shifted, 1)[:, None]
