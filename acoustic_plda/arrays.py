"""Array types, and the means to walk a long recording's frames without holding them whole."""

import bisect
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

# Few enough rows for them and their temporaries to stay in cache.
CACHED_ROWS = 2048
# A matrix of more rows than this is computed as it is read, and never held whole.
MAX_EAGER_ROWS = 8 * CACHED_ROWS
_MAX_STACKED_VALUES = 2**23


class Matrix(Protocol):
    """Rows that can be read by slice: an array, a mapped file or a lazy view."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __len__(self) -> int: ...

    def __getitem__(self, rows: Any, /) -> Array: ...


@dataclass(frozen=True)
class _LazyMatrix:
    shape: tuple[int, int]
    compute: Callable[[int, int], Array]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(len(self))
        return self.compute(start, stop)


def derive(length: int, width: int, compute: Callable[[int, int], Array]) -> Matrix:
    """The (length, width) matrix whose rows start..stop are ``compute(start, stop)``. A long one is a lazy view."""
    if length <= 0:
        return np.empty((0, width), np.float32)
    if length <= MAX_EAGER_ROWS:
        return compute(0, length)
    return lazy(length, width, compute)


def lazy(length: int, width: int, compute: Callable[[int, int], Array]) -> Matrix:
    """The same, for rows that may never be read."""
    return _LazyMatrix((length, width), compute)


def part_of(matrix: Matrix, rows: slice) -> Matrix:
    """Some rows of a matrix, without reading them yet."""
    if isinstance(matrix, np.ndarray):
        return matrix[rows]
    first, last, _ = rows.indices(len(matrix))
    return _LazyMatrix((last - first, matrix.shape[1]), lambda start, stop: matrix[first + start : first + stop])


def stacked(matrices: Sequence[Matrix]) -> Matrix:
    """One under another. They are copied into one array, unless that would be large or some are lazy."""
    if len(matrices) == 1:
        return matrices[0]
    ends, width = list(itertools.accumulate(map(len, matrices))), matrices[0].shape[1]
    if ends[-1] * width <= _MAX_STACKED_VALUES and all(isinstance(matrix, np.ndarray) for matrix in matrices):
        return np.concatenate([matrix[:] for matrix in matrices])

    def compute(start: int, stop: int) -> Array:
        parts = []
        for index in range(bisect.bisect_right(ends, start), bisect.bisect_left(ends, stop) + 1):
            before = ends[index] - len(matrices[index])
            parts.append(matrices[index][max(start - before, 0) : stop - before])
        return parts[0] if len(parts) == 1 else np.concatenate([np.empty((0, width), np.float32), *parts])

    return lazy(ends[-1], width, compute)


def gather(matrix: Matrix, first: Array, count: Array) -> Array:
    """The runs of ``count[i]`` rows from ``first[i]``, joined. Runs that lie end to end are not copied."""
    if len(first) and (first[1:] == first[:-1] + count[:-1]).all():
        return matrix[first[0] : first[-1] + count[-1]]
    if isinstance(matrix, _LazyMatrix):
        return np.concatenate([matrix[start : start + length] for start, length in zip(first, count, strict=True)])
    return matrix[ranges(first, count)]


def cut_runs(first: Array, count: Array, max_rows: int) -> tuple[Array, Array, Array]:
    """Runs of rows as pieces of at most ``max_rows``: each piece's run, its first row and its count."""
    n_pieces = -(-count.astype(np.int64) // max_rows)
    runs, offsets = np.repeat(np.arange(len(count)), n_pieces), max_rows * ranges(np.zeros_like(n_pieces), n_pieces)
    return runs, first[runs] + offsets, np.minimum(count[runs] - offsets, max_rows)


def runs_with(count: Array) -> list[slice]:
    """The rows of runs of these lengths that lie end to end."""
    return [slice(start, stop) for start, stop in itertools.pairwise([0, *itertools.accumulate(count.tolist())])]


def column(matrix: Matrix, index: int) -> Array:
    """One column, (rows,), read without holding the others."""
    return np.concatenate([matrix[rows][:, index].copy() for rows in slices(len(matrix), MAX_EAGER_ROWS)])


def order_by_id(ids: Array) -> Array:
    """A stable argsort of ids that count from 0. NumPy sorts a small type by radix, which is quicker."""
    return np.argsort(ids.astype(np.min_scalar_type(ids.max(initial=0))), kind="stable")


def slices(length: int, size: int) -> Iterator[slice]:
    """Consecutive slices of at most ``size`` that cover ``length``."""
    return (slice(start, min(start + size, length)) for start in range(0, length, size))


def subsample(length: int, max_items: int) -> slice:
    """The slice that takes every n-th of ``length`` items, so that at most ``max_items`` are left."""
    return slice(None, None, max(math.ceil(length / max_items), 1))


def pack(sizes: Array, max_total: int, max_items: int) -> Iterator[slice]:
    """Consecutive runs of items whose sizes add up to at most ``max_total``. A larger item stands alone."""
    ends = np.cumsum(sizes)
    start = 0
    while start < len(sizes):
        total_before = ends[start] - sizes[start]
        first_too_many = int(np.searchsorted(ends, total_before + max_total, side="right"))
        stop = max(start + 1, min(first_too_many, start + max_items))
        yield slice(start, stop)
        start = stop


def ranges(first: Array, count: Array) -> Array:
    """``arange(first[i], first[i] + count[i])`` for every i, joined."""
    starts_in_result = np.cumsum(count) - count
    return np.repeat(first - starts_in_result, count) + np.arange(count.sum())


def logsumexp(values: Array, axis: int) -> Array:
    """SciPy's function without its import, which would take half the time of scoring one clip."""
    peak = values.max(axis=axis, keepdims=True)
    return np.log(np.exp(values - peak).sum(axis=axis)) + peak.squeeze(axis)


def log_softmax(values: Array) -> Array:
    """Log weights, (rows, choices), normalised so that each row's weights sum to 1."""
    shifted = values - values.max(axis=1, keepdims=True)
    return shifted - logsumexp(shifted, axis=1)[:, None]


def sigmoid(log_odds: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(0.5 * log_odds)


def with_row_added(values: Array, target: int, source: int) -> Array:
    added = values.copy()
    added[target] += values[source]
    return added
