"""The waveform steps that bring a decoded file to the channels and the rate that a chain takes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from acoustic_plda.arrays import Array, subsample
from acoustic_plda.errors import AudioError
from acoustic_plda.levels import Level, Waveform, Waveforms

# What a row may ask for in place of a channel's index: the chain's policy, or a "1" that may count from 0 or from 1.
ANY_CHANNEL = -1
FIRST_OR_SECOND = -2

# Below these correlations, a channel is taken to be wired in reverse. True binaural audio may go some way below zero.
_REVERSED = -0.5
_REVERSED_BINAURAL = -0.9
_SAMPLES_FOR_POLARITY = 2**14
_MID_AND_SIDE = np.array([[0.5, 0.5], [0.5, -0.5]], np.float32)


@dataclass(frozen=True)
class ChannelMix:
    """The ``policy`` is ``mix`` for the mean of the channels, ``first``, ``right``, or ``binaural`` for mid and side.

    Under ``each``, rows name their channels, and ``all`` keeps them. A ``channel`` that is named, counting from 0,
    overrides the policy.
    """

    policy: str
    channel: int = ANY_CHANNEL

    name = "channels"
    takes = gives = Level.WAVEFORM

    @property
    def only_channel(self) -> int:
        """The one channel that is heard, or ANY_CHANNEL if all are."""
        return {"first": 0, "right": 1}.get(self.policy, ANY_CHANNEL) if self.channel == ANY_CHANNEL else self.channel

    def apply(self, batch: Waveforms) -> Waveforms:
        return Waveforms([self._mix(waveform) for waveform in batch])

    def _mix(self, waveform: Waveform) -> Waveform:
        n_channels = waveform.n_channels
        if self.policy == "binaural":
            if n_channels != 2:
                raise AudioError(f"wrong channels: the model is binaural, and the file has {n_channels}")
            if self.channel != ANY_CHANNEL:
                raise AudioError("wrong channels: the model is binaural, and the list asks for one channel")
            return _weighted(waveform, _MID_AND_SIDE, _REVERSED_BINAURAL)
        if n_channels == 1:  # whatever its row says, as for one side of a call that has been saved alone
            return waveform
        channel = self.only_channel
        if channel == ANY_CHANNEL and self.policy == "all":
            return waveform
        if channel == ANY_CHANNEL:
            return _weighted(waveform, np.full((1, n_channels), 1 / n_channels, np.float32), _REVERSED)
        if channel == FIRST_OR_SECOND:
            raise AudioError("wrong channels: channel 1 may be the first or the second; write A or B in the list")
        if channel >= n_channels:
            raise AudioError(f"wrong channels: the list asks for channel {channel + 1} of {n_channels}")
        return Waveform(waveform.rate, 1, (block[channel : channel + 1] for block in waveform.blocks))


def _polarities(block: Array, reversed_below: float) -> Array:
    """(channels,): -1 for one that would cancel the others, being nearly the negative of the first loud one; else 1."""
    sample = block[:, subsample(block.shape[1], _SAMPLES_FOR_POLARITY)].astype(float)
    sample -= sample.mean(axis=1, keepdims=True)
    deviations = np.sqrt(np.vecdot(sample, sample))
    reference = np.argmax(deviations >= deviations.max() / 2)
    is_reversed = sample @ sample[reference] < reversed_below * deviations * deviations[reference]
    return np.where(is_reversed, -1, 1).astype(np.float32)


def _weighted(waveform: Waveform, weights: Array, reversed_below: float) -> Waveform:
    """``weights`` is (channels out, channels in)."""

    def mix(block: Array) -> Array:
        with np.errstate(invalid="ignore", over="ignore"):  # such samples are reported for each segment
            return (weights * _polarities(block, reversed_below)) @ block

    return Waveform(waveform.rate, len(weights), (mix(block) for block in waveform.blocks if block.size))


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

    def conform(self, waveform: Waveform, channel: int = ANY_CHANNEL) -> Waveform:
        mixed = ChannelMix(self.channels, channel).apply(Waveforms([waveform]))
        (resampled,) = Resampling(self.sample_rate).apply(mixed)
        return resampled
