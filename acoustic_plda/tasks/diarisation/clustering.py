"""Tell which windows of a recording belong to one speaker."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.data.steps import as_vectors
from acoustic_plda.errors import UsageError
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
from acoustic_plda.system.model import Model, Origin
from acoustic_plda.tasks.diarisation.embedding import EmbeddedWindows
from acoustic_plda.tasks.scorer import Scorer
from acoustic_plda.tasks.turns import HOP_SECONDS, STAY_WITHIN_SEGMENT, WINDOW_SECONDS, SpeechWindow

MAX_SPEAKERS = 200

# These are VBx's own settings, for x-vectors every 0.24 s.
_VBX_HOP_SECONDS = 0.24
_VBX_FA = 0.3
_VBX_FB = 17
_VBX_LOOP_PROBABILITY = 0.99
_VBX_THRESHOLD_BIAS = 0.015

_KNOWN_APART = 1e9  # the separation of two enrolled people, who are merged only if the user says that there are fewer


@dataclass(frozen=True, kw_only=True)
class _Settings:
    """All were chosen on meetings and calls spliced from LibriSpeech's training chapters, and checked on real ones."""

    fb: float  # VBx's F_B; a higher one gives fewer speakers
    min_separation: float  # clusters that are closer are one speaker
    fa: float = 0.3  # VBx's F_A, for a second of speech in ``usual_size`` dimensions
    usual_size: int = 128
    spread_quantile: float = 0.3  # of the distances between nearby windows, of which some span two speakers
    first_clusters: int = 12  # for up to five minutes of speech; their number grows with the root of the time
    min_share_at_once: float = 0.2  # of a window that overlaps its own speaker, for it to be somebody else's


_FOR_ENCODERS = _Settings(fb=2.0, min_separation=0.6)
_FOR_IVECTORS = _Settings(fb=3.0, min_separation=0.4)

Identify: TypeAlias = Callable[[Array], str | None]  # from some windows' indices to the known person whom they match


class SpeakerCount(NamedTuple):
    """The range in which a recording's number of speakers must lie."""

    least: int = 1
    most: int = MAX_SPEAKERS

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a number such as ``3``, or a range such as ``2-5``."""
        words = [word.strip() for word in text.replace("\N{EN DASH}", "-").split("-")]
        numbers = [int(word) for word in words if word.isdecimal() and len(word) < 9]
        if not (len(numbers) == len(words) <= 2 and 1 <= numbers[0] <= numbers[-1] <= MAX_SPEAKERS):
            raise UsageError(f"speakers is {text!r}; give a number up to {MAX_SPEAKERS}, or a range such as 2-5")
        return cls(numbers[0], numbers[-1])


class _Prepared(NamedTuple):
    """A recording's windows, ready for ``vbx``, which starts from ``n_first_clusters`` of the ``tree``.

    Clusters are merged by their ``vectors`` (windows, D), in which one speaker is expected to have the ``variance``.
    ``amounts`` (windows,) say how much evidence each window is; a whole one that overlaps no other is 1. Neighbours
    that have the same number in ``runs`` (windows,) overlap.
    """

    vbx: Vbx
    tree: Tree
    n_first_clusters: int
    vectors: Array
    amounts: Array
    runs: Array
    variance: float


def cluster_windows(
    scorer: Scorer, embedded: EmbeddedWindows, count: SpeakerCount, identify: Identify
) -> tuple[Array, Array]:
    """Give each window a speaker, numbered from 0, and VBx's score for that speaker."""
    n_windows = len(embedded.windows)
    if n_windows < 2:
        return np.zeros(n_windows, int), np.full(n_windows, np.nan)
    model = scorer.model
    space = ClassSpace.of(model, scorer.name, embedded.vectors)
    settings = _FOR_ENCODERS if ENCODER in model.branches else _FOR_IVECTORS
    if model.origin is Origin.IMPORTED_PLDA:
        prepared = _prepare_as_vbx_does(space, embedded)
    else:
        prepared = _prepare_by_the_recording(model, space, embedded, settings)

    # Start from too many clusters, and let VBx drop those that it does not need.
    first_guess = prepared.tree.labels(max(prepared.n_first_clusters, count.least + 2))
    speakers = prepared.vbx.run(first_guess).labels
    if speakers.max() + 1 < count.least:
        speakers = prepared.tree.labels(count.least)

    # Given enough speech, VBx finds several clusters in one voice.
    min_separation = _min_separation(model, prepared, speakers, settings)
    speakers = _merge_closest(prepared, speakers, min_separation, count, identify)

    scores = prepared.vbx.run(speakers, max_iterations=1).scores[np.arange(n_windows), speakers]
    return enforce_cannot_link(embedded.windows, speakers, count, settings.min_share_at_once), scores


