"""The sufficient statistics of labelled vectors: class counts, class sums and the scatter."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.models.blocks import Block
from acoustic_plda.models.engine import SERIAL, Engine

NOISE_FLOOR = 1e-6  # of the data's variance
_MAX_CLASSES_IN_LOOP = 1000  # more are worth importing SciPy for


@dataclass(frozen=True, eq=False)
class ClassStatistics:
    """``counts`` J_k (classes,), ``sums`` s_k (classes, D) and ``scatter`` C (D, D), both centred on ``mean`` (D,)."""

    mean: Array
    counts: Array
    sums: Array
    scatter: Array

    @property
    def n_vectors(self) -> float:
        return float(self.counts.sum())

    @property
    def variances(self) -> Array:
        """(D,): the total variance of each dimension."""
        return np.diag(self.scatter) / self.n_vectors

    def scaled(self, scale: Array) -> "ClassStatistics":
        """Give the statistics of the same vectors times ``scale``, (D,)."""
        return ClassStatistics(self.mean * scale, self.counts, self.sums * scale, self.scatter * np.outer(scale, scale))

    @property
    def class_means(self) -> Array:
        """(classes, D), not centred. A class with no vectors gets the overall mean."""
        return self.mean + self.sums / np.maximum(self.counts, 1)[:, None]

    @cached_property
    def varying(self) -> Array:
        """(D,): whether each dimension varies by more than rounding."""
        return self.variances > 1e-14 * self.mean**2 + 1e-300

    @cached_property
    def floor(self) -> Array:
        """(D,): the least variance that a model may give each dimension. A constant one borrows the others' scale."""
        typical = self.variances[self.varying].mean() if self.varying.any() else 1
        return NOISE_FLOOR * np.where(self.varying, self.variances, typical)

    @cached_property
    def between(self) -> Array:
        """(D, D): the covariance of the class means, each weighted by its count."""
        weighted = self.sums / np.sqrt(np.where(self.counts > 0, self.counts, 1))[:, None]
        return weighted.T @ weighted / self.n_vectors

    @cached_property
    def within(self) -> Array:
        """(D, D): the covariance about the class means, positive definite thanks to the floor."""
        return self.scatter / self.n_vectors - self.between + np.diag(self.floor)

    @cached_property
    def condensed(self) -> tuple[Array, Array]:
        """``counts`` and ``sums`` in fewer rows, on which EM gives the same result.

        EM needs only the sum of s_k s_k' over the classes of each size. Where many classes share a size, the D rows
        of R in the QR decomposition of their sums give that too.
        """
        size = len(self.mean)
        class_sizes, frequencies = np.unique(self.counts, return_counts=True)
        common_sizes = class_sizes[frequencies > 2 * size]
        is_rare = ~np.isin(self.counts, common_sizes)
        roots = [np.linalg.qr(self.sums[self.counts == count], mode="r") for count in common_sizes]
        counts = np.concatenate([self.counts[is_rare], np.repeat(common_sizes, size)])
        return counts, np.vstack([self.sums[is_rare], *roots])

    def shrunk(self, shrinkage: float) -> "ClassStatistics":
        """With the share ``shrinkage`` of the within-class covariance replaced by a multiple of the identity."""
        if not shrinkage:
            return self
        target = np.diag(np.diag(self.within).mean() + self.floor)
        return replace(self, scatter=self.scatter + shrinkage * self.n_vectors * (target - self.within))


class ClassSums(NamedTuple):
    """K ascending ``class_ids``, their ``counts`` (K,), and the ``sums`` (K, values) of their rows."""

    class_ids: Array
    counts: Array
    sums: Array

    def add_sums_to(self, totals: Array) -> None:
        """``totals`` has a row for every class."""
        totals[slice(None) if len(self.sums) == len(totals) else self.class_ids] += self.sums


def sum_by_class(class_ids: Array, rows: Array, n_classes: int = 0) -> ClassSums:
    """For the classes that occur in ``class_ids`` (N,), or perhaps for all ``n_classes``. ``rows`` is (N, values)."""
    present, places, counts = np.unique(class_ids, return_inverse=True, return_counts=True)
    if len(present) > _MAX_CLASSES_IN_LOOP:
        from scipy.sparse import csc_array

        if 2 * len(present) > n_classes > 0:  # then adding them to the totals needs no indexing
            present, places, counts = np.arange(n_classes), class_ids, np.bincount(class_ids, minlength=n_classes)
        members = csc_array(
            (np.ones(len(rows), rows.dtype), places, np.arange(len(rows) + 1)), (len(present), len(rows))
        )
        return ClassSums(present, counts, members @ rows)
    if (class_ids[1:] < class_ids[:-1]).any():
        rows = rows.take(np.argsort(class_ids, kind="stable"), axis=0)
    sums = np.empty((len(present), rows.shape[1]), rows.dtype)
    for total, (start, stop) in zip(sums, itertools.pairwise([0, *np.cumsum(counts).tolist()]), strict=True):
        np.add.reduce(rows[start:stop], out=total)  # many times faster than np.add.reduceat
    return ClassSums(present, counts, sums)


def gather_mean(blocks: Sequence[Block], engine: Engine = SERIAL) -> Array:
    """(D,), in one pass over the blocks."""

    def accumulate(block: Block) -> tuple[int, Array]:
        vectors = block().vectors
        return len(vectors), vectors.sum(axis=0, dtype=np.float64)

    count, total = engine.total(accumulate, blocks)
    return total / count


def gather_statistics(blocks: Sequence[Block], n_classes: int, engine: Engine = SERIAL) -> ClassStatistics:
    """One pass over the blocks."""
    # Sums about a point near the mean lose no digits when they are centred.
    sample = next(vectors for block in blocks if len(vectors := block().vectors))
    origin = sample.mean(axis=0, dtype=np.float64)

    def accumulate(block: Block) -> tuple[ClassSums, Array]:
        vectors, class_ids = block()
        centred = vectors - origin
        return sum_by_class(class_ids, centred, n_classes), centred.T @ centred

    counts = np.zeros(n_classes)
    sums = np.zeros((n_classes, len(origin)))
    scatter = np.zeros((len(origin), len(origin)))
    for by_class, block_scatter in engine.map(accumulate, blocks):
        counts[by_class.class_ids] += by_class.counts
        by_class.add_sums_to(sums)
        scatter += block_scatter
    shift = sums.sum(axis=0) / counts.sum()  # from the origin to the mean of (11)
    scatter -= counts.sum() * np.outer(shift, shift)
    return ClassStatistics(origin + shift, counts, sums - np.outer(counts, shift), scatter)
