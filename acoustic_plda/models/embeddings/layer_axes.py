"""Reduce the statistics of some of an encoder's layers to their principal components."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.levels import Level, Vectors
from acoustic_plda.models.linalg import eigh_descending


@dataclass(frozen=True, eq=False)
class LayerAxes:
    """(x[``columns``] - ``mean``) @ ``matrix``. The columns are those of these ``layers``."""

    layers: tuple[int, ...]
    columns: Array
    mean: Array
    matrix: Array

    name = "layers"
    takes = gives = Level.VECTORS

    @classmethod
    def fit(cls, sample: Vectors, layers: tuple[int, ...], columns: Array, max_size: int) -> Self:
        """Each column is standardised first, since means and log deviations are in different units."""
        chosen = sample[:, columns].astype(float)
        mean, scale = chosen.mean(axis=0), 1 / (chosen.std(axis=0) + 1e-6)
        standardised = (chosen - mean) * scale
        size = min(max_size, len(columns), max(len(sample) - 1, 1))
        if len(columns) <= len(sample):
            axes = eigh_descending(standardised.T @ standardised)[1][:, :size]
        else:  # the smaller Gram matrix has the same eigenvalues
            axes = standardised.T @ eigh_descending(standardised @ standardised.T)[1][:, :size]
            axes /= np.linalg.norm(axes, axis=0) + 1e-12
        return cls(layers, columns, mean.astype(np.float32), (scale[:, None] * axes).astype(np.float32))

    def apply(self, vectors: Vectors) -> Vectors:
        return (vectors[:, self.columns] - self.mean) @ self.matrix
