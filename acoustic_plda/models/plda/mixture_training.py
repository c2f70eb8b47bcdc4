"""Variational EM for the mixture of PLDA. Every update raises one lower bound on the likelihood.

C counts the components. Training works on vectors less their overall mean.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.models.blocks import Block, Labelled, map_blocks, map_vectors
from acoustic_plda.models.engine import SERIAL, Engine
from acoustic_plda.models.plda.mixture import MixturePlda, Posterior, soft_sums
from acoustic_plda.models.plda.model import Plda
from acoustic_plda.models.plda.regions import find_centres, nearest
from acoustic_plda.models.plda.training import WithinPosterior, factor_within, maximise
from acoustic_plda.models.statistics import ClassStatistics, ClassSums

_WARM_UP_STEPS = 5
_MIN_OCCUPANCY = 1.0  # vectors; a component with fewer keeps its parameters


class _SoftStatistics(NamedTuple):
    """Sums over vectors that are divided among the components by q(c)."""

    counts: Array  # (classes, C)
    sums: Array  # (classes, C, D)
    scatters: Array  # (C, D, D), not centred
    entropy: Array  # (1,): that of q(c)


class _State(NamedTuple):
    """The components' parameters, the fields of _SoftStatistics, and the bounds so far. A checkpoint holds these."""

    means: Array
    F: Array
    G: Array
    sigma: Array
    counts: Array
    sums: Array
    scatters: Array
    entropy: Array
    bounds: Array

    @property
    def occupancy(self) -> Array:
        """(C,): the vectors in each component."""
        return self.counts.sum(axis=0)

    def mixture(self) -> MixturePlda:
        return MixturePlda(
            weights=np.maximum(self.occupancy, 1e-100) / self.counts.sum(),
            means=self.means,
            F=self.F,
            within=self.G @ self.G.mT + self.sigma[:, :, None] * np.eye(self.sigma.shape[1]),
            counts=self.counts,
            sums=self.sums,
        )

    def statistics(self, component: int) -> ClassStatistics:
        """One component's, centred on its mean."""
        mean, counts, sums = self.means[component], self.counts[:, component], self.sums[:, component]
        cross = np.outer(sums.sum(axis=0), mean)
        scatter = self.scatters[component] - cross - cross.T + counts.sum() * np.outer(mean, mean)
        return ClassStatistics(mean, counts, sums - np.outer(counts, mean), scatter)

    def bound(self, mixture: MixturePlda, posterior: Posterior) -> float:
        energy = sum(  # sum_c tr(W_c^-1 scatter_c)
            np.vdot(self.statistics(component).scatter @ whitener, whitener)
            for component, whitener in enumerate(mixture.whiteners)
        )
        constants = self.occupancy @ (np.log(mixture.weights) + mixture.log_normalisers)
        return float(constants - 0.5 * energy + posterior.bound + self.entropy.item())


def _gather(
    blocks: Sequence[Block],
    responsibilities: Callable[[Array, Array], Array],
    shape: tuple[int, int, int],
    noise: float,
    engine: Engine,
) -> _SoftStatistics:
    """One pass. ``shape`` is (classes, C, D), and every vector is taken to carry white ``noise`` of this variance."""

    def accumulate(block: Block) -> tuple[ClassSums, Array, float]:
        vectors, class_ids = block()
        shares = responsibilities(vectors, class_ids)
        scatters = np.stack([vectors.T * share @ vectors for share in shares.T])
        return soft_sums(vectors, class_ids, shares), scatters, -(shares * np.log(shares + 1e-300)).sum()

    n_classes, n_components, size = shape
    counts, sums = np.zeros((n_classes, n_components)), np.zeros(shape)
    scatters, entropy = np.zeros((n_components, size, size)), np.zeros(1)
    for by_class, block_scatters, block_entropy in engine.map(accumulate, blocks):
        counts[by_class.class_ids] += by_class.counts
        sums[by_class.class_ids] += by_class.sums
        scatters += block_scatters
        entropy += block_entropy
    scatters += noise * counts.sum(axis=0)[:, None, None] * np.eye(size)
    return _SoftStatistics(counts, sums, scatters, entropy)


def _update_covariances(state: _State, posterior: Posterior, floor: Array, *, warm_up: bool) -> _State:
    """The M-step for each component's F, G and sigma. The ``warm_up`` sums w out, which gives longer strides."""
    F, G, sigma = state.F.copy(), state.G.copy(), state.sigma.copy()
    for c in np.flatnonzero(state.occupancy >= _MIN_OCCUPANCY).tolist():
        statistics = state.statistics(c)
        R_xh, R_hh = statistics.sums.T @ posterior.means, posterior.moments[c]
        if warm_up:
            F[c] = np.linalg.solve(R_hh, R_xh.T).T
            within = (statistics.scatter - F[c] @ R_xh.T) / statistics.n_vectors + np.diag(floor)
            G[c], sigma[c] = factor_within(within, G.shape[2], floor, np.random.default_rng(0))
        else:
            w = WithinPosterior.of(Plda(state.means[c], F[c], G[c], sigma[c]))
            updated = maximise(statistics, R_xh, R_hh, w, floor)
            F[c], G[c], sigma[c] = updated.F, updated.G, updated.sigma
    return state._replace(F=F, G=G, sigma=sigma)


