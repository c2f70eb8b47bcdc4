"""Measures of what happened when: the diarisation error, and the F1 of events and of segments.

Each function takes one recording's spans, and gives counts or seconds that can be added over recordings.
"""

import itertools
import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array, ranges
from acoustic_plda.spans import Span

MIN_IOU = 0.3  # as in DCASE's task on animal sounds
_OFFSET_SHARE = 0.5  # of an event's length, by which its end may be off


class Errors(NamedTuple):
    """In seconds. ``confusion`` is under the best mapping of names, and ``misnamed`` with the names as they are."""

    speech: float = 0.0
    missed: float = 0.0
    false_alarm: float = 0.0
    confusion: float = 0.0
    misnamed: float = 0.0


class Mistake(NamedTuple):
    """A stretch in which the output lacks what is ``true``, or has ``found`` what is not there, or both."""

    start: float
    end: float
    true: str
    found: str

    @property
    def kind(self) -> str:
        if self.true and self.found:
            return "confusion"
        return "missed" if self.true else "false alarm"


class Matches(NamedTuple):
    matched: int = 0
    in_reference: int = 0
    in_output: int = 0

    @property
    def f1(self) -> float:
        return 2 * self.matched / max(self.in_reference + self.in_output, 1)


def f1_of_counts(counts: Array) -> Array:
    """Give the F1 of each row of (N, 3) counts, which are in the order of ``Matches``."""
    matched, in_reference, in_output = counts.T
    return 2 * matched / np.maximum(in_reference + in_output, 1)


def _covered(spans: Sequence[tuple[float, float]], times: Array) -> Array:
    """A mask of the ``times`` that lie in some span."""
    starts, ends = np.sort(np.reshape(spans, (-1, 2)), axis=0).T
    return np.searchsorted(starts, times, side="right") > np.searchsorted(ends, times, side="right")


def _by_name(spans: Sequence[Span]) -> dict[str, list[tuple[float, float]]]:
    groups: dict[str, list[tuple[float, float]]] = {}
    for span in spans:
        groups.setdefault(span.name, []).append((span.start, span.end))
    return groups


def _activity(spans: Sequence[Span], times: Array) -> tuple[list[str], Array]:
    """The names, and a (names, times) mask of when each is active."""
    groups = _by_name(spans)
    return list(groups), np.array([_covered(own, times) for own in groups.values()], bool).reshape(-1, len(times))


