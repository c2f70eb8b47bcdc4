"""Fit the decoder of events to held-out tracks: its thresholds and durations, its probabilities, and its novelty."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array, Matrix, subsample
from acoustic_plda.metrics.timelines import Matches, f1_of_counts, found_by_overlap
from acoustic_plda.models.cross_validation import choose_by_counts
from acoustic_plda.models.event_tagger import EventTagger, evidence_of, runs_over, smoothed
from acoustic_plda.models.neighbours import nearest_neighbours

# The first of equally good candidates is taken, so the plainest come first.
_THRESHOLDS = (0.5, 0.35, 0.65, 0.25, 0.8, 0.15, 0.9)
_HYSTERESES = (0, 0.6, 0.85)
_SHARES_OF_DURATION = (0.1, 0, 0.25, 0.5)  # of a class's median duration, for its smoothing and its bridged pauses

# These were chosen on held-out training recordings of birdsong, and of ESC-10's sounds over real scenes.
_BRIEF_EVENT_QUANTILE = 0.05
_BRIEF_PAUSE_QUANTILE = 0.1
_NOVELTY_QUANTILE = 0.95
_NOVELTY_MARGIN = 1.1

_MAX_DURATION = 2**20  # steps, which a class without events is given
_MAX_EXAMPLES = 1000
_STEPS_FOR_SCALE = 4096


class HeldOutTracks(NamedTuple):
    """Excerpts end to end: ``log_odds`` and ``targets`` are (steps, classes), and ``folds`` is (steps,).

    ``events`` has each class's (events, 2) steps. Only the steps that are ``is_annotated`` count, and only the
    classes that are ``is_tested``.
    """

    log_odds: Array
    targets: Array
    is_annotated: Array
    events: Sequence[Array]
    is_tested: Array
    vectors: Matrix
    folds: Array


class _Choice(NamedTuple):
    """How one class's track is decoded."""

    threshold: float = 0.5
    smoothing: float = 0.0
    min_duration_off: float = 0.0
    hysteresis: float = 0.0


class _Judge:
    """Compares runs of one class with its true events in the held-out steps."""

    def __init__(self, held_out: HeldOutTracks, class_id: int) -> None:
        """Keep the class's held-out events, and running totals from which any run's steps can be counted."""
        events = held_out.events[class_id]  # (events, 2): the first step, and the step after the last
        is_held_out = held_out.folds[events[:, 0]] >= 0  # the fold -1 is only ever trained on
        self.events = events[is_held_out & held_out.is_tested[class_id]]
        self._folds = held_out.folds
        # Entry i counts the steps before step i that are annotated, or that truly have the class.
        self._n_annotated_before = np.append(0, np.cumsum(held_out.is_annotated))
        self._n_true_before = np.append(0, np.cumsum(held_out.targets[:, class_id], dtype=int))

    def is_judged(self, runs: Array) -> Array:
        """Mark the (runs, 2) that lie mostly where the truth is known."""
        n_annotated = self._n_annotated_before[runs[:, 1]] - self._n_annotated_before[runs[:, 0]]
        return 2 * n_annotated > runs[:, 1] - runs[:, 0]

    def counts(self, runs: Array) -> Array:
        """Count what is right, true and found in each fold, first of events and then of steps. Returns (folds, 6)."""
        runs = runs[self.is_judged(runs)]
        is_right = found_by_overlap(self.events, runs)
        n_true_steps = self._n_true_before[runs[:, 1]] - self._n_true_before[runs[:, 0]]
        of_events = [self._by_fold(runs, is_right), self._by_fold(self.events), self._by_fold(runs)]
        of_steps = [
            self._by_fold(runs, n_true_steps),
            self._by_fold(self.events, _durations(self.events)),
            self._by_fold(runs, _durations(runs)),
        ]
        return np.column_stack([*of_events, *of_steps])

    def _by_fold(self, runs: Array, weights: Array | None = None) -> Array:
        folds = np.maximum(self._folds[runs[:, 0]], 0)  # a run may start just before the held-out steps do
        return np.bincount(folds, weights, minlength=self._folds.max() + 1).astype(int)


def _durations(runs: Array) -> Array:
    return runs[:, 1] - runs[:, 0]


def _merit(counts: Array) -> Array:
    """Add the F1 of the events to that of the steps, so that both the number and the time are right."""
    return (f1_of_counts(counts[:, :3]) + f1_of_counts(counts[:, 3:])).round(2)


def _with_durations(tagger: EventTagger, held_out: HeldOutTracks, max_reach: float) -> EventTagger:
    """Set each class's median duration, and the least that an event must last."""
    durations = [_durations(events) if len(events) else np.array([_MAX_DURATION]) for events in held_out.events]
    medians = np.array([np.median(class_durations) for class_durations in durations])
    # Any sound may be cut short, so no class is held to more than the briefest is.
    briefest = min(np.quantile(steps, _BRIEF_EVENT_QUANTILE, method="lower") for steps in durations)
    min_duration_on = np.full(len(medians), np.clip(briefest / 2, 1, max_reach))
    return replace(tagger, median_duration=medians.clip(1, _MAX_DURATION), min_duration_on=min_duration_on)


def _longest_bridge(events: Array, max_reach: float) -> float:
    """Repeats must stay apart, so no pause is bridged that is near the briefer ones between a class's annotations."""
    pauses = events[1:, 0] - events[:-1, 1]
    pauses = pauses[pauses > 1]
    return min(np.quantile(pauses, _BRIEF_PAUSE_QUANTILE) / 2, max_reach) if len(pauses) else max_reach


