"""The paper's baseline on frames: a GMM for each class (section V)."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from acoustic_plda.arrays import Array, logsumexp
from acoustic_plda.models.classifier import LIKELIHOOD, Classifier, Criterion
from acoustic_plda.models.gmm import Gmm


@dataclass(frozen=True, eq=False)
class ClassGmms(Classifier[Array]):
    gmms: tuple[Gmm, ...]

    name = "gmm"
    criteria = (LIKELIHOOD,)
    why_not_enrol = "a model of class GMMs cannot enrol"

    @property
    def n_classes(self) -> int:
        return len(self.gmms)

    def score(self, frames: Array, criterion: Criterion = LIKELIHOOD) -> Array:
        """(frames, classes): each frame's log-likelihood ratio against an even mixture of the classes."""
        densities = np.column_stack([gmm.log_likelihood(frames) for gmm in self.gmms]).astype(float)
        return densities - logsumexp(densities, axis=1)[:, None] + np.log(self.n_classes)

    def select(self, class_ids: Array) -> Self:
        return replace(self, gmms=tuple(self.gmms[class_id] for class_id in class_ids))
