"""Events of a pretrained tagger: one for each run of windows in which a source sounds, under its best name."""

import math
from typing import cast

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.audio.chunks import Chunker
from acoustic_plda.data.audio import ChunkFrames
from acoustic_plda.data.recordings import MARGIN_SECONDS
from acoustic_plda.models.pretrained_tagger import PretrainedTagger
from acoustic_plda.spans import runs_of
from acoustic_plda.tasks.decoders.decoder import QUIET_DBFS, WindowDecoder
from acoustic_plda.tasks.timeline import Event

_CORE_SECONDS = 120.0  # longer than usual, since the network hears each margin twice, and is nearly all of the work


class SourceDecoder(WindowDecoder):
    """Follows each source of a tagger's tree along the windows."""

    def chunker(self, rate: int) -> Chunker:
        return Chunker(rate, _CORE_SECONDS, max(MARGIN_SECONDS, math.ceil(1.5 * self.window)))

    def is_worth_scoring(self, levels_db: Array, floor_db: float) -> bool:
        """A tagger has learned what quiet is, and may hear a faint sound beside a loud one."""
        return bool((levels_db > QUIET_DBFS).any())

    def events_in(self, frames: ChunkFrames) -> list[Event]:
        grid = self.grid(frames.chunk.whole)
        scored = self.score_windows(frames, grid)
        if scored is None:
            return []
        tagger = cast(PretrainedTagger, self.model.classifier)
        scores = scored.decisions.scores
        along = np.full((len(grid.windows), tagger.n_classes), -np.inf)
        along[scored.indices] = scores
        is_present = tagger.sources_along(along)
        events = []
        for source in np.flatnonzero(is_present.any(axis=0)).tolist():
            for run in runs_of(is_present[:, source]):
                if is_present[run.start, source]:
                    windows = scored.within(run)
                    class_id = tagger.most_specific(source, scores[windows])
                    event = self.event(grid.span_of(run), class_id, scored.decisions, windows)
                    # Verdicts were on whole events, and so it is the mean score that has a probability.
                    log_probability = tagger.log_probabilities(scores[windows].mean(axis=0))[class_id]
                    events.append(event._replace(probability=float(np.exp(log_probability))))
        return events
