"""Train a whole model: every stage that the config names and the data has yet to pass."""

import logging
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from acoustic_plda.arrays import subsample
from acoustic_plda.config.schema import Config
from acoustic_plda.corpora.manifest import Manifest, index_names
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.steps import Chain
from acoustic_plda.data.training_set import TrainingSet
from acoustic_plda.errors import DataError, counted, some
from acoustic_plda.features.quality import conditions_of
from acoustic_plda.levels import Level
from acoustic_plda.models.classifier import Classifier
from acoustic_plda.models.engine import Engine
from acoustic_plda.system.catalogue.classifiers import CLASSIFIERS
from acoustic_plda.system.embed import embed_stored, stop_at_failure
from acoustic_plda.system.frame_level import FrameClassifier
from acoustic_plda.system.fusion import BackEnd, Fusion, count_conditions
from acoustic_plda.system.leakage_check import SAMPLE_SIZE, sketches_of
from acoustic_plda.system.model import Model
from acoustic_plda.training.branches import Tuning, learns_from, train_back_end
from acoustic_plda.training.reembedding import chain_has_seen_labels, learns_from_labels, reembedder
from acoustic_plda.training.settings import holds_out, on_frames
from acoustic_plda.training.stages import Stages
from acoustic_plda.training.validation import Validation, validate, without_validation

log = logging.getLogger(__name__)


def count_classes(rows: Manifest, source: str, *, needs_pairs: bool) -> Counter[str]:
    """Count each class's usable inputs, and refuse too few. With ``needs_pairs``, some class must have two."""
    rows.check_labelled(source)
    counts = Counter(rows.label[rows.ok & rows.originals].tolist())
    if len(counts) < 2:
        raise DataError(
            f"{source} has {len(counts)} class ({some(counts)}) of {counted(counts.total(), 'inputs')}; "
            "training needs two or more"
        )
    if needs_pairs and max(counts.values()) == 1:
        raise DataError(
            f"{source}: each of the {len(counts)} classes has one input, so nothing shows how a class varies; "
            "add recordings, or cut long ones into segments with start and end in a list"
        )
    return counts


def warn_of_odd_classes(listed: Counter[str], usable: Counter[str]) -> None:
    """Warn of classes that are lost, lone or spelt alike, from the counts of their inputs."""
    if lost := sorted(listed.keys() - usable.keys()):
        log.warning("no input of %d classes can be used, so the model will not know them: %s", len(lost), some(lost))
    if single := [name for name, count in usable.items() if count == 1]:
        log.warning("%d of %d classes have only one input: %s", len(single), len(usable), some(single))
    spellings = Counter(name.casefold() for name in usable)
    if alike := sorted(name for name in usable if spellings[name.casefold()] > 1):
        log.warning("the labels %s differ only in letter case, and are taken as different classes", some(alike, 6))


def note_degeneracy(data: TrainingSet, *, has_shrinkage: bool) -> None:
    """Say what PLDA will have to regularise."""
    statistics = data.statistics
    if n_constant := int((~statistics.varying).sum()):
        log.info(f"{n_constant} of {data.width} dimensions are constant, and regularised by a floor on their variance")
    if statistics.n_vectors - data.n_classes < data.width:
        means = "shrinkage" if has_shrinkage else "its floor alone (see plda.shrinkage)"
        log.info(
            f"{statistics.n_vectors:.0f} vectors in {data.n_classes} classes cannot fix {data.width} dimensions; "
            f"the within-class covariance is regularised by {means}"
        )


def _training_set(data: Dataset, branch: str, engine: Engine) -> TrainingSet:
    """Gather the rows that a branch learns from."""
    class_names, class_ids = index_names(data.rows.label)
    is_used = learns_from(branch, data.rows)
    if not is_used.all():
        data = data[is_used]
        class_ids = class_ids[is_used]
    return data.training_set(class_names, class_ids, engine)


def _fusion(data: Dataset, validation: Validation, engine: Engine) -> Fusion:
    """Train each branch's back end, and join them under the weights that held-out data has chosen."""

    def train(tuning: Tuning) -> BackEnd:
        of_branch = _training_set(data, tuning.branch, engine).after(lambda vectors: vectors[:, tuning.columns])
        return train_back_end(of_branch, tuning)

    parts = tuple(map(train, validation.tunings))
    rows = data.originals().rows
    counts = count_conditions(index_names(rows.label)[1], conditions_of(rows.quality), parts[0].classifier.n_classes)
    return Fusion(parts, validation.weights, counts)


