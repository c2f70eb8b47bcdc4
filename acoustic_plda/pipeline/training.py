"""Train a whole model: every stage that the config names and the data has yet to pass."""

from acoustic_plda.corpora.manifest import Manifest, number_names
from acoustic_plda.models.engine import Engine
from acoustic_plda.pipeline.backend import Labelled, note_degeneracy, train_backend
from acoustic_plda.pipeline.chain import Classifier, Model, Step
from acoustic_plda.pipeline.dataset import Dataset
from acoustic_plda.pipeline.limits import check_classes, note_classes
from acoustic_plda.pipeline.stages import Stages


def train_system(stages: Stages, data: Dataset) -> tuple[Model, Manifest]:
    """The model, and the training rows with their statuses."""
    config = stages.config
    check_classes(data.rows, data.source, need_pairs=True)
    extracted = stages.vectors(data)
    note_classes(check_classes(extracted.rows, data.source, need_pairs=True))
    usable = extracted.subset(extracted.rows.ok)
    classes, labels = number_names(usable.rows.label)

    def train(engine: Engine) -> tuple[tuple[Step, ...], Classifier]:
        labelled = Labelled(usable.blocks(labels), len(classes), usable.width, engine)
        note_degeneracy(labelled, config)
        return train_backend(labelled, config)

    settings = config.model_dump(mode="json")
    steps, classifier = stages.workspace.trained(config.classifier, (usable.fingerprint, settings), train)
    inputs = {"training": usable.fingerprint}
    return Model((*usable.steps, *steps), settings, inputs, classifier, classes, config.plda.criterion), extracted.rows
