"""Corrupt a recording's mel spectra. It stands in for corrupting the waveform, at a fraction of the cost."""

import math
import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array, Matrix, derive, lazy, part_of, slices
from acoustic_plda.frontend.augment import DECAY_SECONDS, EQUALISER_POINTS, TAIL_DB, Augmentation, Corruption
from acoustic_plda.frontend.bands import MelBands
from acoustic_plda.levels import Frames, Waveform, Waveforms

_TABLE_FRAMES = 4096  # of random numbers, which are drawn once and then read from a random place
_TAIL_DOUBLINGS = 5  # the reverberation reaches 2^5 frames
_NOISE_RIPPLE_DB = 4.0
_MIN_KEPT_SHARE = 0.05  # of a band's power, where the signal and the noise cancel
_LINE_LOW_HZ, _LINE_HIGH_HZ = (150, 400), (3200, 3700)  # the ranges of a telephone line's edges
_LINE_NYQUIST_HZ, _LINE_SNR_DB = 3900, 37


@dataclass(frozen=True)
class SpectralAugmentation(Augmentation):
    """The last ``telephone_copies`` of the copies also pass through a telephone line.

    If ``min_seconds`` is given, every second copy is cut to a random length of at least that.
    """

    telephone_copies: int
    min_seconds: float | None


class _Room(NamedTuple):
    """One copy's corruption. ``gains`` and ``noise`` are powers, (bands,)."""

    gains: Array
    decay: float  # of the reverberation's power, from one frame to the next
    tail: float  # its power against the direct sound
    noise: Array
    table_start: int


def _of_samples(samples: Matrix, corruption: Corruption, rate: int) -> Matrix:
    """An encoder takes the waveform, so that is corrupted too, as it is read."""

    def compute(start: int, stop: int) -> Array:
        (corrupted,) = corruption.apply(Waveforms([Waveform(rate, 1, [samples[start:stop].T])]))
        return next(iter(corrupted.blocks)).T

    return lazy(len(samples), 1, compute)


@dataclass(frozen=True, eq=False)
class SpectralCorruption:
    settings: SpectralAugmentation
    bands: MelBands

    @cached_property
    def _fluctuations(self) -> tuple[Array, Array]:
        """How noise of unit power varies from frame to frame: its own power, and its beating with a signal."""
        random, shape = np.random.default_rng(self.settings.seed), (_TABLE_FRAMES, len(self.bands))
        n_independent_bins = np.maximum(0.75 * self.bands.width, 1)
        power = random.gamma(n_independent_bins, 1 / n_independent_bins, shape)
        beating = random.normal(0, np.sqrt(2 / n_independent_bins), shape)
        return power.astype(np.float32), beating.astype(np.float32)

    def copy_of(self, original: Frames, number: int, name: str, rate: int) -> Frames:
        """The copy with this ``number``, from 1, of a batch of one, whose samples are at ``rate`` Hz if it has them.

        Its randomness depends only on the seed and on its ``name``.
        """
        settings, (frames,) = self.settings, original
        random = np.random.default_rng([settings.seed, zlib.crc32(name.encode())])
        start, length = 0, len(frames)
        if settings.min_seconds and number % 2 == 0:
            shortest = min(len(frames), math.ceil(settings.min_seconds * self.bands.frames_per_second))
            length = round(shortest * (len(frames) / shortest) ** random.uniform())
            start = int(random.integers(len(frames) - length + 1))
        by_telephone = number > settings.copies - settings.telephone_copies
        corrupted = self._of_frames(part_of(frames, slice(start, start + length)), random, by_telephone)
        if original.samples is None:
            return Frames([corrupted])
        (samples,) = original.samples
        kept = slice(len(samples) * start // len(frames), len(samples) * (start + length) // len(frames))
        return Frames(
            [corrupted], [_of_samples(part_of(samples, kept), Corruption(settings, name, by_telephone), rate)]
        )

    def _of_frames(self, frames: Matrix, random: np.random.Generator, by_telephone: bool) -> Matrix:
        runs = slices(len(frames), _TABLE_FRAMES)
        spectrum = np.sum([self.bands.power(frames[run][::4]).sum(axis=0) for run in runs], axis=0)
        room = self._draw(random, spectrum / math.ceil(len(frames) / 4), by_telephone)

        def compute(start: int, stop: int) -> Array:
            first = max(start - 2**_TAIL_DOUBLINGS, 0)
            channels = np.hsplit(frames[first:stop], frames.shape[1] // self.bands.coefficients)
            corrupted = [self._corrupt(self.bands.power(own), room, first) for own in channels]
            return np.hstack([self.bands.cepstra(power[start - first :]) for power in corrupted])

        return derive(len(frames), frames.shape[1], compute)

    def _curve(self, random: np.random.Generator, deviation_db: float) -> Array:
        """(bands,): smooth random power gains."""
        places = np.linspace(0, EQUALISER_POINTS - 1, len(self.bands))
        gains_db = np.interp(places, np.arange(EQUALISER_POINTS), random.normal(0, deviation_db, EQUALISER_POINTS))
        return 10 ** (gains_db / 10)

    def _noise_under(self, spectrum: Array, density: Array, snr_db: float) -> Array:
        """(bands,): noise with the shape of this ``density``, so far under a recording of this mean ``spectrum``."""
        shape = density * self.bands.width
        signal_power = (spectrum / self.bands.emphasis).sum()
        return shape * self.bands.emphasis * (signal_power / shape.sum() * 10 ** (-snr_db / 10))

    def _draw(self, random: np.random.Generator, spectrum: Array, by_telephone: bool) -> _Room:
        settings, hz = self.settings, self.bands.hz
        gains = self._curve(random, settings.equaliser_db)
        colour = (hz + 50) ** random.uniform(-2, 0) * self._curve(random, _NOISE_RIPPLE_DB)  # from brown to white
        noise = self._noise_under(spectrum * gains, colour, random.uniform(settings.min_snr_db, settings.max_snr_db))
        if by_telephone:
            high_pass = 1 / (1 + (random.uniform(*_LINE_LOW_HZ) / hz) ** (2 * random.integers(2, 6)))
            line = high_pass / (1 + (hz / random.uniform(*_LINE_HIGH_HZ)) ** 20) * (hz < _LINE_NYQUIST_HZ)
            gains = gains * line
            noise = noise * line + self._noise_under(spectrum * gains, hz < _LINE_NYQUIST_HZ, _LINE_SNR_DB)
        return _Room(
            gains=gains.astype(np.float32),
            decay=1e-6 ** (1 / (random.uniform(*DECAY_SECONDS) * self.bands.frames_per_second)),
            tail=10 ** (random.uniform(*TAIL_DB) / 10),
            noise=noise.astype(np.float32),
            table_start=int(random.integers(_TABLE_FRAMES)),
        )

    def _corrupt(self, power: Array, room: _Room, first_frame: int) -> Array:
        """``power`` is (frames, bands), and starts at this frame of the recording."""
        echoes = power * np.float32(room.tail * (1 - room.decay))
        for lag in 2 ** np.arange(_TAIL_DOUBLINGS):  # each pass doubles the length of the exponential tail
            echoes[lag:] += np.float32(room.decay**lag) * echoes[:-lag]
        power[1:] += echoes[:-1]
        power *= room.gains
        rows = (room.table_start + first_frame + np.arange(len(power))) % _TABLE_FRAMES
        noise_power, beating = (table[rows] for table in self._fluctuations)
        total = power + room.noise * noise_power
        return np.maximum(total + np.sqrt(power) * np.sqrt(room.noise) * beating, np.float32(_MIN_KEPT_SHARE) * total)
