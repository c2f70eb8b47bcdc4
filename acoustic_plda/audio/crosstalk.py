"""Tell whether a recording's channels each hold their own talkers, as those of a call or of clip-on microphones do."""

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.audio.chunks import Chunk
from acoustic_plda.audio.waveform import ChannelMix
from acoustic_plda.levels import Waveform, Waveforms

_FRAME_SECONDS = 0.02
_ECHO_FRAMES = 15  # for which a sound lingers in another microphone
_LOUD_PERCENTILE = 99
_LOUD_RANGE_DB = 12
_CROSSTALK_PERCENTILE = 20  # of a channel's loud frames; in the others, the second talker may speak too
_MIN_ISOLATION_DB = 20  # there and back; a pair of microphones in a room has under 10
_ABOVE_CROSSTALK_DB = 6


def _crosstalk(levels: Array) -> Array:
    """(from, to): how much of each channel's sound reaches each other, in dB, from (channels, frames)."""
    is_loud = levels > np.percentile(levels, _LOUD_PERCENTILE, axis=1, keepdims=True) - _LOUD_RANGE_DB
    by_source = zip(levels, is_loud, strict=True)
    return np.array([np.percentile((levels - own)[:, loud], _CROSSTALK_PERCENTILE, axis=1) for own, loud in by_source])


def separated(chunk: Chunk) -> list[Chunk]:
    """One for each channel, muted where it holds only crosstalk; or just their mix, unless they differ that much."""
    from scipy.ndimage import maximum_filter1d, uniform_filter1d

    size, (n_channels, n_samples) = round(_FRAME_SECONDS * chunk.rate), chunk.samples.shape
    if n_channels > 1 and n_samples >= size:
        frames = chunk.samples[:, : n_samples // size * size].reshape(n_channels, -1, size)
        levels = 10 * np.log10(frames.var(axis=2, dtype=float) + 1e-12)
        crosstalk, lingering = _crosstalk(levels), maximum_filter1d(levels, _ECHO_FRAMES, axis=1)
        is_isolated = crosstalk + crosstalk.T < -_MIN_ISOLATION_DB
        if is_isolated.any():
            leaked = (lingering[:, None] + np.where(is_isolated, crosstalk, -np.inf)[:, :, None]).max(axis=0)
            gains = uniform_filter1d((lingering > leaked + _ABOVE_CROSSTALK_DB).astype(np.float32), 3, axis=1)
            own = chunk.samples * gains.take(np.arange(n_samples) // size, axis=1, mode="clip")
            return [chunk._replace(samples=own[[channel]]) for channel in range(n_channels)]
    (mixed,) = ChannelMix("mix").apply(Waveforms([Waveform(chunk.rate, n_channels, [chunk.samples])]))
    return [chunk._replace(samples=np.hstack(list(mixed.blocks)))]
