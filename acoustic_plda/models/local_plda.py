"""Locally learned multiple PLDA: a reading of Yang and Sun, set out in docs/mathematics.md."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from acoustic_plda.arrays import Array, log_softmax, logsumexp
from acoustic_plda.errors import DataError
from acoustic_plda.models.criteria import PldaClassifier
from acoustic_plda.models.engine import SERIAL, Block, Engine, mapped
from acoustic_plda.models.linalg import eigh_descending, whitener
from acoustic_plda.models.plda import Plda
from acoustic_plda.models.regions import find_centres, log_affinity, nearest
from acoustic_plda.models.statistics import ClassStatistics, gather_statistics

_GATE_SHRINKAGE = 0.1


@dataclass(frozen=True, eq=False)
class Region:
    """A Gaussian in the shared space for the gate, and a PLDA on (x - mean) @ projection."""

    mean: Array
    gate: Array
    projection: Array
    plda: PldaClassifier

    def log_density(self, vectors: Array) -> Array:
        white = (vectors - self.mean) @ self.gate
        return np.log(np.diag(self.gate)).sum() - 0.5 * np.vecdot(white, white)

    def project(self, vectors: Array) -> Array:
        return (vectors - self.mean) @ self.projection  # Yang and Sun's (5)


def _divide(blocks: Sequence[Block], centres: Array, homes: Array | None) -> list[list[Block]]:
    """Each region's share of the blocks: the vectors nearest to it, or the classes whose ``homes`` it is."""

    def share(region: int) -> list[Block]:
        def choose(vectors: Array, labels: Array) -> tuple[Array, Array]:
            inside = (nearest(vectors, centres) if homes is None else homes[labels]) == region
            return vectors[inside], labels[inside]

        return mapped(blocks, choose)

    return [share(region) for region in range(len(centres))]


def _homes(statistics: ClassStatistics, centres: Array) -> Array:
    return nearest(statistics.mean + statistics.sums / np.maximum(statistics.counts, 1)[:, None], centres)


@dataclass(frozen=True, eq=False)
class LocalPlda:
    """``weights`` is P(c). With ``by_class``, all of a class's vectors go to the region nearest to their mean."""

    centres: Array
    weights: Array
    by_class: bool
    regions: tuple[Region, ...]

    name = "local-plda"
    criteria = ("WeightedSum", "WeightedProduct")

    @property
    def counts(self) -> Array:
        """(classes, regions)."""
        return np.column_stack([region.plda.counts for region in self.regions])

    def log_gate(self, vectors: Array) -> Array:
        """log P(c | y) by Bayes' rule, after Yang and Sun's (4)."""
        return log_softmax(np.column_stack([r.log_density(vectors) for r in self.regions]) + np.log(self.weights))

    def score(self, vectors: Array, criterion: str = "WeightedSum") -> Array:
        # A class with no vector in a region has a likelihood ratio of 1 there.
        ratios = np.stack([region.plda.score(region.project(vectors)) for region in self.regions], axis=2)
        ratios += log_affinity(self.counts, self.weights) - np.log(self.weights)
        gate = self.log_gate(vectors)[:, None, :]
        if criterion == "WeightedSum":
            return logsumexp(gate + ratios, 2)  # after their (8)
        return (np.exp(gate) * ratios).sum(axis=2)  # after their (7)

    def enroll(self, blocks: Sequence[Block], classes: int, engine: Engine = SERIAL) -> Self:
        homes = None
        if self.by_class and blocks:
            homes = _homes(gather_statistics(blocks, classes, engine), self.centres)
            homes[: len(self.counts)] = self.counts.argmax(axis=1)

        def enrolled(region: Region, share: list[Block]) -> Region:
            projected = mapped(share, lambda vectors, labels: (region.project(vectors), labels))
            return replace(region, plda=region.plda.enroll(projected, classes, engine))

        return replace(self, regions=tuple(map(enrolled, self.regions, _divide(blocks, self.centres, homes))))

    def select(self, classes: Array) -> Self:
        return replace(self, regions=tuple(replace(r, plda=r.plda.select(classes)) for r in self.regions))


def train_local_plda(
    blocks: Sequence[Block],
    statistics: ClassStatistics,
    fit: Callable[[ClassStatistics], Plda],
    *,
    n_regions: int,
    subspace_dim: int,
    by_class: bool,
    smoothing: float = 0.0,
    seed: int = 0,
    engine: Engine = SERIAL,
) -> LocalPlda:
    """A model with no class enrolled. ``fit`` trains one region's PLDA. A ``subspace_dim`` of 0 is no projection."""
    size, classes = len(statistics.mean), len(statistics.counts)
    if subspace_dim > min(size, statistics.total - 1):
        raise DataError(
            f"subspace_dim is {subspace_dim}, above what {statistics.total:.0f} vectors of {size} dimensions span; "
            "lower it"
        )
    centres = find_centres(
        blocks, statistics, regions=n_regions, by_class=by_class, least=subspace_dim + 3, seed=seed, engine=engine
    )
    shares = _divide(blocks, centres, _homes(statistics, centres) if by_class else None)
    parts = [gather_statistics(share, classes, engine) for share in shares]
    pooled = sum(part.scatter for part in parts) / statistics.total + np.diag(statistics.floor)
    pooled = (1 - _GATE_SHRINKAGE) * pooled + _GATE_SHRINKAGE * np.diag(pooled).mean() * np.eye(size)
    regions = []
    for part in parts:
        # The pooled covariance counts as D vectors, so that a small region's density stays sane.
        gate = whitener((part.scatter + size * pooled) / (part.total + size))
        axes = eigh_descending(part.scatter)[1][:, :subspace_dim] if subspace_dim else np.eye(size)
        local = ClassStatistics(np.zeros(axes.shape[1]), part.counts, part.sums @ axes, axes.T @ part.scatter @ axes)
        regions.append(Region(part.mean, gate, axes, PldaClassifier.of(fit(local), smoothing=smoothing)))
    weights = np.array([part.total for part in parts]) / statistics.total
    return LocalPlda(centres, weights, by_class, tuple(regions))
