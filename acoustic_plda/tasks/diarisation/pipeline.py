"""Who spoke when: segment, embed, cluster, reconstruct and name."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from acoustic_plda.arrays import Array
from acoustic_plda.audio.chunks import Chunk, Chunker
from acoustic_plda.audio.waveform import AudioFormat
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.data.recordings import CORE_SECONDS, MARGIN_SECONDS, Followed, follow
from acoustic_plda.data.steps import audio_format_of
from acoustic_plda.errors import Outcome, counted, some
from acoustic_plda.models.engine import Engine
from acoustic_plda.spans import Span
from acoustic_plda.system.class_space import ClassSpace
from acoustic_plda.tasks.diarisation.clustering import SpeakerCount, cluster_windows
from acoustic_plda.tasks.diarisation.embedding import EmbeddedWindows, embed_windows
from acoustic_plda.tasks.diarisation.naming import Roster
from acoustic_plda.tasks.diarisation.segmentation import find_windows
from acoustic_plda.tasks.recordings import Regions
from acoustic_plda.tasks.scorer import Scorer
from acoustic_plda.tasks.timeline import Event, Timeline, Tracks, usual_warnings, with_advice
from acoustic_plda.tasks.turns import Turn, turns_of


@dataclass(frozen=True)
class Diariser:
    """A model that can compare voices, and the ``count`` of speakers that each recording may have."""

    scorer: Scorer
    count: SpeakerCount

    def __post_init__(self) -> None:
        ClassSpace.of(self.scorer.model, self.scorer.name)  # so that a model without one is refused at once

    @property
    def audio_format(self) -> AudioFormat:
        """That of the model, but with the channels unmixed, since each may have a talker of its own."""
        audio_format = audio_format_of(self.scorer.model.steps)
        return replace(audio_format, channels="all") if audio_format.channels == "mix" else audio_format

    def chunker(self, rate: int) -> Chunker:
        """Make what cuts a recording into chunks, with margins that hold the ends of the segmenter's windows."""
        segmenter = self.scorer.model.segmenter
        return Chunker(rate, CORE_SECONDS, segmenter.seconds / 2 if segmenter else MARGIN_SECONDS)


def diarize(
    diariser: Diariser,
    rows: Manifest,
    speech: Regions,
    roster: Roster,
    engine: Engine,
    *,
    given: Mapping[str, EmbeddedWindows] | None = None,
) -> Outcome[Iterator[Timeline]]:
    """Find the turns in whole recordings. One that has regions of ``speech`` keeps to those.

    If another tool's embedded windows are ``given`` for each id, no audio is read.
    """
    scorer = diariser.scorer
    warnings: list[str] = []

    def embed_chunk(name: str, chunk: Chunk) -> EmbeddedWindows:
        # 1. Segment: find the speech, and cut it into windows of one voice each.
        found = find_windows(scorer.model, chunk, speech.get(name))
        # 2. Embed each window.
        return embed_windows(scorer.model, found)

    def timeline_of(recording: Followed[EmbeddedWindows]) -> Timeline:
        name = recording.row.id[0]
        embedded = EmbeddedWindows.join(recording.results)  # the windows of all its chunks
        recording.results.clear()  # or hours of vectors would be held twice
        # 3. Cluster: give each window a speaker. Two enrolled people are never merged.
        speakers, scores = cluster_windows(scorer, embedded, diariser.count, partial(roster.identify, embedded))
        # 4. Reconstruct: join each speaker's windows into turns.
        turns = turns_of(embedded.windows, speakers, bridges_pauses=name not in speech)
        # 5. Name each speaker: after an enrolled or a linked person, or else by number.
        names = roster.names(embedded, speakers, name)
        events = [event_of(turn, names[turn.speaker], scores, embedded.warnings) for turn in turns]
        return Timeline(recording.row, _within(events, speech.get(name)), recording.seconds, recording.measurements)

    if given:
        recordings = (Followed(rows[row : row + 1], 0.0, None, [given[name]]) for row, name in enumerate(rows.id))
        timelines = map(timeline_of, recordings)
    else:
        followed = follow(rows, diariser.audio_format, diariser.chunker, embed_chunk, engine, warnings, measures=True)
        timelines = map(timeline_of, followed)
    return Outcome(with_advice(_noting_silence(timelines, warnings), scorer.model, warnings), warnings)


def event_of(turn: Turn, name: str, scores: Array, warnings: Sequence[str]) -> Event:
    """Describe a turn by the ``scores`` and ``warnings`` of its windows. Nothing has calibrated a probability."""
    warning = usual_warnings([warnings[window] for window in turn.windows])
    return Event(turn.start, turn.end, name, float(scores[turn.windows].mean()), math.nan, warning)


def _within(events: list[Event], speech: Sequence[Span] | None) -> list[Event]:
    """Cut the events to the regions of speech, if any are given, and round their times."""
    if speech is not None:
        events = [part for event in events for part in event.within(speech)]
    return Tracks().add(event for event in events if event.end > event.start)


def _noting_silence(timelines: Iterator[Timeline], warnings: list[str]) -> Iterator[Timeline]:
    """Pass the timelines on, and at the end add a warning that names the recordings without a turn."""
    silent = []
    for timeline in timelines:
        if timeline.row.ok[0] and not timeline.events:
            silent.append(timeline.row.id[0])
        yield timeline
    if silent:
        warnings.append(f"no speech was found in {counted(len(silent), 'recordings')}: {some(silent, 3)}")
