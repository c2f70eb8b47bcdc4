"""Find events in audio that arrives a block at a time: as detect would, or within a short latency."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.audio.chunks import Chunk, Chunker, check_finite
from acoustic_plda.audio.waveform import ChannelMix
from acoustic_plda.data.steps import audio_format_of
from acoustic_plda.errors import UsageError
from acoustic_plda.levels import Waveform, Waveforms
from acoustic_plda.system.model import Task
from acoustic_plda.tasks.detect import Detector
from acoustic_plda.tasks.diarisation.live import LiveSpeakers
from acoustic_plda.tasks.recordings import front_end_for_recordings
from acoustic_plda.tasks.scorer import Scorer
from acoustic_plda.tasks.timeline import Event, Tracks
from acoustic_plda.tasks.turns import MAX_PAUSE_SECONDS

_LATENCY_RANGE = (0.5, 60.0)
_SEAM_SHARE = 0.03  # of the latency, by which two chunks may disagree on an edge
_HISTORY_IN_LATENCIES = 5
_HISTORY_RANGE = (4.0, 10.0)  # seconds


class _Shares(NamedTuple):
    """How a latency is spent: on a chunk's new audio, on what is heard after it, and on waiting out a pause."""

    core: float
    lookahead: float
    pause: float


_SHARES_FOR_SOUNDS = _Shares(core=0.5, lookahead=0.45, pause=0.0)
_SHARES_FOR_VOICES = _Shares(core=0.4, lookahead=0.25, pause=0.33)


class Listener:
    """Is fed one recording at ``rate`` Hz. ``events_in`` gives a chunk's, and is called for each in turn."""

    def __init__(
        self, scorer: Scorer, rate: int, chunker: Chunker, events_in: Callable[[Chunk], list[Event]], tracks: Tracks
    ) -> None:
        import soxr

        self.scorer = scorer
        self._rate = rate
        self._chunker = chunker
        self._events_in = events_in
        self._tracks = tracks
        self._format = audio_format_of(scorer.model.steps)
        self._n_channels = 2 if self._format.channels == "binaural" else 1
        self._resampler = None
        if rate != self._format.sample_rate:
            self._resampler = soxr.ResampleStream(rate, self._format.sample_rate, self._n_channels)

    @classmethod
    def of(cls, scorer: Scorer, rate: int, latency: float | None, **choices: Any) -> Self:
        """Make a listener that reports within the ``latency``, or without one as detect does.

        The ``choices`` are those of a Detector.
        """
        model = scorer.model
        model_rate = front_end_for_recordings(model, scorer.name).sample_rate
        if latency is None:
            detector = Detector.of(scorer, **choices)
            chunker = detector.decoder.chunker(model_rate)
            return cls(scorer, rate, chunker, detector.events_in, Tracks(detector.min_probabilities))
        shortest, longest = _LATENCY_RANGE
        if not shortest <= latency <= longest:
            raise UsageError(f"the latency is {latency:g}; give from {shortest:g} to {longest:g} seconds")

        follows_voices = model.task is Task.SPEAKERS and bool(model.get_classifier().diagonal_spaces())
        shares = _SHARES_FOR_VOICES if follows_voices else _SHARES_FOR_SOUNDS
        core = shares.core * latency
        lookahead = shares.lookahead * latency
        history = float(np.clip(_HISTORY_IN_LATENCIES * latency, *_HISTORY_RANGE))
        if follows_voices:
            if any(choices.values()):
                raise UsageError(
                    "voices are followed by their turns; leave out the background, the window and the limits"
                )
            if model.segmenter:  # a chunk is then just what it hears at once
                history = max(model.segmenter.seconds - core - lookahead, 1)
            events_in = LiveSpeakers(scorer).events_in
            tracks = Tracks(max_pause=min(shares.pause * latency, MAX_PAUSE_SECONDS), tells_beginnings=True)
        else:
            detector = Detector.of(scorer, **choices)
            history = max(history, detector.decoder.window)
            events_in = detector.events_in
            tracks = Tracks(detector.min_probabilities, seam=_SEAM_SHARE * latency, tells_beginnings=True)
        return cls(scorer, rate, Chunker(model_rate, core, lookahead, history_seconds=history), events_in, tracks)

    def chunks_of(self, block: Array) -> list[Chunk]:
        """Take a block of (channels, samples), and give the chunks that it completes."""
        if len(block) > 1 and self._format.channels == "each":
            raise UsageError("this model hears each channel alone; give each its own stream")
        check_finite(block)  # before the resampler holds any of it
        (mixed,) = ChannelMix(self._format.channels).apply(Waveforms([Waveform(self._rate, len(block), [block])]))
        chunks: list[Chunk] = []
        for part in mixed.blocks:
            if self._resampler:
                part = self._resampler.resample_chunk(np.ascontiguousarray(part.T)).T
            chunks += self._chunker.feed(part)
        return chunks

    def last_chunks(self) -> list[Chunk]:
        """Give the chunks of whatever audio is left when the input ends."""
        nothing = np.empty((0, self._n_channels), np.float32)
        held = self._resampler.resample_chunk(nothing, last=True) if self._resampler else nothing
        return [*self._chunker.feed(held.T), *self._chunker.finish()]

    def hear(self, chunks: list[Chunk]) -> list[Event]:
        """Find the events in some chunks, and give those that are now complete, and any that have begun."""
        return [event for chunk in chunks for event in self._tracks.add(self._events_in(chunk), chunk.core.end)]

    def end(self) -> list[Event]:
        """End the events that are still open, and give them."""
        return self._tracks.add([])
