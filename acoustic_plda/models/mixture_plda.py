"""A mixture of PLDA models that share the class variable: x = mu_c + F_c h + e, e ~ N(0, W_c), c ~ weights.

The exact posterior has C^J terms, so it is taken as q(h) times q(c) for each vector (docs/mathematics.md).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from acoustic_plda.arrays import Array, log_softmax, logsumexp, slices
from acoustic_plda.models.engine import SERIAL, Block, Engine
from acoustic_plda.models.linalg import invert_stably, whitener
from acoustic_plda.models.regions import log_affinity
from acoustic_plda.models.statistics import sum_by_class

_ENROLMENT_PASSES = 3


class Posterior(NamedTuple):
    """q(h): ``means`` (classes, H); tr(F_c' W_c^-1 F_c Cov) as ``spreads`` (classes, components);
    sum_k n_kc E[h h'] as ``moments`` (components, H, H); and what h adds to the bound."""

    means: Array
    spreads: Array
    moments: Array
    bound: float


@dataclass(frozen=True, eq=False)
class MixturePlda:
    """Components along the first axis of ``weights``, ``means``, ``F`` and ``within``.

    Each class has soft ``counts`` (classes, components) and ``sums`` of x (classes, components, D).
    """

    weights: Array
    means: Array
    F: Array
    within: Array
    counts: Array
    sums: Array

    name = "mixture-plda"
    criteria = ("OrdinCond",)

    @cached_property
    def white(self) -> Array:
        return np.stack([whitener(within) for within in self.within])

    @cached_property
    def log_scale(self) -> Array:
        """The log of each component's Gaussian constant."""
        return np.log(np.diagonal(self.white, axis1=1, axis2=2) / np.sqrt(2 * np.pi)).sum(axis=1)

    @cached_property
    def _loadings(self) -> Array:
        return self.white.mT @ self.F

    @cached_property
    def _gains(self) -> Array:
        """F_c' W_c^-1 F_c."""
        return self._loadings.mT @ self._loadings

    @cached_property
    def _evidence(self) -> Array:
        """sum_c F_c' W_c^-1 (s_kc - n_kc mu_c), (classes, H)."""
        centred = (self.sums - self.counts[:, :, None] * self.means).transpose(1, 0, 2)
        return (centred @ (self.white @ self._loadings)).sum(axis=0)

    def _precisions(self, counts: Array) -> Array:
        return np.eye(self.F.shape[2]) + np.tensordot(counts, self._gains, 1)

    def posterior(self) -> Posterior:
        components, _, rank = self.F.shape
        means, spreads = np.empty((len(self.counts), rank)), np.empty(self.counts.shape)
        moments, bound = np.zeros((components, rank, rank)), 0.0
        for rows in slices(len(self.counts), max(1, 2**21 // max(rank, 1) ** 2)):
            covariances = self._precisions(self.counts[rows])
            bound -= 0.5 * invert_stably(covariances).sum()
            means[rows] = (covariances @ self._evidence[rows, :, None])[:, :, 0]
            spreads[rows] = np.tensordot(covariances, self._gains, ((1, 2), (1, 2)))
            moments += np.tensordot(self.counts[rows].T, covariances + means[rows, :, None] * means[rows, None, :], 1)
        return Posterior(means, spreads, moments, bound + 0.5 * float(np.vdot(means, self._evidence)))

    def log_responsibilities(self, vectors: Array, labels: Array, posterior: Posterior, noise: float = 0.0) -> Array:
        """log q(c), (vectors, components). ``noise`` is a variance that the vectors are taken to carry besides."""
        residuals = (vectors - self.means[:, None]) @ self.white - posterior.means[labels] @ self._loadings.mT
        energy = (
            np.vecdot(residuals, residuals).T + posterior.spreads[labels] + noise * (self.white**2).sum(axis=(1, 2))
        )
        return log_softmax(np.log(self.weights) + self.log_scale - 0.5 * energy)

    def _log_predictive(self, vectors: Array, counts: Array, evidence: Array) -> Array:
        """log p(y | class, c), (classes, vectors, components)."""
        white = (vectors - self.means[:, None]) @ self.white
        base, pulls = self.log_scale[:, None] - 0.5 * np.vecdot(white, white), white @ self._loadings
        densities = np.empty((len(counts), len(vectors), len(self.weights)))
        for k, (count, pull) in enumerate(zip(counts, evidence, strict=True)):
            precision = self._precisions(count)
            inverses = np.concatenate([precision + self._gains, precision[None]])  # with y under each c, and without
            log_dets = invert_stably(inverses)
            joined = pulls + pull
            gained = np.vecdot(joined @ inverses[:-1], joined) - pull @ inverses[-1] @ pull
            densities[k] = (base + 0.5 * (gained - (log_dets[:-1] - log_dets[-1])[:, None])).T
        return densities

    def _log_marginals(self, vectors: Array) -> Array:
        """log p(y, c), (vectors, components)."""
        nothing = np.zeros((1, len(self.weights))), np.zeros((1, self.F.shape[2]))
        return self._log_predictive(vectors, *nothing)[0] + np.log(self.weights)

    def score(self, vectors: Array, criterion: str = "OrdinCond") -> Array:
        densities = self._log_predictive(vectors, self.counts, self._evidence)
        densities += log_affinity(self.counts, self.weights)[:, None]
        return logsumexp(densities, 2).T - logsumexp(self._log_marginals(vectors), 1)[:, None]

    def enroll(self, blocks: Sequence[Block], classes: int, engine: Engine = SERIAL) -> Self:
        grow = classes - len(self.counts)

        def accumulate(posterior: Posterior | None, block: Block) -> tuple[Array, ...]:
            vectors, labels = block()
            if posterior is None:
                shares = np.exp(log_softmax(self._log_marginals(vectors)))
            else:
                shares = np.exp(self.log_responsibilities(vectors, labels, posterior))
            return soft_sums(vectors, labels, shares)

        enrolled = self
        for done in range(_ENROLMENT_PASSES):
            counts, sums = np.pad(self.counts, ((0, grow), (0, 0))), np.pad(self.sums, ((0, grow), (0, 0), (0, 0)))
            work = partial(accumulate, enrolled.posterior() if done else None)
            for present, block_counts, block_sums in engine.map(work, blocks):
                counts[present] += block_counts
                sums[present] += block_sums
            enrolled = replace(self, counts=counts, sums=sums)
        return enrolled

    def select(self, classes: Array) -> Self:
        return replace(self, counts=self.counts[classes], sums=self.sums[classes])


def soft_sums(vectors: Array, labels: Array, shares: Array) -> tuple[Array, Array, Array]:
    """The classes that occur, with their counts and sums in each component."""
    present, _, counts = sum_by_class(labels, shares)
    return present, counts, np.stack([sum_by_class(labels, share[:, None] * vectors)[2] for share in shares.T], axis=1)
