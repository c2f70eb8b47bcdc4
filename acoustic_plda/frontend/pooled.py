"""Pooled statistics: one vector for a recording, with no training. They describe a sound's texture.

At the usual shift of 10 ms, a span lasts about 10 s, and the modulation bands are the octaves from 0.2 to 50 Hz.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array, Matrix, column, slices
from acoustic_plda.frontend.frames import delta
from acoustic_plda.frontend.mfcc import dct_basis, silence_level
from acoustic_plda.levels import Frames, Level, Vectors

_SPAN = 1024  # frames in one modulation spectrum
_N_OCTAVES, _N_SUB_BANDS = 8, 4
_N_ENVELOPE = 20  # coefficients that are described one by one; finer ripples are described in octaves of quefrency
_N_CORRELATED = 6  # coefficients whose correlations are kept
_MAX_SIDE = 8  # natural log of the side's power over the mid's; past it a channel is just missing
_PERCENTILES = (0.05, 0.25, 0.5, 0.75, 0.95, 1)
# The series of frames whose moments are taken. Only binaural audio has the last.
_CEPSTRA, _DELTAS, _SECOND_DELTAS, _SIDE = range(4)


class _Sums(NamedTuple):
    """Over some frames. E is the number of envelope coefficients."""

    first_order: Array  # (series, E)
    second_order: Array  # (series, E, E)
    modulation: Array  # (groups of coefficients + sub-bands, octaves): power
    ripple: Array  # (2 x octaves of quefrency,): the power of the cepstra and of their deltas, weighted by amplitude
    amplitude: Array  # the sum of those weights


class _Averagers(NamedTuple):
    """Matrices, (values, groups), that average neighbouring values."""

    sub_bands: Array  # of mel bands
    coefficients: Array  # the first four alone, then octaves of quefrency
    ripples: Array  # octaves of quefrency, without c0


def _averager(size: int, edges: Sequence[int]) -> Array:
    """(size, groups), which averages the values between each pair of edges."""
    spans = itertools.pairwise(sorted({min(edge, size) for edge in edges}))
    columns = [np.isin(np.arange(size), range(low, high)) / (high - low) for low, high in spans]
    return np.array(columns, np.float32).reshape(-1, size).T


@cache
def _octaves(fft_size: int) -> Array:
    """(bins, octaves), which averages a power spectrum of _SPAN points over each octave.

    The spectrum of at most ``fft_size`` / 2 frames is fixed by fewer points, through their autocorrelation. So for a
    smaller size, the matrix gives the same averages from those.
    """
    edges = [1 + (_SPAN // 2) // 2**halvings for halvings in range(_N_OCTAVES + 1)]
    averager = _averager(_SPAN // 2 + 1, edges)
    if fft_size == _SPAN:
        return averager
    lags, bins = np.arange(1 - fft_size // 2, fft_size // 2), np.arange(fft_size // 2 + 1)
    by_lag = np.cos(2 * np.pi / _SPAN * np.outer(lags, np.arange(len(averager)))) @ averager / _SPAN
    times_counted = np.where(bins % (fft_size // 2), 2, 1)[:, None]
    return (times_counted * np.cos(2 * np.pi / fft_size * np.outer(bins, lags)) @ by_lag).astype(np.float32)


def _floored_log(values: Array) -> Array:
    return np.log(values + 1e-2)


def _skew_and_kurtosis(values: Array) -> list[float]:
    """Both compressed, since they have long tails."""
    standard = (values - values.mean()) / (values.std() + 1e-3)
    squares = standard * standard
    return [np.arcsinh((squares * standard).mean()), np.log((squares * squares).mean() + 0.1)]


def _correlations(covariance: Array) -> Array:
    """Fisher's z of each pair among the first few coefficients."""
    head = covariance[:_N_CORRELATED, :_N_CORRELATED]
    deviations = np.sqrt(np.diag(head) + 1e-6)
    correlations = head / np.outer(deviations, deviations)
    return np.arctanh(0.95 * correlations[np.triu_indices(len(head), 1)])


