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
    merges_in,
    renamed,
    settled,
    with_records_of,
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
    model = scorer.model
    removed = set(model.classes) if drop_all else set()
    removed |= {_known_class(model, scorer.name, name) for name in remove}
    if removed or drop_all:
        model = noting_removal(model, removed)
        model = without_traces(model.with_only(set(model.classes) - removed))
    new_names = _new_names(model, scorer.name, rename)
    merges = merges_in(model.classes, new_names)
    if new_names:
        model = renamed(noting_renaming(model, new_names), new_names)
    inputs = Manifest.of([])
    warnings: list[str] = []
    if data is not None:
        (model, inputs), warnings = _with_data(replace(scorer, model=model), data, engine, options, means)
    model, threshold_warnings = settled(succeeding(scorer, model))
    return Outcome(Enrolled(model, inputs, new_names, merges), warnings + threshold_warnings)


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
    """Mark a changed model as the successor of the scorer's, and drop what held-out data showed of that one."""
    model = with_edits(model, edits_of(model))
    return replace(
        model, inputs=model.inputs | {"model": scorer.fingerprint}, estimate=None, strangers=None, known=None
    )


def _with_data(
    scorer: Scorer, data: Dataset, engine: Engine, options: Options, means: Means | None
) -> Outcome[Changed]:
    """Embed labelled data, and enrol its inputs or, as Kaldi does, their ``means``."""
    model = scorer.model
    classifier = model.get_classifier()
    if classifier.why_not_enrol:
        raise classifier.enrolment_error()
    if means and not model.branches:
        raise UsageError(f"{scorer.name} scores frames, and not vectors; leave out --average-first and --num-utts")
    if model.is_multi_label and data.rows.label.any():
        data = data.subset(data.rows.label != "")
    data.rows.check_labelled(data.source)

    # Embed the inputs. If they are to be averaged first, the projections wait for their means.
    embedding = embedding_steps(model.steps) if means and means.average_first else model.steps
    projections = model.steps[len(embedding) :]
    given = replace(scorer, model=replace(model, steps=embedding)).embed_all(data, engine, options)
    warn_of_two_labels(data)
    batch, labels, measures = given.batch, given.rows.label, given.measures
    if model.is_multi_label:
        rows, labels = _once_for_each_label(labels)
        batch, measures = batch[rows], measures[rows]

    # Note what has been enrolled.
    warnings = list(given.warnings)
    projected = _projected(projections, batch)
    extended_classes = sorted(set(model.classes).intersection(labels))
    if extended_classes and has_seen(model.sketches, projected):
        warnings.append("the model has seen these recordings, and now counts them twice; --replace starts afresh")
    model = noting_enrolment(with_sketches(model, projected, labels), set(labels))

    if means:
        if extended_classes:
            warnings.append(
                f"adding to the classes {some(extended_classes)}; for Kaldi's scores, start afresh with --replace"
            )
        ids = None if data.numbered else given.rows.id
        return Outcome(Changed(_with_means(model, projections, batch, labels, ids, means), given.inputs), warnings)
    doubts = doubts_of_enrolment(scorer, given)
    if doubts and options.strict:
        raise ApldaError(f"{doubts[0]}, or leave out --strict")
    warnings += _sessions_as_classes(model, given) + doubts
    model = with_records_of(model, batch, labels, measures)
    return Outcome(Changed(with_enrolled(model, batch, labels), given.inputs), warnings)


def _once_for_each_label(label_sets: Array) -> tuple[Array, Array]:
    """List each input's row once for each of its labels, and give those single labels too."""
    pairs = [(row, name) for row, label in enumerate(label_sets) for name in labels_in(label)]
    rows, names = zip(*pairs, strict=True)
    return np.array(rows), np.array(names, object)


def _with_means(
    model: Model, projections: Chain, batch: Scorable, labels: Array, ids: Array | None, means: Means
) -> Model:
    """Enrol vectors that each stand for some inputs. They are averaged by class first, if that was asked for."""
    counts = np.ones(len(labels), int)
    if means.average_first:
        batch, labels, counts = _class_means(cast(AnyVectors, batch), labels)
        ids = None
    if means.counts:
        counts = means.counts(labels, ids)
    return _with_copies(model, _projected(projections, batch), labels, counts)


def _projected(projections: Chain, batch: Scorable) -> Scorable:
    """Apply the projections. A fusion has none here, since each of its back ends has its own."""
    return apply_steps(projections, as_vectors(batch)) if projections else batch


def _sessions_as_classes(model: Model, given: EmbeddedData) -> list[str]:
    """Warn if the new classes look like sessions, as they do when one person's own folder is given."""
    new = sorted(set(given.rows.label) - set(model.classes))
    is_folder_of_a_class = os.path.basename(os.path.normpath(given.source)) in model.classes
    knows_such_names = any(map(_SESSION_NAME.fullmatch, model.classes))
    if new and (is_folder_of_a_class or (all(map(_SESSION_NAME.fullmatch, new)) and not knows_such_names)):
        return [
            f"the new classes {some(new)} may be sessions of one class; "
            f"if so, put {given.source} inside another folder, and enrol that"
        ]
    return []


def _class_means(batch: AnyVectors, labels: Array) -> tuple[AnyVectors, Array, Array]:
    """Give each class's mean, name and count. A mean has the worst condition of its inputs."""
    class_names, class_ids = index_names(labels)
    counts = np.bincount(class_ids)

    def mean(vectors: Vectors) -> Vectors:
        return sum_by_class(class_ids, vectors.astype(float, copy=False)).sums / counts[:, None]

    if not isinstance(batch, BranchVectors):
        return mean(batch), np.array(class_names, object), counts
    conditions = np.zeros(len(counts), int)
    np.maximum.at(conditions, class_ids, batch.conditions)
    by_branch = {name: mean(vectors) for name, vectors in batch.by_branch.items()}
    return BranchVectors(by_branch, conditions), np.array(class_names, object), counts


def with_enrolled(model: Model, batch: Scorable, labels: Array) -> Model:
    """Add each item of the batch to the class that its label names, which may be new."""
    class_names = _old_then_new(model, labels)
    return _with_blocks(model, blocks_of(batch, indices_in(class_names, labels)), class_names)


def _with_copies(model: Model, means: Scorable, labels: Array, counts: Array) -> Model:
    """Enrol each mean as so many copies of itself, which gives any classifier the class's mean and count."""
    class_names = _old_then_new(model, labels)
    ends = np.cumsum(counts)
    class_ids = indices_in(class_names, labels)

    def load(copies: slice) -> Labelled:
        rows = np.searchsorted(ends, np.arange(*copies.indices(ends[-1])), side="right")
        return Labelled(means[rows], class_ids[rows])

    return _with_blocks(model, [partial(load, run) for run in slices(int(ends[-1]), _COPIES_AT_ONCE)], class_names)


def _old_then_new(model: Model, labels: Array) -> tuple[str, ...]:
    """List the class names in the order in which a classifier numbers them when it enrols."""
    return (*model.classes, *sorted(set(labels) - set(model.classes)))


def _with_blocks(model: Model, blocks: Sequence[Block], class_names: tuple[str, ...]) -> Model:
    classifier = model.get_classifier().enroll(blocks, len(class_names))
    return replace(model, classifier=classifier, classes=class_names).with_only(class_names)  # which sorts them
