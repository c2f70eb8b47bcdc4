"""Add classes to a model, or extend them, without retraining."""

import logging
from dataclasses import replace

from acoustic_plda.arrays import Array, thinning
from acoustic_plda.corpora.manifest import indices_in
from acoustic_plda.levels import Extracted
from acoustic_plda.models.blocks import blocks_of
from acoustic_plda.pipeline.chain.model import Model
from acoustic_plda.pipeline.chain.seen import SAMPLE_SIZE, has_seen, remember
from acoustic_plda.pipeline.inference.prepared import Prepared

log = logging.getLogger(__name__)


def with_enrolled(model: Model, batch: Extracted, labels: Array) -> Model:
    """With each item of the batch added to the class that its label names, which may be new."""
    class_names = (*model.classes, *sorted(set(labels) - set(model.classes)))
    classifier = model.get_classifier().enroll(blocks_of(batch, indices_in(class_names, labels)), len(class_names))
    return replace(model, classifier=classifier, classes=class_names).with_only(class_names)  # which sorts them


def enroll(model: Model, prepared: Prepared) -> Model:
    """Enrol labelled data for good: the model also remembers having seen it."""
    labels, batch = prepared.rows.label, prepared.batch
    if not set(model.classes).isdisjoint(labels) and has_seen(model.seen, batch):
        log.warning("the model has seen these recordings, and now counts them twice; --replace starts afresh")
    seen = remember(model.seen, batch[thinning(len(batch), SAMPLE_SIZE)], len(batch))
    return replace(with_enrolled(model, batch, labels), seen=seen)


def after_change_of_classes(model: Model) -> Model:
    """Without what held-out data showed of the old classes, and with any threshold marked as stale."""
    calibration = model.calibration
    if calibration and calibration.threshold is not None:
        calibration = replace(calibration, stale=True)
        log.warning("the threshold for unknown inputs is now stale; run 'aplda calibrate' again")
    return replace(model, calibration=calibration, estimate=None, strangers=None)
