"""Save a model over another only if none of the other's classes, thresholds or edits would be lost."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple, Self

from acoustic_plda.commands.job import Job
from acoustic_plda.errors import ApldaError, DamagedError, counted, some
from acoustic_plda.store.container import digest, is_artifact, read_container
from acoustic_plda.system.edits import Edit, EditKind, edits_of, names_of_kind
from acoustic_plda.system.model import Model
from acoustic_plda.system.storage import model_in, save_model


class ModelContents(NamedTuple):
    """The parts of a model that another model in its place might lack. One fresh from training has no ``edits``."""

    classes: set[str]
    has_threshold: bool
    edits: set[Edit] | None = None

    @classmethod
    def of(cls, model: Model) -> Self:
        """Take them from a model. Its background is left out, since that is no class that anybody looks for."""
        has_threshold = model.calibration is not None and model.calibration.threshold is not None
        edits = edits_of(model) if "model" in model.inputs else None
        return cls(set(model.classes) - {model.background}, has_threshold, edits)


def _stored_contents(path: Path) -> ModelContents | None:
    """Read those of the model in a file, or give None if the file holds no whole model that can be read."""
    if not is_artifact(path):
        return None
    try:
        container = read_container(path, check_data=False)
        return ModelContents.of(model_in(container)) if container.kind == "model" else None
    except DamagedError:
        return None


def _lost_edits(edits: set[Edit], new_classes: set[str]) -> list[str]:
    """Describe the ``edits`` that a model with these classes lacks, each with the way to keep it."""
    losses = []
    if extended := sorted(names_of_kind(edits, EditKind.EXTENDED)):
        losses.append(f"the inputs that were enrolled into {some(extended)} (enrol them again)")
    retired = names_of_kind(edits, EditKind.RETIRED)
    if returning := sorted(name for name in new_classes if digest(name) in retired):
        losses.append(f"the removal or renaming of {some(returning)} (do that again, or do the same in the data)")
    if Edit(EditKind.ADAPTED) in edits:
        losses.append("its adaptation (run 'aplda adapt' again)")
    if judged := sorted(names_of_kind(edits, EditKind.JUDGED)):
        losses.append(f"its probabilities of {some(judged)} (run 'aplda calibrate' with their verdicts again)")
    return losses


def _losses(old: ModelContents, new: ModelContents) -> list[str]:
    """Say what the old model has and the new one lacks, each with the way to keep it."""
    losses = []
    if lost_classes := sorted(old.classes - new.classes):
        losses.append(f"{counted(len(lost_classes), 'classes')}, {some(lost_classes)} (add the audio to the data)")
    if old.has_threshold and not new.has_threshold:
        losses.append("its threshold for unknown inputs (run 'aplda calibrate' again)")
    old_edits = old.edits or set()
    losses += _lost_edits(old_edits - (new.edits or set()), new.classes)
    if new.edits is None and Edit(EditKind.UNRECORDED) in old_edits and not losses:
        losses.append("what enroll or adapt has changed in it (run that again)")
    return losses


def refuse_losses(job: Job, output: Path, new: ModelContents, *, given_up: Collection[str] = ()) -> None:
    """Raise ApldaError if a model with the ``new`` contents would lose something of the one at ``output``.

    The user has asked to do without the classes that are ``given_up``.
    """
    old = None if job.force else _stored_contents(output)
    if old is None:
        return
    edits = {edit for edit in old.edits or () if edit.class_name not in given_up}
    if losses := _losses(old._replace(classes=old.classes.difference(given_up), edits=edits), new):
        raise ApldaError(
            f"replacing {output} would lose {' and '.join(losses)}; give -o another name, and let only the last of "
            f"those steps write {output}, or pass --force to replace it all the same"
        )


def replace_model(job: Job, output: Path, model: Model, *, given_up: Collection[str] = ()) -> str:
    """Save the model unless ``refuse_losses`` objects, and return its fingerprint."""
    refuse_losses(job, output, ModelContents.of(model), given_up=given_up)
    return save_model(output, model)
