"""Pooled statistics: one vector for a recording, with no training. They describe a sound's texture.

At the usual shift of 10 ms, a span lasts about 10 s, and the modulation bands are the octaves from 0.2 to 50 Hz.
Recordings of one length, such as windows, are worked on as a stack. In shapes, N counts them, and T their frames.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import MAX_EAGER_ROWS, Array, Matrix, column, slices
from acoustic_plda.audio.spool import Spool
from acoustic_plda.features.frames import delta
from acoustic_plda.features.mfcc import dct_basis
from acoustic_plda.features.spectra import in_stacks, peak_spectra, percentile_cepstra, sample_of, sounding
from acoustic_plda.levels import Frames, Level, Vectors
from acoustic_plda.models.engine import spread

_SPAN = 1024  # frames in one modulation spectrum
_FFT_SIZES = (32, 64, 96, 128, 160, 192, 256, 320, 384, 512, 640, 768)  # for shorter recordings
_N_OCTAVES = 8
_N_SUB_BANDS = 4
_N_ENVELOPE = 20  # coefficients that are described one by one; finer ripples are described in octaves of quefrency
_N_CORRELATED = 6  # coefficients whose correlations are kept
_MAX_SIDE = 8  # natural log of the side's power over the mid's; past it a channel is just missing
_PERCENTILES = (0.05, 0.25, 0.5, 0.75, 0.95, 1)
# The series of frames whose moments are taken. Only binaural audio has the last.
_CEPSTRA, _DELTAS, _SECOND_DELTAS, _SIDE = range(4)


class _Sums(NamedTuple):
    """Over some frames. E is the number of envelope coefficients."""

    first_order: Array  # (N, series, E)
    second_order: Array  # (N, series, E, E)
    modulation: Array  # (N, groups of coefficients + sub-bands, octaves): power
    ripple: Array  # (N, 2 x octaves of quefrency): the power of the cepstra and their deltas, weighted by amplitude
    amplitude: Array  # (N, 1): the sum of those weights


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


def _deltas(stack: Array) -> Array:
    """Along the frames of an (N, T, ...) stack."""
    return delta(stack.swapaxes(0, 1)).swapaxes(0, 1)


def _skew_and_kurtosis(values: Array) -> Array:
    """(N, 2), from (N, T). Both are compressed, since they have long tails."""
    values = np.ascontiguousarray(values)
    standard = (values - values.mean(axis=1, keepdims=True)) / (values.std(axis=1, keepdims=True) + 1e-3)
    squares = standard * standard
    skew, kurtosis = (squares * standard).mean(axis=1), (squares * squares).mean(axis=1)
    return np.column_stack([np.arcsinh(skew), np.log(kurtosis + 0.1)])


def _percentiles(values: Array) -> Array:
    """(N, percentiles), from (N, T)."""
    places = np.linspace(0, 1, values.shape[1])
    return np.array([np.interp(_PERCENTILES, places, ordered) for ordered in np.sort(values, axis=1)])


def _correlations(covariances: Array) -> Array:
    """(N, pairs): Fisher's z of each pair among the first few coefficients, from (N, E, E)."""
    head = covariances[:, :_N_CORRELATED, :_N_CORRELATED]
    deviations = np.sqrt(np.diagonal(head, axis1=1, axis2=2) + 1e-6)
    correlations = head / (deviations[:, :, None] * deviations[:, None, :])
    return np.arctanh(0.95 * correlations[:, ~np.tri(head.shape[1], dtype=bool)])


