"""Calibrate a model on labelled data, and set the threshold under which an input is unknown."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array, thinning
from acoustic_plda.corpora.manifest import indices_in
from acoustic_plda.errors import DataError
from acoustic_plda.models import calibration
from acoustic_plda.models.calibration import Calibration
from acoustic_plda.models.classifier import Criterion
from acoustic_plda.pipeline.chain.model import Model
from acoustic_plda.pipeline.chain.seen import has_seen
from acoustic_plda.pipeline.inference.prepared import Prepared
from acoustic_plda.pipeline.inference.scoring import score_blocks

log = logging.getLogger(__name__)

_MIN_ACCEPTED_STRANGERS = 5  # with fewer above it, a threshold is mostly chance
# Fitting the probabilities takes about 90 bytes for each score.
_MAX_SAMPLE_SCORES, _MIN_SAMPLE_ROWS = 2**22, 20


class Strangers(NamedTuple):
    """The ``best_scores`` of strangers, or of inputs that stand in for them; and a ``description`` of which."""

    best_scores: Array
    description: str


@dataclass(frozen=True, kw_only=True)
class Calibrated:
    """``rejected`` is a mask over the inputs of known classes. It says nothing if the model had ``seen`` them."""

    model: Model
    threshold: float
    strangers: Strangers
    rejected: Array
    seen: bool


class _Scores(NamedTuple):
    """For each input, its class id or -1, its ``best`` score, and its ``best_rival``: the best of the other classes.

    All scores of all inputs may not fit in memory, so only those at ``sampled`` keep their whole row, in ``sample``.
    """

    class_ids: Array
    best: Array
    best_rival: Array
    sampled: Array
    sample: Array


def _score(model: Model, criterion: Criterion, given: Sequence[Prepared]) -> _Scores:
    class_ids = np.concatenate([indices_in(model.classes, part.rows.label) for part in given])
    max_rows = max(_MIN_SAMPLE_ROWS, _MAX_SAMPLE_SCORES // len(model.classes))
    sampled = np.zeros(len(class_ids), bool)
    for side in (np.flatnonzero(class_ids >= 0), np.flatnonzero(class_ids < 0)):
        if len(side):
            sampled[side[thinning(len(side), max_rows)]] = True
    best, best_rival, sample, start = [], [], [], 0
    for part in given:
        for scores in score_blocks(model, part.batch, criterion):
            rows = slice(start, start + len(scores))
            best.append(scores.max(axis=1))
            best_rival.append(calibration.best_rivals(scores, class_ids[rows]))
            sample.append(scores[sampled[rows]])
            start = rows.stop
    return _Scores(class_ids, np.concatenate(best), np.concatenate(best_rival), sampled, np.concatenate(sample))


def _strangers(model: Model, name: str, criterion: Criterion, scores: _Scores) -> Strangers:
    if (scores.class_ids < 0).any():
        return Strangers(scores.best[scores.class_ids < 0], "strangers")
    if len(model.classes) == 1:
        raise DataError(f"{name} has one class, so nothing can stand in for strangers; give --strangers")
    log.warning("with no --strangers, real ones may be accepted more often than asked")
    if model.strangers is not None and criterion.name == model.criterion:
        return Strangers(model.strangers, "inputs of classes held out in training")
    return Strangers(scores.best_rival, "inputs scored against the other classes")


def _probabilities(model: Model, criterion: Criterion, scores: _Scores, seen: bool) -> Calibration:
    earlier = model.calibration_of(criterion)
    if seen and earlier:
        log.info("the model has seen these recordings, so it keeps the probabilities calibrated on held-out data")
        return earlier
    if seen:
        log.warning("the model has seen these recordings, so the calibration is too confident; give held-out ones")
    return calibration.calibrate(criterion.name, scores.sample, scores.class_ids[scores.sampled])


def calibrate(
    model: Model,
    model_name: str,
    criterion: Criterion,
    known: Prepared,
    outsiders: Prepared | None,
    false_accepts: float,
) -> Calibrated:
    """Any input whose label is no class of the model is a stranger, be it among the ``known`` or the ``outsiders``."""
    scores = _score(model, criterion, [known] if outsiders is None else [known, outsiders])
    strangers = _strangers(model, model_name, criterion, scores)
    threshold = calibration.threshold_for(strangers.best_scores, false_accepts)
    rejected = scores.best[scores.class_ids >= 0] < threshold
    if rejected.all():
        raise DataError(
            f"under {criterion.name}, the {strangers.description} score as high as any input of a known class, "
            "so all would be unknown; raise --far, or use a PLDA model with OrdinCond"
        )
    n_strangers, n_needed = len(strangers.best_scores), math.ceil(round(_MIN_ACCEPTED_STRANGERS / false_accepts, 6))
    if n_strangers < n_needed:
        log.warning(
            f"{n_strangers} {strangers.description} are too few to fix a rate of {100 * false_accepts:g}%; "
            f"give at least {n_needed} with --strangers, or raise --far"
        )
    if criterion.name != model.criterion:
        log.warning("%s replaces %s as the model's criterion, and alone is calibrated", criterion.name, model.criterion)
        model = replace(model, criterion=criterion.name, estimate=None, strangers=None)
    seen = has_seen(model.seen, known.batch)
    fitted = _probabilities(model, criterion, scores, seen)
    model = replace(model, calibration=replace(fitted, threshold=threshold, false_accepts=false_accepts, stale=False))
    return Calibrated(model=model, threshold=threshold, strangers=strangers, rejected=rejected, seen=seen)
