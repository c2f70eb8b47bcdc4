"""Mel spectrograms for people to look at.

The scale is librosa's. Its transforms are not used, since importing them waits half a minute for numba to compile.
"""

import io
from functools import cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from acoustic_plda.arrays import Array

_BANDS = 64
_RANGE_DB = 70


@cache
def _bank(rate: int, size: int) -> tuple[Array, Array]:
    """The bands' centres in Hz, and (bins, bands) weights, as those of ``librosa.filters.mel``."""
    from librosa.core.convert import mel_frequencies

    edges, bins = mel_frequencies(_BANDS + 2, fmax=rate / 2), np.fft.rfftfreq(size, 1 / rate)
    triangles = np.array([np.interp(bins, edges[band : band + 3], [0, 1, 0]) for band in range(_BANDS)])
    return edges[1:-1], (triangles.T * 2 / (edges[2:] - edges[:-2])).astype(np.float32)


def _frame_size(samples: Array, rate: int) -> int:
    return 2 ** max(round(np.log2(min(0.032 * rate, max(len(samples), 1) / 32))), 8)


def mel_spectrogram(samples: Array, rate: int, *, max_columns: int) -> tuple[Array, int]:
    """(bands, columns) in dB under the peak, down to -70; and the samples from one column to the next."""
    size = _frame_size(samples, rate)
    hop = max(len(samples) // max_columns, size // 4)
    frames = sliding_window_view(np.pad(np.nan_to_num(samples), size // 2), size)[::hop]
    spectra = np.fft.rfft(frames * np.hanning(size + 1)[:-1].astype(np.float32), norm="ortho")  # stays in float32
    levels = 10 * np.log10(np.abs(spectra) ** 2 @ _bank(rate, size)[1] + 1e-10 / size).T
    return np.maximum(levels - levels.max(), -_RANGE_DB), hop


def draw_spectrogram(axis: Any, samples: Array, rate: int, start: float = 0) -> None:
    levels, hop = mel_spectrogram(samples, rate, max_columns=2000)
    extent = (start, start + hop * levels.shape[1] / rate, -0.5, _BANDS - 0.5)
    axis.imshow(levels, origin="lower", aspect="auto", extent=extent, cmap="magma")
    ticks = np.arange(7, _BANDS, 14)
    axis.set_yticks(ticks, [f"{hz / 1000:.2g}" for hz in _bank(rate, _frame_size(samples, rate))[0][ticks]])
    axis.set_ylabel("kHz")


def spectrogram_image(samples: Array, rate: int) -> bytes:
    """A small JPEG, without axes."""
    from matplotlib.image import imsave

    levels, _ = mel_spectrogram(samples, rate, max_columns=200)
    image = io.BytesIO()
    imsave(image, levels, vmin=-_RANGE_DB, vmax=0, cmap="magma", origin="lower", format="jpeg")
    return image.getvalue()
