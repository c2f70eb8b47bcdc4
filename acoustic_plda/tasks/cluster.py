"""Group unlabelled inputs by class."""

from typing import NamedTuple, cast

import numpy as np

from acoustic_plda.arrays import Array, slices
from acoustic_plda.corpora.manifest import OK, Manifest
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.errors import DataError, Outcome, counted
from acoustic_plda.levels import AnyVectors
from acoustic_plda.models.agglomeration import MAX_LINKED, Tree, renumbered
from acoustic_plda.models.blocks import blocks_of
from acoustic_plda.models.engine import Engine
from acoustic_plda.public import public
from acoustic_plda.system.class_space import ClassSpace
from acoustic_plda.system.embed import Options
from acoustic_plda.system.model import Model
from acoustic_plda.tasks.scorer import Scorer

_MAX_ROUNDS = 3
_ROWS_AT_ONCE = 1024


@public
class GroupRow(NamedTuple):
    """A row of the table of cluster. An input that failed has no ``group``."""

    id: str
    group: int | None
    score: float | None
    label: str
    status: str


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


def find_groups(model: Model, model_name: str, vectors: AnyVectors, count: int | None) -> Groups:
    """Group by Ward's clustering in the model's space, and then move each input to the group that it scores best."""
    max_groups = min(len(vectors), MAX_LINKED // 2)
    if count and count > max_groups:
        raise DataError(
            f"{counted(len(vectors), 'usable inputs')} can be put in at most {counted(max_groups, 'groups')}; "
            f"ask for fewer than {count}"
        )
    space = ClassSpace.of(model, model_name, vectors)
    labels = np.zeros(len(vectors), int)
    if len(vectors) > 1:
        projected = space.project(vectors)
        tree = Tree((projected - projected.mean(axis=0)) * space.relevance, "ward")
        labels = tree.labels(count or tree.best_count())
    best_groups, scores = _score_against_groups(model, vectors, labels)
    for _ in range(_MAX_ROUNDS):
        if (best_groups == labels).all() or (count and len(set(best_groups.tolist())) < count):
            break
        labels = renumbered(best_groups)
        best_groups, scores = _score_against_groups(model, vectors, labels)
    place_by_size = np.argsort(np.argsort(-np.bincount(labels), kind="stable"))
    return Groups(1 + place_by_size[labels], scores)


def cluster(
    scorer: Scorer, data: Dataset, engine: Engine, options: Options, count: int | None
) -> Outcome[tuple[Manifest, list[GroupRow]]]:
    """Give the inputs with their statuses, and the table, in which those that failed come last."""
    ClassSpace.of(scorer.model, scorer.name)  # so that a model without one is refused before any audio is read
    given = scorer.embed_all(data, engine, options)
    numbers, scores = find_groups(scorer.model, scorer.name, cast(AnyVectors, given.batch), count)
    usable = zip(given.rows.id.tolist(), numbers.tolist(), scores.tolist(), given.rows.label, strict=True)
    table = [GroupRow(name, group, score, label, OK) for name, group, score, label in usable]
    failed = zip(given.failed.id.tolist(), given.failed.label, given.failed.status, strict=True)
    table += [GroupRow(name, None, None, label, status) for name, label, status in failed]
    return Outcome((given.inputs, table), given.warnings)
