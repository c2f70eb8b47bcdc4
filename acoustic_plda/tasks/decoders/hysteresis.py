"""Events of a model that scores every short step: each class's runs over its threshold, with brief pauses bridged."""

import math
from typing import TYPE_CHECKING, Self, cast

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.audio.chunks import Chunk, Chunker
from acoustic_plda.audio.meter import SilenceFinder
from acoustic_plda.data.audio import ChunkFrames
from acoustic_plda.errors import UsageError
from acoustic_plda.system.embed import embed_steps
from acoustic_plda.system.profile import WARNINGS, Measure
from acoustic_plda.tasks.decoders.decoder import MAX_WINDOW_SECONDS, Decoder
from acoustic_plda.tasks.scorer import WARNING_SEPARATOR, Scorer
from acoustic_plda.tasks.timeline import Event

if TYPE_CHECKING:
    from acoustic_plda.features.multi_scale import MultiScaleFeatures
    from acoustic_plda.models.event_tagger import EventTagger

# An event's probability is divided by this power of its novelty, where that is over 1. It was chosen on held-out
# recordings of ESC-10's sounds over real scenes.
_DOUBT_OF_NOVELTY = 4
_MIN_DEAD_SECONDS = 0.5  # a shorter silence may be a pause within an event
_DEAD_LOG_ODDS = -10.0  # under any threshold


def _dead_steps(chunk: Chunk, bounds: Array) -> Array:
    """Mark the steps between these ``bounds`` that lie in digital silence, where a tagger could only guess."""
    finder = SilenceFinder(chunk.rate, _MIN_DEAD_SECONDS)
    centres = (bounds[:-1] + bounds[1:]) / 2 - chunk.start
    is_dead = np.zeros(len(centres), bool)
    for silence in finder.feed(chunk.samples) + finder.finish():
        is_dead |= (centres >= silence.start) & (centres < silence.end)
    return is_dead


class HysteresisDecoder(Decoder):
    """Unless they are 0, ``window`` replaces each class's own smoothing, and ``hop`` the length of a step."""

    @classmethod
    def of(cls, scorer: Scorer, background: str, window: float | None, hop: float | None) -> Self:
        if not all(0 < seconds <= MAX_WINDOW_SECONDS for seconds in (window, hop) if seconds is not None):
            raise UsageError(f"the window and the hop must lie above 0, and within {MAX_WINDOW_SECONDS} s")
        return cls(scorer, background, window or 0.0, hop or 0.0)

    @property
    def _features(self) -> "MultiScaleFeatures":
        return cast("MultiScaleFeatures", self.model.steps[-1])

    def chunker(self, rate: int) -> Chunker:
        """Make chunks whose core and margins are whole steps, so that all of them have the same steps."""
        step = self._features.step_seconds
        margin = max(self._features.widths[-1] * step, self.window)
        return Chunker(rate, step * (self._features.chunk_seconds // step), step * math.ceil(margin / step - 1e-6))

    def events_in(self, frames: ChunkFrames) -> list[Event]:
        # Score every step, or with a longer hop only some.
        tagger = cast("EventTagger", self.model.get_classifier())
        step = self._features.step_seconds
        vectors, bounds, embedded = embed_steps(self.model, frames)
        if not len(vectors):
            return []
        stride = max(round(self.hop / step), 1)
        log_odds = tagger.log_odds(vectors[::stride])
        is_dead = _dead_steps(frames.chunk, bounds)[::stride]
        log_odds[is_dead] = np.minimum(log_odds[is_dead], _DEAD_LOG_ODDS)

        runs = tagger.runs(log_odds, stride=stride, smoothing=self.window / step or None)
        if not runs:
            return []

        # Whatever is wrong with the chunk's audio is wrong with each of its events.
        (faults,) = self.model.profile.warnings(embedded.measures) if self.model.profile else [[]]
        novelties = tagger.novelties(np.array([vectors[run.steps].mean(axis=0) for run in runs]))
        events = []
        for run, novelty in zip(runs, np.maximum(novelties, 1).tolist(), strict=True):
            start, end = bounds.take([run.steps.start, run.steps.stop], mode="clip").tolist()
            probability = tagger.probability(run) / novelty**_DOUBT_OF_NOVELTY
            warnings = faults or ([WARNINGS[Measure.NOVEL]] if novelty > 1 else [])
            name = self.model.classes[run.class_id]
            events.append(Event(start, end, name, run.score, probability, WARNING_SEPARATOR.join(warnings)))
        return events
