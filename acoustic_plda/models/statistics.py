"""The sufficient statistics of labelled vectors: class counts, class sums and the scatter."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.models.engine import SERIAL, Block, Engine

NOISE_FLOOR = 1e-6  # of the data's variance
_LONG_RUN = 2000  # values in a class, from which a loop is quicker than reduceat


@dataclass(frozen=True, eq=False)
class ClassStatistics:
    """``counts`` J_k (classes,), ``sums`` s_k (classes, D) and ``scatter`` C (D, D), both centred on ``mean``."""

    mean: Array
    counts: Array
    sums: Array
    scatter: Array

    @property
    def total(self) -> float:
        return float(self.counts.sum())

    @cached_property
    def alive(self) -> Array:
        """Which dimensions vary by more than rounding."""
        return np.diag(self.scatter) / self.total > 1e-14 * self.mean**2 + 1e-300

    @cached_property
    def floor(self) -> Array:
        """The least variance that a model may give each dimension."""
        variance = np.diag(self.scatter) / self.total
        return NOISE_FLOOR * np.where(self.alive, variance, variance[self.alive].mean() if self.alive.any() else 1)

    @cached_property
    def between(self) -> Array:
        """The covariance of the class means, each weighted by its count."""
        weighted = self.sums / np.sqrt(np.where(self.counts > 0, self.counts, 1))[:, None]
        return weighted.T @ weighted / self.total

    @cached_property
    def within(self) -> Array:
        """The covariance about the class means, positive definite thanks to the floor."""
        return self.scatter / self.total - self.between + np.diag(self.floor)

    @cached_property
    def condensed(self) -> tuple[Array, Array]:
        """Counts and sums in fewer rows, with the same sum of s_k s_k' for each class size. EM needs no more."""
        sizes, classes = np.unique(self.counts, return_counts=True)
        common = sizes[classes > 2 * len(self.mean)]
        rare = ~np.isin(self.counts, common)
        roots = [np.linalg.qr(self.sums[self.counts == size], mode="r") for size in common]
        return np.r_[self.counts[rare], np.repeat(common, len(self.mean))], np.vstack([self.sums[rare], *roots])

    def shrunk(self, strength: float) -> "ClassStatistics":
        """These statistics with the within-class scatter moved towards a multiple of the identity."""
        if not strength:
            return self
        target = np.diag(np.diag(self.within).mean() + self.floor)
        return replace(self, scatter=self.scatter + strength * self.total * (target - self.within))


def sum_by_class(labels: Array, *arrays: Array) -> tuple[Array, ...]:
    """The classes that occur, their counts, and each array's rows summed by class."""
    if (labels[1:] < labels[:-1]).any():
        order = np.argsort(labels, kind="stable")
        labels, arrays = labels[order], tuple(array[order] for array in arrays)
    starts = np.flatnonzero(np.diff(labels, prepend=-1))

    def sums(array: Array) -> Array:
        if not 0 < _LONG_RUN * len(starts) < array.size:
            return np.add.reduceat(array, starts)
        return np.array([np.add.reduce(array[a:b]) for a, b in itertools.pairwise([*starts.tolist(), len(array)])])

    return labels[starts], np.diff(starts, append=len(labels)), *map(sums, arrays)


def _accumulate(origin: Array, block: Block) -> tuple[Array, ...]:
    vectors, labels = block()
    centred = vectors - origin
    return *sum_by_class(labels, centred), centred.T @ centred


def gather_statistics(blocks: Sequence[Block], classes: int, engine: Engine = SERIAL) -> ClassStatistics:
    """One pass over the blocks."""
    # Sums about a point near the mean lose no digits when they are centred.
    first = next(vectors for vectors, _ in (block() for block in blocks) if len(vectors))
    origin = first.mean(axis=0, dtype=np.float64)
    counts, sums, scatter = np.zeros(classes), np.zeros((classes, len(origin))), np.zeros((len(origin), len(origin)))
    for present, block_counts, block_sums, block_scatter in engine.map(partial(_accumulate, origin), blocks):
        counts[present] += block_counts
        sums[present] += block_sums
        scatter += block_scatter
    shift = sums.sum(axis=0) / counts.sum()  # (11)
    scatter -= counts.sum() * np.outer(shift, shift)
    return ClassStatistics(origin + shift, counts, sums - np.outer(counts, shift), scatter)
