"""Variational EM for the mixture of PLDA. Every update raises one bound on the likelihood."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.models.engine import SERIAL, Block, Engine, mapped
from acoustic_plda.models.mixture_plda import MixturePlda, Posterior, soft_sums
from acoustic_plda.models.plda import Plda, eliminate_within, factor_within, maximise
from acoustic_plda.models.regions import find_centres, nearest
from acoustic_plda.models.statistics import ClassStatistics

_WARM_UP = 5
_STARVED = 1.0  # vectors; such a component keeps its parameters


class _State(NamedTuple):
    """The components' parameters, the statistics under q(c), and the bounds so far."""

    means: Array
    F: Array
    G: Array
    sigma: Array
    counts: Array
    sums: Array
    scatters: Array
    entropy: Array
    bounds: Array

    def mixture(self) -> MixturePlda:
        within = self.G @ self.G.mT + self.sigma[:, :, None] * np.eye(self.sigma.shape[1])
        weights = np.maximum(self.counts.sum(axis=0), 1e-100) / self.counts.sum()
        return MixturePlda(weights, self.means, self.F, within, self.counts, self.sums)

    def statistics(self, component: int) -> ClassStatistics:
        """Centred on the component's mean."""
        mean, counts, sums = self.means[component], self.counts[:, component], self.sums[:, component]
        cross = np.outer(sums.sum(axis=0), mean)
        scatter = self.scatters[component] - cross - cross.T + counts.sum() * np.outer(mean, mean)
        return ClassStatistics(mean, counts, sums - np.outer(counts, mean), scatter)

    def bound(self, mixture: MixturePlda, posterior: Posterior) -> float:
        energy = sum(np.vdot(self.statistics(c).scatter @ white, white) for c, white in enumerate(mixture.white))
        constants = self.counts.sum(axis=0) @ (np.log(mixture.weights) + mixture.log_scale)
        return float(constants - 0.5 * energy + posterior.bound + self.entropy[0])


def _gather(
    blocks: Sequence[Block], shares_of: Callable[[Array, Array], Array], classes: int, noise: float, engine: Engine
) -> dict[str, Array]:
    def accumulate(block: Block) -> tuple[Array, ...]:
        vectors, labels = block()
        shares = shares_of(vectors, labels)
        scatters = np.stack([vectors.T * share @ vectors for share in shares.T])
        return *soft_sums(vectors, labels, shares), scatters, -(shares * np.log(shares + 1e-300)).sum()

    totals: dict[str, Array] = {}
    for present, counts, sums, scatters, entropy in engine.map(accumulate, blocks):
        totals = totals or {
            "counts": np.zeros((classes, *counts.shape[1:])),
            "sums": np.zeros((classes, *sums.shape[1:])),
            "scatters": np.zeros_like(scatters),
            "entropy": np.zeros(1),
        }
        totals["counts"][present] += counts
        totals["sums"][present] += sums
        totals["scatters"] += scatters
        totals["entropy"] += entropy
    totals["scatters"] += noise * totals["counts"].sum(axis=0)[:, None, None] * np.eye(totals["sums"].shape[2])
    return totals


def _maximise(state: _State, posterior: Posterior, floor: Array, *, warming: bool) -> _State:
    """F, G and Sigma of each component. While ``warming``, w is summed out, which moves much further in a step."""
    F, G, sigma = state.F.copy(), state.G.copy(), state.sigma.copy()
    for c in np.flatnonzero(state.counts.sum(axis=0) >= _STARVED).tolist():
        statistics, model = state.statistics(c), Plda(state.means[c], F[c], G[c], sigma[c])
        R_xh, R_hh = statistics.sums.T @ posterior.means, posterior.moments[c]
        if warming:
            F[c] = np.linalg.solve(R_hh, R_xh.T).T
            within = (statistics.scatter - F[c] @ R_xh.T) / statistics.total + np.diag(floor)
            G[c], sigma[c] = factor_within(within, G.shape[2], floor, np.random.default_rng(0))
        else:
            F[c], G[c], sigma[c] = maximise(model, statistics, R_xh, R_hh, eliminate_within(model), floor)
    return state._replace(F=F, G=G, sigma=sigma)


def _move_means(state: _State, posterior: Posterior, anchor: Array) -> _State:
    """The best means whose average under ``anchor`` stays the data's mean, as plain PLDA's does (11)."""
    sizes = np.maximum(state.counts.sum(axis=0), 1e-100)
    fed = sizes >= _STARVED
    explained = (state.F @ (state.counts.T @ posterior.means)[:, :, None])[:, :, 0]
    free = np.where(fed[:, None], (state.sums.sum(axis=0) - explained) / sizes[:, None], state.means)
    give = state.mixture().within * np.where(fed, anchor / sizes, 0)[:, None, None]
    return state._replace(means=free - give @ np.linalg.solve(np.tensordot(anchor, give, 1), anchor @ free))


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
    classes, origin = len(statistics.counts), statistics.mean
    centres = find_centres(blocks, statistics, regions=n_components, by_class=False, least=3, seed=seed, engine=engine)
    centres = centres - origin
    components = len(centres)

    def hard(vectors: Array, _: Array) -> Array:
        return np.eye(components)[nearest(vectors, centres)]

    blocks = mapped(blocks, lambda vectors, labels: (vectors - origin, labels))
    cells = _gather(blocks, hard, classes, 0, engine)
    cell_means = cells["sums"] / np.maximum(cells["counts"], 1)[:, :, None]
    means = cells["sums"].sum(axis=0) / cells["counts"].sum(axis=0)[:, None]
    sizes = cells["counts"].sum(axis=0)
    scatter = statistics.scatter - means.T * sizes @ means
    pooled = ClassStatistics(origin, statistics.counts, statistics.sums - cells["counts"] @ means, scatter)

    # Shrinkage as a fixed change to the data, so that the bound holds: draw each vector towards its class's mean
    # in its first region, and count the lost variance as white noise.
    def shrink(vectors: Array, labels: Array) -> tuple[Array, Array]:
        towards = cell_means[labels, nearest(vectors, centres)]
        return towards + np.sqrt(1 - shrinkage) * (vectors - towards), labels

    shrunk, noise = mapped(blocks, shrink), shrinkage * np.diag(pooled.within).mean()
    floor, first = statistics.floor, start(pooled.shrunk(shrinkage))
    F, G, sigma = (np.stack([array] * components) for array in first[1:])
    state = _State(means, F, G, sigma, **_gather(shrunk, hard, classes, noise, engine), bounds=np.empty(0))
    for _ in range(_WARM_UP if components > 1 else 0):
        state = _maximise(state, state.mixture().posterior(), floor, warming=True)

    def step(values: tuple[Array, ...], _: int) -> tuple[Array, ...]:
        state = _State(*values)
        mixture = state.mixture()
        posterior = mixture.posterior()
        state = state._replace(bounds=np.append(state.bounds, state.bound(mixture, posterior)))
        state = _move_means(_maximise(state, posterior, floor, warming=False), posterior, sizes / sizes.sum())
        mixture = state.mixture()
        posterior = mixture.posterior()

        def shares(vectors: Array, labels: Array) -> Array:
            return np.exp(mixture.log_responsibilities(vectors, labels, posterior, noise))

        return state._replace(**_gather(shrunk, shares, classes, noise, engine))

    state = _State(*engine.iterate("mixture EM", tuple(state), step, iterations))
    return replace(state.mixture(), means=state.means + origin).select(np.empty(0, int)), state.bounds
