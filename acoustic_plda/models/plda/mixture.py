"""A mixture of PLDA models that share the class variable: x = mu_c + F_c h + e, e ~ N(0, W_c), c ~ weights.

With C components, the exact posterior of a class of J vectors has C^J terms. So it is taken as q(h) times a q(c) for
each vector (docs/mathematics.md).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from acoustic_plda.arrays import Array, log_softmax, logsumexp, slices
from acoustic_plda.levels import Vectors
from acoustic_plda.models.blocks import Block
from acoustic_plda.models.classifier import Classifier, Criterion
from acoustic_plda.models.engine import SERIAL, Engine
from acoustic_plda.models.linalg import invert_stably, whitener
from acoustic_plda.models.plda.criteria import ORDIN_COND
from acoustic_plda.models.plda.regions import log_affinity
from acoustic_plda.models.statistics import ClassSums, sum_by_class

_ENROLMENT_PASSES = 3
_STACK_VALUES = 2**21  # in the covariances that are inverted at once


class Posterior(NamedTuple):
    """q(h) of every class."""

    means: Array  # (classes, H)
    uncertainties: Array  # (classes, C): tr(F_c' W_c^-1 F_c Cov[h]), what not knowing h adds to a vector's energy
    moments: Array  # (C, H, H): sum_k n_kc E[h_k h_k']
    bound: float  # what h adds to the lower bound on the likelihood


@dataclass(frozen=True, eq=False)
class MixturePlda(Classifier[Vectors]):
    """The components have ``weights`` (C,), ``means`` (C, D), ``F`` (C, D, H) and ``within`` (C, D, D).

    The classes have soft ``counts`` n_kc (classes, C), and ``sums`` s_kc (classes, C, D) of their vectors.
    """

    weights: Array
    means: Array
    F: Array
    within: Array
    counts: Array
    sums: Array

    name = "mixture-plda"
    criteria = (ORDIN_COND,)

    @property
    def n_classes(self) -> int:
        return len(self.counts)

    @cached_property
    def whiteners(self) -> Array:
        """(C, D, D): those of each W_c."""
        return np.stack([whitener(within) for within in self.within])

    @cached_property
    def log_normalisers(self) -> Array:
        """(C,): the log of the constant in each component's N(0, W_c)."""
        return np.log(np.diagonal(self.whiteners, axis1=1, axis2=2) / np.sqrt(2 * np.pi)).sum(axis=1)

    @cached_property
    def _whitened_F(self) -> Array:
        return self.whiteners.mT @ self.F

    @cached_property
    def _precision_gains(self) -> Array:
        """(C, H, H): F_c' W_c^-1 F_c, which one vector of each component adds to the precision of h."""
        return self._whitened_F.mT @ self._whitened_F

    @cached_property
    def _evidence(self) -> Array:
        """(classes, H): sum_c F_c' W_c^-1 (s_kc - n_kc mu_c), which is the precision of h times its mean."""
        centred = (self.sums - self.counts[:, :, None] * self.means).transpose(1, 0, 2)
        return (centred @ (self.whiteners @ self._whitened_F)).sum(axis=0)

    def _precisions(self, counts: Array) -> Array:
        """Those of h, (..., H, H), for ``counts`` (..., C)."""
        return np.eye(self.F.shape[2]) + np.tensordot(counts, self._precision_gains, 1)

    def posterior(self) -> Posterior:
        n_components, _, rank = self.F.shape
        means = np.empty((self.n_classes, rank))
        uncertainties = np.empty(self.counts.shape)
        moments = np.zeros((n_components, rank, rank))
        bound = 0.0
        for rows in slices(self.n_classes, max(1, _STACK_VALUES // max(rank, 1) ** 2)):
            covariances = self._precisions(self.counts[rows])
            bound -= 0.5 * invert_stably(covariances).sum()
            means[rows] = (covariances @ self._evidence[rows, :, None])[:, :, 0]
            uncertainties[rows] = np.tensordot(covariances, self._precision_gains, ((1, 2), (1, 2)))
            second_moments = covariances + means[rows, :, None] * means[rows, None, :]
            moments += np.tensordot(self.counts[rows].T, second_moments, 1)
        return Posterior(means, uncertainties, moments, bound + 0.5 * float(np.vdot(means, self._evidence)))

    def responsibilities(self, vectors: Array, class_ids: Array, posterior: Posterior, noise: float = 0.0) -> Array:
        """q(c), (N, C). ``noise`` is the variance of white noise that the vectors are taken to carry besides."""
        whitened = (vectors - self.means[:, None]) @ self.whiteners
        residuals = whitened - posterior.means[class_ids] @ self._whitened_F.mT
        noise_energy = noise * (self.whiteners**2).sum(axis=(1, 2))
        energy = np.vecdot(residuals, residuals).T + posterior.uncertainties[class_ids] + noise_energy
        return np.exp(log_softmax(np.log(self.weights) + self.log_normalisers - 0.5 * energy))

    def _log_predictive(self, vectors: Array, counts: Array, evidence: Array) -> Array:
        """log p(y | class, c), (classes, N, C), for classes with these ``counts`` and this ``evidence``."""
        whitened = (vectors - self.means[:, None]) @ self.whiteners
        log_density_at_zero_h = self.log_normalisers[:, None] - 0.5 * np.vecdot(whitened, whitened)
        test_evidence = whitened @ self._whitened_F  # (C, N, H)
        densities = np.empty((len(counts), len(vectors), len(self.weights)))
        for class_id, (class_counts, class_evidence) in enumerate(zip(counts, evidence, strict=True)):
            # Integrating h out gives a ratio of two Gaussian constants: with y under each component, and without y.
            without_y = self._precisions(class_counts)
            with_y = without_y + self._precision_gains
            log_det_ratio = invert_stably(with_y) - invert_stably(without_y)
            joint_evidence = test_evidence + class_evidence
            gain = np.vecdot(joint_evidence @ with_y, joint_evidence) - class_evidence @ without_y @ class_evidence
            densities[class_id] = (log_density_at_zero_h + 0.5 * (gain - log_det_ratio[:, None])).T
        return densities

    def _log_marginals(self, vectors: Array) -> Array:
        """log p(y, c), (N, C): the predictive density of a class with no vectors."""
        no_counts, no_evidence = np.zeros((1, len(self.weights))), np.zeros((1, self.F.shape[2]))
        return self._log_predictive(vectors, no_counts, no_evidence)[0] + np.log(self.weights)

    def score(self, vectors: Vectors, criterion: Criterion = ORDIN_COND) -> Array:
        densities = self._log_predictive(vectors, self.counts, self._evidence)
        densities += log_affinity(self.counts, self.weights)[:, None]
        return logsumexp(densities, axis=2).T - logsumexp(self._log_marginals(vectors), axis=1)[:, None]

    def enroll(self, blocks: Sequence[Block], n_classes: int, engine: Engine = SERIAL) -> Self:
        """The first pass assigns vectors to components with no regard to their class. Later ones use its q(h)."""

        def accumulate(posterior: Posterior | None, block: Block) -> ClassSums:
            vectors, class_ids = block()
            if posterior is None:
                shares = np.exp(log_softmax(self._log_marginals(vectors)))
            else:
                shares = self.responsibilities(vectors, class_ids, posterior)
            return soft_sums(vectors, class_ids, shares)

        n_new = n_classes - self.n_classes
        enrolled = self
        for number in range(_ENROLMENT_PASSES):
            posterior = enrolled.posterior() if number > 0 else None
            counts = np.pad(self.counts, ((0, n_new), (0, 0)))
            sums = np.pad(self.sums, ((0, n_new), (0, 0), (0, 0)))
            for by_class in engine.map(partial(accumulate, posterior), blocks):
                counts[by_class.class_ids] += by_class.counts
                sums[by_class.class_ids] += by_class.sums
            enrolled = replace(self, counts=counts, sums=sums)
        return enrolled

    def smoothed(self, smoothing: float) -> Self:
        """With this share of each F_c F_c' spread evenly over all directions, for which h gets D more dimensions."""
        if not smoothing:
            return self
        size = self.means.shape[1]
        mean_variances = (self.F**2).sum(axis=(1, 2)) / size
        even = np.sqrt(smoothing * mean_variances)[:, None, None] * np.eye(size)
        return replace(self, F=np.concatenate([np.sqrt(1 - smoothing) * self.F, even], axis=2))

    def select(self, class_ids: Array) -> Self:
        return replace(self, counts=self.counts[class_ids], sums=self.sums[class_ids])


def soft_sums(vectors: Array, class_ids: Array, shares: Array) -> ClassSums:
    """For vectors divided among components by ``shares`` (N, C): counts (K, C) and sums (K, C, D) of K classes."""
    summed_shares = sum_by_class(class_ids, shares)
    sums = np.stack([sum_by_class(class_ids, share[:, None] * vectors).sums for share in shares.T], axis=1)
    return ClassSums(summed_shares.class_ids, counts=summed_shares.sums, sums=sums)
