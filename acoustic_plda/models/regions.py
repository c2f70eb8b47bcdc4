"""Divide the training vectors into regions by k-means, for local and mixture PLDA."""

import logging
import warnings
from collections.abc import Sequence

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.errors import DataError
from acoustic_plda.models.engine import Block, Engine
from acoustic_plda.models.statistics import ClassStatistics

log = logging.getLogger(__name__)

_SAMPLE = 20_000  # vectors that k-means sees


def nearest(vectors: Array, centres: Array) -> Array:
    origin = centres.mean(axis=0)
    offsets = centres - origin
    return ((vectors - origin) @ offsets.T - 0.5 * np.vecdot(offsets, offsets)).argmax(axis=1)


def find_centres(
    blocks: Sequence[Block],
    statistics: ClassStatistics,
    *,
    regions: int,
    by_class: bool,
    least: int,
    seed: int,
    engine: Engine,
) -> Array:
    """The regions' centres. A region with fewer than ``least`` vectors is given to its neighbours."""
    if by_class:
        points, weights = statistics.mean + statistics.sums / statistics.counts[:, None], statistics.counts
    else:
        stride = max(1, int(statistics.total) // _SAMPLE)
        points = np.concatenate(list(engine.map(lambda block: block()[0][::stride].astype(float), blocks)))
        weights = np.full(len(points), statistics.total / len(points))
    if regions > len(points):
        kind = "classes" if by_class else "vectors"
        raise DataError(f"{regions} regions need as many {kind}, and there are {len(points)}; use fewer regions")
    if regions == 1:
        return statistics.mean[None]
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    # One thread sums in one order. Too few distinct points give empty regions, which are handled below.
    with threadpool_limits(1, "openmp"), warnings.catch_warnings(action="ignore"):
        centres = KMeans(regions, n_init=5, random_state=seed).fit(points, sample_weight=weights).cluster_centers_
    while len(centres) > 1:
        sizes = np.bincount(nearest(points, centres), weights, len(centres))
        if sizes.min() >= least:
            break
        centres = np.delete(centres, sizes.argmin(), axis=0)
    if len(centres) < regions:
        log.warning("%d of %d regions had under %d vectors, and joined others", regions - len(centres), regions, least)
    return centres


def log_affinity(counts: Array, weights: Array) -> Array:
    """log P(c | k) from ``counts`` (classes, regions), smoothed by one vector spread as ``weights``."""
    return np.log((counts + weights) / (counts.sum(axis=1, keepdims=True) + 1))
