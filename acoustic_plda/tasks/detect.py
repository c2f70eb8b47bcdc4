"""Find events of a model's classes in a recording, one chunk at a time."""

import itertools
import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from acoustic_plda.arrays import Array, log_softmax
from acoustic_plda.audio.chunks import Chunk, Chunker
from acoustic_plda.audio.meter import SilenceFinder
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.data.audio import ChunkFrames
from acoustic_plda.data.recordings import CORE_SECONDS, MARGIN_SECONDS, follow
from acoustic_plda.data.steps import audio_format_of
from acoustic_plda.errors import Outcome, UsageError, suggest
from acoustic_plda.features.windows import Windows
from acoustic_plda.models.classifier import ScoreKind
from acoustic_plda.models.engine import Engine
from acoustic_plda.models.hmm import smooth
from acoustic_plda.spans import Span, runs_of, windows_in
from acoustic_plda.system.model import Model, Task
from acoustic_plda.system.profile import Measure
from acoustic_plda.tasks.edges import Edges, with_bands
from acoustic_plda.tasks.recordings import Regions, embed_spans, front_end_for_recordings
from acoustic_plda.tasks.scorer import DIGITAL_SILENCE, Decisions, Scorer, present_in
from acoustic_plda.tasks.tagging import core_and_margin, tagged_events
from acoustic_plda.tasks.timeline import Event, Timeline, Tracks, usual_warnings, with_advice
from acoustic_plda.tasks.turns import WINDOW_SECONDS, in_sequence, speech_segments, turns_of

log = logging.getLogger(__name__)


_MAX_WINDOW_SECONDS = 120
_HOPS_PER_WINDOW = 2
_USUAL_WINDOW_SECONDS, _WINDOW_RANGE = 1.5, (1.0, 10.0)
_WINDOWS_PER_EVENT = 4  # the length that the HMM expects
_NOTHING = -1  # in place of a class id
_CERTAIN = 1e3  # nats
_DOUBT_OF_BACKGROUND, _CLEAR_SHARE = 3.0, 0.4  # nats, for a window of which at least this share stands out
_QUIET_DBFS, _QUIET_DROP_DB = -70, 35
_COSINE_SHARPNESS = 30
_PRIOR_TURNS, _PRIOR_ROUNDS = 1.0, 2


def _default_window(model: Model) -> float:
    if model.task is Task.SPEAKERS:
        return WINDOW_SECONDS
    if model.piece_seconds:
        return model.piece_seconds
    usual = math.exp(-model.profile.usual[Measure.SHORT]) if model.profile else math.nan
    return _USUAL_WINDOW_SECONDS if math.isnan(usual) else round(float(np.clip(usual / 2, *_WINDOW_RANGE)), 1)