def _update_means(state: _State, posterior: Posterior, fixed_weights: Array) -> _State:
    """The best means whose average under ``fixed_weights`` (C,) stays the data's mean, as plain PLDA's does (11)."""
    occupancy = np.maximum(state.occupancy, 1e-100)
    occupied = occupancy >= _MIN_OCCUPANCY
    explained_by_h = (state.F @ (state.counts.T @ posterior.means)[:, :, None])[:, :, 0]
    unconstrained = (state.sums.sum(axis=0) - explained_by_h) / occupancy[:, None]
    unconstrained = np.where(occupied[:, None], unconstrained, state.means)
    # A Lagrange multiplier restores the average. Each mean yields to it in proportion to its own covariance.
    yielding = state.mixture().within * np.where(occupied, fixed_weights / occupancy, 0)[:, None, None]
    multiplier = np.linalg.solve(np.tensordot(fixed_weights, yielding, 1), fixed_weights @ unconstrained)
    return state._replace(means=unconstrained - yielding @ multiplier)


def train_mixture_plda(
    blocks: Sequence[Block],
    statistics: ClassStatistics,
    start: Callable[[ClassStatistics], Plda],
    *,
    n_components: int,
    iterations: int,
    shrinkage: float = 0.0,
    seed: int = 0,
    engine: Engine = SERIAL,
) -> tuple[MixturePlda, Array]:
    """A model with no class enrolled, and the bound before each iteration. ``start`` gives an untrained PLDA."""
    origin, floor = statistics.mean, statistics.floor
    centres = find_centres(
        blocks, statistics, n_regions=n_components, by_class=False, min_vectors=3, seed=seed, engine=engine
    )
    centres = centres - origin
    n_components = len(centres)
    shape = len(statistics.counts), n_components, len(origin)
    blocks = map_vectors(blocks, lambda vectors: vectors - origin)

    # The components start as the k-means regions, and all with one PLDA of the vectors less their region's mean.
    def by_region(vectors: Array, _: Array) -> Array:
        return np.eye(n_components)[nearest(vectors, centres)]

    regions = _gather(blocks, by_region, shape, 0, engine)
    occupancy = regions.counts.sum(axis=0)
    means = regions.sums.sum(axis=0) / occupancy[:, None]
    pooled = ClassStatistics(
        mean=origin,
        counts=statistics.counts,
        sums=statistics.sums - regions.counts @ means,
        scatter=statistics.scatter - means.T * occupancy @ means,
    )
    first = start(pooled.shrunk(shrinkage))

    # Shrinkage as a fixed change to the data, so that the bound holds: draw each vector towards its class's mean
    # in its region, and count the lost variance as white noise.
    class_means = regions.sums / np.maximum(regions.counts, 1)[:, :, None]
    noise = shrinkage * np.diag(pooled.within).mean()

    def shrink(loaded: Labelled) -> Labelled:
        towards = class_means[loaded.class_ids, nearest(loaded.vectors, centres)]
        return Labelled(towards + np.sqrt(1 - shrinkage) * (loaded.vectors - towards), loaded.class_ids)

    shrunk_blocks = map_blocks(blocks, shrink)
    state = _State(
        means=means,
        F=np.stack([first.F] * n_components),
        G=np.stack([first.G] * n_components),
        sigma=np.stack([first.sigma] * n_components),
        **_gather(shrunk_blocks, by_region, shape, noise, engine)._asdict(),
        bounds=np.empty(0),
    )
    if n_components > 1:
        for _ in range(_WARM_UP_STEPS):
            state = _update_covariances(state, state.mixture().posterior(), floor, warm_up=True)

    def step(values: tuple[Array, ...], _: int) -> tuple[Array, ...]:
        state = _State(*values)
        mixture = state.mixture()
        posterior = mixture.posterior()
        state = state._replace(bounds=np.append(state.bounds, state.bound(mixture, posterior)))
        state = _update_covariances(state, posterior, floor, warm_up=False)
        state = _update_means(state, posterior, occupancy / occupancy.sum())
        mixture = state.mixture()
        responsibilities = partial(mixture.responsibilities, posterior=mixture.posterior(), noise=noise)
        return state._replace(**_gather(shrunk_blocks, responsibilities, shape, noise, engine)._asdict())

    state = _State(*engine.iterate("mixture EM", tuple(state), step, iterations))
    return replace(state.mixture(), means=state.means + origin).without_classes(), state.bounds