def _choose_decoding(
    tagger: EventTagger, judge: _Judge, track: Array, class_id: int, longest_bridge: float
) -> tuple[_Choice, Matches]:
    """Choose how one class's track is decoded, and count the matches that such a choice gets on other folds."""
    shares = np.array(_SHARES_OF_DURATION)
    widths = dict.fromkeys(np.minimum(shares * tagger.median_duration.min(), 2 * longest_bridge).tolist())
    bridges = dict.fromkeys(np.minimum(shares * tagger.median_duration[class_id], longest_bridge).tolist())
    choices, counts = [], []
    for width in widths:
        smooth_track = smoothed(track[:, None], np.array([width]))[:, 0]
        for hysteresis, threshold, bridge in itertools.product(_HYSTERESES, _THRESHOLDS, bridges):
            runs = runs_over(smooth_track, threshold, bridge, tagger.min_duration_on[class_id], hysteresis)
            choices.append(_Choice(threshold, width, bridge, hysteresis))
            counts.append(judge.counts(runs))
    best, unseen = choose_by_counts(np.array(counts), _merit)
    return choices[best], Matches(*unseen[:3].tolist())


def _with_probabilities(tagger: EventTagger, held_out: HeldOutTracks, judges: Sequence[_Judge]) -> EventTagger:
    """Fit the chance that an event is right, by logistic regression on its evidence and its class."""
    from sklearn.linear_model import LogisticRegression

    one_hot = np.eye(tagger.n_classes)
    found = tagger.runs(held_out.log_odds)
    features, is_right = [], []
    for class_id, judge in enumerate(judges):
        runs = [run for run in found if run.class_id == class_id and len(judge.events) and np.isfinite(run.score)]
        steps = np.array([(run.steps.start, run.steps.stop) for run in runs], int).reshape(-1, 2)
        is_judged = judge.is_judged(steps)
        is_right += found_by_overlap(judge.events, steps[is_judged]).tolist()
        for run in itertools.compress(runs, is_judged):
            features.append([*evidence_of(run, tagger.median_duration[class_id]), *one_hot[class_id]])
        # Each class has a right and a wrong event more than were seen, as under Laplace's rule.
        features += [[1, 0, *one_hot[class_id]], [-1, 0, *one_hot[class_id]]]
        is_right += [True, False]
    regression = LogisticRegression().fit(features, is_right)
    (coefficients,) = regression.coef_
    return replace(tagger, slopes=coefficients[:2], intercepts=coefficients[2:] + regression.intercept_)


def _with_examples(tagger: EventTagger, held_out: HeldOutTracks) -> EventTagger:
    """Keep the mean vectors of some events. The limit is how far nearly every one lies from those of other folds."""
    per_class = _MAX_EXAMPLES // tagger.n_classes + 1
    events = np.vstack([events[subsample(len(events), per_class)] for events in held_out.events if len(events)])
    n_steps = len(held_out.folds)
    sample = held_out.vectors[np.arange(n_steps)[subsample(n_steps, _STEPS_FOR_SCALE)]].astype(np.float32)
    scale = 1 / (sample.std(axis=0) + 0.1)
    means = [held_out.vectors[first:stop].mean(axis=0, dtype=np.float32) for first, stop in events]
    examples = np.array(means) * scale
    folds = held_out.folds[events[:, 0]]
    distances = np.full(len(examples), np.inf)
    for fold in np.unique(folds) if len(set(folds)) > 1 else ():
        squared_distances, _ = nearest_neighbours(examples[folds == fold], examples[folds != fold])
        distances[folds == fold] = np.sqrt(squared_distances[:, 0])
    limit = _NOVELTY_MARGIN * float(np.quantile(distances, _NOVELTY_QUANTILE, method="lower"))
    return replace(tagger, examples=examples, scale=scale, novelty_limit=float(np.clip(limit, 1e-3, 1e9)))


def fit_decoder(tagger: EventTagger, held_out: HeldOutTracks, max_reach: float) -> tuple[EventTagger, list[Matches]]:
    """Finish a tagger, and say how it does on each class. Nothing is smoothed or bridged over ``max_reach`` steps."""
    tagger = _with_durations(tagger, held_out, max_reach)
    tracks = tagger.tracks(held_out.log_odds)
    judges = [_Judge(held_out, class_id) for class_id in range(tagger.n_classes)]
    choices, matches = [], []
    for class_id, judge in enumerate(judges):
        choice, class_matches = _Choice(), Matches(0, 0, 0)
        if len(judge.events):
            longest_bridge = _longest_bridge(held_out.events[class_id], max_reach)
            choice, class_matches = _choose_decoding(tagger, judge, tracks[:, class_id], class_id, longest_bridge)
        choices.append(choice)
        matches.append(class_matches)
    thresholds, smoothing, min_duration_off, hysteresis = np.array(choices).T
    outputs = replace(tagger.outputs, thresholds=np.log(thresholds / (1 - thresholds)))
    tagger = replace(
        tagger, outputs=outputs, smoothing=smoothing, min_duration_off=min_duration_off, hysteresis=hysteresis
    )
    tagger = _with_probabilities(tagger, held_out, judges)
    return _with_examples(tagger, held_out), matches
