"""Gaussian supervectors: the UBM's means, MAP-adapted to one recording."""

from dataclasses import dataclass

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.levels import Level, Vectors


@dataclass(frozen=True, eq=False)
class Supervector:
    """sqrt(w_c) (m_c - mu_c) / sigma_c for each mixture, so that distances bound the divergence between GMMs.

    ``weights`` (M,) are the UBM's w_c. In the adapted mean m_c, the UBM's own counts as ``relevance`` frames.
    """

    weights: Array
    relevance: float

    name = "supervector"
    takes = gives = Level.VECTORS

    def apply(self, statistics: Vectors) -> Vectors:
        """(recordings, M D), from the UBM's statistics."""
        mixtures = len(self.weights)
        counts, first_order = statistics[:, :mixtures], statistics[:, mixtures:]
        scale = np.sqrt(self.weights) / (counts + self.relevance)
        return (first_order * np.repeat(scale, first_order.shape[1] // mixtures, axis=1)).astype(np.float32)