def _prepare_as_vbx_does(space: ClassSpace, embedded: EmbeddedWindows) -> _Prepared:
    """Trust an imported PLDA as it is, since it was trained on windows like these."""
    hop = max(float(np.median([window.unshared_seconds for window in embedded.windows])), 0.01)
    n_hops = np.full(len(embedded.windows), hop / _VBX_HOP_SECONDS)
    projected = space.project(embedded.vectors)
    vbx = Vbx(
        vectors=projected,
        psi=space.psi,
        weights=_VBX_FA * n_hops,
        stay=_VBX_LOOP_PROBABILITY**n_hops,
        regularisation=_VBX_FB,
    )
    tree = Tree(as_vectors(embedded.vectors), "average")
    n_first_clusters = min(tree.count_at(boundary_of_two_modes(tree.distances) + _VBX_THRESHOLD_BIAS), MAX_SPEAKERS)
    amounts = np.full(len(projected), hop / WINDOW_SECONDS)
    return _Prepared(vbx, tree, n_first_clusters, projected, amounts, np.arange(len(amounts)), len(space.psi))


def _prepare_by_the_recording(
    model: Model, space: ClassSpace, embedded: EmbeddedWindows, settings: _Settings
) -> _Prepared:
    """Scale the vectors by how much nearby windows differ, since our models learn from longer clips or from none."""
    windows = embedded.windows
    stay = np.array([window.stay for window in windows])
    # A short window is poorer evidence than its seconds suggest.
    seconds = np.array([(w.unshared_seconds + 1e-3) * min(w.length / WINDOW_SECONDS, 1) for w in windows])

    projected = space.project(embedded.vectors)  # (windows, D)
    projected -= (seconds / seconds.sum()).astype(np.float32) @ projected
    lag = min(2, len(windows) - 1)  # next-door windows may overlap
    nearby_variances = ((projected[lag:] - projected[:-lag]) ** 2).mean(axis=1) / 2
    projected /= np.sqrt(np.quantile(nearby_variances, settings.spread_quantile) + 1e-20)
    size = max(projected.shape[1], settings.usual_size // 4)
    vbx = Vbx(
        vectors=projected,
        psi=space.relative_psi,
        weights=settings.fa * seconds * settings.usual_size / size,
        stay=stay,
        regularisation=settings.fb,
    )

    vectors = projected * space.relevance
    variance = float((space.relevance**2).sum())
    if model.segmenter and stay[1:].any():  # it vouches that these pairs, which share no audio, have one speaker
        differences = np.diff(vectors, axis=0)[stay[1:] > 0]
        variance = float(np.median(np.vecdot(differences, differences))) / 2
    n_first_clusters = round(settings.first_clusters * math.sqrt(max(seconds.sum() / 300, 1)))
    n_first_clusters = min(n_first_clusters, max(round(seconds.sum() / 2), 2))  # each needs about 2 s
    runs = np.arange(len(windows)) if model.segmenter else np.cumsum(stay < STAY_WITHIN_SEGMENT)
    return _Prepared(vbx, Tree(vectors, "ward"), n_first_clusters, vectors, seconds / WINDOW_SECONDS, runs, variance)


def _min_separation(model: Model, prepared: _Prepared, speakers: Array, settings: _Settings) -> float:
    """Say how far apart two clusters must lie to be two speakers."""
    if model.origin is Origin.IMPORTED_PLDA:  # VBx's own clusters stand
        return -math.inf
    if model.segmenter:
        return settings.min_separation
    # Nothing has vouched for the changes of speaker, so two clusters must be more than the halves of one.
    return max(settings.min_separation, separation_of_halves(prepared.vectors, speakers))


def _evidence_of_clusters(prepared: _Prepared, speakers: Array) -> Array:
    """Add up each cluster's amounts. A window that shares audio with another cluster is no evidence for its own."""
    is_evidence = np.ones(len(speakers), bool)
    for lag in range(1, round(WINDOW_SECONDS / HOP_SECONDS)):
        is_split = (speakers[lag:] != speakers[:-lag]) & (prepared.runs[lag:] == prepared.runs[:-lag])
        is_evidence[lag:] &= ~is_split
        is_evidence[:-lag] &= ~is_split
    return np.bincount(speakers, prepared.amounts * is_evidence)


def _merge_closest(
    prepared: _Prepared, speakers: Array, min_separation: float, count: SpeakerCount, identify: Identify
) -> Array:
    """Merge the two closest clusters in turn, until they are far enough apart and no more than the count allows."""
    people = [identify(np.flatnonzero(speakers == speaker)) for speaker in range(speakers.max() + 1)]
    while len(people) > count.least:
        evidence = _evidence_of_clusters(prepared, speakers)
        apart = separations(prepared.vectors, speakers, prepared.amounts, evidence, prepared.variance)
        known = [speaker for speaker, person in enumerate(people) if person is not None]
        for first, second in itertools.permutations(known, 2):
            if people[first] != people[second]:
                apart[first, second] += _KNOWN_APART
        kept, merged = sorted(map(int, np.unravel_index(apart.argmin(), apart.shape)))
        if apart[kept, merged] > min_separation and len(people) <= count.most:
            break
        speakers = renumbered(np.where(speakers == merged, kept, speakers))
        del people[merged]
        people[kept] = identify(np.flatnonzero(speakers == kept))
    return speakers


def _seconds_under_same_speaker(windows: Sequence[SpeechWindow], speakers: Array) -> Array:
    """Give the time for which each window sounds together with a better heard one of the same speaker."""
    seconds = np.zeros(len(windows))
    sounding: list[tuple[Span, int]] = []
    for span, index in sorted((span, index) for index, window in enumerate(windows) for span in window.owned):
        sounding = [(other_span, other) for other_span, other in sounding if other_span.end > span.start]
        for other_span, other in sounding:
            if speakers[other] == speakers[index]:
                less_heard = min(index, other, key=lambda candidate: windows[candidate].unshared_seconds)
                seconds[less_heard] += min(span.end, other_span.end) - span.start
        sounding.append((span, index))
    return seconds


def enforce_cannot_link(
    windows: Sequence[SpeechWindow], speakers: Array, count: SpeakerCount, min_share: float
) -> Array:
    """Move a window that overlaps its own speaker for ``min_share`` of its time, since nobody overlaps themselves.

    It goes to the other speaker who is nearest in time. If there is none, enough such speech makes a second speaker.
    """
    overlap = _seconds_under_same_speaker(windows, speakers)
    owned_seconds = np.array([sum(span.end - span.start for span in window.owned) for window in windows])
    starts = np.array([window.owned[0].start for window in windows])
    moved = speakers.copy()
    for index in np.flatnonzero(overlap > min_share * owned_seconds).tolist():
        others = np.flatnonzero(speakers != speakers[index])
        if len(others):
            moved[index] = speakers[others[np.abs(starts[others] - starts[index]).argmin()]]
        elif overlap.sum() > WINDOW_SECONDS and count.most > 1:
            moved[index] = speakers[index] + 1
    return moved
