"""One sound at a time: a hidden Markov model smooths the windows' posteriors, and the spectrum places the edges."""

import itertools
import math

import numpy as np

from acoustic_plda.arrays import Array, log_softmax
from acoustic_plda.data.audio import ChunkFrames
from acoustic_plda.models.hmm import smooth
from acoustic_plda.spans import Span, runs_of
from acoustic_plda.system.profile import Measure
from acoustic_plda.tasks.decoders.decoder import ScoredWindows, WindowDecoder
from acoustic_plda.tasks.decoders.edges import Edges
from acoustic_plda.tasks.timeline import Event

_NO_EVENT = -1  # in place of a class id
_CERTAIN_NATS = 1e3

# These were chosen on held-out recordings of ESC-10's sounds over real scenes.
_WINDOWS_PER_EVENT = 4  # the length that the HMM expects
_DOUBT_OF_BACKGROUND_NATS = 3.0
_CLEAR_SHARE = 0.4  # of a window that must stand out, for all of that doubt


class SoundHmmDecoder(WindowDecoder):
    """For a model that picks one of several sounds."""

    def events_in(self, frames: ChunkFrames) -> list[Event]:
        # Score the windows.
        grid = self.grid(frames.chunk.whole)
        scored = self.score_windows(frames, grid)
        if scored is None:
            return []
        decisions = scored.decisions
        heard = self._heard_windows(scored)
        log_posteriors = np.zeros((len(grid.windows), len(self.model.classes)))
        log_posteriors[scored.indices] = self.log_posteriors(decisions)

        # Smooth them, and learn this chunk's own background from the frames that no event has.
        labels = self._smoothed(log_posteriors, heard)  # (windows,)
        label_of_frame = labels[np.searchsorted(grid.bounds, frames.times) - 1]
        edges = Edges(frames, is_background=label_of_frame == _NO_EVENT)

        # The model's background is that of all its training. What stands out from this one is hardly part of it.
        if self.background:
            doubts = np.minimum(edges.share_standing_out(grid.windows) / _CLEAR_SHARE, 1) * _DOUBT_OF_BACKGROUND_NATS
            log_posteriors[:, self.model.classes.index(self.background)] -= doubts
            log_posteriors = log_softmax(log_posteriors)
            labels = self._smoothed(log_posteriors, heard)
        if decisions.log_probabilities is not None:
            decisions = decisions._replace(log_probabilities=log_posteriors[scored.indices])

        # Make an event of each run, and move its edges, at most half-way to its neighbours.
        runs = [run for run in runs_of(labels) if labels[run.start] != _NO_EVENT]
        spans = list(map(grid.span_of, runs))
        midpoints = [(earlier.end + later.start) / 2 for earlier, later in itertools.pairwise(spans)]
        limits = [frames.chunk.whole.start, *midpoints, frames.chunk.whole.end]
        events = []
        for index, (run, span) in enumerate(zip(runs, spans, strict=True)):
            refined = edges.refined(span, room=Span(limits[index], limits[index + 1]), reach=self.window / 2)
            events.append(self.event(refined, int(labels[run.start]), decisions, scored.within(run)))
        return events

    def _heard_windows(self, scored: ScoredWindows) -> Array:
        """Give the indices of the windows that may hold an event.

        For a model without a background, what is steadier than anything in its training is the room.
        """
        profile = self.model.profile
        if self.background or profile is None:
            return scored.indices
        is_steady = scored.measures[:, Measure.NOISY] > profile.limits[Measure.NOISY]
        return scored.indices[~is_steady]

    def _smoothed(self, log_posteriors: Array, heard: Array) -> Array:
        """Give each window a class id, or _NO_EVENT. The HMM has one more state, for those that are not ``heard``."""
        n_windows, n_classes = log_posteriors.shape
        evidence = np.full((n_windows, n_classes + 1), -_CERTAIN_NATS)
        evidence[:, -1] = 0
        evidence[heard, :-1] = log_posteriors[heard] * math.sqrt(self.hop / self.window)  # overlapping windows repeat
        evidence[heard, -1] = -_CERTAIN_NATS
        prior = np.full(n_classes + 1, 1 / (n_classes + 1))
        stay = np.full(n_windows, math.exp(-self.hop / (_WINDOWS_PER_EVENT * self.window)))
        labels = smooth(evidence, prior, stay).posteriors.argmax(axis=1)
        labels[labels == n_classes] = _NO_EVENT
        if self.background:
            labels[labels == self.model.classes.index(self.background)] = _NO_EVENT
        return labels
