"""Add classes to a model, extend them or remove them, without retraining."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from acoustic_plda.arrays import Array, slices
from acoustic_plda.corpora.manifest import Manifest, index_names, indices_in, labels_in
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.duplicates import warn_of_two_labels
from acoustic_plda.data.steps import Chain, apply_steps, as_vectors, embedding_steps
from acoustic_plda.errors import ApldaError, Outcome, UsageError, some, suggest
from acoustic_plda.levels import AnyVectors, BranchVectors, Scorable, Vectors
from acoustic_plda.models.blocks import Block, Labelled, blocks_of
from acoustic_plda.models.engine import Engine
from acoustic_plda.models.statistics import sum_by_class
from acoustic_plda.system.edits import edits_of, noting_enrolment, noting_removal, noting_renaming, with_edits
from acoustic_plda.system.embed import Options
from acoustic_plda.system.leakage_check import has_seen
from acoustic_plda.system.model import Model
from acoustic_plda.tasks.matching import doubts_of_enrolment
from acoustic_plda.tasks.membership import (
    anchored,
    merges_in,
    renamed,
    settled,
    with_enrolments,
    with_sketches,
    without_traces,
)
from acoustic_plda.tasks.scorer import EmbeddedData, Scorer

_SESSION_NAME = re.compile(r"(sess(ion)?|day|take|visit|chapter)\W?_?\d+|\d{4}-\d\d-\d\d.*", re.IGNORECASE)
_COPIES_AT_ONCE = 8192


class Changed(NamedTuple):
    """A new ``model``, and the ``inputs`` that changed it, each with its status."""

    model: Model
    inputs: Manifest


class Enrolled(NamedTuple):
    """The new ``model`` and its ``inputs``; the ``new_names`` by the old; and the classes in each of the ``merges``."""

    model: Model
    inputs: Manifest
    new_names: dict[str, str]
    merges: dict[str, list[str]]


class Means(NamedTuple):
    """How to enrol class means, as Kaldi's recipes do.

    With ``average_first``, each class's vectors are averaged before the projections, which matters because length
    normalisation is not linear. ``counts`` takes the means' labels and any ids of theirs, and says how many inputs
    each stands for.
    """

    average_first: bool
    counts: Callable[[Array, Array | None], Array] | None


def enroll(
    scorer: Scorer,
    data: Dataset | None,
    engine: Engine,
    options: Options,
    *,
    remove: Iterable[str] = (),
    rename: Iterable[tuple[str, str]] = (),
    drop_all: bool = False,
    means: Means | None = None,
) -> Outcome[Enrolled]:
    """Remove classes, or with ``drop_all`` every one; then rename some; and lastly enrol the labelled ``data``."""
    model = anchored(scorer.model)
    removed = set(model.classes) if drop_all else set()
    removed |= {_known_class(model, scorer.name, name) for name in remove}
    if removed or drop_all:
        model = noting_removal(model, removed)
        model = without_traces(model.with_only(set(model.classes) - removed))
    new_names = _new_names(model, scorer.name, rename)
    merges = merges_in(model.classes, new_names)
    if new_names:
        model = renamed(noting_renaming(model, new_names), new_names)
    inputs, warnings = Manifest.of([]), list[str]()
    if data is not None:
        (model, inputs), warnings = _with_data(replace(scorer, model=model), data, engine, options, means)
    model, of_thresholds = settled(succeeding(scorer, model))
    return Outcome(Enrolled(model, inputs, new_names, merges), warnings + of_thresholds)


def _known_class(model: Model, model_name: str, typed: str) -> str:
    """Give the model's spelling of a class that the user has named."""
    name = unicodedata.normalize("NFC", typed)  # as labels are
    if name not in model.classes:
        raise UsageError(f"{model_name} has no class {name!r}; {suggest(name, model.classes)}")
    return name


