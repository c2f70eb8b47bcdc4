"""Group unlabelled inputs by class."""

import math
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from acoustic_plda.arrays import Array, slices, subsample
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.steps import waveform_steps
from acoustic_plda.errors import DataError, Outcome, counted
from acoustic_plda.levels import AnyVectors, Frames, Scorable
from acoustic_plda.models.agglomeration import MAX_LINKED, Tree, main_directions, renumbered
from acoustic_plda.models.blocks import blocks_of
from acoustic_plda.models.cosine import unit_length
from acoustic_plda.models.engine import Engine
from acoustic_plda.models.statistics import sum_by_class
from acoustic_plda.public import public
from acoustic_plda.system.branches import flat
from acoustic_plda.system.class_space import ClassSpace
from acoustic_plda.system.embed import Options
from acoustic_plda.system.model import Model, Origin, Task
from acoustic_plda.tasks.scorer import Scorer

_MAX_ROUNDS = 3
_ROWS_AT_ONCE = 1024
_MAX_FRAMES = 10_000  # of one input, that its vector is made of


@public
class GroupRow(NamedTuple):
    """A row of the table of cluster. An input that failed has no ``group``, and a vector has no times."""

    id: str
    group: int | None
    score: float | None
    label: str
    status: str
    start: float | None = None
    end: float | None = None


class Groups(NamedTuple):
    """Each input's group, ``numbers`` from 1 with the largest group first; and its ``scores`` against that group."""

    numbers: Array
    scores: Array


def _score_against_groups(model: Model, vectors: AnyVectors, labels: Array) -> tuple[Array, Array]:
    """Enrol the groups. Returns each vector's best group, and its score against its own."""
    classifier = model.get_classifier().without_classes().enroll(blocks_of(vectors, labels), labels.max() + 1)
    best_groups = np.empty(len(vectors), int)
    scores_in_group = np.empty(len(vectors))
    for run in slices(len(vectors), _ROWS_AT_ONCE):
        scores = classifier.score(vectors[run], classifier.criteria[0])
        best_groups[run] = scores.argmax(axis=1)
        scores_in_group[run] = scores[np.arange(len(scores)), labels[run]]
    return best_groups, scores_in_group


def _first_labels(points: Array, count: int | None, *, are_sounds: bool) -> Array:
    if len(points) == 1:
        return np.zeros(1, int)
    tree = Tree(points, "ward")
    return tree.labels(count or (tree.count_beyond_chance() if are_sounds else tree.best_count()))


def _by_the_model(model: Model, vectors: AnyVectors, count: int | None, *, are_sounds: bool) -> tuple[Array, Array]:
    """Group in the model's space of classes, and then move each input to the group that it scores best."""
    space = ClassSpace.of(model, "the model", vectors)
    projected = space.project(vectors)
    labels = _first_labels((projected - projected.mean(axis=0)) * space.relevance, count, are_sounds=are_sounds)
    best_groups, scores = _score_against_groups(model, vectors, labels)
    for _ in range(_MAX_ROUNDS):
        if (best_groups == labels).all() or (count and len(set(best_groups.tolist())) < count):
            break
        labels = renumbered(best_groups)
        best_groups, scores = _score_against_groups(model, vectors, labels)
    return labels, scores


def _by_direction(vectors: Array, count: int | None, *, are_sounds: bool) -> tuple[Array, Array]:
    """Group by the vectors' own spread. An input's score is the cosine with its group's mean."""
    directions = main_directions(vectors)
    labels = _first_labels(directions, count, are_sounds=are_sounds)
    centres = unit_length(sum_by_class(labels, directions).sums)
    return labels, np.vecdot(directions, centres[labels])


def _as_vectors(batch: Scorable) -> Array:
    """Give a vector for each input. That of frames has their means and their deviations."""
    if not isinstance(batch, Frames):
        return flat(batch)
    moments = []
    for frames in batch:
        sample = frames[:][subsample(len(frames), _MAX_FRAMES)]
        moments.append(np.append(sample.mean(axis=0), sample.std(axis=0)))
    return np.array(moments)


def _has_space_of_classes(model: Model) -> bool:
    """An encoder of voices is made for the cosine. Of an encoder of sounds, nothing says how to compare."""
    is_bare_encoder = model.origin is Origin.IMPORTED_ENCODER and model.task is not Task.SPEAKERS
    return bool(model.get_classifier().diagonal_spaces()) and not is_bare_encoder


def find_groups(model: Model, batch: Scorable, count: int | None) -> Groups:
    """Group by Ward's clustering, in the model's space of classes if it has one."""
    max_groups = min(len(batch), MAX_LINKED // 2)
    if count and count > max_groups:
        raise DataError(
            f"{counted(len(batch), 'usable inputs')} can be put in at most {counted(max_groups, 'groups')}; "
            f"ask for fewer than {count}"
        )
    are_sounds = model.task is not Task.SPEAKERS and bool(waveform_steps(model.steps))
    if _has_space_of_classes(model):
        labels, scores = _by_the_model(model, cast(AnyVectors, batch), count, are_sounds=are_sounds)
    else:
        labels, scores = _by_direction(_as_vectors(batch), count, are_sounds=are_sounds)
    place_by_size = np.argsort(np.argsort(-np.bincount(labels), kind="stable"))
    return Groups(1 + place_by_size[labels], scores)


def _table_rows(rows: Manifest, numbers: Sequence[int | None], scores: Sequence[float | None]) -> list[GroupRow]:
    starts, ends = ([None if math.isnan(time) else time for time in times.tolist()] for times in (rows.start, rows.end))
    columns = rows.id.tolist(), numbers, scores, rows.label, rows.status, starts, ends
    return [GroupRow(*cells) for cells in zip(*columns, strict=True)]


def cluster(
    scorer: Scorer, data: Dataset, engine: Engine, options: Options, count: int | None
) -> Outcome[tuple[Manifest, list[GroupRow]]]:
    """Give the inputs with their statuses, and the table, in which those that failed come last."""
    given = scorer.embed_all(data, engine, options)
    numbers, scores = find_groups(scorer.model, given.batch, count)
    nothing = [None] * len(given.failed)
    table = _table_rows(given.inputs, [*numbers.tolist(), *nothing], [*scores.tolist(), *nothing])
    return Outcome((given.inputs, table), given.warnings)
