"""Find out whether the training audio has something above a config's band that a model must not lose.

Most audio has some sound up there, and loses nothing by leaving it out. It matters in two cases: a class's sound lies
mostly above the band, as a bat's does; or two classes differ far more above the band than within it.
"""

import itertools
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array, subsample
from acoustic_plda.corpora.manifest import Manifest, group_rows
from acoustic_plda.data.files import first_samples
from acoustic_plda.errors import AudioError

_MAX_CLASSES = 12
_CLIPS_PER_CLASS = 5
_SECONDS = 3.0  # of each clip
_MAX_START_SECONDS = 120  # a later segment is not worth decoding up to
_N_BANDS = 8  # on either side of the edge
_FFT_SIZE = 1024
_MIN_DEVIATION = 0.1  # of a band's natural log power between clips; any less is taken for chance
# Two classes differ above the band if Student's t there is so large, and so many times that within the band.
_MIN_T = 8.0
_MIN_T_RATIO = 3.0


class _Levels(NamedTuple):
    """The power in bands below an edge, and in bands above it: (clips, bands) each."""

    below: Array
    above: Array


def _band_powers(samples: Array, rate: int, edges_hz: Array) -> Array:
    """Give a signal's mean power between each pair of edges."""
    frames = samples[: len(samples) // _FFT_SIZE * _FFT_SIZE].reshape(-1, _FFT_SIZE).astype(float)
    spectra = np.fft.rfft((frames - frames.mean(axis=1, keepdims=True)) * np.hanning(_FFT_SIZE))
    power = (np.abs(spectra) ** 2).mean(axis=0)
    return np.histogram(np.fft.rfftfreq(_FFT_SIZE, 1 / rate), edges_hz, weights=power)[0]


def _levels_of_class(rows: Manifest, edges_hz: Array, raw_rate: int | None) -> _Levels:
    """Measure the clips of one class that can be read and are not silent."""
    powers = []
    for row in range(len(rows)):
        with suppress(AudioError):  # it is reported when it is extracted
            samples, rate = first_samples(rows, row, raw_rate, _SECONDS)
            if len(samples) >= _FFT_SIZE and np.isfinite(samples).all() and samples.any():
                powers.append(_band_powers(samples, rate, edges_hz))
    return _Levels(*np.hsplit(np.reshape(powers, (-1, 2 * _N_BANDS)), 2))


def _largest_t(first: Array, second: Array) -> float:
    """Give Student's t in the band where two classes' (clips, bands) powers differ most clearly."""

    def mean_and_its_variance(powers: Array) -> tuple[Array, Array]:
        levels = np.log(powers + 1e-9)
        return levels.mean(axis=0), np.maximum(levels.var(axis=0, ddof=1), _MIN_DEVIATION**2) / len(levels)

    first_mean, first_variance = mean_and_its_variance(first)
    second_mean, second_variance = mean_and_its_variance(second)
    return float((np.abs(first_mean - second_mean) / np.sqrt(first_variance + second_variance)).max())


def matters_above(rows: Manifest, edge_hz: float, top_hz: float, raw_rate: int | None) -> bool:
    """Tell from a few clips of some classes whether the band from ``edge_hz`` to ``top_hz`` is needed."""
    rows = rows[~(rows.start > _MAX_START_SECONDS)]
    by_class = [members for _, members in sorted(group_rows(rows.label).items())]
    if not by_class:
        return False
    below_edges = edge_hz * np.linspace(0, 1, _N_BANDS + 1) ** 2
    edges_hz = np.concatenate([below_edges, np.geomspace(edge_hz, top_hz, _N_BANDS + 1)[1:]])
    classes = []
    for members in by_class[subsample(len(by_class), _MAX_CLASSES)]:
        chosen = np.array(members)[np.linspace(0, len(members) - 1, min(len(members), _CLIPS_PER_CLASS)).astype(int)]
        classes.append(_levels_of_class(rows[chosen], edges_hz, raw_rate))
    # Noise that is merely white has most of its power above the band too, but no more in each hertz.
    white_ratio = max(1.0, 2 * (top_hz - edge_hz) / edge_hz)
    for levels in classes:
        if len(levels.below) and (levels.above.sum(axis=1) > white_ratio * levels.below.sum(axis=1)).mean() > 0.5:
            return True
    comparable = [levels for levels in classes if len(levels.below) >= 3]
    return any(
        _largest_t(first.above, second.above) > max(_MIN_T, _MIN_T_RATIO * _largest_t(first.below, second.below))
        for first, second in itertools.combinations(comparable, 2)
    )
