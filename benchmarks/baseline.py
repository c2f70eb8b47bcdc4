"""The simple baseline: the means and deviations of 20 of librosa's MFCCs, under scikit-learn's shrunk LDA."""

from collections.abc import Sequence
from typing import NamedTuple

import librosa
import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from acoustic_plda.arrays import Array

FRAMES_PER_SECOND = 100


class Row(NamedTuple):
    """A line of the table, in percent. ``estimate`` is what training said, or what the user asked for."""

    data: str
    measure: str
    baseline: float | None
    default: float
    estimate: float | None = None


def cepstra_of(samples: Array, rate: int) -> Array:
    """Give (frames, 20) MFCCs."""
    sizes = {"n_fft": rate * 32 // 1000, "hop_length": rate // FRAMES_PER_SECOND, "n_mels": 40}
    return librosa.feature.mfcc(y=samples, sr=rate, **sizes).T


def statistics_of(cepstra: Array) -> Array:
    return np.concatenate([cepstra.mean(axis=0), cepstra.std(axis=0)])


def clip_statistics(clips: Sequence[Array], rate: int) -> Array:
    return np.array([statistics_of(cepstra_of(samples, rate)) for samples in clips])


def window_statistics(samples: Array, rate: int, seconds: float) -> tuple[Array, Array]:
    """Give the middle and the statistics of each window of this length, with four starting in every such length."""
    cepstra = cepstra_of(samples, rate)
    width = max(round(seconds * FRAMES_PER_SECOND), 2)
    firsts = np.arange(0, max(len(cepstra) - width, 1), max(width // 4, 1))
    middles = (firsts + width / 2) / FRAMES_PER_SECOND
    return middles, np.array([statistics_of(cepstra[first : first + width]) for first in firsts])


def shrunk_lda(vectors: Array, labels: Sequence[object]) -> LinearDiscriminantAnalysis:
    return LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto").fit(vectors, labels)
