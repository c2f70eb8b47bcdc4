"""Corrupt a recording's mel spectra. It stands in for corrupting the waveform, at a fraction of the cost."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array, Matrix, derive, lazy, part_of, slices
from acoustic_plda.features.augment import DECAY_SECONDS, EQUALISER_POINTS, TAIL_DB, Augmentation, Corruption
from acoustic_plda.features.mfcc import MelBands
from acoustic_plda.levels import Frames, Waveform, Waveforms

_TABLE_FRAMES = 4096  # of random numbers, which are drawn once and then read from a random place
_TAIL_DOUBLINGS = 5  # the reverberation reaches 2^5 frames
_NOISE_RIPPLE_DB = 4.0
_MIN_KEPT_SHARE = 0.05  # of a band's power, where the signal and the noise cancel
_LINE_LOW_HZ = (150, 400)  # the range of a telephone line's lower edge
_LINE_HIGH_HZ = (3200, 3700)  # that of its upper edge
_LINE_NYQUIST_HZ = 3900
_LINE_SNR_DB = 37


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

    def copies_of(self, original: Frames, names: Sequence[str], rate: int) -> list[Frames]:
        """A copy for each name, of a batch of one, whose samples are at ``rate`` Hz if it has them.

        A copy's randomness depends only on the seed and on its name.
        """
        (frames,) = original
        n_channels = frames.shape[1] // self.bands.coefficients

        def power_of_channel(channel: int, start: int, stop: int) -> Array:
            return self.bands.power(frames[start:stop][:, channel * self.bands.coefficients :])

        powers = [derive(len(frames), len(self.bands), partial(power_of_channel, own)) for own in range(n_channels)]
        return [self._copy(powers, original.samples, number, name, rate) for number, name in enumerate(names, 1)]

    def _copy(
        self, powers: Sequence[Matrix], samples: Sequence[Matrix] | None, number: int, name: str, rate: int
    ) -> Frames:
        """``powers`` has the (frames, bands) of each channel. ``number`` counts the copies from 1."""
        settings, n_frames = self.settings, len(powers[0])
        random = np.random.default_rng([settings.seed, zlib.crc32(name.encode())])
        start, length = 0, n_frames
        if settings.min_seconds and number % 2 == 0:
            shortest = min(n_frames, math.ceil(settings.min_seconds * self.bands.frames_per_second))
            length = round(shortest * (n_frames / shortest) ** random.uniform())
            start = int(random.integers(n_frames - length + 1))
        by_telephone = number > settings.copies - settings.telephone_copies
        cut = [part_of(power, slice(start, start + length)) for power in powers]
        corrupted = self._corrupted_cepstra(cut, random, by_telephone)
        if samples is None:
            return Frames.of([corrupted])
        (whole,) = samples
        kept = slice(len(whole) * start // n_frames, len(whole) * (start + length) // n_frames)
        return Frames.of(
            [corrupted], [_of_samples(part_of(whole, kept), Corruption(settings, name, by_telephone), rate)]
        )

    def _corrupted_cepstra(self, powers: Sequence[Matrix], random: np.random.Generator, by_telephone: bool) -> Matrix:
        n_frames = len(powers[0])
        spectrum = sum(powers[0][run][::4].sum(axis=0) for run in slices(n_frames, _TABLE_FRAMES))
        room = self._draw(random, np.asarray(spectrum) / math.ceil(n_frames / 4), by_telephone)

        def compute(start: int, stop: int) -> Array:
            first = max(start - 2**_TAIL_DOUBLINGS, 0)
            corrupted = [self._corrupt(power[first:stop], room, first)[start - first :] for power in powers]
            channels = [self.bands.cepstra(power) for power in corrupted]
            return channels[0] if len(channels) == 1 else np.hstack(channels)

        return derive(n_frames, len(powers) * self.bands.coefficients, compute)

    @cached_property
    def _interpolation(self) -> Array:
        """(equaliser points, bands), which joins the points by straight lines."""
        places, points = np.linspace(0, EQUALISER_POINTS - 1, len(self.bands)), np.arange(EQUALISER_POINTS)
        return np.maximum(1 - np.abs(places - points[:, None]), 0)

    def _curve(self, random: np.random.Generator, deviation_db: float) -> Array:
        """(bands,): smooth random power gains."""
        return 10 ** (random.normal(0, deviation_db / 10, EQUALISER_POINTS) @ self._interpolation)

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
        for doubling in range(_TAIL_DOUBLINGS):  # each pass doubles the length of the exponential tail
            lag = 2**doubling
            echoes[lag:] += np.float32(room.decay**lag) * echoes[:-lag]
        signal = power.copy()
        signal[1:] += echoes[:-1]
        signal *= room.gains
        rows = np.arange(len(power)) + (room.table_start + first_frame)
        total, beating = (table.take(rows % _TABLE_FRAMES, axis=0) for table in self._fluctuations)
        # In place: total = signal + noise, and then total + sqrt(signal x noise) x beating.
        total *= room.noise
        total += signal
        beating *= np.sqrt(signal, out=signal)
        beating *= np.sqrt(room.noise)
        beating += total
        total *= np.float32(_MIN_KEPT_SHARE)
        return np.maximum(beating, total, out=total)
