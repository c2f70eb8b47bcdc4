"""Sort windows into groups of similar sounds, and find the typical and the unusual ones."""

from collections import Counter
from typing import NamedTuple, cast

import numpy as np

from acoustic_plda.arrays import Array, sigmoid
from acoustic_plda.errors import DataError, counted
from acoustic_plda.models.agglomeration import Tree, main_directions
from acoustic_plda.models.neighbours import nearest_neighbours
from acoustic_plda.models.pretrained_tagger import PretrainedTagger
from acoustic_plda.system.model import Model

MAX_GROUPS = 60
N_EXAMPLES = 8
_N_UNUSUAL = 16
_N_NEIGHBOURS = 5
_LEAST_CONTRAST = 0.05  # by which a tagger's output in a group must pass that elsewhere, to name the group


class Group(NamedTuple):
    """The indices of a group's ``members`` and of its typical ``examples``, and a tagger's ``name`` for it, if any."""

    members: Array
    examples: list[int]
    name: str


class Grouping(NamedTuple):
    """The ``groups``, the largest first, and the indices of the ``unusual`` windows, the strangest first."""

    groups: list[Group]
    unusual: list[int]


def _spread_out(ranked: Array, recordings: Array, count: int) -> list[int]:
    """Take some of the best, from as many recordings as can be."""
    best = ranked[: 4 * count].tolist()
    seen = Counter[str]()
    repeats = []
    for window in best:
        repeats.append(seen[recordings[window]])
        seen[recordings[window]] += 1
    return [best[place] for place in np.argsort(repeats, kind="stable")[:count]]


def _suggested_name(tagger: Model, scores: Array, members: Array) -> str:
    """Name a group after the source that it has more of than the other windows do."""
    classifier = cast(PretrainedTagger, tagger.classifier)
    outputs = sigmoid(scores)
    others = np.delete(outputs, members, axis=0)
    contrast = outputs[members].mean(axis=0) - (others.mean(axis=0) if len(others) else 0)
    contrast[(classifier.is_setting == 1) | (classifier.is_category == 1)] = 0
    if contrast.max() < _LEAST_CONTRAST:
        return ""
    return tagger.classes[classifier.most_specific(int(classifier.source_of[contrast.argmax()]), scores[members])]


def find_groups(vectors: Array, recordings: Array, count: int | None, tagger: Model | None) -> Grouping:
    """Group by Ward's linkage. Without a ``count``, it is found. ``recordings`` has each window's file."""
    if count and count > len(vectors):
        raise DataError(
            f"there are only {counted(len(vectors), 'windows')} with sound; ask for fewer than {count} groups"
        )
    directions = main_directions(vectors).astype(np.float32)
    labels = np.zeros(len(vectors), int)
    if len(vectors) > 1:
        tree = Tree(directions, "ward")
        labels = tree.labels(count or tree.count_beyond_chance())
    scores = tagger.get_classifier().score(vectors, tagger.get_classifier().criteria[0]) if tagger else None
    groups = []
    for label, _ in Counter(labels.tolist()).most_common():
        members = np.flatnonzero(labels == label)
        typical_first = members[np.argsort(-directions[members] @ directions[members].mean(axis=0))]
        name = _suggested_name(tagger, scores, members) if tagger and scores is not None else ""
        groups.append(Group(members, _spread_out(typical_first, recordings, N_EXAMPLES), name))
    squared_distances, _ = nearest_neighbours(directions, directions, k=1 + _N_NEIGHBOURS)
    strangest_first = np.argsort(-squared_distances.mean(axis=1))
    return Grouping(groups, _spread_out(strangest_first, recordings, min(_N_UNUSUAL, len(vectors) // 10)))
