"""Mel-frequency cepstral coefficients (section V).

A frame depends on its own samples and the one before: there is no padding, dither or floor relative to the peak.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from acoustic_plda.arrays import Array, slices

LOG_FLOOR = 1e-8  # about the power that 16-bit rounding leaves in a band
_FRAMES_AT_ONCE = 160


def mel_bank(*, sample_rate: int, window: int, bands: int, low_hz: float, high_hz: float) -> Array:
    """Triangular filters of height 1 on the HTK mel scale, shape (bands, window // 2 + 1).

    Equal to ``librosa.filters.mel(htk=True, norm=None)``, whose import of numba would take longer than
    extracting an hour of audio.
    """
    edges = 700 * np.expm1(np.linspace(np.log1p(low_hz / 700), np.log1p(high_hz / 700), bands + 2))
    bins = np.fft.rfftfreq(window, 1 / sample_rate)
    return np.array([np.interp(bins, edges[band : band + 3], [0, 1, 0]) for band in range(bands)], np.float32)


def silence_level(bands: int) -> float:
    """The c0 under which a frame is digital silence, with every band at the floor."""
    return float((np.log(LOG_FLOOR) + 0.01) * np.sqrt(bands))


def dct_basis(size: int, count: int) -> Array:
    """The first ``count`` vectors of the orthonormal DCT-II, as columns."""
    basis = np.sqrt(2 / size) * np.cos(np.pi / size * np.outer(np.arange(size) + 0.5, np.arange(count)))
    basis[:, 0] /= np.sqrt(2)
    return basis.astype(np.float32)


@dataclass(frozen=True, eq=False)
class Mfcc:
    """The step from audio to frames. ``window`` and ``shift`` are in samples.

    With ``centred_frames``, it gives each segment one vector: that many frames around its middle, and its log duration.
    """

    sample_rate: int
    window: int
    shift: int
    coefficients: int
    preemphasis: float
    channels: str
    raw_rate: int | None
    bank: Array
    centred_frames: int

    name = "mfcc"

    @property
    def gives(self) -> str:
        return "vectors" if self.centred_frames else "frames"

    @cached_property
    def _matrices(self) -> tuple[Array, Array, Array]:
        hamming = 0.54 - 0.46 * np.cos(2 * np.pi * np.arange(self.window) / self.window)
        # Each row twice, so that one product also adds the squared real and imaginary parts.
        bank = np.repeat(self.bank.T, 2, axis=0) * np.float32(self.window)
        return hamming.astype(np.float32), bank, dct_basis(len(self.bank), self.coefficients)

    def batch(self, results: list[Any]) -> Any:
        """The segments' results as a batch of frames, or of vectors."""
        return np.concatenate(results) if self.centred_frames and results else results

    def count_frames(self, samples: int) -> int:
        return max(0, (samples - self.window) // self.shift + 1)

    def cepstra(self, emphasised: Array) -> Array:
        """(frames, coefficients) of a contiguous float32 signal, after pre-emphasis."""
        hamming, bank, dct = self._matrices
        count = self.count_frames(len(emphasised))
        frames = as_strided(emphasised, (count, self.window), (4 * self.shift, 4))
        power = np.empty((count, bank.shape[1]), np.float32)
        for rows in slices(count, _FRAMES_AT_ONCE):
            # Only with a norm does NumPy keep the FFT in float32; the bank undoes the scaling.
            spectrum = np.fft.rfft(frames[rows] * hamming, norm="ortho").view(np.float32)
            np.matmul(np.square(spectrum, out=spectrum), bank, out=power[rows])
        return np.log(np.maximum(power, LOG_FLOOR, out=power), out=power) @ dct


class MfccStream:
    """The MFCCs of one signal that arrives in blocks."""

    def __init__(self, mfcc: Mfcc) -> None:
        self._mfcc = mfcc
        self._previous = np.float32(0)
        self._rest = np.empty(0, np.float32)

    def feed(self, samples: Array) -> Array:
        """The frames that these samples complete."""
        factor = np.float32(self._mfcc.preemphasis)
        signal = np.empty(len(self._rest) + len(samples), np.float32)
        signal[: len(self._rest)] = self._rest
        fresh = signal[len(self._rest) :]
        fresh[0] = -factor * self._previous
        np.multiply(samples[:-1], -factor, out=fresh[1:])
        fresh += samples
        frames = self._mfcc.cepstra(signal)
        self._previous, self._rest = samples[-1], signal[len(frames) * self._mfcc.shift :].copy()
        return frames
