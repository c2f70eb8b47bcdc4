"""The one loop over folds: every model is fitted without some rows, and then scores those rows."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.models.engine import Engine

Setting = TypeVar("Setting")
Fitted = TypeVar("Fitted")


@dataclass(frozen=True, eq=False)
class Split:
    """A mask of the rows that are trained on, and the indices of the held-out rows that are scored."""

    is_training: Array
    tests: Array


class Trial(NamedTuple, Generic[Setting, Fitted]):
    """What one ``setting`` gave: the held-out ``scores`` of the rows ``tests``, in order, and each fold's model."""

    setting: Setting
    tests: Array
    scores: Array
    models: list[Fitted]


def splits_of(fold_of_row: Array, tests: Array | None = None) -> list[Split]:
    """Make a split for each fold that has some of the ``tests``, which by default are all rows outside the fold -1."""
    tests = np.flatnonzero(fold_of_row >= 0) if tests is None else tests
    fold_of_test = fold_of_row[tests]
    return [Split(fold_of_row != fold, tests[fold_of_test == fold]) for fold in np.unique(fold_of_test)]


def cross_validate(
    fit: Callable[[Setting, Split], Fitted],
    score: Callable[[Fitted, Split], Array],
    settings: Sequence[Setting],
    splits: Sequence[Split],
    engine: Engine,
    *,
    keeps_models: bool = False,
) -> list[Trial[Setting, Fitted]]:
    """Try each setting on every split. ``score`` gives a row for each of a split's tests.

    A few folds do not divide evenly among the cores, so it pays to ask for several settings together.
    """

    def run_fold(task: tuple[int, int]) -> tuple[Array, list[Fitted]]:
        setting_index, split_index = task
        fitted = fit(settings[setting_index], splits[split_index])
        return score(fitted, splits[split_index]), [fitted] if keeps_models else []

    tasks = list(itertools.product(range(len(settings)), range(len(splits))))
    results = list(engine.map(run_fold, tasks, "held-out folds"))
    tests = np.concatenate([split.tests for split in splits])
    order = np.argsort(tests)
    trials = []
    for index, setting in enumerate(settings):
        by_split = results[index * len(splits) : (index + 1) * len(splits)]
        scores = np.concatenate([fold_scores for fold_scores, _ in by_split])
        models = [model for _, fold_models in by_split for model in fold_models]
        trials.append(Trial(setting, tests[order], scores[order], models))
    return trials


def choose_by_counts(counts: Array, merit_of: Callable[[Array], Array]) -> tuple[int, Array]:
    """Choose among candidates, such as thresholds, and count how the choosing does on data that it has not seen.

    ``counts`` is (candidates, folds, values), and ``merit_of`` turns (candidates, values) into (candidates,). Returns
    the best candidate over all folds, and the sum of each fold's counts under the candidate that the others prefer.
    """
    totals = counts.sum(axis=1)
    unseen = np.zeros_like(totals[0])
    for fold in range(counts.shape[1]):
        preferred = merit_of(totals - counts[:, fold]).argmax()
        unseen += counts[preferred, fold]
    return int(merit_of(totals).argmax()), unseen
