"""i-vectors: w = L^-1 T' f, with the precision L = I + sum_c n_c T_c' T_c.

A recording's statistics are one row, as the UBM gives them: the counts n_c, then the whitened first-order f_c.
In shapes, N counts recordings, M mixtures, D the values of a frame, and R is the rank.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array, slices
from acoustic_plda.levels import Level, Vectors
from acoustic_plda.models.linalg import conjugate_gradients, invert_in_place, solve_in_place, whitener

TOLERANCE = 1e-5  # of conjugate gradients
_TYPICAL_STEPS = 14  # that they take to reach it
_FLOAT32_TOLERANCE = 3e-7  # at which they are as near the solution as elimination in float32 gets, and much sooner
_RELEVANCE = 4  # frames that the UBM's own mean counts as, under the solver pca
_STACK_VALUES = 2**22  # in one stack of precision matrices
_CACHED_VALUES = 2**20  # of a stack that stay in the CPU's cache from step to step
# Inverting in float32 loses about this factor on its 7 digits. Beyond it, float64 is used.
_MAX_FLOAT32_CONDITION = 5000
_MAX_GRAM_VALUES = 2**27  # with which training still takes under 6 GB
_NEGLIGIBLE_PRECISION = 1e-7  # which float32 could not add to the prior's 1


def is_large(mixtures: int, rank: int) -> bool:
    """Tell whether an (R, R) matrix for each mixture is too much to hold several times over."""
    return mixtures * rank**2 > _MAX_GRAM_VALUES


def adapted_offsets(statistics: Array, mixtures: int) -> Array:
    """(N, M D): how far each recording's MAP-adapted means lie from the UBM's, in its standard deviations."""
    counts, first_order = (
        statistics[:, :mixtures, None],
        statistics[:, mixtures:].reshape(len(statistics), mixtures, -1),
    )
    return (first_order / (counts + _RELEVANCE)).reshape(len(statistics), -1)


class Posteriors(NamedTuple):
    """For the recordings at ``rows``: w (n, R) and L^-1 (n, R, R)."""

    rows: slice
    means: Array
    covariances: Array


@dataclass(frozen=True, eq=False)
class IvectorExtractor:
    """The model T, in axes that make L nearly diagonal.

    ``loadings`` (M, D, R) is T @ ``rotation`` (R, R). In those axes, T_c' T_c, averaged over the mixtures by their
    share of the training frames, is diag(``spectrum``). The i-vectors are rotated back, since the paper's PLDA, with
    its diagonal noise, depends on their axes. ``solver`` is ``exact``, or ``fast`` to stop at a tolerance.

    Under the solver ``pca``, the loadings are principal axes, onto which ``adapted_offsets`` are simply projected.
    """

    loadings: Array
    spectrum: Array
    rotation: Array
    solver: str

    name = "ivector"
    takes = gives = Level.VECTORS

    @property
    def _stacked_loadings(self) -> Array:
        """(M D, R)."""
        return self.loadings.reshape(-1, self.loadings.shape[2])

    @cached_property
    def _grams(self) -> Array:
        """T_c' T_c, flattened: (M, R R)."""
        return (self.loadings.mT @ self.loadings).reshape(len(self.loadings), -1)

    def separate(self, statistics: Array) -> tuple[Array, Array]:
        """The counts (N, M) and the first-order statistics (N, M D)."""
        mixtures = len(self.loadings)
        counts = statistics[:, :mixtures]
        return np.where(counts > 1e-10, counts, 0), statistics[:, mixtures:]  # tiny counts would breed slow denormals

    def apply(self, statistics: Vectors) -> Vectors:
        """The i-vectors, (N, R)."""
        if self.solver == "pca":
            return adapted_offsets(statistics, len(self.loadings)) @ self._stacked_loadings
        return self.solve(statistics, TOLERANCE) @ self.rotation.T

    def solve(self, statistics: Array, tolerance: float) -> Array:
        """The i-vectors, (N, R), in the rotated axes. Only the fast solver heeds ``tolerance``."""
        counts, first_order = self.separate(statistics)
        projected = first_order @ self._stacked_loadings  # T' f
        if self.solver == "exact" and is_large(len(self.loadings), self.loadings.shape[2]):
            return np.array(list(map(self._mean_of_one, counts, projected)), projected.dtype)
        if self.solver == "exact":
            counts, tolerance = self._in_safe_type(counts), _FLOAT32_TOLERANCE
            if counts.dtype == np.float64:
                parts = [solve_in_place(precisions, projected[rows]) for rows, precisions in self._precisions(counts)]
                return np.concatenate(parts, dtype=projected.dtype)
        mixtures, size, rank = self.loadings.shape
        # Costs for one recording, in units of M R. The 400 stands for reading L at every step, and was measured.
        cost_through_loadings = 2 * _TYPICAL_STEPS * size
        cost_of_building = rank + 400 * rank / mixtures
        if cost_through_loadings < cost_of_building:
            return self._solve_through_loadings(counts, projected, tolerance)
        return self._solve_with_precisions(counts, projected, tolerance)

    def _solve_through_loadings(self, counts: Array, projected: Array, tolerance: float) -> Array:
        """Conjugate gradients that never build L, since L w = w + T' (n * T w)."""
        T = self._stacked_loadings
        weights = np.repeat(counts, self.loadings.shape[1], axis=1)
        variances = self.approximate_variances(counts)

        def multiply(w: Array) -> Array:
            supervectors = w @ T.T
            supervectors *= weights
            return w + supervectors @ T

        return conjugate_gradients(multiply, projected, lambda r: r * variances, tolerance)

    def _solve_with_precisions(self, counts: Array, projected: Array, tolerance: float) -> Array:
        preconditioner = self.approximate_variances(counts)
        parts = [
            _solve_stack(precisions, projected[rows], preconditioner[rows], tolerance)
            for rows, precisions in self._precisions(counts)
        ]
        return np.concatenate(parts)

    def approximate_variances(self, counts: Array) -> Array:
        """(N, R): the diagonal of L^-1, if each recording's frames were spread over the mixtures as on average."""
        return 1 / (1 + counts.sum(axis=1, keepdims=True) * self.spectrum)

    def posteriors(self, statistics: Array) -> Iterator[Posteriors]:
        """The exact posteriors of w, in the rotated axes, for some recordings at a time."""
        counts, first_order = self.separate(statistics)
        projected = first_order @ self._stacked_loadings
        for rows, stack in self._precisions(self._in_safe_type(counts)):
            invert_in_place(stack)
            yield Posteriors(rows, (stack @ projected[rows, :, None])[:, :, 0], stack)

    @cached_property
    def _mixture_norms(self) -> Array:
        """The trace of each T_c' T_c, (M,)."""
        return np.square(self.loadings).sum(axis=(1, 2))

    def _scaled_loadings(self, counts: Array) -> Array:
        """Give the S, (k, R), for which one recording has L = I + S' S. Only the mixtures that it reaches have rows."""
        reached = np.flatnonzero(counts * self._mixture_norms > _NEGLIGIBLE_PRECISION)
        scaled = self.loadings[reached] * np.sqrt(counts[reached, None, None])
        return scaled.reshape(-1, self.loadings.shape[2])

    def _mean_of_one(self, counts: Array, projected: Array) -> Array:
        """Solve for one recording's w, (R,), in the smaller of two systems that Woodbury's identity makes equal."""
        S = self._scaled_loadings(counts.astype(np.float64))
        if len(S) >= S.shape[1]:
            return np.linalg.solve(_plus_identity(S.T @ S), projected)
        return projected - np.linalg.solve(_plus_identity(S @ S.T), S @ projected) @ S

    def posterior_of_one(self, statistics: Array) -> tuple[Array, Array]:
        """Give one recording's exact w, (R,), and L^-1, (R, R), without any T_c' T_c."""
        counts, first_order = self.separate(statistics[None])
        projected = first_order[0] @ self._stacked_loadings
        S = self._scaled_loadings(self._in_safe_type(counts)[0])
        if len(S) >= S.shape[1]:
            covariance = _plus_identity(S.T @ S)
            invert_in_place(covariance[None])
        else:  # L^-1 = I - S' (I + S S')^-1 S
            explained = whitener(_plus_identity(S @ S.T)).T @ S
            covariance = _plus_identity(-(explained.T @ explained))
        return covariance @ projected, covariance

    def _in_safe_type(self, counts: Array) -> Array:
        """The counts, as float64 if L is too ill-conditioned for float32. L is built in their type."""
        condition = counts.sum(axis=1).max() * self.spectrum.max()
        return counts.astype(np.float64) if condition > _MAX_FLOAT32_CONDITION else counts

    def _precisions(self, counts: Array) -> Iterator[tuple[slice, Array]]:
        """Some recordings at a time: their rows, and their L, (n, R, R)."""
        mixtures, _, rank = self.loadings.shape
        grams = self._grams.astype(np.result_type(counts, self._grams), copy=False)
        # Every stack reads all the grams, so with many mixtures it must be large enough to be worth that.
        at_once = max(1, _STACK_VALUES // rank**2, mixtures // 2)
        for rows in slices(len(counts), at_once):
            flattened = counts[rows] @ grams
            flattened[:, :: rank + 1] += 1  # the diagonals
            yield rows, flattened.reshape(-1, rank, rank)


def _plus_identity(matrix: Array) -> Array:
    matrix[np.diag_indices_from(matrix)] += 1
    return matrix


def _solve_stack(precisions: Array, right: Array, preconditioner: Array, tolerance: float) -> Array:
    """Conjugate gradients on ``precisions`` (n, R, R), few at a time, so that every step finds them in cache."""

    def solve(rows: slice) -> Array:
        def multiply(w: Array) -> Array:
            return (w[:, None] @ precisions[rows])[:, 0]

        return conjugate_gradients(multiply, right[rows], lambda r: r * preconditioner[rows], tolerance)

    at_once = max(1, _CACHED_VALUES // precisions[0].size)
    return np.concatenate([solve(rows) for rows in slices(len(right), at_once)])
