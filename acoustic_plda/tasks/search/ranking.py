"""Rank an archive's windows by how like some examples they are, and pick the peaks as hits."""

import heapq
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from acoustic_plda.arrays import Array, Matrix, gather, slices
from acoustic_plda.corpora.manifest import OK
from acoustic_plda.models.cosine import unit_length
from acoustic_plda.models.engine import Engine
from acoustic_plda.models.tagger import shrunk_whitening
from acoustic_plda.public import public
from acoustic_plda.spans import Span, within
from acoustic_plda.tasks.search.embedding import Windows

# These were chosen on training recordings of birdsong, and of ESC-10's sounds over real scenes.
SHRINKAGE_OF_EMBEDDINGS = 0.8
SHRINKAGE_OF_DESCRIPTORS = 0.95  # chosen on those of cattle too; a tagger's log odds want the same
_WEIGHT_OF_UNLIKE = 0.5
_SHARE_OF_PEAK = 0.6  # that a window's score must reach to be part of a hit
_LONGER_THAN_EXAMPLES = 1.5  # times the longest example, at most, is a hit

_BACKGROUND_WINDOWS = 8192
_WINDOWS_AT_ONCE = 8192


@public
class HitRow(NamedTuple):
    """A row of the table of hits. A recording that failed has one, with its ``status`` alone.

    A hit is ``predicted`` to have the label that its examples share.
    """

    id: str
    start: float
    end: float
    score: float
    status: str
    predicted: str = ""


class Recording(NamedTuple):
    """One recording of the archive. ``load`` gives its windows, since thousands of open files would be too many.

    If only some ``regions`` of it are searched, no hit reaches outside them.
    """

    n_windows: int
    seconds: float
    load: Callable[[], Windows]
    regions: Sequence[Span] = (Span(0, math.inf),)


def cut_to(recording: Recording, regions: Sequence[Span], window: float) -> Recording:
    """Keep only the windows of this length whose middles lie in the ``regions``, which are a union."""
    bounds = [time for region in regions for time in (region.start, region.end)]
    is_inside = np.searchsorted(bounds, recording.load().starts + window / 2, side="right") % 2 == 1
    kept = np.flatnonzero(is_inside)

    def load() -> Windows:
        starts, vectors = recording.load()
        return Windows(starts[kept], gather(vectors, kept, np.ones_like(kept)))

    return Recording(len(kept), recording.seconds, load, regions)


