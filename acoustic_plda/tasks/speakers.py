"""Tell which windows of a recording belong to one speaker."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.data.steps import as_vectors
from acoustic_plda.errors import UsageError
from acoustic_plda.levels import AnyVectors, Vectors
from acoustic_plda.models.agglomeration import (
    Tree,
    boundary_of_two_modes,
    renumbered,
    separation_of_halves,
    separations,
)
from acoustic_plda.models.vbx import Vbx
from acoustic_plda.spans import Span
from acoustic_plda.system.branches import ENCODER
from acoustic_plda.system.class_space import ClassSpace
from acoustic_plda.system.model import Origin
from acoustic_plda.tasks.local_speakers import MIN_ALONE_SECONDS
from acoustic_plda.tasks.scorer import Scorer
from acoustic_plda.tasks.turns import STAY_WITHIN_SEGMENT, WINDOW_SECONDS, SpeechWindow

MAX_SPEAKERS = 200
# VBx's own settings, for x-vectors every 0.24 s.
_VBX_HOP, _VBX_FA, _VBX_FB, _VBX_LOOP, _VBX_BIAS = 0.24, 0.3, 17, 0.99, 0.015
# Ours, for vectors whose scale is taken from the recording. F_A is for a second of speech in so many dimensions. They
# were chosen on meetings and calls that were spliced from LibriSpeech's training chapters, and checked on real
# excerpts.
_FA, _FA_SIZE = 0.3, 128
_FB, _FB_OF_ENCODERS = 3.0, 2.0
_SPREAD_QUANTILE = 0.3
_FIRST_CLUSTERS = 12  # for up to five minutes of speech; their number grows with the root of the time
_MIN_SEPARATION, _MIN_SEPARATION_OF_ENCODERS = 0.4, 0.6
# Clusters are picked for being apart, so chance parts them further than it would groups that were given beforehand.
_SELECTION_BIAS = 1.1
_KNOWN_APART = 1e9  # and yet they are merged, if the user has said that there are fewer
_MIN_SHARE_AT_ONCE = 0.2  # of a window that overlaps its own cluster, for it to be somebody else's

Identify: TypeAlias = Callable[[Array], str | None]  # from some windows' indices to the known person whom they match


class SpeakerCount(NamedTuple):
    least: int = 1
    most: int = MAX_SPEAKERS

    @classmethod
    def parse(cls, text: str) -> Self:
        """From ``3`` or ``2-5``."""
        words = [word.strip() for word in text.replace("\N{EN DASH}", "-").split("-")]
        numbers = [int(word) for word in words if word.isdecimal() and len(word) < 9]
        if not (len(numbers) == len(words) <= 2 and 1 <= numbers[0] <= numbers[-1] <= MAX_SPEAKERS):
            raise UsageError(f"speakers is {text!r}; give a number up to {MAX_SPEAKERS}, or a range such as 2-5")
        return cls(numbers[0], numbers[-1])


class _Problem(NamedTuple):
    """Clusters of the ``plain`` vectors that are closer than ``min_separation`` are one speaker.

    ``amounts`` are what each window adds, where a whole one that overlaps no other adds 1. Neighbours overlap if they
    have the same number in ``segments``.
    """

    vbx: Vbx
    plain: Array
    amounts: Array
    segments: Array
    tree: Tree
    n_first_clusters: int
    min_separation: float
    chance: float = 1.0


def _as_in_vbx(space: ClassSpace, vectors: Vectors, windows: Sequence[SpeechWindow]) -> _Problem:
    """For an imported PLDA, which was trained on windows like these, and is trusted as it is."""
    hop = max(float(np.median([window.seconds for window in windows])), 0.01)
    hops, projected, tree = np.full(len(vectors), hop / _VBX_HOP), space.project(vectors), Tree(vectors, "average")
    vbx = Vbx(vectors=projected, psi=space.psi, weights=_VBX_FA * hops, stay=_VBX_LOOP**hops, regularisation=_VBX_FB)
    count = min(tree.count_at(boundary_of_two_modes(tree.distances) + _VBX_BIAS), MAX_SPEAKERS)
    return _Problem(
        vbx,
        projected,
        np.full(len(vectors), hop / WINDOW_SECONDS),
        np.arange(len(vectors)),
        tree,
        count,
        min_separation=-math.inf,
    )


def _scaled_to_recording(
    space: ClassSpace, vectors: AnyVectors, windows: Sequence[SpeechWindow], has_encoder: bool
) -> _Problem:
    """Our models learn from longer clips, or from none. So nearby windows show how much one speaker varies."""
    lengths, seconds, stay = np.array([window[1:] for window in windows]).T
    seconds = (seconds + 1e-3) * np.minimum(lengths / WINDOW_SECONDS, 1)
    projected = space.project(vectors)
    projected -= (seconds / seconds.sum()).astype(np.float32) @ projected
    lag = min(2, len(projected) - 1)  # next-door windows overlap
    projected /= np.sqrt(
        np.quantile(((projected[lag:] - projected[:-lag]) ** 2).mean(axis=1) / 2, _SPREAD_QUANTILE) + 1e-20
    )
    weights = _FA * seconds * _FA_SIZE / max(projected.shape[1], _FA_SIZE // 4)
    vbx = Vbx(
        vectors=projected,
        psi=space.relative_psi,
        weights=weights,
        stay=stay,
        regularisation=_FB_OF_ENCODERS if has_encoder else _FB,
    )
    plain = projected * space.relevance
    count = min(round(_FIRST_CLUSTERS * math.sqrt(max(seconds.sum() / 300, 1))), max(round(seconds.sum() / 2), 2))
    min_separation = _MIN_SEPARATION_OF_ENCODERS if has_encoder else _MIN_SEPARATION
    return _Problem(
        vbx, plain, seconds / WINDOW_SECONDS, np.arange(len(plain)), Tree(plain, "ward"), count, min_separation
    )


def _merged(problem: _Problem, labels: Array, count: SpeakerCount, identify: Identify) -> Array:
    """Given enough speech, VBx finds several clusters in one voice. So the closest are merged, in turn.

    Two that match different enrolled people stay apart.
    """
    people = [identify(np.flatnonzero(labels == label)) for label in range(labels.max() + 1)]
    while labels.max() >= count.least:
        is_own = np.ones(len(labels), bool)  # a window that shares audio with another cluster is no evidence for this
        for lag in (1, 2):
            is_shared = (labels[lag:] != labels[:-lag]) & (problem.segments[lag:] == problem.segments[:-lag])
            is_own &= ~np.pad(is_shared, (0, lag))[: len(labels)] & ~np.pad(is_shared, (lag, 0))[: len(labels)]
        counts = np.bincount(labels, problem.amounts * is_own) / problem.chance
        apart = separations(problem.plain, labels, problem.amounts, counts)
        known = [(label, person) for label, person in enumerate(people) if person is not None]
        for (first, one), (second, other) in itertools.permutations(known, 2):
            apart[first, second] += _KNOWN_APART * (one != other)
        first, second = sorted(map(int, np.unravel_index(apart.argmin(), apart.shape)))
        if apart[first, second] > problem.min_separation and labels.max() < count.most:
            break
        labels = renumbered(np.where(labels == second, first, labels))
        del people[second]
        people[first] = identify(np.flatnonzero(labels == first))
    return labels


def _parted_where_at_once(windows: Sequence[SpeechWindow], labels: Array, count: SpeakerCount) -> Array:
    """Nobody overlaps themselves. A voice that is heard only under another goes to the nearest other speaker."""
    at_once, sounding = np.zeros(len(windows)), list[tuple[Span, int]]()
    for span, index in sorted((span, index) for index, window in enumerate(windows) for span in window.owned):
        sounding = [(other, own) for other, own in sounding if other.end > span.start]
        for other, own in sounding:
            less_heard = min(index, own, key=lambda one: windows[one].seconds)
            is_conflict = labels[own] == labels[index] and windows[less_heard].seconds < MIN_ALONE_SECONDS
            at_once[less_heard] += is_conflict * (min(span.end, other.end) - span.start)
        sounding.append((span, index))
    owned = np.array([sum(span.end - span.start for span in window.owned) for window in windows])
    starts, parted = np.array([window.owned[0].start for window in windows]), labels.copy()
    for index in np.flatnonzero(at_once > _MIN_SHARE_AT_ONCE * owned).tolist():
        if (is_other := labels != labels[index]).any():
            parted[index] = labels[is_other][np.abs(starts[is_other] - starts[index]).argmin()]
        elif at_once.sum() > WINDOW_SECONDS and count.most > 1:
            parted[index] = labels[index] + 1
    return parted


def find_speakers(
    scorer: Scorer, vectors: AnyVectors, windows: Sequence[SpeechWindow], count: SpeakerCount, identify: Identify
) -> tuple[Array, Array]:
    """Each window's speaker, and VBx's score for its cluster."""
    if len(vectors) < 2:
        return np.zeros(len(vectors), int), np.full(len(vectors), np.nan)
    model, space = scorer.model, ClassSpace.of(scorer.model, scorer.name, vectors)
    is_vbxs = model.origin is Origin.IMPORTED_PLDA
    if is_vbxs:
        problem = _as_in_vbx(space, as_vectors(vectors), windows)
    else:
        problem = _scaled_to_recording(space, vectors, windows, has_encoder=ENCODER in model.branches)
    labels = problem.vbx.run(problem.tree.labels(max(problem.n_first_clusters, count.least + 2))).labels
    if labels.max() + 1 < count.least:
        labels = problem.tree.labels(count.least)
    if not model.segmenter and not is_vbxs:  # nothing has vouched for the changes of speaker
        enough = max(problem.min_separation, separation_of_halves(problem.plain, labels))
        segments = np.cumsum([window.stay < STAY_WITHIN_SEGMENT for window in windows])
        problem = problem._replace(min_separation=enough, chance=_SELECTION_BIAS, segments=segments)
    labels = _merged(problem, labels, count, identify)
    # Further steps let a small cluster die out. An encoder is trusted to have found somebody who says little.
    clustering = problem.vbx.run(labels, max_iterations=1) if ENCODER in model.branches else problem.vbx.run(labels)
    if clustering.n_clusters >= min(count.least, len(vectors)):
        labels = clustering.posteriors.argmax(axis=1)
    else:  # it would drop a speaker who is known to be there
        clustering = problem.vbx.run(labels, max_iterations=1)
    return _parted_where_at_once(windows, labels, count), clustering.scores[np.arange(len(labels)), labels]
