"""Train a whole model: every stage that the config names and the data has yet to pass."""

from functools import partial

from acoustic_plda.arrays import Array, slices
from acoustic_plda.config.schema import Config
from acoustic_plda.corpora.manifest import Manifest, number_names
from acoustic_plda.errors import DataError
from acoustic_plda.models.engine import SERIAL, Engine
from acoustic_plda.models.frame_level import ClassGmms, FrameClassifier
from acoustic_plda.models.gmm import Gmm
from acoustic_plda.pipeline.backend import CLASSIFIERS, Labelled, note_degeneracy, train_backend
from acoustic_plda.pipeline.chain import Classifier, Model, Step, with_cmax
from acoustic_plda.pipeline.dataset import Dataset
from acoustic_plda.pipeline.extraction import stop_at_failure
from acoustic_plda.pipeline.limits import check_classes, note_classes
from acoustic_plda.pipeline.stages import Stages, fit_gmm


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


def fit_classifier(data: Dataset, config: Config, engine: Engine) -> tuple[tuple[Step, ...], Classifier]:
    """The projections and the classifier for usable rows, whose classes are numbered in order of name."""
    classes, labels = number_names(data.rows.label)
    if config.classifier == "gmm":
        return (), FrameClassifier(_class_gmms(data, classes, labels, config, engine))
    labelled = Labelled(data.blocks(labels), len(classes), data.width, engine)
    if data.level == "frames":
        return (), FrameClassifier(CLASSIFIERS[config.classifier](labelled, config))
    if config.classifier != "svm":
        note_degeneracy(labelled, config)
    return train_backend(labelled, config)


def train_system(stages: Stages, data: Dataset) -> tuple[Model, Manifest]:
    """The model, and the training rows with their statuses."""
    config = stages.config
    need_pairs = "plda" in config.classifier and not config.on_frames
    check_classes(data.rows, data.source, need_pairs=need_pairs)
    if stages.options.strict:
        stop_at_failure(data.rows)
    extracted = stages.features(data) if config.on_frames else stages.vectors(data)
    note_classes(check_classes(extracted.rows, data.source, need_pairs=need_pairs))
    usable = extracted.subset(extracted.rows.ok)
    settings = config.model_dump(mode="json")
    # Settings that act only when scoring stay out of the key, so that a sweep over them trains once.
    key = usable.fingerprint, config.model_dump(exclude={"criterion": True, "plda": {"cmax"}})
    steps, classifier = stages.workspace.trained(config.classifier, key, partial(fit_classifier, usable, config))
    classifier = with_cmax(classifier, config.plda.cmax)
    classes, criterion = number_names(usable.rows.label)[0], config.criterion or classifier.criteria[0]
    inputs = {"training": usable.fingerprint}
    return Model((*usable.steps, *steps), settings, inputs, classifier, classes, criterion), extracted.rows