def _sample_of(archive: Sequence[Recording]) -> Array:
    """Take an even sample of all the archive's windows."""
    stride = max(sum(recording.n_windows for recording in archive) // _BACKGROUND_WINDOWS, 1)
    parts = []
    n_before = 0
    for recording in archive:
        rows = np.arange(-n_before % stride, recording.n_windows, stride)
        n_before += recording.n_windows
        if len(rows):
            parts.append(gather(recording.load().vectors, rows, np.ones_like(rows)))
    return np.vstack(parts).astype(np.float32)


@dataclass(frozen=True)
class Likeness:
    """A head for a few examples: the cosine with their ``direction``, once (x - ``mean``) @ ``whitening`` is taken."""

    mean: Array
    whitening: Array
    direction: Array

    @classmethod
    def fit(
        cls,
        background: Array,
        like: Sequence[Array],
        unlike: Sequence[Array],
        shrinkage: float = SHRINKAGE_OF_EMBEDDINGS,
    ) -> Self:
        """Whiten the archive's own ``background``, and point towards some examples and away from others.

        An example is (windows, values), and each counts alike, however many windows it has.
        """
        mean, whitening = shrunk_whitening(background, shrinkage)

        def direction_of(examples: Sequence[Array]) -> Array:
            by_example = [unit_length((windows - mean) @ whitening).mean(axis=0) for windows in examples]
            return unit_length(np.mean(by_example, axis=0, keepdims=True))

        direction = direction_of(like)
        if unlike:
            direction = unit_length(direction - _WEIGHT_OF_UNLIKE * direction_of(unlike))
        return cls(mean.astype(np.float32), whitening, direction[0])

    def score(self, vectors: Matrix, *, needs_negatives: bool) -> Array:
        """Give each vector's cosine. Unless it ``needs_negatives``, one under 0 has only its sign right."""
        weights = (self.whitening @ self.direction).astype(np.float32)
        scores = np.empty(len(vectors), np.float32)
        for run in slices(len(vectors), _WINDOWS_AT_ONCE):
            centred = vectors[run].astype(np.float32) - self.mean
            products = centred @ weights
            needed = slice(None) if needs_negatives else products > 0  # whitening is most of the work
            products[needed] /= np.linalg.norm(centred[needed] @ self.whitening, axis=1) + 1e-9
            scores[run] = products
        return scores


class _Hit(NamedTuple):
    """In this order, hits compare by their scores."""

    score: float
    id: str
    start: float
    end: float


def averaged(scores: Array, starts: Array, reach: float) -> Array:
    """Average each positive score with those of the windows that start within ``reach`` seconds of it.

    So a long sound outranks a moment that is like it by chance. A negative neighbour counts as 0.
    """
    totals = np.append(0, np.cumsum(np.maximum(scores, 0), dtype=float))
    first = np.searchsorted(starts, starts - reach - 1e-6)
    stop = np.searchsorted(starts, starts + reach + 1e-6)
    return np.where(scores > 0, (totals[stop] - totals[first]) / (stop - first), scores)


def _grown(peak: int, scores: Array, starts: Array, is_free: Array, max_spread: float) -> tuple[int, int]:
    """Give the first and the last window of a hit. It grows from its peak towards the better neighbour, in turn."""

    def may_join(window: int) -> bool:
        if not (0 <= window < len(scores) and is_free[window]):
            return False
        spread = max(starts[window] - starts[first], starts[last] - starts[window])
        return bool(scores[window] > _SHARE_OF_PEAK * scores[peak] > 0 and spread <= max_spread)

    first = last = peak
    while neighbours := list(filter(may_join, (first - 1, last + 1))):
        better = max(neighbours, key=scores.__getitem__)
        first = min(first, better)
        last = max(last, better)
    return first, last


def pick_peaks(
    scores: Array, starts: Array, *, window: float, max_seconds: float, min_score: float
) -> Iterator[tuple[float, Span]]:
    """Give the score and the time of each occurrence that scores over ``min_score``, the best first."""
    padded = np.pad(scores, 1, constant_values=-np.inf)
    peaks = np.flatnonzero((scores >= padded[:-2]) & (scores >= padded[2:]) & (scores > min_score))
    is_free = np.ones(len(scores), bool)
    for peak in peaks[np.argsort(-scores[peaks], kind="stable")].tolist():
        if not is_free[peak]:
            continue
        first, last = _grown(peak, scores, starts, is_free, max_spread=max_seconds - window)
        overlapping = np.searchsorted(starts, [starts[first] - 0.99 * window, starts[last] + 0.99 * window])
        is_free[slice(*overlapping)] = False
        yield float(scores[peak]), Span(float(starts[first]), float(starts[last] + window))


def best_hits(
    archive: Mapping[str, Recording],
    like: Sequence[Array],
    unlike: Sequence[Array],
    engine: Engine,
    *,
    window: float,
    example_seconds: Array,
    top: int,
    shrinkage: float,
) -> list[HitRow]:
    """Find the ``top`` hits in an archive, which is given by id, and is itself the background."""
    recordings = {name: recording for name, recording in archive.items() if recording.n_windows}
    if not recordings:
        return []
    likeness = Likeness.fit(_sample_of(list(recordings.values())), like, unlike, shrinkage)
    max_seconds = _LONGER_THAN_EXAMPLES * example_seconds.max()
    reach = max(float(np.median(example_seconds)) - window, 0) / 2
    best: list[_Hit] = []  # a heap, with the worst first

    def hits_in(name: str) -> list[_Hit]:
        recording = recordings[name]
        starts, vectors = recording.load()
        score_to_beat = best[0].score if len(best) >= top else -math.inf
        scores = likeness.score(vectors, needs_negatives=score_to_beat <= 0)
        scores = averaged(scores, starts, reach)
        peaks = pick_peaks(scores, starts, window=window, max_seconds=max_seconds, min_score=score_to_beat - 1e-6)
        hits = []
        for score, span in itertools.islice(peaks, top):
            if parts := within([span._replace(end=min(span.end, recording.seconds))], recording.regions):
                start, end, _ = max(parts, key=lambda part: part.end - part.start)
                hits.append(_Hit(score, name, start, end))
        return hits

    for hit in itertools.chain.from_iterable(engine.local.map(hits_in, list(recordings), "search")):
        if len(best) < top:
            heapq.heappush(best, hit)
        else:
            heapq.heappushpop(best, hit)
    ranked = sorted(best, reverse=True)
    return [HitRow(name, round(start, 4), round(end, 4), round(score, 4), OK) for score, name, start, end in ranked]
