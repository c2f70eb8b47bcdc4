"""Find events in audio that arrives a block at a time: as detect would, or within a short latency."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.audio.chunks import Chunk, Chunker, check_finite
from acoustic_plda.audio.waveform import ChannelMix
from acoustic_plda.data.steps import audio_format_of
from acoustic_plda.errors import UsageError
from acoustic_plda.levels import Waveform, Waveforms
from acoustic_plda.system.model import Task
from acoustic_plda.tasks.detect import Detector
from acoustic_plda.tasks.live_speakers import LiveSpeakers
from acoustic_plda.tasks.recordings import front_end_for_recordings
from acoustic_plda.tasks.scorer import Scorer
from acoustic_plda.tasks.timeline import Event, Tracks

_LATENCY_RANGE = (0.5, 60.0)
# Shares of the latency: the new audio of a chunk, what is heard after that, and the pause that a turn waits out.
_OF_SOUNDS, _OF_VOICES = (0.5, 0.45, 0.0), (0.4, 0.25, 0.33)
_SEAM = 0.03
_HISTORY_IN_LATENCIES, _HISTORY_RANGE = 5, (4.0, 10.0)


class Listener:
    """Is fed one recording at ``rate`` Hz. ``events_in`` gives a chunk's, and is called for each in turn."""

    def __init__(
        self, scorer: Scorer, rate: int, chunker: Chunker, events_in: Callable[[Chunk], list[Event]], tracks: Tracks
    ) -> None:
        import soxr

        self.scorer, self._rate, self._chunker, self._events_in, self._tracks = scorer, rate, chunker, events_in, tracks
        self._format = audio_format_of(scorer.model.steps)
        self._n_channels = 2 if self._format.channels == "binaural" else 1
        self._resampler = None
        if rate != self._format.sample_rate:
            self._resampler = soxr.ResampleStream(rate, self._format.sample_rate, self._n_channels)

    @classmethod
    def of(cls, scorer: Scorer, rate: int, latency: float | None, **choices: Any) -> Self:
        """The ``choices`` are those of a Detector."""
        model, model_rate = scorer.model, front_end_for_recordings(scorer.model, scorer.name).sample_rate
        if latency is None:
            detector = Detector.of(scorer, **choices)
            return cls(
                scorer, rate, detector.decoder.chunker(model_rate), detector.events_in, Tracks(detector.min_probability)
            )
        if not _LATENCY_RANGE[0] <= latency <= _LATENCY_RANGE[1]:
            raise UsageError(
                f"the latency is {latency:g}; give from {_LATENCY_RANGE[0]:g} to {_LATENCY_RANGE[1]:g} seconds"
            )
        follows_voices = model.task is Task.SPEAKERS and bool(model.get_classifier().diagonal_spaces())
        core, ahead, pause = (share * latency for share in (_OF_VOICES if follows_voices else _OF_SOUNDS))
        history = float(np.clip(_HISTORY_IN_LATENCIES * latency, *_HISTORY_RANGE))
        if follows_voices:
            if any(choices.values()):
                raise UsageError(
                    "voices are followed by their turns; leave out the background, the window and the limits"
                )
            history = max(model.segmenter.seconds - core - ahead, 1) if model.segmenter else history
            events_in, tracks = LiveSpeakers(scorer).events_in, Tracks(max_pause=min(pause, 0.7), tells_beginnings=True)
        else:
            detector = Detector.of(scorer, **choices)
            history = max(history, detector.decoder.window)
            events_in = detector.events_in
            tracks = Tracks(detector.min_probability, seam=_SEAM * latency, tells_beginnings=True)
        return cls(scorer, rate, Chunker(model_rate, core, ahead, history_seconds=history), events_in, tracks)

    def chunks_of(self, block: Array) -> list[Chunk]:
        """Those that a block, (channels, samples), completes."""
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
        nothing = np.empty((0, self._n_channels), np.float32)
        held = self._resampler.resample_chunk(nothing, last=True) if self._resampler else nothing
        return [*self._chunker.feed(held.T), *self._chunker.finish()]

    def hear(self, chunks: list[Chunk]) -> list[Event]:
        """The events that are now complete, and any that have begun."""
        return [event for one in chunks for event in self._tracks.add(self._events_in(one), one.core.end)]

    def end(self) -> list[Event]:
        """Those that are still open."""
        return self._tracks.add([])