@dataclass(frozen=True, eq=False)
class Pooled:
    """A frame's first ``coefficients`` values are cepstra of so many mel ``bands``.

    If ``binaural``, those are of the mid channel, and the next ``coefficients`` values are of the side.
    """

    coefficients: int
    bands: int
    binaural: bool

    name = "pooled"
    takes = Level.FRAMES
    gives = Level.VECTORS

    @cached_property
    def _dct(self) -> Array:
        return dct_basis(self.bands, self.coefficients)

    @cached_property
    def _averagers(self) -> _Averagers:
        return _Averagers(
            sub_bands=_averager(self.bands, [self.bands * k // _N_SUB_BANDS for k in range(_N_SUB_BANDS + 1)]),
            coefficients=_averager(self.coefficients, [0, 1, 2, 3, 4, 8, 16, 32, self.coefficients]),
            ripples=_averager(self.coefficients, [1, 2, 4, 8, 16, 32, self.coefficients]),
        )

    def apply(self, batch: Frames) -> Vectors:
        return np.array([self._pool(frames) for frames in batch], np.float32)

    def _modulation(self, cepstra: Array) -> Array:
        """How strongly groups of coefficients, and sub-bands, fluctuate at each octave of rates."""
        averagers = self._averagers
        taper = np.sqrt(np.hanning(len(cepstra) + 2)[1:-1] * _SPAN).astype(np.float32)
        tracks = np.ascontiguousarray((cepstra - cepstra.mean(axis=0)).T * taper)
        size = 32 * math.ceil(len(cepstra) / 16) if len(cepstra) <= _SPAN // 4 else _SPAN
        spectra = np.fft.rfft(tracks, size, norm="ortho").view(np.float32)  # real and imaginary parts in turn
        squares = np.vstack([averagers.coefficients.T @ spectra**2, averagers.sub_bands.T @ (self._dct @ spectra) ** 2])
        return (squares[:, ::2] + squares[:, 1::2]) @ _octaves(size)

    def _sums(self, frames: Array) -> _Sums:
        """Of at most one span of frames."""
        cepstra = frames[:, : self.coefficients]
        log_mel, deltas = cepstra @ self._dct.T, delta(cepstra)
        series = [cepstra[:, :_N_ENVELOPE], deltas[:, :_N_ENVELOPE], delta(deltas[:, :_N_ENVELOPE])]
        if self.binaural:
            side_over_mid = frames[:, self.coefficients : 2 * self.coefficients] @ self._dct.T - log_mel
            series.append(np.clip(side_over_mid, -_MAX_SIDE, _MAX_SIDE) @ self._dct[:, :_N_ENVELOPE])
        stack = np.array(series, float)
        peak = log_mel.max()  # taken out and put back in float64, so that neither exp overflows
        relative_power = np.exp(np.maximum(log_mel - peak, -60)).sum(axis=1)
        amplitude = np.sqrt(relative_power) * np.exp(np.float64(min(peak, 600)) / 2)
        ripples = np.hstack([cepstra**2 @ self._averagers.ripples, deltas**2 @ self._averagers.ripples])
        return _Sums(
            first_order=stack.sum(axis=1),
            second_order=stack.mT @ stack,
            modulation=self._modulation(cepstra),
            ripple=amplitude @ ripples,
            amplitude=amplitude.sum(),
        )

    def _total(self, frames: Matrix, sounding: Array) -> _Sums:
        """Of the frames under the mask ``sounding``, in spans of even length."""
        n_spans = math.ceil(len(frames) / _SPAN)
        spans = slices(len(frames), math.ceil(len(frames) / n_spans))
        by_span = (self._sums(frames[rows][sounding[rows]]) for rows in spans if sounding[rows].any())
        total = next(by_span)
        for sums in by_span:
            total = _Sums(*map(np.add, total, sums))
        return total

    def _pool(self, frames: Matrix) -> Array:
        c0 = column(frames, 0)
        # Digital silence is padding, and says nothing of the sound, unless it is all that there is.
        sounding = c0 > silence_level(self.bands)
        if not sounding.any():
            sounding[:] = True
        total = self._total(frames, sounding)
        c0 = c0[sounding]
        means = total.first_order / len(c0)
        covariances = total.second_order / len(c0) - means[:, :, None] * means[:, None, :]
        deviations = np.sqrt(np.maximum(np.diagonal(covariances, axis1=1, axis2=2), 0))
        percentiles = np.interp(_PERCENTILES, np.linspace(0, 1, len(c0)), np.sort(c0))
        return np.concatenate(
            [
                means[_CEPSTRA],  # those of the deltas are near zero
                means[_SIDE] if self.binaural else [],
                _floored_log(deviations).ravel(),
                _floored_log(np.diff(percentiles)),
                _skew_and_kurtosis(c0),
                _skew_and_kurtosis(delta(c0)),
                np.log(total.modulation / len(c0) + 1e-3).ravel(),
                _floored_log(np.sqrt(total.ripple / total.amplitude)),
                _correlations(covariances[_CEPSTRA]),
                _correlations(covariances[_DELTAS]),
            ]
        )
