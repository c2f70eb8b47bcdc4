"""Calibrate a model on labelled data, and set the threshold under which an input is unknown."""

import logging
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array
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


def _strangers(model: Model, name: str, criterion: Criterion, scores: Array, class_ids: Array) -> Strangers:
    if (class_ids < 0).any():
        return Strangers(scores[class_ids < 0].max(axis=1), "strangers")
    if len(model.classes) == 1:
        raise DataError(f"{name} has one class, so nothing can stand in for strangers; give --strangers")
    log.warning("with no --strangers, real ones may be accepted more often than asked")
    if model.strangers is not None and criterion.name == model.criterion:
        return Strangers(model.strangers, "inputs of classes held out in training")
    return Strangers(calibration.best_rivals(scores, class_ids), "inputs scored against the other classes")


def _probabilities(model: Model, criterion: Criterion, scores: Array, class_ids: Array, seen: bool) -> Calibration:
    earlier = model.calibration_of(criterion)
    if seen and earlier:
        log.info("the model has seen these recordings, so it keeps the probabilities calibrated on held-out data")
        return earlier
    if seen:
        log.warning("the model has seen these recordings, so the calibration is too confident; give held-out ones")
    return calibration.calibrate(criterion.name, scores, class_ids)


def calibrate(
    model: Model,
    model_name: str,
    criterion: Criterion,
    known: Prepared,
    outsiders: Prepared | None,
    false_accepts: float,
) -> Calibrated:
    """Any input whose label is no class of the model is a stranger, be it among the ``known`` or the ``outsiders``."""
    given = [known] if outsiders is None else [known, outsiders]
    scores = np.concatenate([block for part in given for block in score_blocks(model, part.batch, criterion)])
    class_ids = np.concatenate([indices_in(model.classes, part.rows.label) for part in given])
    strangers = _strangers(model, model_name, criterion, scores, class_ids)
    threshold = calibration.threshold_for(strangers.best_scores, false_accepts)
    rejected = scores[class_ids >= 0].max(axis=1) < threshold
    if rejected.all():
        raise DataError(
            f"under {criterion.name}, the {strangers.description} score as high as any input of a known class, "
            "so all would be unknown; raise --far, or use a PLDA model with OrdinCond"
        )
    n_strangers = len(strangers.best_scores)
    if n_strangers * false_accepts < _MIN_ACCEPTED_STRANGERS:
        log.warning("%d %s are too few to fix a rate of %g%%", n_strangers, strangers.description, 100 * false_accepts)
    if criterion.name != model.criterion:
        log.warning("%s replaces %s as the model's criterion, and alone is calibrated", criterion.name, model.criterion)
        model = replace(model, criterion=criterion.name, estimate=None, strangers=None)
    seen = has_seen(model.seen, known.batch)
    fitted = _probabilities(model, criterion, scores, class_ids, seen)
    model = replace(model, calibration=replace(fitted, threshold=threshold, false_accepts=false_accepts, stale=False))
    return Calibrated(model=model, threshold=threshold, strangers=strangers, rejected=rejected, seen=seen)