def fit_classifier(
    data: Dataset, config: Config, validation: Validation, engine: Engine, *, is_quiet: bool = False
) -> Model:
    """Train the whole model, but for its config, on vectors or frames that are all usable."""
    tuning = validation.tunings[0]
    kind = CLASSIFIERS[config.classifier]
    training_set = _training_set(data, tuning.branch, engine)
    projections: Chain = ()
    classifier: Classifier[Any]
    if data.level is Level.FRAMES:
        classifier = FrameClassifier(kind.train(training_set, tuning.tuned_config))
    elif len(validation.tunings) > 1:
        classifier = _fusion(data, validation, engine)
    else:
        if kind.is_plda and not is_quiet:
            note_degeneracy(training_set, has_shrinkage=bool(config.plda.shrinkage))
        back_end = train_back_end(training_set, tuning)
        projections = back_end.steps
        classifier = back_end.classifier
    model = Model((*data.steps, *projections), {}, classifier=classifier, classes=tuple(training_set.class_names))
    originals = np.flatnonzero(data.rows.originals)
    remembered = data[originals[subsample(len(originals), SAMPLE_SIZE)]]
    sample = embed_stored(model, remembered).batch
    return replace(
        model,
        calibration=validation.calibration,
        estimate=validation.estimate,
        strangers=validation.strangers,
        known=validation.known,
        profile=validation.profile,
        sketches=sketches_of(sample, len(originals)),
        sketch_owners=tuple(remembered.rows.label.tolist()),
    )


def classifier_input(stages: Stages, data: Dataset) -> Dataset:
    """Make the frames or the vectors that the back end is trained on."""
    return stages.features(data) if on_frames(stages.config) else stages.vectors(data)


def validate_classifier(stages: Stages, data: Dataset, usable: Dataset, engine: Engine) -> Validation:
    """Tune and measure the back end on held-out rows of ``usable``, which the stages have made of ``data``."""
    config = stages.config
    if holds_out(config) and chain_has_seen_labels(data):
        log.warning(
            f"{data.source} was made by a step that has learned from these classes' labels, so held-out rows would "
            "flatter it, and there is no estimate or calibration; train with 'aplda train system' on the data "
            "before that step, or run 'aplda calibrate' on new data"
        )
        return without_validation(usable, config)
    has_just_learned = learns_from_labels(usable.steps) and not learns_from_labels(data.steps)
    return validate(usable, config, engine, reembedder(stages, data) if has_just_learned else None)


def train_system(stages: Stages, data: Dataset) -> tuple[Model, Manifest]:
    """Train a model that picks one of several classes, and give it with the training rows' statuses."""
    config = stages.config
    needs_pairs = CLASSIFIERS[config.classifier].is_plda and not on_frames(config)
    listed = count_classes(data.rows, data.source, needs_pairs=needs_pairs)
    if stages.options.strict:
        stop_at_failure(data.rows)
    extracted = classifier_input(stages, data)
    counts = listed if extracted is data else count_classes(extracted.rows, data.source, needs_pairs=needs_pairs)
    warn_of_odd_classes(listed, counts)
    usable = extracted.subset(extracted.rows.ok)
    # Settings that act only when scoring stay out of the key, so that a sweep over them trains once.
    settings = config.model_dump()
    if not holds_out(config):
        del settings["criterion"], settings["plda"]["cmax"]

    def train(engine: Engine) -> Model:
        """Train the back end alone, since the workspace has the steps that made the data already."""
        model = fit_classifier(usable, config, validate_classifier(stages, data, usable, engine), engine)
        return replace(model, steps=model.steps[len(usable.steps) :])

    fitted = stages.workspace.trained(config.classifier, key=(usable.fingerprint, settings), train=train)
    classifier = fitted.get_classifier().with_voters(config.plda.cmax)
    model = replace(
        fitted,
        steps=(*usable.steps, *fitted.steps),
        config=config.model_dump(mode="json"),
        inputs={"training": usable.fingerprint},
        classifier=classifier,
        criterion=config.criterion or classifier.criteria[0].name,
    )
    return model, extracted.rows
