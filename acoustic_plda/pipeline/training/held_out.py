"""Score training vectors with back ends that were trained without them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import CHUNK, Array, slices
from acoustic_plda.config.schema import Config
from acoustic_plda.corpora.manifest import index_names
from acoustic_plda.models.blocks import Block, blocks_of, map_vectors
from acoustic_plda.models.engine import SERIAL, Engine
from acoustic_plda.pipeline.chain.catalogue.classifiers import CLASSIFIERS, known_criteria
from acoustic_plda.pipeline.chain.catalogue.training_data import TrainingSet
from acoustic_plda.pipeline.data.dataset import Dataset
from acoustic_plda.pipeline.training.back_end import BackEnd, train_back_end
from acoustic_plda.pipeline.training.folds import training_folds
from acoustic_plda.pipeline.training.settings import with_shrinkage

MAX_CLASSES, MAX_ROWS = 1000, 20_000  # limits on the sample that is cross-validated
_MAX_SCORES = 2**20
_MAX_STRANGERS = 3000
_ROWS_FOR_SPREAD = 500


class Tuning(NamedTuple):
    """For the embedding in these ``columns``: the value of every ``auto`` shrinkage, and the weight of its scores."""

    columns: slice
    shrinkage: float
    weight: float = 1.0


def _evenly(indices: Array, max_items: int) -> Array:
    """All the indices, or just ``max_items`` that are evenly spaced among them."""
    return indices if len(indices) <= max_items else indices[np.arange(max_items) * len(indices) // max_items]


def sample_for_holding_out(data: Dataset, class_ids: Array) -> Dataset:
    """Small data whole. Of large data, evenly spaced classes and rows, with those rows' augmented copies."""
    originals, n_classes = data.rows.originals, int(class_ids.max()) + 1
    if n_classes <= MAX_CLASSES and originals.sum() <= MAX_ROWS:
        return data
    chosen_classes = _evenly(np.arange(n_classes), MAX_CLASSES)
    candidates = np.flatnonzero(originals & np.isin(class_ids, chosen_classes))
    candidates = candidates[np.argsort(class_ids[candidates], kind="stable")]
    kept = np.zeros(len(data), bool)
    for members in np.split(candidates, np.flatnonzero(np.diff(class_ids[candidates])) + 1):
        kept[_evenly(members, MAX_ROWS // len(chosen_classes))] = True
    original_of_row = np.maximum.accumulate(np.where(originals, np.arange(len(data)), 0))  # copies follow it
    # A copy may have outlived an original that failed, and must not be taken for one of the class before.
    return data[kept[original_of_row] & (class_ids[original_of_row] == class_ids)]


class HeldOut:
    """Cross-validation of the back end on a dataset of usable vectors.

    ``tests`` are the indices of the rows that get a held-out score, and ``test_class_ids`` their true classes.

    With few vectors, the scale of a back end's scores depends much on how many it was trained on. So each fold's scores
    are divided by its back end's *spread*: the standard deviation of a training row's scores over the classes, on
    average. Multiplying by ``spread_of_all`` brings them to the scale of the model that is trained on everything.
    """

    def __init__(self, data: Dataset, config: Config, engine: Engine) -> None:
        self.config, self._data, self._engine = config, data, engine
        self._originals = data.rows.originals
        self.class_names, self._class_ids = index_names(data.rows.label)
        self.folds = training_folds(data.rows, config.validation.folds)
        testable = np.flatnonzero(self._originals & (self.folds.of_row >= 0))  # the others are always trained on
        self.tests = _evenly(testable, _MAX_SCORES // len(self.class_names))
        self.test_class_ids = self._class_ids[self.tests]
        default = CLASSIFIERS[config.classifier].criteria[0]
        self.criterion = known_criteria()[config.criterion] if config.criterion else default

    def _train(self, tuning: Tuning, training_mask: Array) -> BackEnd:
        """It knows only the classes that occur under the mask, in their order."""
        indices, columns = np.flatnonzero(training_mask), tuning.columns
        present, class_ids = np.unique(self._class_ids[indices], return_inverse=True)

        def blocks(chosen: Array | slice) -> list[Block]:
            blocks_of_indices = blocks_of(indices[chosen], class_ids[chosen], CHUNK)
            return map_vectors(blocks_of_indices, lambda own: self._data.vectors(own)[:, columns])

        training_set = TrainingSet(
            blocks=blocks(slice(None)),
            originals=blocks(self._originals[indices]),
            class_names=[self.class_names[class_id] for class_id in present],
            width=columns.stop - columns.start,
            engine=SERIAL,
        )
        return train_back_end(training_set, with_shrinkage(self.config, tuning.shrinkage))

    def _score(self, back_end: BackEnd, columns: slice, indices: Array) -> Array:
        batches = (self._data.vectors(indices[run])[:, columns] for run in slices(len(indices), CHUNK))
        return np.concatenate([back_end.score(batch, self.criterion) for batch in batches])

    def _spread(self, back_end: BackEnd, columns: slice, training_mask: Array) -> float:
        indices = _evenly(np.flatnonzero(training_mask & self._originals), _ROWS_FOR_SPREAD)
        return float(self._score(back_end, columns, indices).std(axis=1).mean()) + 1e-300

    def _train_and_score(self, tuning: Tuning, training_mask: Array, tests: Array) -> Array:
        """(tests, classes under the mask), in units of the spread."""
        back_end = self._train(tuning, training_mask)
        return self._score(back_end, tuning.columns, tests) / self._spread(back_end, tuning.columns, training_mask)

    def spread_of_all(self, tuning: Tuning) -> float:
        everything = np.ones(len(self._data), bool)
        return self._spread(self._train(tuning, everything), tuning.columns, everything)

    def scores(self, tuning: Tuning) -> Array:
        """(tests, classes), in units of the spread. Each row's back end was trained without its fold.

        Every such back end knows every class, since only classes that lie in two or more folds are held out.
        """
        fold_of_test = self.folds.of_row[self.tests]
        folds = np.unique(fold_of_test).tolist()

        def score_fold(fold: int) -> Array:
            return self._train_and_score(tuning, self.folds.of_row != fold, self.tests[fold_of_test == fold])

        scores = np.empty((len(self.tests), len(self.class_names)))
        for fold, fold_scores in zip(folds, self._engine.map(score_fold, folds, "held-out folds"), strict=True):
            scores[fold_of_test == fold] = fold_scores
        return scores

    def stranger_scores(self, tunings: Sequence[Tuning], spreads: Sequence[float]) -> Array | None:
        """(strangers,): the best fused score of rows whose whole class was held out. None with too few classes."""
        n_classes = len(self.class_names)
        n_groups = min(self.config.validation.folds, n_classes)
        if n_classes - math.ceil(n_classes / n_groups) < 2:
            return None

        def score_group(group: int) -> Array:
            is_stranger = self._class_ids % n_groups == group
            tests = _evenly(np.flatnonzero(is_stranger & self._originals), _MAX_STRANGERS // n_groups)
            weighted = [
                tuning.weight * spread * self._train_and_score(tuning, ~is_stranger, tests)
                for tuning, spread in zip(tunings, spreads, strict=True)
            ]
            return np.sum(weighted, axis=0).max(axis=1)

        return np.concatenate(list(self._engine.map(score_group, range(n_groups), "held-out classes")))
