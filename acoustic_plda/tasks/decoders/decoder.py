"""What every decoder offers, and what those that score windows share."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from acoustic_plda.arrays import Array, log_softmax
from acoustic_plda.audio.chunks import Chunker
from acoustic_plda.data.audio import ChunkFrames
from acoustic_plda.data.recordings import CORE_SECONDS, MARGIN_SECONDS
from acoustic_plda.errors import UsageError
from acoustic_plda.features.windows import Windows
from acoustic_plda.models.classifier import ScoreKind
from acoustic_plda.spans import Span
from acoustic_plda.system.model import Model
from acoustic_plda.system.profile import Measure
from acoustic_plda.tasks.recordings import embed_spans, front_end_for_recordings
from acoustic_plda.tasks.scorer import Decisions, Scorer
from acoustic_plda.tasks.timeline import Event, usual_warnings

MAX_WINDOW_SECONDS = 120
QUIET_DBFS = -70

# These were chosen on held-out recordings of ESC-10's sounds over real scenes.
_HOPS_PER_WINDOW = 2
_USUAL_WINDOW_SECONDS = 1.5
_WINDOW_RANGE = (1.0, 10.0)
_QUIET_DROP_DB = 35  # under the chunk's loudest frames
# These make rough posteriors of scores that nothing has calibrated.
_VOTE_SHARPNESS = 4
_COSINE_SHARPNESS = 30


@dataclass(frozen=True)
class Decoder(ABC):
    """``background`` names the class that is no event, if there is one. ``window`` and ``hop`` are in seconds."""

    scorer: Scorer
    background: str
    window: float
    hop: float

    @classmethod
    @abstractmethod
    def of(cls, scorer: Scorer, background: str, window: float | None, hop: float | None) -> Self:
        """Check the user's window and hop, and choose those that are not given. Raises UsageError."""

    @abstractmethod
    def chunker(self, rate: int) -> Chunker:
        """Make what cuts a recording into chunks, with the margins that this decoder needs."""

    @abstractmethod
    def events_in(self, frames: ChunkFrames) -> list[Event]:
        """Find the events in a whole chunk, with its margins, in any order."""

    @property
    def model(self) -> Model:
        return self.scorer.model


class Grid(NamedTuple):
    """The ``windows`` along a chunk. Window k stands for the time from ``bounds[k]`` to ``bounds[k + 1]``."""

    windows: list[Span]
    bounds: list[float]

    def span_of(self, run: slice) -> Span:
        """Give the time that a run of windows stands for."""
        return Span(self.bounds[run.start], self.bounds[run.stop])


class ScoredWindows(NamedTuple):
    """The ``indices`` of the grid's windows that have sound, with the ``decisions`` on them and their ``measures``."""

    indices: Array
    decisions: Decisions
    measures: Array

    def within(self, run: slice) -> slice:
        """Find those among a run of the grid's windows."""
        return slice(*np.searchsorted(self.indices, [run.start, run.stop]))


class WindowDecoder(Decoder, ABC):
    """One that scores each of some windows as it would a clip."""

    @classmethod
    def of(cls, scorer: Scorer, background: str, window: float | None, hop: float | None) -> Self:
        window = cls.usual_window(scorer.model) if window is None else window
        hop = window / _HOPS_PER_WINDOW if hop is None else hop
        Windows(window, hop).check(front_end_for_recordings(scorer.model, scorer.name))
        if not hop <= window <= MAX_WINDOW_SECONDS:
            raise UsageError(f"the window is {window:g} s; give one from the hop, {hop:g} s, to {MAX_WINDOW_SECONDS} s")
        return cls(scorer, background, window, hop)

    @staticmethod
    def usual_window(model: Model) -> float:
        """Give the length of the pieces that the model was trained on, or else half that of its usual clip."""
        if model.piece_seconds:
            return model.piece_seconds
        clip_seconds = math.exp(-model.profile.usual[Measure.SHORT]) if model.profile else math.nan
        if math.isnan(clip_seconds):
            return _USUAL_WINDOW_SECONDS
        return round(float(np.clip(clip_seconds / 2, *_WINDOW_RANGE)), 1)

    def chunker(self, rate: int) -> Chunker:
        margin = max(MARGIN_SECONDS, math.ceil(1.5 * self.window))
        # An event waits for the rest of its chunk, so a wider margin takes its time from the core.
        return Chunker(rate, max(CORE_SECONDS + MARGIN_SECONDS - margin, margin), margin)

    def grid(self, chunk: Span) -> Grid:
        """Lay windows along a chunk. They are centred on whole hops of the recording, so that chunks agree."""
        centres = self.hop * np.arange(math.ceil(chunk.start / self.hop - 1e-9), chunk.end / self.hop + 0.5)
        last_start = max(chunk.end - self.window, chunk.start)
        starts = np.clip(centres - self.window / 2, chunk.start, last_start)
        windows = [Span(start, min(start + self.window, chunk.end)) for start in starts.tolist()]
        bounds = np.clip(np.append(centres - self.hop / 2, math.inf), chunk.start, chunk.end)
        return Grid(windows, bounds.tolist())

    def is_worth_scoring(self, levels_db: Array, floor_db: float) -> bool:
        """Judge a window by the levels of its frames, of which those over the chunk's ``floor_db`` have sound."""
        return bool((levels_db > floor_db).any())

    def score_windows(self, frames: ChunkFrames, grid: Grid) -> ScoredWindows | None:
        """Score the grid's windows, or give None if none can be.

        Without a class for the background, a model would have to call the quiet something. So that is left out.
        """
        indices = np.arange(len(grid.windows))
        if not self.background and len(frames.times):
            levels = frames.levels_db()
            floor = max(QUIET_DBFS, np.quantile(levels, 0.99) - _QUIET_DROP_DB)
            indices = indices[[self.is_worth_scoring(levels[frames.frames_in(span)], floor) for span in grid.windows]]
        usable, embedded = embed_spans(self.model, frames, [grid.windows[index] for index in indices])
        if not usable:
            return None
        return ScoredWindows(indices[embedded.rows.ok], self.scorer.decide(embedded), embedded.measures)

    def log_posteriors(self, decisions: Decisions) -> Array:
        """Give (windows, classes) log posteriors, which are rough if the model is not calibrated."""
        if decisions.log_probabilities is not None:
            return decisions.log_probabilities
        kind = self.scorer.criteria[0].kind
        if kind is ScoreKind.VOTES:
            return log_softmax(_VOTE_SHARPNESS * np.log(decisions.scores + 0.01))
        return log_softmax(decisions.scores * (_COSINE_SHARPNESS if kind is ScoreKind.SIMILARITY else 1))

    def event(self, span: Span, class_id: int, decisions: Decisions, windows: slice) -> Event:
        """Make an event with the mean score and probability of some windows, and the warnings that most have."""
        scores, log_probabilities, warnings = decisions
        probability = math.nan if log_probabilities is None else np.exp(log_probabilities[windows, class_id]).mean()
        return Event(
            span.start,
            span.end,
            predicted=self.model.classes[class_id],
            score=float(scores[windows, class_id].mean()),
            probability=float(probability),
            warning=usual_warnings(warnings[windows]),
        )
