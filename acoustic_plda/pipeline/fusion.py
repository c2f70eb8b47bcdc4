"""Several embeddings side by side, each with its own back end, and their scores added."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.models.engine import Block, Engine, mapped
from acoustic_plda.pipeline.chain import Classifier, Step, through_steps


@dataclass(frozen=True, eq=False)
class Branches:
    """The step from frames to the branches' vectors, joined. ``widths`` are their sizes."""

    branches: tuple[tuple[Step, ...], ...]
    widths: tuple[int, ...]

    gives = "vectors"

    @property
    def name(self) -> str:
        return " + ".join(branch[-1].name for branch in self.branches)

    def apply(self, batch: Any) -> Array:
        return np.hstack([through_steps(branch, batch) for branch in self.branches])


def columns_of(steps: Sequence[Step], width: int) -> list[slice]:
    """Where each embedding lies in the vectors that a chain gives."""
    widths = steps[-1].widths if isinstance(steps[-1], Branches) else (width,)
    return [slice(*ends) for ends in itertools.pairwise([0, *itertools.accumulate(widths)])]


@dataclass(frozen=True, eq=False)
class FusedPart:
    """A back end for the columns from ``start`` to ``stop``."""

    start: int
    stop: int
    steps: tuple[Step, ...]
    classifier: Classifier
    weight: float

    def prepare(self, vectors: Array) -> Array:
        return through_steps(self.steps, vectors[:, self.start : self.stop])


@dataclass(frozen=True, eq=False)
class Fusion:
    parts: tuple[FusedPart, ...]

    name = "fusion"

    @property
    def criteria(self) -> tuple[str, ...]:
        return self.parts[0].classifier.criteria

    def score(self, vectors: Array, criterion: str) -> Array:
        return np.sum([p.weight * p.classifier.score(p.prepare(vectors), criterion) for p in self.parts], axis=0)

    def enroll(self, blocks: Sequence[Block], classes: int, engine: Engine) -> Self:
        def enrolled(part: FusedPart) -> FusedPart:
            own = mapped(blocks, lambda vectors, labels: (part.prepare(vectors), labels))
            return replace(part, classifier=part.classifier.enroll(own, classes, engine))

        return replace(self, parts=tuple(map(enrolled, self.parts)))

    def select(self, classes: Array) -> Self:
        return replace(self, parts=tuple(replace(p, classifier=p.classifier.select(classes)) for p in self.parts))