@dataclass(frozen=True, eq=False)
class Pooled:
    """A frame's first ``coefficients`` values are cepstra of so many mel ``bands``.

    If ``binaural``, those are of the mid channel, and the next ``coefficients`` values are of the side.
    With ``percentile_spectra``, a vector ends with the cepstra of each band's quiet level, and of its loud level.
    With ``peak_spectra``, two spectra of its brief peaks come after all else.
    """

    coefficients: int
    bands: int
    binaural: bool
    percentile_spectra: bool = field(default=False, metadata={"added_later": True})
    peak_spectra: bool = field(default=False, metadata={"added_later": True})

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

    @property
    def modulation_columns(self) -> slice:
        """Where the modulation spectra lie in a vector: after the means, the deviations and the levels' shape."""
        n_series = 6 if self.binaural else 4
        first = n_series * min(_N_ENVELOPE, self.coefficients) + len(_PERCENTILES) - 1 + 2 * 2
        n_tracks = self._averagers.coefficients.shape[1] + self._averagers.sub_bands.shape[1]
        return slice(first, first + n_tracks * _N_OCTAVES)

    def apply(self, batch: Frames) -> Vectors:
        vectors, short = {}, []
        for row, frames in enumerate(batch):
            is_sound = sounding(column(frames, 0), self.bands)
            if len(frames) > _SPAN:
                vectors[row] = self._pool_long(frames, is_sound)
            else:
                short.append((row, sample_of(frames, is_sound)))
        vectors |= in_stacks(lambda stack: self._described(self._sums(stack), stack[:, :, 0], stack), short)
        return np.array([vectors[row] for row in range(len(batch))], np.float32)

    def _modulation(self, cepstra: Array) -> Array:
        """How strongly groups of coefficients, and sub-bands, fluctuate at each octave of rates."""
        averagers, length = self._averagers, cepstra.shape[1]
        taper = np.sqrt(np.hanning(length + 2)[1:-1] * _SPAN).astype(np.float32)
        tracks = np.ascontiguousarray((cepstra - cepstra.mean(axis=1, keepdims=True)).mT * taper)
        size = next((size for size in _FFT_SIZES if size >= 2 * length), _SPAN)
        spectra = np.fft.rfft(tracks, size, norm="ortho").view(np.float32)  # real and imaginary parts in turn
        by_group = [averagers.coefficients.T @ spectra**2, averagers.sub_bands.T @ (self._dct @ spectra) ** 2]
        squares = np.concatenate(by_group, axis=1)
        return (squares[:, :, ::2] + squares[:, :, 1::2]) @ _octaves(size)

    def _sums(self, frames: Array) -> _Sums:
        """Of an (N, T, values) stack, with T at most one span."""
        cepstra = frames[:, :, : self.coefficients]
        log_mel, deltas = cepstra @ self._dct.T, _deltas(cepstra)
        series = [cepstra[:, :, :_N_ENVELOPE], deltas[:, :, :_N_ENVELOPE], _deltas(deltas[:, :, :_N_ENVELOPE])]
        if self.binaural:
            side_over_mid = frames[:, :, self.coefficients : 2 * self.coefficients] @ self._dct.T - log_mel
            series.append(np.clip(side_over_mid, -_MAX_SIDE, _MAX_SIDE) @ self._dct[:, :_N_ENVELOPE])
        stack = np.stack(series, axis=1, dtype=float)
        peak = log_mel.max(axis=(1, 2))[:, None]  # taken out and put back in float64, so that neither exp overflows
        relative_power = np.exp(np.maximum(log_mel - peak[:, :, None], -60)).sum(axis=2)
        amplitude = np.sqrt(relative_power) * np.exp(np.minimum(peak, 600, dtype=float) / 2)
        ripples = np.concatenate([cepstra**2 @ self._averagers.ripples, deltas**2 @ self._averagers.ripples], axis=2)
        return _Sums(
            first_order=np.ones(stack.shape[2]) @ stack,
            second_order=stack.mT @ stack,
            modulation=self._modulation(cepstra),
            ripple=(amplitude[:, None] @ ripples)[:, 0],
            amplitude=amplitude.sum(axis=1, keepdims=True),
        )

    def _pool_long(self, frames: Matrix, is_sound: Array) -> Array:
        """The frames under the mask are summed in spans of even length."""
        n_spans = math.ceil(len(frames) / _SPAN)
        spans = slices(len(frames), math.ceil(len(frames) / n_spans))
        stacks = (frames[rows][is_sound[rows]][None] for rows in spans if is_sound[rows].any())
        by_span = spread(self._sums, stacks)
        total = next(by_span)
        for sums in by_span:
            total = _Sums(*map(np.add, total, sums))
        return self._described(total, column(frames, 0)[is_sound][None], sample_of(frames, is_sound)[None])[0]

    def _described(self, total: _Sums, c0: Array, sample: Array) -> Array:
        """(N, values), from the sums, from c0, (N, T), and from a stack of some or all of the frames."""
        n_recordings, length = c0.shape
        means = total.first_order / length
        covariances = total.second_order / length - means[..., :, None] * means[..., None, :]
        deviations = np.sqrt(np.maximum(np.diagonal(covariances, axis1=2, axis2=3), 0))
        parts = [
            means[:, [_CEPSTRA, _SIDE] if self.binaural else [_CEPSTRA]],  # those of the deltas are near zero
            _floored_log(deviations),
            _floored_log(np.diff(_percentiles(c0))),
            _skew_and_kurtosis(c0),
            _skew_and_kurtosis(_deltas(c0)),
            np.log(total.modulation / length + 1e-3),
            _floored_log(np.sqrt(total.ripple / total.amplitude)),
            _correlations(covariances[:, _CEPSTRA]),
            _correlations(covariances[:, _DELTAS]),
        ]
        if self.percentile_spectra:
            parts.append(percentile_cepstra(sample[:, :, : self.coefficients], self._dct))
        if self.peak_spectra:
            parts.append(peak_spectra(sample[:, :, : self.coefficients], self._dct))
        return np.hstack([part.reshape(n_recordings, -1) for part in parts])


@dataclass(frozen=True, eq=False)
class BandCepstra:
    """The step from the ``coefficients`` cepstra of so many mel ``bands`` to all the cepstra of some of those bands."""

    coefficients: int
    bands: int
    first_band: int
    stop_band: int

    name = "band"
    takes = gives = Level.FRAMES

    @cached_property
    def _matrix(self) -> Array:
        n_kept = self.stop_band - self.first_band
        to_log_mel = dct_basis(self.bands, self.coefficients).T
        return to_log_mel[:, self.first_band : self.stop_band] @ dct_basis(n_kept, n_kept)

    def apply(self, batch: Frames) -> Frames:
        return Frames.of([self._of_recording(frames) for frames in batch])

    def _of_recording(self, frames: Matrix) -> Matrix:
        spool = Spool(self._matrix.shape[1])
        for rows in slices(len(frames), MAX_EAGER_ROWS):
            spool.append(frames[rows][:, : self.coefficients] @ self._matrix)
        return spool.matrix()
