"""i-vectors: w = L^-1 T' f, with L = I + sum_c n_c T_c' T_c.

A recording's statistics are one row, as the UBM gives them: the counts n_c, then the whitened f_c.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from acoustic_plda.arrays import Array, slices
from acoustic_plda.models.linalg import conjugate_gradients, invert_in_place, solve_in_place

TOLERANCE = 1e-5
_CG_STEPS = 14  # what that tolerance typically takes
_STACK_VALUES = 2**21  # in one stack of precision matrices
# Inverting in float32 loses about this factor on its 7 digits; beyond it, float64 is used.
_FLOAT32_CONDITION = 5000


@dataclass(frozen=True, eq=False)
class IvectorExtractor:
    """``loadings`` is T @ ``rotation``, (mixtures, dimensions, rank), whose mean frame has T'T = diag(``spectrum``).

    The i-vectors are rotated back, since the paper's PLDA, with its diagonal noise, depends on their axes.
    """

    loadings: Array
    spectrum: Array
    rotation: Array
    solver: str

    name = "ivector"
    gives = "vectors"

    @cached_property
    def _flat(self) -> Array:
        return self.loadings.reshape(-1, self.loadings.shape[2])

    @cached_property
    def _grams(self) -> Array:
        return (self.loadings.mT @ self.loadings).reshape(len(self.loadings), -1)

    def separate(self, statistics: Array) -> tuple[Array, Array]:
        """The counts n and the first-order statistics f."""
        counts = statistics[:, : len(self.loadings)]
        return np.where(counts > 1e-10, counts, 0), statistics[:, len(self.loadings) :]

    def apply(self, statistics: Array) -> Array:
        return self.solve(statistics, TOLERANCE) @ self.rotation.T

    def solve(self, statistics: Array, tolerance: float) -> Array:
        """The rotated i-vectors, (recordings, rank)."""
        counts, first = self.separate(statistics)
        projected = first @ self._flat
        if self.solver == "exact":
            parts = [solve_in_place(stack, projected[rows]) for rows, stack in self._precisions(self._precise(counts))]
            return np.concatenate(parts, dtype=projected.dtype)
        scale = self.variances(counts)
        mixtures, size, rank = self.loadings.shape
        if 2 * _CG_STEPS * size < rank + 400 * rank / mixtures:  # cheaper through T than by building L
            weights = np.repeat(counts, size, axis=1)
            return conjugate_gradients(
                lambda w: w + (w @ self._flat.T * weights) @ self._flat, projected, scale, tolerance
            )
        return np.concatenate(
            [
                _solve_stack(precisions, projected[rows], scale[rows], tolerance)
                for rows, precisions in self._precisions(counts)
            ]
        )

    def variances(self, counts: Array) -> Array:
        """The diagonal of L^-1 if each recording's frames were spread over the mixtures as on average."""
        return 1 / (1 + counts.sum(axis=1, keepdims=True) * self.spectrum)

    def posteriors(self, statistics: Array) -> Iterator[tuple[slice, Array, Array, Array]]:
        """For some recordings at a time: their rows, w, L^-1, and log-likelihoods up to a constant."""
        counts, first = self.separate(statistics)
        projected = first @ self._flat
        for rows, covariances in self._precisions(self._precise(counts)):
            log_det = invert_in_place(covariances)
            means = (covariances @ projected[rows, :, None])[:, :, 0]
            yield rows, means, covariances, 0.5 * (np.vecdot(means, projected[rows]) - log_det)

    def _precise(self, counts: Array) -> Array:
        """The counts, in a type that can bear the condition of L."""
        hard = counts.sum(axis=1).max() * self.spectrum.max() > _FLOAT32_CONDITION
        return counts.astype(np.float64) if hard else counts

    def _precisions(self, counts: Array) -> Iterator[tuple[slice, Array]]:
        mixtures, _, rank = self.loadings.shape
        grams = self._grams.astype(np.result_type(counts, self._grams), copy=False)
        for rows in slices(len(counts), max(1, _STACK_VALUES // rank**2, mixtures // 2)):
            stack = counts[rows] @ grams
            stack[:, :: rank + 1] += 1
            yield rows, stack.reshape(-1, rank, rank)


def _solve_stack(precisions: Array, right: Array, scale: Array, tolerance: float) -> Array:
    def solve(rows: slice) -> Array:
        return conjugate_gradients(lambda w: (w[:, None] @ precisions[rows])[:, 0], right[rows], scale[rows], tolerance)

    # Few matrices at a time, so that every step finds them in cache.
    return np.concatenate([solve(rows) for rows in slices(len(right), max(1, 2**20 // precisions[0].size))])
