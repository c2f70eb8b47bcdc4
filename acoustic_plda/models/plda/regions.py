"""Divide the training vectors into regions by k-means, for local and mixture PLDA."""

import logging
import warnings
from collections.abc import Sequence

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.errors import DataError
from acoustic_plda.models.blocks import Block
from acoustic_plda.models.engine import Engine
from acoustic_plda.models.statistics import ClassStatistics

log = logging.getLogger(__name__)

_SAMPLE_SIZE = 20_000  # vectors that k-means sees


def nearest(vectors: Array, centres: Array) -> Array:
    """(N,): for each of ``vectors`` (N, D), the index of the nearest of ``centres`` (regions, D)."""
    origin = centres.mean(axis=0)
    offsets = centres - origin
    return ((vectors - origin) @ offsets.T - 0.5 * np.vecdot(offsets, offsets)).argmax(axis=1)


def find_centres(
    blocks: Sequence[Block],
    statistics: ClassStatistics,
    *,
    n_regions: int,
    by_class: bool,
    min_vectors: int,
    seed: int,
    engine: Engine,
) -> Array:
    """The centres, (regions, D), of the vectors or, if ``by_class``, of the class means.

    A region with fewer than ``min_vectors`` is left to its neighbours, so there may be fewer than ``n_regions``.
    """
    if by_class:
        points, weights = statistics.class_means, statistics.counts
    else:
        stride = max(1, int(statistics.n_vectors) // _SAMPLE_SIZE)
        points = np.concatenate(list(engine.map(lambda block: block().vectors[::stride].astype(float), blocks)))
        weights = np.full(len(points), statistics.n_vectors / len(points))
    if n_regions > len(points):
        kind = "classes" if by_class else "vectors"
        raise DataError(f"{n_regions} regions need as many {kind}, and there are {len(points)}; use fewer regions")
    if n_regions == 1:
        return statistics.mean[None]
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    # One thread sums in one order. Too few distinct points give empty regions, which are handled below.
    with threadpool_limits(1, "openmp"), warnings.catch_warnings(action="ignore"):
        centres = KMeans(n_regions, n_init=5, random_state=seed).fit(points, sample_weight=weights).cluster_centers_
    while len(centres) > 1:
        sizes = np.bincount(nearest(points, centres), weights, len(centres))
        if sizes.min() >= min_vectors:
            break
        centres = np.delete(centres, sizes.argmin(), axis=0)
    if dropped := n_regions - len(centres):
        log.warning("%d of %d regions had under %d vectors, and joined others", dropped, n_regions, min_vectors)
    return centres


def log_affinity(counts: Array, weights: Array) -> Array:
    """log P(region | class), from ``counts`` (classes, regions), smoothed by one vector spread as ``weights``."""
    return np.log((counts + weights) / (counts.sum(axis=1, keepdims=True) + 1))
