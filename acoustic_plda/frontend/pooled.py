"""Pooled statistics: one vector for a recording, with no training. They describe a sound's texture.

Counts of frames are at the usual shift of 10 ms, where the modulation bands are the octaves from 0.2 to 50 Hz.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from acoustic_plda.arrays import Array, Matrix, column, slices
from acoustic_plda.frontend.frames import delta
from acoustic_plda.frontend.mfcc import dct_basis, silence_level

_SPAN = 1024  # frames in one modulation spectrum
_OCTAVES, _SUB_BANDS = 8, 4
_ENVELOPE = 20  # coefficients that are described one by one; finer ripples are described in octaves of quefrency
_CORRELATED = 6
_MAX_SIDE = 8  # natural log of the side's power over the mid's; past it a channel is just missing


def _log(values: Array) -> Array:
    return np.log(values + 1e-2)


def _averaging(size: int, edges: Sequence[int]) -> Array:
    """(size, groups), which averages the values between each pair of edges."""
    spans = itertools.pairwise(sorted({min(edge, size) for edge in edges}))
    columns = [np.isin(np.arange(size), range(low, high)) / (high - low) for low, high in spans]
    return np.array(columns, np.float32).reshape(-1, size).T


def _shape(values: Array) -> list[float]:
    """Skew and kurtosis, with their long tails drawn in."""
    standard = (values - values.mean()) / (values.std() + 1e-3)
    squares = standard * standard
    return [np.arcsinh((squares * standard).mean()), np.log((squares * squares).mean() + 0.1)]


def _correlations(covariance: Array) -> Array:
    head = covariance[:_CORRELATED, :_CORRELATED]
    deviations = np.sqrt(np.diag(head) + 1e-6)
    return np.arctanh(0.95 * (head / np.outer(deviations, deviations))[np.triu_indices(len(head), 1)])


@dataclass(frozen=True, eq=False)
class Pooled:
    """Takes the first ``coefficients`` columns as cepstra of ``bands``; if ``binaural``, the next as the side's."""

    coefficients: int
    bands: int
    binaural: bool

    name = "pooled"
    gives = "vectors"

    @cached_property
    def _matrices(self) -> tuple[Array, Array, Array, Array, Array]:
        size = self.coefficients
        octaves = _averaging(_SPAN // 2 + 1, [1 + _SPAN // 2 ** (_OCTAVES + 1 - k) for k in range(_OCTAVES + 1)])
        sub_bands = _averaging(self.bands, [self.bands * k // _SUB_BANDS for k in range(_SUB_BANDS + 1)])
        modulated = _averaging(size, [0, 1, 2, 3, 4, 8, 16, 32, size])
        return dct_basis(self.bands, size), octaves, sub_bands, modulated, _averaging(size, [1, 2, 4, 8, 16, 32, size])

    def apply(self, batch: Sequence[Matrix]) -> Array:
        return np.array([self._pool(frames) for frames in batch], np.float32)

    def _sums(self, frames: Array) -> list[Array]:
        dct, octaves, sub_bands, modulated, ripples = self._matrices
        cepstra = frames[:, : self.coefficients]
        log_mel, slopes = cepstra @ dct.T, delta(cepstra)
        parts = [cepstra[:, :_ENVELOPE], slopes[:, :_ENVELOPE], delta(slopes[:, :_ENVELOPE])]
        if self.binaural:
            side = frames[:, self.coefficients : 2 * self.coefficients] @ dct.T - log_mel
            parts.append(np.clip(side, -_MAX_SIDE, _MAX_SIDE) @ dct[:, :_ENVELOPE])
        stack = np.array(parts, float)
        taper = np.sqrt(np.hanning(len(frames) + 2)[1:-1] * _SPAN).astype(np.float32)
        tracks = np.ascontiguousarray((cepstra - cepstra.mean(axis=0)).T * taper)
        spectra = np.fft.rfft(tracks, _SPAN, norm="ortho").view(np.float32)
        power = np.vstack([modulated.T @ spectra**2, sub_bands.T @ (dct @ spectra) ** 2])
        peak = log_mel.max()
        amplitude = np.sqrt(np.exp(np.maximum(log_mel - peak, -60)).sum(axis=1)) * np.exp(
            np.float64(min(peak, 600)) / 2
        )
        fine = np.hstack([cepstra**2 @ ripples, slopes**2 @ ripples])
        return [
            stack.sum(axis=1),
            stack.mT @ stack,
            (power[:, ::2] + power[:, 1::2]) @ octaves,
            amplitude @ fine,
            amplitude.sum(),
        ]

    def _pool(self, frames: Matrix) -> Array:
        level = column(frames, 0)
        # Digital silence is padding, and says nothing of the sound.
        sounding = level > silence_level(self.bands)
        sounding = sounding if sounding.any() else ~sounding
        size = -(-len(frames) // -(-len(frames) // _SPAN))
        spans = (frames[rows][sounding[rows]] for rows in slices(len(frames), size) if sounding[rows].any())
        totals = self._sums(next(spans))
        for span in spans:
            totals = [total + part for total, part in zip(totals, self._sums(span), strict=True)]
        level = level[sounding]
        means, moments, modulation = (total / len(level) for total in totals[:3])
        covariances = moments - means[:, :, None] * means[:, None, :]
        deviations = np.sqrt(np.maximum(np.diagonal(covariances, axis1=1, axis2=2), 0))
        ordered = np.sort(level)
        percentiles = np.interp([0.05, 0.25, 0.5, 0.75, 0.95, 1], np.linspace(0, 1, len(level)), ordered)
        return np.concatenate(
            [
                means[::3].ravel(),  # of the cepstra and the side; those of the deltas are near zero
                _log(deviations).ravel(),
                _log(np.diff(percentiles)),
                _shape(level),
                _shape(delta(level)),
                np.log(modulation + 1e-3).ravel(),
                _log(np.sqrt(totals[3] / totals[4])),
                _correlations(covariances[0]),
                _correlations(covariances[1]),
            ]
        )
