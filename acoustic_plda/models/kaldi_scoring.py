"""PLDA as ivector-plda-scoring applies it by default, with a length normalisation inside the model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.models.criteria import PldaClassifier
from acoustic_plda.models.engine import Block, Engine


@dataclass(frozen=True, eq=False)
class LengthNormalisedPlda:
    """A test vector, and each class's mean, is scaled to the length that the model expects of it."""

    plda: PldaClassifier

    name = "kaldi-plda"
    criteria = ("OrdinCond",)

    def _factors(self, u: Array, counts: Array | float) -> Array:
        return np.maximum((u**2 / (self.plda.psi + 1 / counts)).mean(axis=1, keepdims=True), 1e-300) ** -0.5

    @cached_property
    def _scaled(self) -> PldaClassifier:
        counts = self.plda.counts[:, None]
        return replace(self.plda, sums=self.plda.sums * self._factors(self.plda.sums / counts, counts))

    def score(self, vectors: Array, criterion: str) -> Array:
        mean = self.plda.mean
        return self._scaled.score(mean + (vectors - mean) * self._factors(self.plda.project(vectors), 1.0))

    def enroll(self, blocks: Sequence[Block], classes: int, engine: Engine) -> Self:
        return replace(self, plda=self.plda.enroll(blocks, classes, engine))

    def select(self, classes: Array) -> Self:
        return replace(self, plda=self.plda.select(classes))
