"""Log mel filter banks as Kaldi's compute-fbank-feats gives them, without dither."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from acoustic_plda.arrays import Array

_WINDOW_SECONDS = 0.025
_SHIFT_SECONDS = 0.010
_PREEMPHASIS = 0.97
_LOW_HZ = 20


@lru_cache(maxsize=8)
def _mel_weights(sample_rate: int, fft_size: int, bands: int, high_hz: float) -> Array:
    """(bins, bands). Kaldi's triangles are straight on the mel scale, where librosa's are straight in Hz."""
    edges = np.linspace(np.log1p(_LOW_HZ / 700), np.log1p(high_hz / 700), bands + 2)
    bins = np.log1p(np.fft.rfftfreq(fft_size, 1 / sample_rate) / 700)
    return np.column_stack([np.interp(bins, edges[band : band + 3], [0, 1, 0]) for band in range(bands)])


@dataclass(frozen=True)
class Fbank:
    """``window`` is povey or hamming. A ``high_hz`` of 0 or less counts down from the Nyquist frequency.

    With ``snip_edges`` every frame lies within the signal; without, the signal is mirrored at its ends.
    With ``mean_norm``, each band loses its mean over time.
    """

    bands: int
    window: str
    high_hz: float
    snip_edges: bool
    mean_norm: bool

    def n_samples(self, n_frames: int, sample_rate: int) -> int:
        """A length that gives just so many frames."""
        size, shift = int(_WINDOW_SECONDS * sample_rate), int(_SHIFT_SECONDS * sample_rate)
        return (n_frames - 1) * shift + size if self.snip_edges else n_frames * shift

    def of(self, samples: Array, sample_rate: int) -> Array:
        """(frames, bands), in float32."""
        size, shift = int(_WINDOW_SECONDS * sample_rate), int(_SHIFT_SECONDS * sample_rate)
        if self.snip_edges:
            frames = sliding_window_view(samples, size)[::shift]
        else:  # frame t is centred on the sample (t + 1/2) shift
            mirrored = np.pad(samples, (size // 2 - shift // 2, size), "symmetric")
            frames = sliding_window_view(mirrored, size)[::shift][: (len(samples) + shift // 2) // shift]
        frames = frames - frames.mean(axis=1, keepdims=True, dtype=float)
        frames -= _PREEMPHASIS * np.hstack([frames[:, :1], frames[:, :-1]])
        frames *= np.hamming(size) if self.window == "hamming" else np.hanning(size) ** 0.85
        fft_size = 2 ** math.ceil(math.log2(size))
        spectrum = np.fft.rfft(frames, fft_size)
        high_hz = self.high_hz if self.high_hz > 0 else sample_rate / 2 + self.high_hz
        power = (spectrum.real**2 + spectrum.imag**2) @ _mel_weights(sample_rate, fft_size, self.bands, high_hz)
        features = np.log(np.maximum(power, np.finfo(np.float32).eps))
        if self.mean_norm:
            features -= features.mean(axis=0)
        return features.astype(np.float32)
