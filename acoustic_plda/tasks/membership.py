"""What must follow when a model's classes come and go. All of it depends on who is there, and not on the way there."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from acoustic_plda.arrays import Array, subsample
from acoustic_plda.corpora.manifest import group_rows, indices_in
from acoustic_plda.errors import Outcome
from acoustic_plda.levels import BranchVectors, Frames, Scorable
from acoustic_plda.models.calibration import Anchor, Calibration, threshold_for
from acoustic_plda.system.leakage_check import SAMPLE_SIZE, sketches_of, thinned
from acoustic_plda.system.model import Enrolment, Model
from acoustic_plda.system.profile import widened

_SAMPLES_PER_CLASS, _MAX_CLASSES_COMPARED = 5, 200
_TOLERATED = 4  # times the rate that was asked for, among the trials of the usual class against the others
OTHER_CONDITIONS = (
    "the enrolled inputs would pass for each other's classes, so the conditions have changed and the thresholds are "
    "stale; run 'aplda calibrate' with --strangers that were recorded as they were"
)


def _owners(model: Model) -> tuple[str, ...]:
    """An earlier release did not record whose each sketch is."""
    return model.sketch_owners or ("",) * (0 if model.sketches is None else len(model.sketches))


def with_sketches(model: Model, inputs: Scorable, labels: Array) -> Model:
    chosen = subsample(len(inputs), SAMPLE_SIZE)
    added = sketches_of(inputs[chosen], len(inputs))
    sketches, owners = thinned(
        added if model.sketches is None else np.vstack([model.sketches, added]),
        (*_owners(model), *labels[chosen].tolist()),
    )
    return replace(model, sketches=sketches, sketch_owners=owners)


def with_enrolments(model: Model, batch: Scorable, labels: Array, measures: Array) -> Model:
    def samples(rows: Array) -> tuple[Array, ...]:
        own = batch[rows[:_SAMPLES_PER_CLASS]]
        if isinstance(own, BranchVectors):
            return (*own.by_branch.values(), own.conditions)
        return () if isinstance(own, Frames) else (own,)

    members = {name: np.array(rows) for name, rows in group_rows(labels).items()}
    added = [Enrolment(name, measures[rows], samples(rows)) for name, rows in members.items()]
    return replace(model, enrolments=(*model.enrolments, *added))


def without_traces(model: Model) -> Model:
    """Of the classes that it no longer has. A sketch of unknown owner may be theirs."""
    classes, owners = set(model.classes), _owners(model)
    is_kept = np.array([owner in classes for owner in owners], bool)
    return replace(
        model,
        sketches=model.sketches[is_kept] if model.sketches is not None and is_kept.any() else None,
        sketch_owners=tuple(itertools.compress(owners, is_kept)),
        enrolments=tuple(own for own in model.enrolments if own.name in classes),
    )


def merges_in(class_names: Sequence[str], new_names: Mapping[str, str]) -> dict[str, list[str]]:
    """Find the classes that renaming would make one, by the name that they would share."""
    old_names: dict[str, list[str]] = {}
    for name in class_names:
        old_names.setdefault(new_names.get(name, name), []).append(name)
    return {name: merged for name, merged in old_names.items() if len(merged) > 1}


def renamed(model: Model, new_names: Mapping[str, str]) -> Model:
    """Give classes their ``new_names`` all at once, so that two can swap. Classes that end with one name are merged."""

    def new_name(name: str) -> str:
        return new_names.get(name, name)

    classifier = model.get_classifier()
    class_ids: dict[str, int] = {}
    for class_id, name in enumerate(map(new_name, model.classes)):
        if name in class_ids:
            classifier = classifier.with_added(class_ids[name], class_id)
        else:
            class_ids[name] = class_id
    classes = tuple(sorted(class_ids))
    return replace(
        model,
        classifier=classifier.select(np.array([class_ids[name] for name in classes])),
        classes=classes,
        background=new_name(model.background),
        sketch_owners=tuple(map(new_name, model.sketch_owners)),
        enrolments=tuple(replace(enrolment, name=new_name(enrolment.name)) for enrolment in model.enrolments),
    )


def anchored(model: Model) -> Model:
    """Before a change. An earlier release stored no tail, but its two thresholds are for one class and for all."""
    own, count = model.calibration, len(model.classes)
    if own is None or own.threshold is None or own.anchor or own.stale:
        return model
    if own.trial_threshold is None or count < 2:
        return replace(model, calibration=replace(own, stale=True))
    anchor = Anchor(
        count, own.threshold, own.trial_threshold, max(own.threshold - own.trial_threshold, 0) / math.log(count)
    )
    return replace(model, calibration=replace(own, anchor=anchor))


def _with_profile(model: Model) -> Model:
    """So that inputs like the enrolled ones are not unlike the model's data."""
    if model.profile is None or not (model.enrolments or model.trained_profile):
        return model
    profile = trained = model.trained_profile or model.profile
    if model.enrolments:
        profile = widened(profile, np.vstack([own.measures for own in model.enrolments]))
    return replace(model, profile=profile, trained_profile=trained if model.enrolments else None)


def _threshold_of_other_conditions(model: Model, calibration: Calibration) -> float | None:
    """The inputs of one class are strangers to every other. If far too many pass, this is the threshold they need."""
    enrolments = sorted((own for own in model.enrolments if own.samples), key=lambda own: own.name)
    enrolments = enrolments[subsample(len(enrolments), _MAX_CLASSES_COMPARED)] if enrolments else []
    names = sorted({own.name for own in enrolments})
    if len(names) < 3 or calibration.trial_threshold is None or not calibration.false_accepts:
        return None
    classifier, passing, best = model.get_classifier().select(indices_in(model.classes, names)), [], []
    for own in enrolments:
        *vectors, conditions = own.samples
        batch = (
            BranchVectors(dict(zip(model.branches, vectors, strict=True)), conditions) if vectors else own.samples[0]
        )
        rivals = np.delete(
            classifier.score(batch, classifier.criterion(calibration.criterion)), names.index(own.name), axis=1
        )
        best.append(rivals.max(axis=1))
        # The nearest rival may be the same person under another name.
        passing.append(np.mean(np.delete(rivals, rivals.mean(axis=0).argmax(), axis=1) >= calibration.trial_threshold))
    if np.median(passing) <= min(_TOLERATED * calibration.false_accepts, 0.5):
        return None
    return threshold_for(np.concatenate(best), calibration.false_accepts)


def settled(model: Model) -> Outcome[Model]:
    """After a change: with the profile and the thresholds of the classes that it now has."""
    model = _with_profile(model)
    if model.calibration is None or model.calibration.threshold is None:
        return Outcome(model, [])
    calibration = model.calibration.for_count(len(model.classes))
    if calibration.anchor is None:
        return Outcome(model, ["the threshold for unknown inputs is stale; run 'aplda calibrate' again"])
    needed = _threshold_of_other_conditions(model, calibration)
    if needed is not None and needed > cast(float, calibration.threshold):
        return Outcome(
            replace(model, calibration=replace(calibration, threshold=needed, trial_threshold=None, stale=True)),
            [OTHER_CONDITIONS],
        )
    return Outcome(replace(model, calibration=calibration), [])
