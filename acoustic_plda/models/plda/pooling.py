"""Shrink a local or a mixture PLDA towards the one PLDA of all its data.

With few vectors for each region or component, the parts are poor models, and a class may have none in the part where
its next vector falls. So their scores are mixed with the pooled model's, in a share that held-out vectors choose.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from acoustic_plda.arrays import Array, subsample
from acoustic_plda.errors import DataError
from acoustic_plda.levels import Vectors
from acoustic_plda.models.blocks import Block, Labelled, blocks_of, load_all, map_blocks
from acoustic_plda.models.calibration import fit_weights
from acoustic_plda.models.classifier import Classifier, Criterion, DiagonalSpace
from acoustic_plda.models.engine import SERIAL, Engine
from acoustic_plda.models.plda.classifier import PldaClassifier
from acoustic_plda.models.statistics import ClassStatistics, gather_statistics

# Gives a classifier with no class enrolled.
Trainer = Callable[[Sequence[Block], ClassStatistics], Classifier[Vectors]]

_SHARES = (1.0, 0.9, 0.75, 0.5, 0.25, 0.0)
_UNKNOWN_SHARE = 0.5  # where nothing can be held out
_MAX_CLASSES = 200
_MAX_VECTORS = 20_000
_MAX_TESTS = 1500
_FOLDS = 3
_MIN_GAIN = 0.1  # of the pooled model's loss, since vectors that are held out singly flatter the parts


@dataclass(frozen=True, eq=False)
class ShrunkToPooled(Classifier[Vectors]):
    """The scores of the ``parts``, with the ``share`` of them replaced by those of the ``pooled`` model."""

    parts: Classifier[Vectors]
    pooled: PldaClassifier
    share: float

    @property
    def name(self) -> str:
        return self.parts.name

    @property
    def criteria(self) -> tuple[Criterion, ...]:
        return self.parts.criteria

    @property
    def n_classes(self) -> int:
        return self.pooled.n_classes

    def score(self, vectors: Vectors, criterion: Criterion) -> Array:
        return (1 - self.share) * self.parts.score(vectors, criterion) + self.share * self.pooled.score(vectors)

    def enroll(self, blocks: Sequence[Block], n_classes: int, engine: Engine = SERIAL) -> Self:
        parts, pooled = self.parts.enroll(blocks, n_classes, engine), self.pooled.enroll(blocks, n_classes, engine)
        return replace(self, parts=parts, pooled=pooled)

    def select(self, class_ids: Array) -> Self:
        return replace(self, parts=self.parts.select(class_ids), pooled=self.pooled.select(class_ids))

    def diagonal_spaces(self, vectors: Vectors | None = None) -> list[DiagonalSpace]:
        return self.pooled.diagonal_spaces()


def _sample(blocks: Sequence[Block], statistics: ClassStatistics) -> Labelled:
    """Some classes with two vectors or more, renumbered, and a bounded number of their vectors."""
    eligible = np.flatnonzero(statistics.counts > 1)
    classes = eligible[subsample(max(len(eligible), 1), _MAX_CLASSES)]
    every = subsample(max(int(statistics.counts[classes].sum()), 1), _MAX_VECTORS)

    def chosen(loaded: Labelled) -> Labelled:
        rows = np.flatnonzero(np.isin(loaded.class_ids, classes))[every]
        return Labelled(loaded.vectors[rows], loaded.class_ids[rows])

    vectors, class_ids = load_all(map_blocks(blocks, chosen))
    kept = np.bincount(class_ids)[class_ids] > 1
    return Labelled(vectors[kept], np.unique(class_ids[kept], return_inverse=True)[1])


def choose_share(
    blocks: Sequence[Block], statistics: ClassStatistics, train_parts: Trainer, train_pooled: Trainer
) -> float:
    """By the loss on runs of each class's vectors, which are held out in turn. Neighbours often share a session."""
    vectors, class_ids = _sample(blocks, statistics)
    counts = np.bincount(class_ids)
    if len(counts) < 2:
        return _UNKNOWN_SHARE
    place_in_class = np.argsort(np.argsort(class_ids, kind="stable")) - (np.cumsum(counts) - counts)[class_ids]
    folds = (place_in_class * _FOLDS // counts[class_ids] + class_ids) % _FOLDS
    scores, tested = [], []
    for fold in np.unique(folds):
        own = blocks_of(vectors[folds != fold], class_ids[folds != fold])
        tests = np.flatnonzero(folds == fold)
        tests = tests[subsample(len(tests), _MAX_TESTS // _FOLDS)]
        try:
            models = [train(own, gather_statistics(own, len(counts))) for train in (train_parts, train_pooled)]
        except DataError:
            return _UNKNOWN_SHARE
        by_model = [model.enroll(own, len(counts)).score(vectors[tests], model.criteria[0]) for model in models]
        scores.append(np.stack(by_model, axis=2))
        tested.append(class_ids[tests])
    both, labels = np.concatenate(scores), np.concatenate(tested)
    losses = [fit_weights(both @ [[1 - share], [share]], labels).loss for share in _SHARES]
    best = int(np.argmin(losses))
    return _SHARES[best] if losses[best] < (1 - _MIN_GAIN) * losses[0] else 1.0


def shrunk_to_pooled(
    blocks: Sequence[Block],
    statistics: ClassStatistics,
    train_parts: Trainer,
    train_pooled: Callable[[Sequence[Block], ClassStatistics], PldaClassifier],
    share: float | str,
) -> Classifier[Vectors]:
    """A classifier with no class enrolled. The ``share`` may be ``auto``."""
    chosen = choose_share(blocks, statistics, train_parts, train_pooled) if share == "auto" else float(share)
    parts = train_parts(blocks, statistics)
    return ShrunkToPooled(parts, train_pooled(blocks, statistics), chosen) if chosen else parts
