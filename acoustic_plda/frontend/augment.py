"""Corrupt training audio as another room and microphone might."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from acoustic_plda.arrays import Array

_EQUALISER_POINTS = 8
_DECAY_SECONDS = (0.05, 0.5)  # to -60 dB
_TAIL_DB = (-25, -3)  # against the direct sound


def _fast_length(least: int) -> int:
    return min(base << (-(-least // base) - 1).bit_length() for base in (2, 3, 5, 9, 15, 25))


@dataclass(frozen=True)
class Augmentation:
    """Random equalisation, a synthetic reverberation tail and coloured noise, for each of ``copies``."""

    copies: int
    equaliser_db: float
    min_snr_db: float
    max_snr_db: float
    seed: int

    def corrupter(self, name: str, rate: int) -> Callable[[Array], Array]:
        """For one copy's blocks of (signals, samples). Its randomness depends only on the seed and ``name``."""
        random = np.random.default_rng([self.seed, zlib.crc32(name.encode())])
        gains = random.normal(0, self.equaliser_db, _EQUALISER_POINTS)
        decay, tail_db = random.uniform(*_DECAY_SECONDS), random.uniform(*_TAIL_DB)
        snr_db, colour = random.uniform(self.min_snr_db, self.max_snr_db), random.uniform(0, 1)
        tail_seed = random.integers(2**32)

        def corrupt(signals: Array) -> Array:
            taps = round(decay * rate)
            size = _fast_length(signals.shape[1] + taps)
            response = np.random.default_rng(tail_seed).normal(size=taps) * 10 ** np.linspace(0, -3, taps)
            response *= 10 ** (tail_db / 20) / np.linalg.norm(response)
            response[0] = 1
            hz = np.fft.rfftfreq(size, 1 / rate).astype(np.float32)
            knots = 700 * np.expm1(np.linspace(0, np.log1p(rate / 1400), len(gains)))
            spectrum = np.fft.rfft(signals, size, norm="ortho")
            spectrum *= np.fft.rfft(response.astype(np.float32), size, norm="ortho")
            spectrum *= np.interp(hz, knots, np.sqrt(size) * 10 ** (gains / 20)).astype(np.float32)
            noise = (random.random((len(signals), 2 * len(hz)), np.float32) - 0.5).view(np.complex64)
            noise *= (hz + 50) ** np.float32(-colour)
            level = np.linalg.norm(spectrum[0]) / np.linalg.norm(noise[0]) * np.sqrt(size / signals.shape[1])
            spectrum += noise * np.float32(level * 10 ** (-snr_db / 20))
            return np.fft.irfft(spectrum, size, norm="ortho")[:, : signals.shape[1]]

        return corrupt
