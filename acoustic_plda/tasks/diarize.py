"""Who spoke when: embed windows of speech, cluster them, name the clusters, and make turns."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from acoustic_plda.audio.chunks import Chunker
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.data.recordings import CORE_SECONDS, MARGIN_SECONDS, follow
from acoustic_plda.data.steps import audio_format_of
from acoustic_plda.errors import Outcome, counted, some
from acoustic_plda.models.engine import Engine
from acoustic_plda.spans import Span
from acoustic_plda.system.class_space import ClassSpace
from acoustic_plda.tasks.naming import Roster
from acoustic_plda.tasks.recordings import Regions
from acoustic_plda.tasks.scorer import Scorer
from acoustic_plda.tasks.speakers import SpeakerCount, find_speakers
from acoustic_plda.tasks.speech_windows import EmbeddedWindows, windows_of_speech
from acoustic_plda.tasks.timeline import Event, Timeline, Tracks, usual_warnings, with_advice
from acoustic_plda.tasks.turns import turns_of


@dataclass(frozen=True)
class Diariser:
    scorer: Scorer
    count: SpeakerCount

    def __post_init__(self) -> None:
        ClassSpace.of(self.scorer.model, self.scorer.name)  # so that a model without one is refused at once

    def chunker(self, rate: int) -> Chunker:
        segmenter = self.scorer.model.segmenter
        return Chunker(rate, CORE_SECONDS, segmenter.seconds / 2 if segmenter else MARGIN_SECONDS)

    def turns(
        self, embedded: EmbeddedWindows, speech: Sequence[Span] | None, roster: Roster, recording: str
    ) -> list[Event]:
        """For all the windows of a recording. They keep to any regions of ``speech`` that are given.

        They have no probability, since nothing has calibrated one.
        """
        windows, vectors, warnings = embedded
        if not windows:
            return []
        labels, scores = find_speakers(self.scorer, vectors, windows, self.count, partial(roster.identify, embedded))
        names, events = roster.names(embedded, labels, recording), []
        for start, end, label, own in turns_of(windows, labels, bridges_pauses=speech is None):
            warning = usual_warnings([warnings[index] for index in own])
            event = Event(start, end, names[label], float(np.mean(scores[own])), math.nan, warning)
            events += [event] if speech is None else event.within(speech)
        return Tracks().add(event for event in events if event.end > event.start)


def diarize(
    diariser: Diariser, rows: Manifest, speech: Regions, roster: Roster, engine: Engine
) -> Outcome[Iterator[Timeline]]:
    """The turns of whole recordings. In one that has no regions of ``speech``, they are found."""
    model, warnings = diariser.scorer.model, list[str]()
    audio_format = audio_format_of(model.steps)
    if audio_format.channels == "mix":  # they are mixed later, unless each has its own talker
        audio_format = replace(audio_format, channels="all")

    def timelines() -> Iterator[Timeline]:
        silent = []
        for recording in follow(
            rows,
            audio_format,
            diariser.chunker,
            lambda name, chunk: windows_of_speech(model, chunk, speech.get(name)),
            engine,
            warnings,
            measures=True,
        ):
            name = recording.row.id[0]
            embedded = EmbeddedWindows.join(recording.results)
            recording.results.clear()  # or hours of vectors would be held twice
            turns = diariser.turns(embedded, speech.get(name), roster, name)
            if recording.row.ok[0] and not turns:
                silent.append(name)
            yield Timeline(recording.row, turns, recording.seconds, recording.measurements)
        if silent:
            warnings.append(f"no speech was found in {counted(len(silent), 'recordings')}: {some(silent, 3)}")

    return Outcome(with_advice(timelines(), diariser.scorer.model, warnings), warnings)
