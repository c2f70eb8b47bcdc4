"""Describe each short step of a recording by what surrounds it, at several time scales.

All is measured above each band's floor, so that a steady background and the recorder's own colour drop out.
"""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from acoustic_plda.arrays import Array, part_of, slices, subsample
from acoustic_plda.features.mfcc import LOG_FLOOR, MelBands
from acoustic_plda.features.pooled import Pooled
from acoustic_plda.levels import Frames, Level
from acoustic_plda.spans import Span, windows_in

if TYPE_CHECKING:
    from acoustic_plda.features.networks.encoder import Encoder
    from acoustic_plda.features.networks.network import Network

FLOOR_PERCENTILE = 20
_FRAMES_FOR_FLOOR = 1000
_MAX_STEPS_AT_ONCE = 2**13
_STEPS_PER_CHUNK = 4096
_MAX_CHUNK_SECONDS = 30.0
_NOISE_OVER_FLOOR = 2.5  # its mean power, about
_LEAST_SHARE = 0.003  # of a spectrum's peak; below it, the background would show through
MIN_POOLED_SECONDS = 0.8
_ENCODER_SECONDS = 1.0


def floor_of(log_power: Array) -> Array:
    """(bands,), from (frames, bands). Digital silence is padding, and no floor."""
    sample = log_power[subsample(len(log_power), _FRAMES_FOR_FLOOR)]
    is_sound = sample.max(axis=1) > np.log(LOG_FLOOR) + 0.1
    return np.percentile(sample[is_sound] if is_sound.any() else sample, FLOOR_PERCENTILE, axis=0).astype(np.float32)


def coarser(values: Array, factor: int) -> Array:
    """The means of so many neighbouring bands."""
    n_groups = values.shape[1] // factor
    return np.mean([values[:, first::factor][:, :n_groups] for first in range(factor)], axis=0)


def _surroundings(level: Array, squares: Array, texture: Array, width: int) -> list[Array]:
    """Over ``width`` steps, which is odd: the mean around, before and after each step; the deviation; the texture."""
    from scipy.ndimage import uniform_filter1d

    around, steps = uniform_filter1d(level, width, axis=0), np.arange(len(level))
    coarse, reach = coarser(around, 2), (width + 1) // 2
    variance = uniform_filter1d(squares, width, axis=0) - coarser(around * around, 2)
    before, after = (coarse.take(steps + shift, axis=0, mode="clip") for shift in (-reach, reach))
    return [around, before, after, np.sqrt(np.maximum(variance, 0)), uniform_filter1d(texture, width, axis=0)]


def added_spectrum(ratios: Array, noise: Array) -> Array:
    """The shape of what is added to the ``noise``, from the bands' mean ``ratios`` to it. No background changes it."""
    own = np.maximum(ratios - _NOISE_OVER_FLOOR, 0) * noise
    return np.log(own / (own.max(axis=1, keepdims=True) + 0.01) + _LEAST_SHARE)