def _new_names(model: Model, model_name: str, pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Check the pairs of an old and a new name, and give the names that change, keyed by the old ones."""
    new_names: dict[str, str] = {}
    for typed_old, typed_new in pairs:
        new = unicodedata.normalize("NFC", typed_new.strip())
        if not new:
            raise UsageError(f"{typed_old} needs a new name; give it as OLD=NEW")
        old = _known_class(model, model_name, typed_old)
        if new_names.setdefault(old, new) != new:
            raise UsageError(f"{old} is renamed both {new_names[old]} and {new}; give it one new name")
    return {old: new for old, new in new_names.items() if old != new}


def succeeding(scorer: Scorer, model: Model) -> Model:
    """The scorer's model, once its classes or its PLDA have changed. What held-out data showed no longer holds."""
    model = with_edits(model, edits_of(model))
    return replace(
        model, inputs=model.inputs | {"model": scorer.fingerprint}, estimate=None, strangers=None, known=None
    )


def _with_data(
    scorer: Scorer, data: Dataset, engine: Engine, options: Options, means: Means | None
) -> Outcome[Changed]:
    model, classifier = scorer.model, scorer.model.get_classifier()
    if classifier.why_not_enrol:
        raise classifier.enrolment_error()
    if means and not model.branches:
        raise UsageError(f"{scorer.name} scores frames, and not vectors; leave out --average-first and --num-utts")
    data = data.subset(data.rows.label != "") if model.is_multi_label and data.rows.label.any() else data
    data.rows.check_labelled(data.source)
    if means and means.average_first:  # the projections wait for the means
        scorer = replace(scorer, model=replace(model, steps=embedding_steps(model.steps)))
    given = scorer.embed_all(data, engine, options)
    warn_of_two_labels(data)
    batch, labels, warnings = given.batch, given.rows.label, list(given.warnings)
    if model.is_multi_label:  # an input is enrolled once for each of its classes
        pairs = [(row, name) for row, label in enumerate(labels) for name in labels_in(label)]
        batch, labels = batch[np.array([row for row, _ in pairs])], np.array([name for _, name in pairs], object)
    projections, extended = model.steps[len(scorer.model.steps) :], sorted(set(model.classes).intersection(labels))
    inputs = _projected(projections, batch)
    if extended and has_seen(model.sketches, inputs):
        warnings.append("the model has seen these recordings, and now counts them twice; --replace starts afresh")
    model = noting_enrolment(with_sketches(model, inputs, labels), set(labels))
    if not means:
        doubts = doubts_of_enrolment(scorer, given)
        if doubts and options.strict:
            raise ApldaError(f"{doubts[0]}, or leave out --strict")
        warnings += _sessions_as_classes(model, given) + doubts
        if not classifier.has_own_thresholds:
            model = with_enrolments(model, batch, labels, given.measures)
        return Outcome(Changed(with_enrolled(model, batch, labels), given.inputs), warnings)
    if extended:
        warnings.append(f"adding to the classes {some(extended)}; for Kaldi's scores, start afresh with --replace")
    counts, ids = np.ones(len(labels), int), None if data.numbered else given.rows.id
    if means.average_first:
        (batch, labels, counts), ids = _class_means(cast(AnyVectors, batch), labels), None
    counts = means.counts(labels, ids) if means.counts else counts
    return Outcome(Changed(_with_copies(model, _projected(projections, batch), labels, counts), given.inputs), warnings)


def _projected(projections: Chain, batch: Scorable) -> Scorable:
    """A fusion has none, since each of its back ends has its own."""
    return apply_steps(projections, as_vectors(batch)) if projections else batch


def _sessions_as_classes(model: Model, given: EmbeddedData) -> list[str]:
    """Given one person's own folder, its subfolders name the classes."""
    new = sorted(set(given.rows.label) - set(model.classes))
    is_own_folder = os.path.basename(os.path.normpath(given.source)) in model.classes
    knows_such_names = any(map(_SESSION_NAME.fullmatch, model.classes))
    if new and (is_own_folder or (all(map(_SESSION_NAME.fullmatch, new)) and not knows_such_names)):
        return [
            f"the new classes {some(new)} may be sessions of one class; "
            f"if so, put {given.source} inside another folder, and enrol that"
        ]
    return []


def _class_means(batch: AnyVectors, labels: Array) -> tuple[AnyVectors, Array, Array]:
    """Each class's mean, name and count. A mean has the worst condition of its inputs."""
    class_names, class_ids = index_names(labels)
    counts = np.bincount(class_ids)

    def mean(vectors: Vectors) -> Vectors:
        return sum_by_class(class_ids, vectors.astype(float, copy=False)).sums / counts[:, None]

    if not isinstance(batch, BranchVectors):
        return mean(batch), np.array(class_names, object), counts
    conditions = np.zeros(len(counts), int)
    np.maximum.at(conditions, class_ids, batch.conditions)
    by_branch = {name: mean(own) for name, own in batch.by_branch.items()}
    return BranchVectors(by_branch, conditions), np.array(class_names, object), counts


def with_enrolled(model: Model, batch: Scorable, labels: Array) -> Model:
    """With each item of the batch added to the class that its label names, which may be new."""
    class_names = _old_then_new(model, labels)
    return _with_blocks(model, blocks_of(batch, indices_in(class_names, labels)), class_names)


def _with_copies(model: Model, means: Scorable, labels: Array, counts: Array) -> Model:
    """Enrol each mean as so many copies of itself, which gives any classifier the class's mean and count."""
    class_names, ends = _old_then_new(model, labels), np.cumsum(counts)
    class_ids = indices_in(class_names, labels)

    def load(copies: slice) -> Labelled:
        rows = np.searchsorted(ends, np.arange(*copies.indices(ends[-1])), side="right")
        return Labelled(means[rows], class_ids[rows])

    return _with_blocks(model, [partial(load, run) for run in slices(int(ends[-1]), _COPIES_AT_ONCE)], class_names)


def _old_then_new(model: Model, labels: Array) -> tuple[str, ...]:
    """The class names in the order in which a classifier numbers them when it enrols."""
    return (*model.classes, *sorted(set(labels) - set(model.classes)))


def _with_blocks(model: Model, blocks: Sequence[Block], class_names: tuple[str, ...]) -> Model:
    classifier = model.get_classifier().enroll(blocks, len(class_names))
    return replace(model, classifier=classifier, classes=class_names).with_only(class_names)  # which sorts them
