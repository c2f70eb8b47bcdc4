"""Gaussian supervectors: the UBM's means, MAP-adapted to one recording."""

from dataclasses import dataclass

import numpy as np

from acoustic_plda.arrays import Array


@dataclass(frozen=True, eq=False)
class Supervector:
    """sqrt(w_c) (m_c - mu_c) / sigma_c for each mixture, so that distances bound the divergence between GMMs."""

    weights: Array
    relevance: float

    name = "supervector"
    gives = "vectors"

    def apply(self, statistics: Array) -> Array:
        counts, first = np.split(statistics, [len(self.weights)], axis=1)
        scale = np.sqrt(self.weights) / (counts + self.relevance)
        return (first * np.repeat(scale, first.shape[1] // len(self.weights), axis=1)).astype(np.float32)
