"""Learn from the audio that nobody has judged. Most of it is background, but what sounds like a class may be one.

A detector that has seen only its accepted hits and silence takes every other sound for a hit.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.models.event_tagger import runs_over, smoothed
from acoustic_plda.models.tagger import shrunk_whitening
from acoustic_plda.spans import Span, union, within
from acoustic_plda.training.excerpts import UNANNOTATED, Excerpt

# These two were chosen on held-out training recordings of birdsong, of cattle and of sounds over real scenes.
_SHRINKAGE = 0.5
_SUSPECT_SHARE = 0.12  # of the usual accepted hit's score; those are the clearest of their kind, and so it is low

_STEPS_FOR_WHITENING = 8192


class EmbeddedExcerpt(NamedTuple):
    """An ``excerpt`` with the ``vectors`` of its steps, of which step k lasts from ``bounds[k]`` to the next."""

    excerpt: Excerpt
    vectors: Array
    bounds: Array

    def mean_vectors(self, class_name: str) -> list[Array]:
        """Give the mean vector of each of a class's events."""
        middles = (self.bounds[1:] + self.bounds[:-1]) / 2
        runs = [
            slice(*np.searchsorted(middles, event[:2])) for event in self.excerpt.events if event.name == class_name
        ]
        return [self.vectors[run].mean(axis=0, dtype=np.float32) for run in runs if run.stop > run.start]


def _weights_for(examples: Array, mean: Array, whitening: Array) -> Array:
    """Give the linear detector of a class's (events, D) examples, on which its usual event is 1 over the ``mean``."""
    whitened = (examples - mean) @ whitening
    direction = whitened.mean(axis=0)
    usual_score = direction @ direction / 2
    if len(examples) > 1:  # each is scored by the others, as an event that nobody has judged would be
        of_others = (whitened.sum(axis=0) - whitened) / (len(examples) - 1)
        usual_score = np.median(np.vecdot(whitened, of_others))
    return (whitening @ direction / max(usual_score, 1e-6)).astype(np.float32)


def _suspects(scores: Array, bounds: Array, duration: float) -> list[Span]:
    """Find the stretches that may hold an event of so many steps, from each step's score."""
    track = smoothed(scores[:, None], np.array([duration]))[:, 0]
    reach = round(duration / 2)
    widened = runs_over(track, _SUSPECT_SHARE) + np.array([-reach, reach])
    return [Span(start, end) for start, end in bounds.take(widened, mode="clip").tolist()]


def with_weak_negatives(embedded: Sequence[EmbeddedExcerpt], durations: Mapping[str, float]) -> list[Excerpt]:
    """Take all that is unannotated for background, but for the stretches that resemble the events of some class.

    ``durations`` has each class's usual length, in steps.
    """
    stride = sum(len(item.vectors) for item in embedded) // _STEPS_FOR_WHITENING + 1
    sample = np.vstack([item.vectors[::stride] for item in embedded]).astype(np.float32)
    mean, whitening = shrunk_whitening(sample, _SHRINKAGE)
    detectors = []
    for class_name, duration in durations.items():
        examples = [vector for item in embedded for vector in item.mean_vectors(class_name)]
        if examples:
            detectors.append((_weights_for(np.array(examples), mean, whitening), duration))

    excerpts = []
    for excerpt, vectors, bounds in embedded:
        suspects = []
        for weights, duration in detectors:
            suspects += _suspects(vectors @ weights - mean @ weights, bounds, duration)
        judged = [event for event in excerpt.events if event.name != UNANNOTATED]
        unjudged = [event for event in excerpt.events if event.name == UNANNOTATED]
        excerpts.append(excerpt._replace(events=judged + within(unjudged, union(suspects))))
    return excerpts
