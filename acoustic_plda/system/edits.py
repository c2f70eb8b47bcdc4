"""What users have changed in a model since its training, so that replacing the model loses none of it unsaid."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from enum import StrEnum
from typing import NamedTuple

from acoustic_plda.store.container import digest
from acoustic_plda.system.model import Model


class EditKind(StrEnum):
    """The values are stored."""

    ADDED = "added"  # a class that training did not have
    EXTENDED = "extended"  # a class of training, which has had more inputs enrolled
    RETIRED = "retired"  # a name of training, whose class was removed or renamed
    ADAPTED = "adapted"
    JUDGED = "judged"  # a class of a pretrained tagger, to which verdicts have given probabilities
    UNRECORDED = "unrecorded"  # made by a release that did not list its edits


class Edit(NamedTuple):
    """One change to a model. A retired name is kept as its digest, since a removed person must leave no name."""

    kind: str
    class_name: str = ""


def edits_of(model: Model) -> set[Edit]:
    """List the changes that the model has had since it was trained or imported."""
    if model.edits is not None:
        return {Edit(*edit) for edit in model.edits}
    was_made_from_a_model = "model" in model.inputs
    return {Edit(EditKind.UNRECORDED)} if was_made_from_a_model else set()


def names_of_kind(edits: Collection[Edit], kind: EditKind) -> set[str]:
    """Give the class names of the edits of one kind."""
    return {edit.class_name for edit in edits if edit.kind == kind}


def with_edits(model: Model, edits: Collection[Edit]) -> Model:
    """Store these as all of the model's edits."""
    return replace(model, edits=tuple((str(kind), class_name) for kind, class_name in sorted(edits)))


def noting_enrolment(model: Model, class_names: Collection[str]) -> Model:
    """Record that inputs of these classes are about to be enrolled."""
    edits = edits_of(model)
    trained_names = set(model.classes) - names_of_kind(edits, EditKind.ADDED)
    for name in class_names:
        edits.add(Edit(EditKind.EXTENDED if name in trained_names else EditKind.ADDED, name))
    return with_edits(model, edits)


def noting_removal(model: Model, class_names: Collection[str]) -> Model:
    """Record that these classes are about to be removed. That undoes whatever enrolled them."""
    edits = edits_of(model)
    trained_names = set(class_names) - names_of_kind(edits, EditKind.ADDED)
    kept = {edit for edit in edits if edit.class_name not in class_names}
    return with_edits(model, kept | {Edit(EditKind.RETIRED, digest(name)) for name in trained_names})


def noting_renaming(model: Model, new_names: Mapping[str, str]) -> Model:
    """Record that classes are about to get the ``new_names``, which are keyed by the old ones."""
    edits = edits_of(model)
    trained_names = new_names.keys() - names_of_kind(edits, EditKind.ADDED)
    renamed = {Edit(kind, new_names.get(name, name)) for kind, name in edits}
    return with_edits(model, renamed | {Edit(EditKind.RETIRED, digest(name)) for name in trained_names})