class Alignment:
    """One recording's two sides, on the stretches between all their boundaries.

    ``collar`` seconds on either side of each reference boundary are not scored, nor is what is ``left_out``.
    """

    def __init__(
        self,
        reference: Sequence[Span],
        output: Sequence[Span],
        *,
        collar: float,
        with_overlap: bool = False,
        left_out: Sequence[Span] = (),
    ) -> None:
        reference = [span for span in reference if span.end > span.start]
        collars = [(time - collar, time + collar) for span in reference for time in (span.start, span.end)]
        collars += [span[:2] for span in left_out]
        edges = np.unique([time for span in (*reference, *output, *collars) for time in span[:2]])
        self._edges = edges if len(edges) > 1 else np.zeros(2)
        middles = (self._edges[:-1] + self._edges[1:]) / 2
        self._true_names, self._truth = _activity(reference, middles)  # (names, stretches)
        self._found_names, self._found = _activity(output, middles)
        is_scored = ~_covered(collars, middles) & (with_overlap | (self._truth.sum(axis=0) < 2))
        self._seconds = np.diff(self._edges) * is_scored
        together = [self._found[:, active] @ self._seconds[active] for active in self._truth]
        self._together = np.reshape(together, (len(self._truth), len(self._found)))

    @cached_property
    def _best_pairs(self) -> tuple[Array, Array]:
        """The indices of the true and of the found speakers, under the mapping that shares the most time."""
        from scipy.optimize import linear_sum_assignment

        true_ids, found_ids = linear_sum_assignment(self._together, maximize=True)
        share_time = self._together[true_ids, found_ids] > 0
        return true_ids[share_time], found_ids[share_time]

    def true_name_of(self) -> dict[str, str]:
        """Give the reference's name for each found speaker who has one."""
        return {self._found_names[found]: self._true_names[true] for true, found in zip(*self._best_pairs, strict=True)}

    def errors(self) -> Errors:
        n_true = self._truth.sum(axis=0)
        n_found = self._found.sum(axis=0)
        both = self._seconds @ np.minimum(n_true, n_found)
        same_name = np.equal.outer(np.array(self._true_names, object), np.array(self._found_names, object))
        return Errors(
            speech=float(self._seconds @ n_true),
            missed=float(self._seconds @ np.maximum(n_true - n_found, 0)),
            false_alarm=float(self._seconds @ np.maximum(n_found - n_true, 0)),
            confusion=max(float(both - self._together[self._best_pairs].sum()), 0),
            misnamed=max(float(both - self._together[same_name].sum()), 0),
        )

    def jaccard_errors(self) -> Array:
        """Give each true speaker's Jaccard error, from 0 to 1, under the mapping that makes their sum least."""
        from scipy.optimize import linear_sum_assignment

        true_seconds = self._truth @ self._seconds
        unions = true_seconds[:, None] + self._found @ self._seconds - self._together
        indices = self._together / np.maximum(unions, 1e-12)
        true_ids, found_ids = linear_sum_assignment(indices, maximize=True)
        errors = np.ones(len(true_seconds))
        errors[true_ids] -= indices[true_ids, found_ids]
        return errors[true_seconds > 0]

    def mistakes(self) -> list[Mistake]:
        """List the scored stretches in which the speakers are wrong, in order of time."""
        true_ids, found_ids = self._best_pairs
        is_lost = self._truth.copy()
        is_added = self._found.copy()
        is_lost[true_ids] &= ~self._found[found_ids]
        is_added[found_ids] &= ~self._truth[true_ids]
        found: list[Mistake] = []
        for stretch in np.flatnonzero((is_lost.any(axis=0) | is_added.any(axis=0)) & (self._seconds > 0)).tolist():
            lost = ", ".join(itertools.compress(self._true_names, is_lost[:, stretch]))
            added = ", ".join(itertools.compress(self._found_names, is_added[:, stretch]))
            start, end = self._edges[stretch : stretch + 2].tolist()
            if found and found[-1][1:] == (start, lost, added):
                start = found.pop().start
            found.append(Mistake(start, end, lost, added))
        return found


def diarisation_errors(
    reference: Sequence[Span],
    output: Sequence[Span],
    *,
    collar: float,
    with_overlap: bool = False,
    left_out: Sequence[Span] = (),
) -> Errors:
    return Alignment(reference, output, collar=collar, with_overlap=with_overlap, left_out=left_out).errors()


def segment_matches(reference: Sequence[Span], output: Sequence[Span], *, seconds: float = 1.0) -> Matches:
    """A class is active in each segment of so many ``seconds`` that one of its events touches."""

    def widened(spans: Sequence[Span]) -> list[Span]:
        return [Span(math.floor(span.start / seconds), math.ceil(span.end / seconds), span.name) for span in spans]

    # Once every span is of whole segments, counting segments is measuring time.
    errors = diarisation_errors(widened(reference), widened(output), collar=0, with_overlap=True)
    return Matches(
        matched=round(errors.speech - errors.missed - errors.misnamed),
        in_reference=round(errors.speech),
        in_output=round(errors.speech - errors.missed + errors.false_alarm),
    )


