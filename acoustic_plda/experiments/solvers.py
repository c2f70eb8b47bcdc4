"""Let the fast i-vector solver stand in at a point that would take hours, if it has agreed with the exact one."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from acoustic_plda.errors import DataError
from acoustic_plda.experiments.measuring import Bench
from acoustic_plda.experiments.protocols import divide
from acoustic_plda.experiments.recipe import Point
from acoustic_plda.levels import Level
from acoustic_plda.training.settings import on_frames

log = logging.getLogger(__name__)

# Recordings x iterations x rank^3, as measured on two cores with real scenes at rank 2,560. A count decides, and no
# clock, so that every machine draws the same figure.
_WORK_PER_HOUR = 1.5e14
_SIZE_KEYS = ("ubm.mixtures", "ivector.rank")
_MAX_DISAGREEMENT = 0.01  # in the recipe's main measure


def uses_ivectors(point: Point, bench: Bench) -> bool:
    config = point.config
    has_other_vectors = on_frames(config) or config.mfcc.centred_frames or bench.corpus.level is Level.VECTORS
    return "ivector" in config.embedding and not has_other_vectors


def _hours(point: Point, bench: Bench) -> float:
    """Estimate how long the exact solver trains, or give 0 if it is not used or its sizes follow the data."""
    settings = point.config.ivector
    mixtures = point.config.ubm.mixtures
    if not uses_ivectors(point, bench) or settings.solver != "exact":
        return 0
    if isinstance(mixtures, str) or isinstance(settings.rank, str) or isinstance(settings.iterations, str):
        return 0
    try:
        rank = settings.rank or mixtures * bench.frame_size(point)
        n_recordings = sum(train.sum() for train, _ in divide(bench.corpus.rows, point.protocol, point.config.seed))
    except DataError:
        return 0  # the point will be skipped, with this reason
    return float(n_recordings) * settings.iterations * rank**3 / _WORK_PER_HOUR


def _with_fast_solver(point: Point) -> Point:
    settings = point.config.ivector.model_copy(update={"solver": "fast"})
    return replace(point, config=point.config.model_copy(update={"ivector": settings}))


def _is_other_size(point: Point, other: Point) -> bool:
    others_agree = all(key in _SIZE_KEYS or value == other.values.get(key) for key, value in point.values.items())
    return point.system == other.system and others_agree


def _solvers_agree(point: Point, bench: Bench) -> bool:
    measure = bench.recipe.main_measure
    for exact, fast in zip(bench.measure(point), bench.measure(_with_fast_solver(point)), strict=False):
        if not exact.estimates or not fast.estimates:
            return False
        difference = bench.test_set.groups.difference(exact.estimates[measure], fast.estimates[measure])
        log.info("%s: the fast solver changes the %s by %+.2f points", point, measure, 100 * difference.value)
        if difference.sign or abs(difference.value) > _MAX_DISAGREEMENT:
            return False
    return True


def affordable(point: Point, points: Sequence[Point], bench: Bench) -> Point:
    """Give the point itself, or a copy with the fast solver if the recipe allows that and the two agree.

    They are compared at the largest size of the same system that the exact solver can do in time.
    """
    limit = bench.recipe.max_exact_hours
    if limit is None or (hours := _hours(point, bench)) <= limit:
        return point
    smaller = [other for other in points if _is_other_size(point, other) and 0 < _hours(other, bench) <= limit]
    if smaller and _solvers_agree(max(smaller, key=lambda other: _hours(other, bench)), bench):
        return _with_fast_solver(point)
    log.info("%s: the fast solver has not agreed with the exact one, which will take about %.1f hours", point, hours)
    return point
