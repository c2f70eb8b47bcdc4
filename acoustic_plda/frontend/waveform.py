"""The waveform steps that bring a decoded file to the channels and the rate that a chain takes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.errors import AudioError
from acoustic_plda.levels import Level, Waveform, Waveforms

_MID_AND_SIDE = np.array([[0.5, 0.5], [0.5, -0.5]], np.float32)


@dataclass(frozen=True)
class ChannelMix:
    """The ``policy`` is ``mix`` for the mean of the channels, ``first``, or ``binaural`` for their mid and side."""

    policy: str

    name = "channels"
    takes = gives = Level.WAVEFORM

    def apply(self, batch: Waveforms) -> Waveforms:
        return Waveforms([self._mix(waveform) for waveform in batch])

    def _mix(self, waveform: Waveform) -> Waveform:
        if self.policy == "binaural":
            if waveform.n_channels != 2:
                raise AudioError(f"wrong channels: the model is binaural, and the file has {waveform.n_channels}")
            return _weighted(waveform, _MID_AND_SIDE)
        if self.policy == "first" or waveform.n_channels == 1:
            return Waveform(waveform.rate, 1, (block[:1] for block in waveform.blocks))
        return _weighted(waveform, np.full((1, waveform.n_channels), 1 / waveform.n_channels, np.float32))


def _weighted(waveform: Waveform, weights: Array) -> Waveform:
    """``weights`` is (channels out, channels in)."""

    def mix(block: Array) -> Array:
        with np.errstate(invalid="ignore", over="ignore"):  # such samples are reported for each segment
            return weights @ block

    return Waveform(waveform.rate, len(weights), map(mix, waveform.blocks))


@dataclass(frozen=True)
class Resampling:
    rate: int

    name = "resample"
    takes = gives = Level.WAVEFORM

    def apply(self, batch: Waveforms) -> Waveforms:
        return Waveforms([Waveform(self.rate, waveform.n_channels, self._blocks(waveform)) for waveform in batch])

    def _blocks(self, waveform: Waveform) -> Iterator[Array]:
        if waveform.rate == self.rate:
            yield from waveform.blocks
            return
        import soxr

        stream = soxr.ResampleStream(waveform.rate, self.rate, waveform.n_channels)
        for block in waveform.blocks:
            yield stream.resample_chunk(np.ascontiguousarray(block.T)).T
        yield stream.resample_chunk(np.empty((0, waveform.n_channels), np.float32), last=True).T


@dataclass(frozen=True)
class AudioFormat:
    """The audio that a chain takes: its ``sample_rate``, and the policy of ChannelMix for its ``channels``.

    With a ``raw_rate``, a file that has no header is read as 16-bit PCM at that rate.
    """

    sample_rate: int
    channels: str = "mix"
    raw_rate: int | None = None

    def conform(self, waveform: Waveform) -> Waveform:
        mixed = ChannelMix(self.channels).apply(Waveforms([waveform]))
        (resampled,) = Resampling(self.sample_rate).apply(mixed)
        return resampled