def overlapping_pairs(reference: Array, output: Array, least: float = MIN_IOU) -> Array:
    """(pairs, 2): the indices of events, each (events, 2), whose intersection is at least this share of their union.

    The events of the ``output`` are in order of their start.
    """
    first = np.searchsorted(np.maximum.accumulate(output[:, 1]), reference[:, 0])
    counts = np.maximum(np.searchsorted(output[:, 0], reference[:, 1], side="right") - first, 0)
    rows, columns = np.repeat(np.arange(len(reference)), counts), ranges(first, counts)
    both = np.stack([reference[rows], output[columns]])
    shared, covered = (
        both[..., 1].min(axis=0) - both[..., 0].max(axis=0),
        both[..., 1].max(axis=0) - both[..., 0].min(axis=0),
    )
    is_point = both[0, :, 0] == both[0, :, 1]  # a mark without a length is found by any event around it
    return np.column_stack([rows, columns])[(shared >= least * covered) | (is_point & (shared == 0))]


def _partners(pairs: Array, n_reference: int, n_output: int) -> Array:
    """Give each output's true event in a largest matching of the ``pairs``, or -1."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import maximum_bipartite_matching

    if len(set(pairs[:, 0].tolist())) == len(pairs):  # no two outputs compete
        partners = np.full(n_output, -1)
        partners[pairs[:, 1]] = pairs[:, 0]
        return partners
    graph = csr_array((np.ones(len(pairs)), tuple(pairs.astype(np.int32).T)), (n_reference, n_output))
    return maximum_bipartite_matching(graph)


def _pairs_within_collar(reference: Array, output: Array, collar: float) -> Array:
    """Those whose starts lie within the collar, and whose ends lie within that or within half the true length."""
    first, stop = (np.searchsorted(output[:, 0], reference[:, 0] + side * (2 * collar + 1e-6)) for side in (-1, 1))
    rows, columns = np.repeat(np.arange(len(reference)), stop - first), ranges(first, stop - first)
    errors, leeway = (
        np.abs(output[columns] - reference[rows]),
        np.maximum(collar, _OFFSET_SHARE * np.diff(reference[rows])[:, 0]),
    )
    return np.column_stack([rows, columns])[(errors[:, 0] <= collar) & (errors[:, 1] <= leeway)]


def found_by_overlap(reference: Array, output: Array) -> Array:
    """A mask of the output's events that match one of the reference's, by ``overlapping_pairs``."""
    return _partners(overlapping_pairs(reference, output), len(reference), len(output)) >= 0


def _partners_of_events(reference: Sequence[Span], output: Sequence[Span], collar: float | None) -> Array:
    true, found = (np.reshape([span[:2] for span in side], (-1, 2)) for side in (reference, output))
    pairs = overlapping_pairs(true, found) if collar is None else _pairs_within_collar(true, found, collar)
    return _partners(pairs, len(true), len(found))


def found_events(reference: Sequence[Span], output: Sequence[Span], *, collar: float | None) -> Array:
    """Mark one class's found events, in order, that match a true one by overlap, or by their ends with a ``collar``."""
    return _partners_of_events(reference, output, collar) >= 0


def event_mistakes(reference: Sequence[Span], output: Sequence[Span], *, collar: float | None) -> list[Mistake]:
    """List the events of either side that match none of the other, in order of time."""
    mistakes = []
    for name in {span.name for span in (*reference, *output)}:
        true, found = (sorted(span for span in side if span.name == name) for side in (reference, output))
        partners = _partners_of_events(true, found, collar)
        is_missed = ~np.isin(np.arange(len(true)), partners)
        mistakes += [Mistake(start, end, name, "") for start, end, _ in itertools.compress(true, is_missed)]
        mistakes += [Mistake(start, end, "", name) for start, end, _ in itertools.compress(found, partners < 0)]
    return sorted(mistakes)


def event_matches(reference: Sequence[Span], output: Sequence[Span], *, collar: float | None) -> Matches:
    matched = 0
    for name in {span.name for span in output}:
        true, found = ([span for span in sorted(side) if span.name == name] for side in (reference, output))
        matched += int(found_events(true, found, collar=collar).sum())
    return Matches(matched, len(reference), len(output))
