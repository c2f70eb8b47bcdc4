"""Find events from a vector for each short step of a recording: a track of log odds for each class, and its runs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from acoustic_plda.arrays import Array, log_softmax, sigmoid
from acoustic_plda.levels import Frames
from acoustic_plda.models.blocks import Block, map_vectors
from acoustic_plda.models.classifier import Answer, Classifier, Criterion, Decoding
from acoustic_plda.models.engine import SERIAL, Engine
from acoustic_plda.models.neighbours import nearest_neighbours
from acoustic_plda.models.tagger import PRESENCE, Tagger

_MIN_EVENT_PROBABILITY = 0.3  # summed over the classes, for a stretch to be given to one of them
_FIELDS_BY_CLASS = (
    "is_background",
    "smoothing",
    "hysteresis",
    "min_duration_off",
    "min_duration_on",
    "median_duration",
    "intercepts",
)


class Run(NamedTuple):
    """An event that lasts these ``steps``. Its ``score`` is the mean log odds there."""

    steps: slice
    class_id: int
    score: float


def smoothed(probabilities: Array, widths: Array) -> Array:
    """Average each class's track in (steps, classes) over its width, which is made odd."""
    from scipy.ndimage import uniform_filter1d

    by_class = zip(probabilities.T, widths.tolist(), strict=True)
    return np.column_stack([uniform_filter1d(track, int(width) // 2 * 2 + 1) for track, width in by_class])


def one_at_a_time(probabilities: Array, median_durations: Array) -> Array:
    """Give each step's whole probability to the class that is likeliest over a usual event's length around it.

    Where classes never overlap, a doubt between two must neither hide an event nor cut it up.
    """
    from scipy.ndimage import uniform_filter1d

    any_class = np.minimum(probabilities.sum(axis=1), 1)
    winners = probabilities.argmax(axis=1)
    for first, stop in runs_over(any_class, _MIN_EVENT_PROBABILITY).tolist():
        stretch = probabilities[first:stop]
        reach = int(median_durations[stretch.sum(axis=0).argmax()])
        winners[first:stop] = uniform_filter1d(stretch, 2 * reach + 1, axis=0, mode="constant").argmax(axis=1)
    is_winner = winners[:, None] == np.arange(probabilities.shape[1])
    return any_class[:, None] * is_winner


def runs_over(
    track: Array, threshold: float, min_duration_off: float = 0, min_duration_on: float = 1, hysteresis: float = 0
) -> Array:
    """Find where a track is over a threshold, bridging the pauses and dropping the runs that last too few steps.

    A run reaches out for as long as the track stays over the threshold less the share ``hysteresis`` of it.

    Returns (events, 2): the first step of each, and the step after its last.
    """
    is_over = track > threshold * (1 - hysteresis)
    edges = np.flatnonzero(np.diff(is_over, prepend=False, append=False))  # start, stop, start, ...
    if hysteresis and len(edges):
        peaks = np.maximum.reduceat(track, edges[::2])  # what follows a run is lower than all of it
        edges = edges[np.repeat(peaks > threshold, 2)]
    pauses = edges[2::2] - edges[1:-1:2]
    is_bridged = np.repeat(pauses <= min_duration_off, 2)  # for both edges of each pause
    runs = np.delete(edges, 1 + np.flatnonzero(is_bridged)).reshape(-1, 2)
    return runs[runs[:, 1] - runs[:, 0] >= min_duration_on]


def evidence_of(run: Run, median_duration: float) -> list[float]:
    """Give what an event's probability rests on: its score, and the log of how much shorter than usual it is."""
    n_steps = run.steps.stop - run.steps.start
    return [run.score, min(math.log(n_steps / median_duration), 0)]


@dataclass(frozen=True, eq=False, kw_only=True)
class EventTagger(Classifier[Frames]):
    """A hidden layer, max(x @ ``weights`` + ``biases``, 0), whose ``outputs`` are each class's log odds at a step.

    Durations count steps, and have an entry for each class. A track is averaged over its ``smoothing``. Within an
    event, it may fall under its threshold by the share ``hysteresis``, which is 0 if that is not given. A pause of up
    to ``min_duration_off`` lies within an event, and an event lasts ``min_duration_on`` at least. An event's log odds
    are ``slopes`` @ its evidence + its class's entry of ``intercepts``.

    The ``examples`` are mean vectors of training events, times ``scale``. An event that lies further than
    ``novelty_limit`` from them all is unlike the training data.
    """

    weights: Array
    biases: Array
    outputs: Tagger = field(metadata={"stored_as": "heads"})
    is_multi_label: bool = field()
    is_background: Array
    smoothing: Array
    min_duration_off: Array = field(metadata={"stored_as": "gap"})
    min_duration_on: Array = field(metadata={"stored_as": "shortest"})
    median_duration: Array = field(metadata={"stored_as": "usual"})
    intercepts: Array
    slopes: Array
    examples: Array
    scale: Array
    novelty_limit: float = field(metadata={"stored_as": "limit"})
    hysteresis: Array | None = field(default=None, metadata={"added_later": True})

    name = "event-tagger"
    criteria = (PRESENCE,)
    decoding = Decoding.HYSTERESIS
    has_own_thresholds = True
    has_own_probabilities = True

    @property
    def n_classes(self) -> int:
        return self.outputs.n_classes

    def _hidden(self, vectors: Array) -> Array:
        return np.maximum(vectors @ self.weights + self.biases, 0)

    def log_odds(self, vectors: Array) -> Array:
        """Score (steps, D) vectors, and give (steps, classes)."""
        return self.outputs.score(self._hidden(vectors))

    def score(self, batch: Frames, criterion: Criterion) -> Array:
        """Give each clip the log odds of its likeliest stretch of a class's usual length."""
        from scipy.ndimage import uniform_filter1d

        scores = np.empty((len(batch), self.n_classes))
        for row, steps in enumerate(batch):
            for class_id, track in enumerate(self.log_odds(steps[:]).T):
                width = max(int(self.median_duration[class_id]), 1)
                scores[row, class_id] = uniform_filter1d(track, width).max() if width < len(track) else track.mean()
        return scores

    def log_probabilities(self, scores: Array) -> Array:
        if self.is_multi_label:
            return self.outputs.log_probabilities(scores)
        return np.where(self.outputs.is_calibrated, log_softmax(scores), np.nan)

    def decide(self, scores: Array, *, top: int = 1, background: int | None = None) -> list[Answer]:
        decide = self.outputs.decide if self.is_multi_label else super().decide
        return decide(scores, top=top, background=background)

    def tracks(self, log_odds: Array, stride: int = 1) -> Array:
        """Turn the log odds of every ``stride``-th step into probabilities, with none for the background."""
        probabilities = sigmoid(log_odds) * (self.is_background == 0)
        return probabilities if self.is_multi_label else one_at_a_time(probabilities, self.median_duration / stride)

    def runs(self, log_odds: Array, *, stride: int = 1, smoothing: float | None = None) -> list[Run]:
        """Find the events in the log odds of every ``stride``-th step. ``smoothing`` replaces each class's own."""
        widths = self.smoothing if smoothing is None else np.full(self.n_classes, smoothing)
        tracks = smoothed(self.tracks(log_odds, stride), widths / stride)
        found = []
        for class_id, threshold in enumerate(sigmoid(self.outputs.thresholds).tolist()):
            min_off = self.min_duration_off[class_id] / stride
            min_on = self.min_duration_on[class_id] / stride
            hysteresis = 0 if self.hysteresis is None else self.hysteresis[class_id]
            for first, stop in runs_over(tracks[:, class_id], threshold, min_off, min_on, hysteresis).tolist():
                score = float(log_odds[first:stop, class_id].mean())
                found.append(Run(slice(first * stride, stop * stride), class_id, score))
        return found

    def novelties(self, mean_vectors: Array) -> Array:
        """Judge events by their (events, D) mean vectors. One that is unlike every training event gets over 1."""
        scaled = (mean_vectors * self.scale).astype(np.float32)
        squared_distances, _ = nearest_neighbours(scaled, self.examples)
        return np.sqrt(squared_distances[:, 0]) / self.novelty_limit

    def probability(self, run: Run) -> float:
        """Give the chance that an event is a true one, or NaN for a class that was only enrolled."""
        if not self.outputs.is_calibrated[run.class_id]:
            return math.nan
        evidence = evidence_of(run, self.median_duration[run.class_id])
        return float(sigmoid(self.slopes @ evidence + self.intercepts[run.class_id]))

    def _fields_by_class(self) -> dict[str, Array]:
        return {name: values for name in _FIELDS_BY_CLASS if (values := getattr(self, name)) is not None}

    def select(self, class_ids: Array) -> Self:
        by_class: dict[str, Any] = {name: values[class_ids] for name, values in self._fields_by_class().items()}
        return replace(self, outputs=self.outputs.select(class_ids), **by_class)

    def enroll(self, blocks: Sequence[Block], n_classes: int, engine: Engine = SERIAL) -> Self:
        """Add outputs for the new classes, which get the least of the others' durations."""
        outputs = self.outputs.enroll(map_vectors(blocks, self._hidden), n_classes)
        by_class: dict[str, Any] = {}
        for name, values in self._fields_by_class().items():
            without_others = 1 if name == "median_duration" else 0
            least = values.min() if len(values) else without_others
            by_class[name] = np.append(values, [least] * (n_classes - self.n_classes))
        new_examples = [block().vectors.mean(axis=0) * self.scale for block in blocks]
        return replace(self, outputs=outputs, examples=np.vstack([self.examples, *new_examples]), **by_class)
