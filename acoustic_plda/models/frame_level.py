"""Models that work frame by frame: a GMM for each class, and wrappers that lend any model of vectors to frames."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from acoustic_plda.arrays import Array, Matrix, chunks, derive, logsumexp
from acoustic_plda.errors import DataError
from acoustic_plda.models.engine import Block, Engine
from acoustic_plda.models.gmm import Gmm


@dataclass(frozen=True, eq=False)
class ClassGmms:
    """A frame's score is its log-likelihood ratio against an even mixture of the classes."""

    gmms: tuple[Gmm, ...]

    name = "gmm"
    criteria = ("Likelihood",)

    def score(self, frames: Array, criterion: str = "Likelihood") -> Array:
        densities = np.column_stack([gmm.log_likelihood(frames) for gmm in self.gmms]).astype(float)
        return densities - logsumexp(densities, 1)[:, None] + np.log(len(self.gmms))

    def enroll(self, blocks: Sequence[Block], classes: int, engine: Engine) -> Self:
        raise DataError("class GMMs cannot enrol; train them again, or use a PLDA model")

    def select(self, classes: Array) -> Self:
        return replace(self, gmms=tuple(self.gmms[k] for k in classes))


@dataclass(frozen=True, eq=False)
class FrameClassifier:
    """Decides on a recording by its frames' summed scores, or by their share of the votes (section V)."""

    classifier: Any

    criteria = ("Likelihood", "Vote")

    @property
    def name(self) -> str:
        return f"{self.classifier.name} on frames"

    def score(self, batch: Sequence[Matrix], criterion: str) -> Array:
        totals: list[Any] = [0] * len(batch)
        for frames, owners in chunks(batch):
            scores = self.classifier.score(frames, self.classifier.criteria[0])
            for number, rows in owners:
                if criterion == "Vote":
                    votes = np.bincount(scores[rows].argmax(axis=1), minlength=scores.shape[1])
                    totals[number] += votes / len(batch[number])
                else:
                    totals[number] += scores[rows].sum(axis=0)
        return np.array(totals)

    def enroll(self, blocks: Sequence[Block], classes: int, engine: Engine) -> Self:
        return replace(self, classifier=self.classifier.enroll(blocks, classes, engine))

    def select(self, classes: Array) -> Self:
        return replace(self, classifier=self.classifier.select(classes))


@dataclass(frozen=True, eq=False)
class PerFrame:
    """A step on vectors, applied to each frame."""

    step: Any

    gives = "frames"

    @property
    def name(self) -> str:
        return self.step.name

    def apply(self, batch: Sequence[Matrix]) -> list[Matrix]:
        width = self.step.apply(batch[0][:1]).shape[1]

        def view(frames: Matrix) -> Matrix:
            return derive(len(frames), width, lambda a, b: self.step.apply(frames[a:b]).astype(np.float32))

        return [view(frames) for frames in batch]
