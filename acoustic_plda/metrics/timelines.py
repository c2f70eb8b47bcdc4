"""Measures of what happened when: the diarisation error, and the F1 of events and of segments.

Each function takes one recording's spans, and gives counts or seconds that can be added over recordings.
"""

import math
from collections.abc import Sequence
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


def diarisation_errors(
    reference: Sequence[Span],
    output: Sequence[Span],
    *,
    collar: float,
    with_overlap: bool = False,
    left_out: Sequence[Span] = (),
) -> Errors:
    """``collar`` seconds on either side of each reference boundary are not scored, nor is what is ``left_out``."""
    from scipy.optimize import linear_sum_assignment

    reference = [span for span in reference if span.end > span.start]
    collars = [(time - collar, time + collar) for span in reference for time in (span.start, span.end)]
    collars += [span[:2] for span in left_out]
    edges = np.unique([time for span in (*reference, *output, *collars) for time in span[:2]])
    if len(edges) < 2:
        return Errors()
    middles = (edges[:-1] + edges[1:]) / 2
    (true_names, truth), (found_names, found) = _activity(reference, middles), _activity(output, middles)
    n_true, n_found = truth.sum(axis=0), found.sum(axis=0)
    seconds = np.diff(edges) * (~_covered(collars, middles) & (with_overlap | (n_true < 2)))
    together = np.array([found[:, active] @ seconds[active] for active in truth]).reshape(len(truth), len(found))
    both = seconds @ np.minimum(n_true, n_found)
    same_name = np.equal.outer(np.array(true_names, object), np.array(found_names, object))
    return Errors(
        speech=float(seconds @ n_true),
        missed=float(seconds @ np.maximum(n_true - n_found, 0)),
        false_alarm=float(seconds @ np.maximum(n_found - n_true, 0)),
        confusion=max(float(both - together[linear_sum_assignment(together, maximize=True)].sum()), 0),
        misnamed=max(float(both - together[same_name].sum()), 0),
    )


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


def matched_outputs(pairs: Array, n_reference: int, n_output: int) -> Array:
    """A mask of the output's events that are in a largest matching of the ``pairs``."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import maximum_bipartite_matching

    if len(set(pairs[:, 0].tolist())) == len(pairs):  # no two outputs compete
        return np.isin(np.arange(n_output), pairs[:, 1])
    graph = csr_array((np.ones(len(pairs)), tuple(pairs.astype(np.int32).T)), (n_reference, n_output))
    return maximum_bipartite_matching(graph) >= 0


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
    return matched_outputs(overlapping_pairs(reference, output), len(reference), len(output))


def found_events(reference: Sequence[Span], output: Sequence[Span], *, collar: float | None) -> Array:
    """The same for one class's spans, in order; or with a ``collar``, by their ends. Each is in at most one match."""
    true, found = (np.reshape([span[:2] for span in side], (-1, 2)) for side in (reference, output))
    if collar is None:
        return found_by_overlap(true, found)
    return matched_outputs(_pairs_within_collar(true, found, collar), len(true), len(found))


def event_matches(reference: Sequence[Span], output: Sequence[Span], *, collar: float | None) -> Matches:
    matched = 0
    for name in {span.name for span in output}:
        true, found = ([span for span in sorted(side) if span.name == name] for side in (reference, output))
        matched += int(found_events(true, found, collar=collar).sum())
    return Matches(matched, len(reference), len(output))
