"""Events are the runs of windows in which the model says that a class is present."""

import math
from typing import cast

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.audio.chunks import Chunk
from acoustic_plda.audio.meter import SilenceFinder
from acoustic_plda.data.audio import ChunkFrames
from acoustic_plda.models.normality import Normality
from acoustic_plda.spans import Span, runs_of
from acoustic_plda.tasks.decoders.decoder import QUIET_DBFS, WindowDecoder
from acoustic_plda.tasks.scorer import DIGITAL_SILENCE, Decisions
from acoustic_plda.tasks.timeline import Event


class ThresholdDecoder(WindowDecoder):
    """For a model that decides on each class by itself, so that events may overlap."""

    def are_present(self, scores: Array) -> Array:
        """Mark the classes that sound in each window, from (windows, classes) scores."""
        is_present = np.zeros(scores.shape, bool)
        for window, answer in enumerate(self.model.decide(scores)):
            is_present[window, answer.present_ids] = True
        return is_present

    def events_in(self, frames: ChunkFrames) -> list[Event]:
        grid = self.grid(frames.chunk.whole)
        scored = self.score_windows(frames, grid)
        if scored is None:
            return []
        is_present = np.zeros((len(self.model.classes), len(grid.windows)), bool)
        is_present[:, scored.indices] = self.are_present(scored.decisions.scores).T
        return [
            self.event(grid.span_of(run), class_id, scored.decisions, scored.within(run))
            for class_id, track in enumerate(is_present)
            for run in runs_of(track)
            if track[run.start]
        ]


class AnomalyDecoder(ThresholdDecoder):
    """Decodes a model of normal sound, whose last class is the unusual one. Silence is no proof that all is well."""

    def are_present(self, scores: Array) -> Array:
        are_alerts = cast(Normality, self.model.classifier).are_alerts(scores[:, -1])
        return np.column_stack([~are_alerts, are_alerts])

    def is_worth_scoring(self, levels_db: Array, floor_db: float) -> bool:
        return super().is_worth_scoring(levels_db, floor_db) or bool((levels_db <= QUIET_DBFS).all())

    def event(self, span: Span, class_id: int, decisions: Decisions, windows: slice) -> Event:
        """Make an event that explains itself as its most unusual window does."""
        most_unusual = decisions.scores[windows, -1].argmax()
        return (
            super()
            .event(span, class_id, decisions, windows)
            ._replace(warning=decisions.warnings[windows][most_unusual])
        )

    def events_in(self, frames: ChunkFrames) -> list[Event]:
        return super().events_in(frames) + self._dead_stretches(frames.chunk)

    def _dead_stretches(self, chunk: Chunk) -> list[Event]:
        """Call digital silence unusual once it fills a window. It has no features, and so no score."""
        finder = SilenceFinder(chunk.rate, min_seconds=self.window)
        unusual = self.model.classes[-1]
        return [
            Event(chunk.start + start, chunk.start + end, unusual, math.nan, math.nan, DIGITAL_SILENCE)
            for start, end, _ in finder.feed(chunk.samples) + finder.finish()
            if end - start >= self.window
        ]
