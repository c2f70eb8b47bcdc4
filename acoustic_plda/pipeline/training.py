"""Train a whole model: every stage that the config names and the data has yet to pass."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from acoustic_plda.arrays import Array, slices
from acoustic_plda.config.schema import Config
from acoustic_plda.corpora.manifest import Manifest, number_names
from acoustic_plda.errors import DataError
from acoustic_plda.models.engine import SERIAL, Engine
from acoustic_plda.models.frame_level import ClassGmms, FrameClassifier
from acoustic_plda.models.gmm import Gmm
from acoustic_plda.pipeline.backend import CLASSIFIERS, Labelled, note_degeneracy, train_backend
from acoustic_plda.pipeline.chain import Classifier, Model, Step, through_steps, with_cmax
from acoustic_plda.pipeline.dataset import Dataset
from acoustic_plda.pipeline.extraction import stop_at_failure
from acoustic_plda.pipeline.fusion import FusedPart, Fusion, columns_of
from acoustic_plda.pipeline.limits import check_classes, note_classes
from acoustic_plda.pipeline.seen import SAMPLE, remember
from acoustic_plda.pipeline.stages import Stages, fit_gmm
from acoustic_plda.pipeline.validation import validate


def _class_gmms(frames: Dataset, classes: tuple[str, ...], labels: Array, config: Config, engine: Engine) -> ClassGmms:
    def fit(number: int) -> tuple[Array, Array, Array]:
        try:
            gmm = fit_gmm(frames[labels == number], config.gmm, SERIAL)
        except DataError as error:
            raise DataError(f"class {classes[number]}: {error}") from None
        return gmm.weights, gmm.means, gmm.variances

    groups = [range(len(classes))[rows] for rows in slices(len(classes), max(8, len(classes) // 16))]

    def add_group(arrays: tuple[Array, ...], group: int) -> tuple[Array, ...]:
        return (*arrays, *(array for gmm in engine.map(fit, groups[group]) for array in gmm))

    none: tuple[Array, ...] = ()
    arrays = engine.iterate("class GMMs", none, add_group, len(groups))
    return ClassGmms(tuple(Gmm(*arrays[rows]) for rows in slices(len(arrays), 3)))


def fit_classifier(data: Dataset, config: Config, engine: Engine) -> Model:
    """The projections and the classifier for usable rows, as a model whose chain starts at that data."""
    classes, labels = number_names(data.rows.label)
    found = validate(data, labels, len(classes), config, engine)
    configs = [config.with_shrinkage(strength) for strength in found.strengths]
    labelled = Labelled.of(data, labels, len(classes), engine)
    steps: tuple[Step, ...] = ()
    classifier: Classifier
    if config.classifier == "gmm":
        classifier = FrameClassifier(_class_gmms(data, classes, labels, config, engine))
    elif data.level == "frames":
        classifier = FrameClassifier(CLASSIFIERS[config.classifier](labelled, configs[0]))
    elif len(configs) > 1:
        parts = zip(columns_of(data.steps, data.width), configs, found.weights, strict=True)
        classifier = Fusion(tuple(_fused_part(labelled, *part) for part in parts))
    else:
        if config.classifier != "svm":
            note_degeneracy(labelled, config)
        steps, classifier = train_backend(labelled, configs[0])
    originals = np.flatnonzero(data.rows.copy == 0)
    seen = remember(None, through_steps(steps, data[originals[:: -(-len(originals) // SAMPLE)]].load()), len(originals))
    return Model(steps, {}, {}, classifier, classes, "", found.calibration, found.estimate, found.strangers, seen)


def _fused_part(data: Labelled, columns: slice, config: Config, weight: float) -> FusedPart:
    return FusedPart(
        columns.start, columns.stop, *train_backend(data.after(lambda rows: rows[:, columns]), config), weight
    )


def train_system(stages: Stages, data: Dataset) -> tuple[Model, Manifest]:
    """The model, and the training rows with their statuses."""
    config = stages.config
    need_pairs = "plda" in config.classifier and not config.on_frames
    counts = check_classes(data.rows, data.source, need_pairs=need_pairs)
    if stages.options.strict:
        stop_at_failure(data.rows)
    extracted = stages.features(data) if config.on_frames else stages.vectors(data)
    note_classes(
        counts, counts if extracted is data else check_classes(extracted.rows, data.source, need_pairs=need_pairs)
    )
    usable = extracted.subset(extracted.rows.ok)
    # Settings that act only when scoring stay out of the key, so that a sweep over them trains once.
    unused: Any = None if config.holds_out else {"criterion": True, "plda": {"cmax"}}
    key = usable.fingerprint, config.model_dump(exclude=unused)
    fitted = stages.workspace.trained(config.classifier, key, partial(fit_classifier, usable, config))
    classifier = with_cmax(fitted.classifier, config.plda.cmax)
    model = replace(
        fitted,
        steps=(*usable.steps, *fitted.steps),
        config=config.model_dump(mode="json"),
        inputs={"training": usable.fingerprint},
        classifier=classifier,
        criterion=config.criterion or classifier.criteria[0],
    )
    return model, extracted.rows
