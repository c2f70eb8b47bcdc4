"""Find events of a model's classes in recordings, one chunk at a time."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from acoustic_plda.audio.chunks import Chunk
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.data.audio import ChunkFrames
from acoustic_plda.data.recordings import follow
from acoustic_plda.data.steps import audio_format_of
from acoustic_plda.errors import Outcome, UsageError, some, suggest
from acoustic_plda.models.engine import Engine
from acoustic_plda.models.pretrained_tagger import PretrainedTagger
from acoustic_plda.system.model import Model
from acoustic_plda.tasks.decoders import DECODERS
from acoustic_plda.tasks.decoders.decoder import Decoder
from acoustic_plda.tasks.decoders.edges import with_bands
from acoustic_plda.tasks.probability_limits import GivenLimits, ProbabilityLimits
from acoustic_plda.tasks.recordings import Regions, front_end_for_recordings
from acoustic_plda.tasks.scorer import Scorer
from acoustic_plda.tasks.timeline import Event, Timeline, Tracks, with_advice

log = logging.getLogger(__name__)


def _classes_without_probabilities(model: Model, limit_of: dict[str, float]) -> list[str]:
    """List the classes of a pretrained tagger that have a limit, but which no verdicts have calibrated."""
    if not isinstance(model.classifier, PretrainedTagger):
        return []
    pairs = zip(model.classes, model.classifier.is_calibrated, strict=True)
    return [name for name, is_calibrated in pairs if limit_of[name] and not is_calibrated]


@dataclass(frozen=True)
class Detector:
    """A model's ``decoder``, and ``limits`` on the probability. With ``finds_bands``, events get frequencies."""

    decoder: Decoder
    limits: ProbabilityLimits
    finds_bands: bool = False

    @classmethod
    def of(
        cls,
        scorer: Scorer,
        *,
        background: str | None = None,
        window: float | None = None,
        hop: float | None = None,
        min_probability: GivenLimits | ProbabilityLimits = 0.0,
    ) -> Self:
        """Check the user's choices, and take the model's own for the rest. Raises UsageError."""
        model = scorer.model
        front_end_for_recordings(model, scorer.name)
        scorer.require_classes()
        if background and background not in model.classes:
            raise UsageError(f"{scorer.name} has no class {background!r}; {suggest(background, model.classes)}")
        limits = ProbabilityLimits.of(min_probability)
        limit_of = limits.for_classes(model.classes, scorer.name)  # which refuses a name that is no class
        if limits.are_set and not scorer.has_probabilities:
            raise UsageError(f"{scorer.name} gives no probabilities to set a limit on; run 'aplda calibrate' first")
        if uncalibrated := _classes_without_probabilities(model, limit_of):
            raise UsageError(
                f"{scorer.name} gives no probabilities of {some(uncalibrated, 3)} to set a limit on; name the classes "
                "that have them, as in --min-probability Dog=0.8, or keep to those with --only"
            )
        background = model.background if background is None else background
        return cls(DECODERS[model.decoding].of(scorer, background, window, hop), limits)

    @property
    def scorer(self) -> Scorer:
        return self.decoder.scorer

    @property
    def min_probabilities(self) -> dict[str, float]:
        return self.limits.for_classes(self.scorer.model.classes, self.scorer.name)

    def events_in(self, chunk: Chunk) -> list[Event]:
        """Find the events in a chunk's core, in order. One that crosses an end of the core is cut there."""
        model = self.scorer.model
        frames = ChunkFrames(model.steps, chunk)
        threshold = model.threshold(self.scorer.criteria[0])
        events = [
            event
            for event in self.decoder.events_in(frames)
            if event.predicted != self.decoder.background and not event.score < threshold  # a score may be NaN
        ]
        if self.finds_bands:
            events = with_bands(frames, events)
        return [part for event in sorted(events) for part in event.within([chunk.core])]


def detect(detector: Detector, rows: Manifest, segments: Regions, engine: Engine) -> Outcome[Iterator[Timeline]]:
    """Find the events of whole recordings. Of one that has ``segments``, only what lies in those is given."""
    model = detector.scorer.model
    warnings = detector.scorer.threshold_warnings()
    min_probabilities = detector.min_probabilities
    if not (detector.decoder.background or detector.scorer.can_reject):
        log.info("this model takes every sound for one of its classes; train it with --background, or calibrate it")

    def timelines() -> Iterator[Timeline]:
        for recording in follow(
            rows,
            audio_format_of(model.steps),
            detector.decoder.chunker,
            lambda _, chunk: detector.events_in(chunk),
            engine,
            warnings,
            measures=True,
        ):
            events = [event for of_chunk in recording.results for event in of_chunk]
            if (listed := segments.get(recording.row.id[0])) is not None:
                events = [part for event in events for part in event.within(listed)]
            joined = Tracks(min_probabilities).add(events)
            yield Timeline(recording.row, joined, recording.seconds, recording.measurements)

    return Outcome(with_advice(timelines(), model, warnings), warnings)