@dataclass(frozen=True, eq=False, kw_only=True)
class MultiScaleFeatures:
    """Gives a vector for every ``stride`` frames of these ``bands``. Its time scales have these ``widths``, in steps.

    One event may fill audio that is shorter than ``fillable_seconds``. There, the floor is at most the ``ceiling``
    (bands,), which the training's background had. ``pooled`` statistics add theirs of the ``pooled_seconds`` around
    each step, and an ``encoder`` its vector of a second or two.
    """

    bands: MelBands
    stride: int
    widths: tuple[int, ...]
    ceiling: Array
    fillable_seconds: float
    pooled: Pooled | None = None
    encoder: "Encoder | None" = None
    pooled_seconds: float = field(default=MIN_POOLED_SECONDS, metadata={"added_later": True})

    name = "context"
    takes = gives = Level.FRAMES

    @property
    def step_seconds(self) -> float:
        return self.stride / self.bands.frames_per_second

    @property
    def chunk_seconds(self) -> float:
        """How much is described at a time, in training and afterwards."""
        return min(_STEPS_PER_CHUNK * self.step_seconds, _MAX_CHUNK_SECONDS)

    def apply(self, batch: Frames) -> Frames:
        described = []
        for index, frames in enumerate(batch):
            own = [self._described(frames[run]) for run in slices(len(frames), self.stride * _MAX_STEPS_AT_ONCE)]
            vectors = own[0] if len(own) == 1 else np.vstack(own)
            embeddings = [self._embedded(step, batch[index : index + 1], seconds) for step, seconds in self._embeddings]
            described.append(np.hstack([vectors, *embeddings]) if embeddings else vectors)
        return Frames.of(described)

    def _described(self, cepstra: Array) -> Array:
        from scipy.ndimage import uniform_filter1d

        power = self.bands.power(cepstra)
        floor = floor_of(np.log(power))
        if len(cepstra) / self.bands.frames_per_second < self.fillable_seconds:
            floor = np.minimum(floor, self.ceiling)
        above = np.log1p(power * np.exp(-floor))
        above = np.pad(above, ((0, -len(above) % self.stride), (0, 0)), "edge")
        flux, ripple = (np.abs(np.diff(above, axis=axis, prepend=above.take([0], axis))) for axis in (0, 1))

        def by_step(values: Array) -> Array:
            return values.reshape(-1, self.stride, values.shape[1]).mean(axis=1)

        texture = by_step(np.hstack([coarser(flux, 4), coarser(ripple, 4)]))
        level, squares = by_step(above), by_step(coarser(above * above, 2))
        parts = [part for width in self.widths for part in _surroundings(level, squares, texture, width)]
        noise = np.exp(floor) / self.bands.emphasis
        ratios = by_step(np.expm1(above))
        means = (uniform_filter1d(ratios, width, axis=0) for width in self.widths[1:])
        return np.hstack([*parts, *(added_spectrum(own, noise / noise.sum()) for own in means)])

    @property
    def _embeddings(self) -> list[tuple["Pooled | Encoder", float]]:
        """Each with the seconds that it takes at a time."""
        found: list[tuple[Pooled | Encoder, float]] = [(self.pooled, self.pooled_seconds)] if self.pooled else []
        if self.encoder:
            found.append((self.encoder, self._seconds_for(self.encoder.network)))
        return found

    def _seconds_for(self, network: "Network") -> float:
        from acoustic_plda.features.networks.log_odds import LogOddsNetwork

        if network.max_samples and network.max_samples <= 3 * network.sample_rate:
            return network.max_samples / network.sample_rate
        if isinstance(network, LogOddsNetwork):  # a tagger is surer of a long sound when it hears more of it
            return max(_ENCODER_SECONDS, self.pooled_seconds)
        return _ENCODER_SECONDS

    def _embedded(self, embedding: "Pooled | Encoder", one: Frames, seconds: float) -> Array:
        """(steps, values), from windows that overlap by half."""
        per_second = self.bands.frames_per_second
        spans = windows_in(Span(0, one.count[0] / per_second), seconds, seconds / 2)
        first = np.array([int(span.start * per_second) for span in spans])
        count = np.minimum(round((spans[0].end - spans[0].start) * per_second), one.count[0] - first)
        signals = None
        if one.samples and self.encoder:
            signals = [
                part_of(one.samples[0], slice(*(round(time * self.encoder.rate) for time in span[:2])))
                for span in spans
            ]
        vectors = embedding.apply(Frames(one.values, one.first[0] + first, count, signals))
        times = (np.arange(-(-one.count[0] // self.stride)) + 0.5) * self.step_seconds
        place = np.interp(times, [(span.start + span.end) / 2 for span in spans], np.arange(len(spans)))
        earlier, share = place.astype(int), (place % 1).astype(np.float32)[:, None]
        return (1 - share) * vectors[earlier] + share * vectors.take(earlier + 1, axis=0, mode="clip")
