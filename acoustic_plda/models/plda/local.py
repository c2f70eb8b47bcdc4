"""Locally learned multiple PLDA: a reading of Yang and Sun, set out in docs/mathematics.md.

Equation numbers here are theirs. C counts the regions, and S is the size of a region's subspace.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from acoustic_plda.arrays import Array, log_softmax, logsumexp
from acoustic_plda.errors import DataError
from acoustic_plda.levels import Vectors
from acoustic_plda.models.blocks import Block, Labelled, map_blocks, map_vectors
from acoustic_plda.models.classifier import Classifier, Criterion, ScoreKind
from acoustic_plda.models.engine import SERIAL, Engine
from acoustic_plda.models.linalg import eigh_descending, whitener
from acoustic_plda.models.plda.classifier import PldaClassifier
from acoustic_plda.models.plda.model import Plda
from acoustic_plda.models.plda.regions import find_centres, log_affinity, nearest
from acoustic_plda.models.statistics import ClassStatistics, gather_statistics

WEIGHTED_SUM = Criterion("WeightedSum", ScoreKind.RATIO)
WEIGHTED_PRODUCT = Criterion("WeightedProduct", ScoreKind.RATIO)
_GATE_SHRINKAGE = 0.1


@dataclass(frozen=True, eq=False)
class Region:
    """A Gaussian that says which vectors belong here, and a PLDA of those vectors.

    The Gaussian has the ``mean`` (D,), and the triangular ``gate`` (D, D) whitens it. The PLDA works on
    (x - mean) @ ``projection`` (D, S).
    """

    mean: Array
    gate: Array
    projection: Array
    plda: PldaClassifier

    def log_density(self, vectors: Array) -> Array:
        """(N,), up to a constant that all regions share."""
        whitened = (vectors - self.mean) @ self.gate
        return np.log(np.diag(self.gate)).sum() - 0.5 * np.vecdot(whitened, whitened)

    def project(self, vectors: Array) -> Array:
        return (vectors - self.mean) @ self.projection  # (5)


def _blocks_by_region(blocks: Sequence[Block], centres: Array, region_of_class: Array | None) -> list[list[Block]]:
    """Each region's share of the blocks. A vector goes to the region of its class if given, or else to the nearest."""

    def within(region: int, loaded: Labelled) -> Labelled:
        regions = nearest(loaded.vectors, centres) if region_of_class is None else region_of_class[loaded.class_ids]
        return Labelled(loaded.vectors[regions == region], loaded.class_ids[regions == region])

    return [map_blocks(blocks, partial(within, region)) for region in range(len(centres))]


@dataclass(frozen=True, eq=False)
class LocalPlda(Classifier[Vectors]):
    """``centres`` (C, D) come from k-means, and ``weights`` (C,) is P(c).

    With ``by_class``, all of a class's vectors are enrolled in the region that is nearest to their mean.
    """

    centres: Array
    weights: Array
    by_class: bool
    regions: tuple[Region, ...]

    name = "local-plda"
    criteria = (WEIGHTED_SUM, WEIGHTED_PRODUCT)

    @property
    def counts(self) -> Array:
        """(classes, C): the vectors that each class has enrolled in each region."""
        return np.column_stack([region.plda.counts for region in self.regions])

    @property
    def n_classes(self) -> int:
        return self.regions[0].plda.n_classes

    def log_gate(self, vectors: Array) -> Array:
        """(N, C): log P(c | y) by Bayes' rule, after (4)."""
        log_densities = np.column_stack([region.log_density(vectors) for region in self.regions])
        return log_softmax(log_densities + np.log(self.weights))

    def score(self, vectors: Vectors, criterion: Criterion = WEIGHTED_SUM) -> Array:
        # (N, classes, C). A class with no vector in a region has a likelihood ratio of 1 there.
        log_ratios = np.stack([region.plda.score(region.project(vectors)) for region in self.regions], axis=2)
        log_ratios += log_affinity(self.counts, self.weights) - np.log(self.weights)
        log_gate = self.log_gate(vectors)[:, None, :]
        if criterion == WEIGHTED_SUM:
            return logsumexp(log_gate + log_ratios, axis=2)  # after (8)
        return (np.exp(log_gate) * log_ratios).sum(axis=2)  # after (7)

    def enroll(self, blocks: Sequence[Block], n_classes: int, engine: Engine = SERIAL) -> Self:
        region_of_class = None
        if self.by_class and blocks:
            region_of_class = nearest(gather_statistics(blocks, n_classes, engine).class_means, self.centres)
            region_of_class[: self.n_classes] = self.counts.argmax(axis=1)  # known classes stay where they are
        regions = []
        for region, own in zip(self.regions, _blocks_by_region(blocks, self.centres, region_of_class), strict=True):
            plda = region.plda.enroll(map_vectors(own, region.project), n_classes, engine)
            regions.append(replace(region, plda=plda))
        return replace(self, regions=tuple(regions))

    def select(self, class_ids: Array) -> Self:
        regions = tuple(replace(region, plda=region.plda.select(class_ids)) for region in self.regions)
        return replace(self, regions=regions)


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
    size, n_vectors = len(statistics.mean), statistics.n_vectors
    if subspace_dim > min(size, n_vectors - 1):
        raise DataError(
            f"subspace_dim is {subspace_dim}, above what {n_vectors:.0f} vectors of {size} dimensions span; lower it"
        )
    centres = find_centres(
        blocks,
        statistics,
        n_regions=n_regions,
        by_class=by_class,
        min_vectors=subspace_dim + 3,
        seed=seed,
        engine=engine,
    )
    region_of_class = nearest(statistics.class_means, centres) if by_class else None
    by_region = [
        gather_statistics(own, len(statistics.counts), engine)
        for own in _blocks_by_region(blocks, centres, region_of_class)
    ]
    pooled = sum(own.scatter for own in by_region) / n_vectors + np.diag(statistics.floor)
    pooled = (1 - _GATE_SHRINKAGE) * pooled + _GATE_SHRINKAGE * np.diag(pooled).mean() * np.eye(size)
    regions = []
    for own in by_region:
        # The pooled covariance counts as D vectors, so that a small region's density stays sane.
        gate = whitener((own.scatter + size * pooled) / (own.n_vectors + size))
        if subspace_dim:
            _, directions = eigh_descending(own.scatter)
            axes = directions[:, :subspace_dim]
        else:
            axes = np.eye(size)
        projected = ClassStatistics(
            mean=np.zeros(axes.shape[1]), counts=own.counts, sums=own.sums @ axes, scatter=axes.T @ own.scatter @ axes
        )
        plda = PldaClassifier.of(fit(projected), smoothing=smoothing)
        regions.append(Region(mean=own.mean, gate=gate, projection=axes, plda=plda))
    weights = np.array([own.n_vectors for own in by_region]) / n_vectors
    return LocalPlda(centres=centres, weights=weights, by_class=by_class, regions=tuple(regions))
