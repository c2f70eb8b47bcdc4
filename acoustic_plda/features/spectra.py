"""A recording's long-term spectra, in which its microphone and its room show. They need no training.

Recordings of one length are worked on as a stack. In shapes, N counts them, and T their frames.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from acoustic_plda.arrays import MAX_EAGER_ROWS, Array, Matrix, column, slices, subsample
from acoustic_plda.features.mfcc import dct_basis, silence_level
from acoustic_plda.levels import Frames, Level, Vectors

# These three were chosen on held-out sessions of the training scenes, sounds and words.
_QUIET_SHARE = 0.1  # of a band's frames
_N_DETAILED = 48  # coefficients
_N_DEVIATIONS = 20  # coefficients
_PEAK_SHARE = 0.01  # of the frames; a machine's clicks and knocks take about so much of its time
_MAX_SAMPLE = 2048
_STACK_FRAMES = 4096


def sounding(c0: Array, bands: int) -> Array:
    """A mask of frames. Digital silence is padding, and says nothing of the sound, unless it is all there is."""
    is_sound = c0 > silence_level(bands)
    return is_sound if is_sound.any() else ~is_sound


def sample_of(frames: Matrix, mask: Array) -> Array:
    """The frames under the mask, or of a long recording, evenly spaced ones among them."""
    if len(frames) <= _MAX_SAMPLE:
        return frames[:] if mask.all() else frames[:][mask]
    is_sampled = np.zeros_like(mask)
    is_sampled[np.flatnonzero(mask)[subsample(int(mask.sum()), _MAX_SAMPLE)]] = True
    return np.concatenate([frames[rows][is_sampled[rows]] for rows in slices(len(frames), MAX_EAGER_ROWS)])


def in_stacks(describe: Callable[[Array], Array], recordings: Iterable[tuple[int, Array]]) -> dict[int, Array]:
    """A vector for each numbered recording. ``describe`` takes an (N, T, values) stack."""
    by_length: dict[int, dict[int, Array]] = defaultdict(dict)
    for row, frames in recordings:
        by_length[len(frames)][row] = frames
    vectors: dict[int, Array] = {}
    for length, by_row in by_length.items():
        alike = list(by_row)
        for run in slices(len(alike), _STACK_FRAMES // length):
            vectors.update(zip(alike[run], describe(np.array([by_row[row] for row in alike[run]])), strict=True))
    return vectors


def percentile_cepstra(cepstra: Array, dct: Array) -> Array:
    """(N, 2, coefficients): of each band's quiet level, which is the steady background, and of its loud level."""
    levels = dct @ cepstra.mT
    levels.sort()
    place = round(_QUIET_SHARE * (cepstra.shape[1] - 1))
    return levels[:, :, [place, -1 - place]].mT @ dct[:, :_N_DETAILED]


def peak_spectra(cepstra: Array, dct: Array) -> Array:
    """Give two log mel spectra of brief sounds, which any average over time would hide, as (N, 2, bands).

    The first has each band's highest levels. The second is that of the frames that rise most over the usual spectrum.
    """
    levels = dct @ cepstra.mT  # (N, bands, T)
    n_frames = levels.shape[2]
    n_peaks = max(int(_PEAK_SHARE * n_frames), 1)
    ordered = np.sort(levels)
    highest = ordered[:, :, -n_peaks:].mean(axis=2)
    rises = np.maximum(levels - ordered[:, :, n_frames // 2, None], 0).mean(axis=1)  # (N, T)
    sudden_frames = np.argsort(rises)[:, None, -n_peaks:]
    sudden = np.take_along_axis(levels, sudden_frames, axis=2).mean(axis=2)
    return np.stack([highest, sudden], axis=1)


@dataclass(frozen=True, eq=False)
class Spectra:
    """Gives the cepstra of the mean, the quiet and the loud spectrum, without the level; and their log deviations.

    A frame's first ``coefficients`` values are cepstra of so many mel ``bands``.
    """

    coefficients: int
    bands: int

    name = "spectra"
    takes = Level.FRAMES
    gives = Level.VECTORS

    @cached_property
    def _dct(self) -> Array:
        return dct_basis(self.bands, self.coefficients)

    def apply(self, batch: Frames) -> Vectors:
        samples = (sample_of(frames, sounding(column(frames, 0), self.bands)) for frames in batch)
        vectors = in_stacks(self._described, enumerate(samples))
        return np.array([vectors[row] for row in range(len(batch))], np.float32)

    def _described(self, stack: Array) -> Array:
        cepstra = stack[:, :, : self.coefficients]
        means, percentiles = cepstra.mean(axis=1), percentile_cepstra(cepstra, self._dct)
        percentiles[:, :, 0] -= means[:, :1]
        deviations = cepstra[:, :, :_N_DEVIATIONS].std(axis=1)
        return np.hstack([means[:, 1:_N_DETAILED], percentiles.reshape(len(stack), -1), np.log(deviations + 0.01)])
