"""Keep a model's thresholds, profile and sketches true to its classes, in whatever order those came and went."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import cast

import numpy as np

from acoustic_plda.arrays import Array, subsample
from acoustic_plda.corpora.manifest import group_rows, indices_in
from acoustic_plda.errors import Outcome
from acoustic_plda.levels import BranchVectors, Frames, Scorable
from acoustic_plda.models.calibration import Calibration, threshold_for
from acoustic_plda.system.leakage_check import SAMPLE_SIZE, sketches_of, thinned
from acoustic_plda.system.model import Enrolment, Model
from acoustic_plda.system.profile import widened

_SAMPLES_PER_CLASS = 5
_MAX_CLASSES_COMPARED = 200
_TOLERATED = 4  # times the rate that was asked for, among the trials of the usual class against the others
OTHER_CONDITIONS = (
    "the enrolled inputs would pass for each other's classes, so the conditions have changed and the thresholds are "
    "stale; run 'aplda calibrate' with --strangers that were recorded as they were"
)


def with_sketches(model: Model, inputs: Scorable, labels: Array) -> Model:
    """Remember some enrolled inputs, so that scoring can tell when it is given them again."""
    chosen = subsample(len(inputs), SAMPLE_SIZE)
    added = sketches_of(inputs[chosen], len(inputs))
    sketches, owners = thinned(
        added if model.sketches is None else np.vstack([model.sketches, added]),
        (*model.sketch_owners, *labels[chosen].tolist()),
    )
    return replace(model, sketches=sketches, sketch_owners=owners)


def with_records_of(model: Model, batch: Scorable, labels: Array, measures: Array) -> Model:
    """Record each enrolled class's measures of quality, and a few of its vectors."""

    def samples_of(rows: Array) -> tuple[Array, ...]:
        vectors = batch[rows[:_SAMPLES_PER_CLASS]]
        if isinstance(vectors, BranchVectors):
            return (*vectors.by_branch.values(), vectors.conditions)
        return () if isinstance(vectors, Frames) else (vectors,)

    rows_by_class = {name: np.array(rows) for name, rows in group_rows(labels).items()}
    added = [Enrolment(name, measures[rows], samples_of(rows)) for name, rows in rows_by_class.items()]
    return replace(model, enrolments=(*model.enrolments, *added))


def _batch_of(enrolment: Enrolment, model: Model) -> Scorable:
    """Turn an enrolment's stored samples back into what the classifier takes."""
    if len(enrolment.samples) == 1:
        return enrolment.samples[0]
    *vectors, conditions = enrolment.samples
    return BranchVectors(dict(zip(model.branches, vectors, strict=True)), conditions)


def without_traces(model: Model) -> Model:
    """Drop the sketches and the enrolments that belong to none of the model's present classes."""
    classes = set(model.classes)
    is_kept = np.array([owner in classes for owner in model.sketch_owners], bool)
    return replace(
        model,
        sketches=model.sketches[is_kept] if model.sketches is not None and is_kept.any() else None,
        sketch_owners=tuple(itertools.compress(model.sketch_owners, is_kept)),
        enrolments=tuple(enrolment for enrolment in model.enrolments if enrolment.name in classes),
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


def _with_profile(model: Model) -> Model:
    """Widen the trained profile, so that inputs like the enrolled ones get no warning."""
    if model.profile is None or not (model.enrolments or model.trained_profile):
        return model
    profile = trained = model.trained_profile or model.profile
    if model.enrolments:
        profile = widened(profile, np.vstack([enrolment.measures for enrolment in model.enrolments]))
    return replace(model, profile=profile, trained_profile=trained if model.enrolments else None)


def _threshold_of_other_conditions(model: Model, calibration: Calibration) -> float | None:
    """Give the threshold that the enrolled inputs need, if far too many of them pass for each other's classes.

    The inputs of one class are strangers to every other, so they show when the calibration's strangers were too easy.
    """
    enrolments = sorted((enrolment for enrolment in model.enrolments if enrolment.samples), key=attrgetter("name"))
    if not enrolments or calibration.trial_threshold is None or not calibration.false_accepts:
        return None
    enrolments = enrolments[subsample(len(enrolments), _MAX_CLASSES_COMPARED)]
    names = sorted({enrolment.name for enrolment in enrolments})
    if len(names) < 3:
        return None
    classifier = model.get_classifier().select(indices_in(model.classes, names))
    passing_shares = []
    best_rival_scores = []
    for enrolment in enrolments:
        scores = classifier.score(_batch_of(enrolment, model), classifier.criterion(calibration.criterion))
        rival_scores = np.delete(scores, names.index(enrolment.name), axis=1)
        best_rival_scores.append(rival_scores.max(axis=1))
        # The nearest rival may be the same person under another name.
        further_scores = np.delete(rival_scores, rival_scores.mean(axis=0).argmax(), axis=1)
        passing_shares.append(np.mean(further_scores >= calibration.trial_threshold))
    if np.median(passing_shares) <= min(_TOLERATED * calibration.false_accepts, 0.5):
        return None
    return threshold_for(np.concatenate(best_rival_scores), calibration.false_accepts)


def settled(model: Model) -> Outcome[Model]:
    """Give a model whose classes have changed the profile and the thresholds of those that it now has."""
    model = _with_profile(model)
    if model.calibration is None or model.calibration.threshold is None:
        return Outcome(model, [])
    if model.calibration.anchor is None:  # nothing says how its threshold depends on the number of classes
        stale = replace(model, calibration=replace(model.calibration, stale=True))
        return Outcome(stale, ["the threshold for unknown inputs is stale; run 'aplda calibrate' again"])
    calibration = model.calibration.for_count(len(model.classes))
    needed = _threshold_of_other_conditions(model, calibration)
    if needed is not None and needed > cast(float, calibration.threshold):
        raised = replace(calibration, threshold=needed, trial_threshold=None, stale=True)
        return Outcome(replace(model, calibration=raised), [OTHER_CONDITIONS])
    return Outcome(replace(model, calibration=calibration), [])