@dataclass(frozen=True, kw_only=True)
class Detector:
    """``background`` names the class that is no event, if there is one. ``window`` and ``hop`` are in seconds.

    A model that scores each step has its own, for which they are 0. With ``finds_bands``, events get their frequencies.
    """

    scorer: Scorer
    background: str
    window: float
    hop: float
    min_probability: float
    finds_bands: bool = False

    @classmethod
    def of(
        cls,
        scorer: Scorer,
        *,
        background: str | None = None,
        window: float | None = None,
        hop: float | None = None,
        min_probability: float = 0.0,
    ) -> Self:
        model, front_end = scorer.model, front_end_for_recordings(scorer.model, scorer.name)
        scorer.require_classes()
        if background and background not in model.classes:
            raise UsageError(f"{scorer.name} has no class {background!r}; {suggest(background, model.classes)}")
        if not 0 <= min_probability <= 1:
            raise UsageError(f"the least probability is {min_probability:g}; give one from 0 to 1")
        if min_probability and not scorer.has_probabilities:
            raise UsageError(f"{scorer.name} gives no probabilities to set a limit on; run 'aplda calibrate' first")
        if model.get_classifier().event_tagger:
            if not all(0 < seconds <= _MAX_WINDOW_SECONDS for seconds in (window, hop) if seconds is not None):
                raise UsageError(f"the window and the hop must lie above 0, and within {_MAX_WINDOW_SECONDS} s")
            window, hop = window or 0.0, hop or 0.0
        else:
            window = _default_window(model) if window is None else window
            hop = window / _HOPS_PER_WINDOW if hop is None else hop
            Windows(window, hop).check(front_end)
            if not hop <= window <= _MAX_WINDOW_SECONDS:
                raise UsageError(
                    f"the window is {window:g} s; give one from the hop, {hop:g} s, to {_MAX_WINDOW_SECONDS} s"
                )
        background = model.background if background is None else background
        return cls(scorer=scorer, background=background, window=window, hop=hop, min_probability=min_probability)

    def chunker(self, rate: int) -> Chunker:
        if self.scorer.model.get_classifier().event_tagger:
            return Chunker(rate, *core_and_margin(self.scorer.model, self.window))
        margin = max(MARGIN_SECONDS, math.ceil(1.5 * self.window))
        # An event waits for the rest of its chunk, so a wider margin takes its time from the core.
        return Chunker(rate, max(CORE_SECONDS + MARGIN_SECONDS - margin, margin), margin)

    def events_in(self, chunk: Chunk) -> list[Event]:
        """Those in its core, in order. One that crosses an end of the core is cut there."""
        model = self.scorer.model
        frames, threshold = ChunkFrames(model.steps, chunk), model.threshold(self.scorer.criteria[0])
        if tagger := model.get_classifier().event_tagger:
            events = tagged_events(model, tagger, frames, window=self.window, hop=self.hop)
        elif model.task is Task.ANOMALIES:
            events = self._runs_of_windows(frames) + self._dead_stretches(frames.chunk)
        elif model.is_multi_label:
            events = self._runs_of_windows(frames)
        else:
            events = self._turns(frames) if model.task is Task.SPEAKERS else self._sounds(frames)
        kept = [event for event in events if event.predicted != self.background and not event.score < threshold]
        kept = with_bands(frames, kept) if self.finds_bands else kept
        return [part for event in sorted(kept) for part in event.within([chunk.core])]

    def _log_posteriors(self, decisions: Decisions) -> Array:
        """(windows, classes). Without a calibration, they are rough."""
        kind = self.scorer.criteria[0].kind
        if decisions.log_probabilities is not None:
            return decisions.log_probabilities
        if kind is ScoreKind.VOTES:
            return log_softmax(_WINDOWS_PER_EVENT * np.log(decisions.scores + 0.01))
        return log_softmax(decisions.scores * (_COSINE_SHARPNESS if kind is ScoreKind.SIMILARITY else 1))

    def _event(self, span: Span, class_id: int, decisions: Decisions, windows: slice) -> Event:
        """From the decisions on the windows that it consists of."""
        scores, log_probabilities, warnings = decisions
        return Event(
            *span[:2],
            predicted=self.scorer.model.classes[class_id],
            score=float(scores[windows, class_id].mean()),
            probability=math.nan
            if log_probabilities is None
            else float(np.exp(log_probabilities[windows, class_id]).mean()),
            warning=warnings[windows][scores[windows, -1].argmax()]
            if self.scorer.model.task is Task.ANOMALIES
            else usual_warnings(warnings[windows]),
        )

    def _turns(self, frames: ChunkFrames) -> list[Event]:
        """Short windows show where the speaker changes. Each turn is then scored whole, as a clip would be."""
        model = self.scorer.model
        speech = speech_segments(model, frames.chunk)
        spans, embedded = embed_spans(
            model, frames, [w for own in speech for w in windows_in(own, self.window, self.hop)]
        )
        if not spans:
            return []
        windows, log_posteriors = (
            in_sequence(spans, limits=frames.chunk.whole),
            self._log_posteriors(self.scorer.decide(embedded)),
        )
        evidence = log_posteriors * np.sqrt([window.seconds / window.length for window in windows])[:, None]
        stay = np.array([window.stay for window in windows])
        n_classes = evidence.shape[1]
        prior = np.full(n_classes, 1 / n_classes)
        for _ in range(_PRIOR_ROUNDS):  # of many enrolled people, few are in any one conversation
            drawn = smooth(evidence, prior, stay).drawn + _PRIOR_TURNS / n_classes
            prior = drawn / drawn.sum()
        labels = smooth(evidence, prior, stay).posteriors.argmax(axis=1)
        turns = turns_of(windows, labels)
        spans, embedded = embed_spans(model, frames, [Span(turn.start, turn.end) for turn in turns])
        if not spans:
            return []
        decisions = self.scorer.decide(embedded)
        best = (self._log_posteriors(decisions) + np.log(prior)).argmax(axis=1).tolist()
        return [self._event(span, best[n], decisions, slice(n, n + 1)) for n, span in enumerate(spans)]

    def _sounding(self, frames: ChunkFrames, windows: list[Span]) -> list[Span]:
        """Without a class for the background, a model would have to call the quiet something."""
        if self.background or not len(frames.times):
            return windows
        levels = frames.levels_db()
        is_loud = levels > max(_QUIET_DBFS, np.quantile(levels, 0.99) - _QUIET_DROP_DB)
        if self.scorer.model.task is Task.ANOMALIES:  # to hear next to nothing is no proof that all is well
            return [
                span
                for span in windows
                if is_loud[frames.frames_in(span)].any() or (levels[frames.frames_in(span)] <= _QUIET_DBFS).all()
            ]
        return [span for span in windows if is_loud[frames.frames_in(span)].any()]

    def _dead_stretches(self, chunk: Chunk) -> list[Event]:
        """Call digital silence unusual once it fills a window. It has no features, and so no score."""
        finder = SilenceFinder(chunk.rate, min_seconds=self.window)
        silences = [
            span for span in finder.feed(chunk.samples) + finder.finish() if span.end - span.start >= self.window
        ]
        unusual = self.scorer.model.classes[-1]
        return [
            Event(chunk.start + start, chunk.start + end, unusual, math.nan, math.nan, DIGITAL_SILENCE)
            for start, end, _ in silences
        ]

    def _grid(self, whole: Span) -> tuple[list[Span], list[float]]:
        """Window k is centred on k x hop in every chunk, and is named k. The bounds lie between the centres."""
        centres = self.hop * np.arange(math.ceil(whole.start / self.hop - 1e-9), whole.end / self.hop + 0.5)
        starts = np.clip(centres - self.window / 2, whole.start, max(whole.end - self.window, whole.start))
        grid = [Span(start, min(start + self.window, whole.end), str(k)) for k, start in enumerate(starts.tolist())]
        return grid, np.clip(np.append(centres - self.hop / 2, math.inf), whole.start, whole.end).tolist()

    def _runs_of_windows(self, frames: ChunkFrames) -> list[Event]:
        """Those in which each class of a multi-label model is present, or which are unusual."""
        model, (grid, bounds) = self.scorer.model, self._grid(frames.chunk.whole)
        spans, embedded = embed_spans(model, frames, self._sounding(frames, grid))
        if not spans:
            return []
        scored, decisions = np.array([int(span.name) for span in spans]), self.scorer.decide(embedded)
        is_present = np.zeros((len(grid), len(model.classes)), bool)
        if model.task is Task.ANOMALIES:
            is_present[scored, -1] = decisions.scores.argmax(axis=1)
        else:
            is_present[scored] = present_in(model, decisions.scores)
        return [
            self._event(
                Span(bounds[run.start], bounds[run.stop]),
                class_id,
                decisions,
                slice(*np.searchsorted(scored, [run.start, run.stop])),
            )
            for class_id, track in enumerate(is_present.T)
            for run in runs_of(track)
            if track[run.start]
        ]

    def _sounds(self, frames: ChunkFrames) -> list[Event]:
        model, whole = self.scorer.model, frames.chunk.whole
        grid, bounds = self._grid(whole)
        spans, embedded = embed_spans(model, frames, self._sounding(frames, grid))
        if not spans:
            return []
        scored = used = np.array([int(span.name) for span in spans])
        decisions, log_posteriors = self.scorer.decide(embedded), np.zeros((len(grid), len(model.classes)))
        log_posteriors[scored] = self._log_posteriors(decisions)
        if model.profile and not self.background:  # what is steadier than anything in training is the room
            used = used[~(embedded.measures[:, Measure.NOISY] > model.profile.limits[Measure.NOISY])]
        labels = self._smoothed(log_posteriors, used)
        edges = Edges(frames, labels[np.searchsorted(bounds, frames.times) - 1] == _NOTHING)
        if self.background:
            # The model's background is that of all its training. What stands out from this one is hardly part of it.
            doubts = np.minimum(edges.share_standing_out(grid) / _CLEAR_SHARE, 1) * _DOUBT_OF_BACKGROUND
            log_posteriors[:, model.classes.index(self.background)] -= doubts
            log_posteriors = log_softmax(log_posteriors)
            labels = self._smoothed(log_posteriors, used)
        if decisions.log_probabilities is not None:
            decisions = decisions._replace(log_probabilities=log_posteriors[scored])
        runs = [run for run in runs_of(labels) if labels[run.start] != _NOTHING]
        spans = [Span(bounds[run.start], bounds[run.stop]) for run in runs]
        limits = [whole.start, *((one.end + other.start) / 2 for one, other in itertools.pairwise(spans)), whole.end]
        return [
            self._event(
                edges.refined(span, Span(limits[n], limits[n + 1]), reach=self.window / 2),
                int(labels[run.start]),
                decisions,
                slice(*np.searchsorted(scored, [run.start, run.stop])),
            )
            for n, (span, run) in enumerate(zip(spans, runs, strict=True))
        ]

    def _smoothed(self, log_posteriors: Array, used: Array) -> Array:
        """(windows,) class ids. The HMM has one more state, for the windows that are not ``used``."""
        n_windows, n_classes = log_posteriors.shape
        evidence = np.full((n_windows, n_classes + 1), -_CERTAIN)
        evidence[:, -1] = 0
        evidence[used, :-1] = log_posteriors[used] * math.sqrt(self.hop / self.window)  # overlapping windows repeat
        evidence[used, -1] = -_CERTAIN
        stay = np.full(n_windows, math.exp(-self.hop / (_WINDOWS_PER_EVENT * self.window)))
        labels = smooth(evidence, np.full(n_classes + 1, 1 / (n_classes + 1)), stay).posteriors.argmax(axis=1)
        no_events = [n_classes, *([self.scorer.model.classes.index(self.background)] if self.background else [])]
        return np.where(np.isin(labels, no_events), _NOTHING, labels)


def detect(detector: Detector, rows: Manifest, segments: Regions, engine: Engine) -> Outcome[Iterator[Timeline]]:
    """The events of whole recordings. Of one that has ``segments``, only what lies in those is given."""
    model, warnings = detector.scorer.model, detector.scorer.threshold_warnings()
    if (
        not (detector.background or model.get_classifier().presence)
        and model.threshold(detector.scorer.criteria[0]) == -math.inf
    ):
        log.info("this model takes every sound for one of its classes; train it with --background, or calibrate it")

    def timelines() -> Iterator[Timeline]:
        for recording in follow(
            rows,
            audio_format_of(model.steps),
            detector.chunker,
            lambda _, chunk: detector.events_in(chunk),
            engine,
            warnings,
            measures=True,
        ):
            events = [event for found in recording.results for event in found]
            if (listed := segments.get(recording.row.id[0])) is not None:
                events = [part for event in events for part in event.within(listed)]
            joined = Tracks(detector.min_probability).add(events)
            yield Timeline(recording.row, joined, recording.seconds, recording.measurements)

    return Outcome(with_advice(timelines(), detector.scorer.model, warnings), warnings)
