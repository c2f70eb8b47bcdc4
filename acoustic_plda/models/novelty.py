"""How unlike the training vectors a vector is."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.levels import Vectors
from acoustic_plda.models.linalg import whitener

_MIN_SHRINKAGE = 0.05
_MAX_DEVIATIONS = 4  # or one dimension that is nearly always zero, as after a rectifier, would outweigh the rest
_MAX_FULL_SIZE = 1024  # with more dimensions, their correlations are left out


@dataclass(frozen=True, eq=False)
class Novelty:
    """One Gaussian. (x - ``mean``) * ``scale`` has unit variances, and ``whitening`` (D, D) decorrelates that."""

    mean: Array
    scale: Array
    whitening: Array | None

    @classmethod
    def fit(cls, vectors: Vectors) -> Self:
        n_vectors, size = vectors.shape
        mean, variances = vectors.mean(axis=0, dtype=float), vectors.var(axis=0, dtype=float)
        varying = variances > 1e-14 * mean**2 + 1e-300
        scale = np.where(varying, variances, np.median(variances[varying]) if varying.any() else 1) ** -0.5
        if size > _MAX_FULL_SIZE:
            return cls(mean, scale, None)
        standardised = (vectors - mean) * scale
        shrinkage = max(size / (size + n_vectors), _MIN_SHRINKAGE)
        correlations = (1 - shrinkage) * standardised.T @ standardised / n_vectors + shrinkage * np.eye(size)
        return cls(mean, scale, whitener(correlations).astype(np.float32))

    def of(self, vectors: Vectors) -> Array:
        """Give each vector the log of its squared Mahalanobis distance, divided by the number of dimensions."""
        standardised = np.clip((vectors - self.mean) * self.scale, -_MAX_DEVIATIONS, _MAX_DEVIATIONS)
        whitened = standardised if self.whitening is None else standardised @ self.whitening
        return np.log(np.vecdot(whitened, whitened) / len(self.mean) + 1e-12)
