"""One class: learn what is normal from that alone. Any labels name kinds of normal, such as a machine's speeds."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.corpora.manifest import index_names
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.steps import OutsideVectors, framing_front_end
from acoustic_plda.errors import DataError, counted, some
from acoustic_plda.levels import Vectors
from acoustic_plda.models.cross_validation import Trial
from acoustic_plda.models.normality import NORMAL, UNUSUAL, Neighbours, Normality
from acoustic_plda.store.records import Types
from acoustic_plda.system.branches import columns_by_branch
from acoustic_plda.system.heads.head import Decided, Examples, Head

log = logging.getLogger(__name__)

_MIN_INPUTS = 5
_N_MEAN_CEPSTRA = 20  # with which pooled statistics begin
# These two were chosen on ESC-10 and on real scenes, with each class normal in turn and some of another mixed in.
_STRAY_SPREADS = 3.5  # by which a stray's log distance exceeds the median
_MAX_STRAY_SHARE = 0.15


def _robust_spread(values: Array) -> float:
    """Estimate a standard deviation from the median deviation, which a few strays do not move."""
    return float(1.4826 * np.median(np.abs(values - np.median(values))) + 1e-6)


def _find_strays(vectors: Vectors, kinds: Array) -> Array:
    """Mark the few vectors that lie far from the middle of their kind."""
    log_distances = np.zeros(len(vectors))
    for kind in np.unique(kinds):
        members = vectors[kinds == kind]
        residuals = members - np.median(members, axis=0)
        deviations = np.median(np.abs(residuals), axis=0) + 0.01 * np.abs(residuals).mean() + 1e-12
        log_distances[kinds == kind] = np.log(np.linalg.norm(residuals / np.sqrt(deviations), axis=1) + 1e-9)
    limit = np.median(log_distances) + _STRAY_SPREADS * _robust_spread(log_distances)
    return log_distances > max(limit, np.quantile(log_distances, 1 - _MAX_STRAY_SHARE))


def _kinds_of(examples: Examples) -> Array:
    return index_names(examples.rows.label)[1]


def _columns(examples: Examples) -> dict[str, slice]:
    return columns_by_branch(examples.steps, examples.vectors.shape[1])


class OneClass(Head[slice, tuple[slice, Neighbours]]):
    """Each branch of the embedding is tried as a setting, which is its columns, and all are then averaged."""

    stored_types: ClassVar[Types] = {"normality": Normality, "neighbours": Neighbours}
    max_clips = 5000
    judges_novelty = True

    def examples(self, data: Dataset) -> Examples:
        if len(data) < _MIN_INPUTS:
            raise DataError(
                f"{self.source} has {counted(len(data), 'usable inputs')}; "
                f"give {_MIN_INPUTS} or more, or a minute of sound"
            )
        if len(data) < 2 * len(set(data.rows.label)):  # such labels name the inputs, and not kinds of them
            data = replace(data, rows=replace(data.rows, label=np.full(len(data), "", object)))
        examples = Examples.of_clips(data)
        first_branch = next(iter(_columns(examples).values()))
        is_stray = _find_strays(examples.vectors[:, first_branch], _kinds_of(examples))
        if not is_stray.any():
            return examples
        left_out = counted(int(is_stray.sum()), "inputs are unlike the others, and are not taken for normal")
        log.warning(f"{left_out}: {some(np.array(data.rows.distinct_ids())[is_stray])}")
        return Examples.of_clips(data[~is_stray])

    def settings(self, examples: Examples) -> Sequence[slice]:
        return list(_columns(examples).values())

    def fit(self, examples: Examples, training: Array, setting: slice) -> tuple[slice, Neighbours]:
        has_one_unit = not isinstance(examples.steps[0], OutsideVectors)
        vectors, kinds = examples.vectors[training][:, setting], _kinds_of(examples)[training]
        return setting, Neighbours.fit(vectors, kinds, has_one_unit=has_one_unit)

    def score(self, fitted: tuple[slice, Neighbours], examples: Examples, tests: Array) -> Array:
        columns, neighbours = fitted
        return neighbours.anomaly_scores(examples.vectors[tests][:, columns])

    def decide(
        self, examples: Examples, trials: Sequence[Trial[slice, tuple[slice, Neighbours]]], folds: Array
    ) -> Decided:
        branches, z_scores = [], []
        for trial in trials:
            _, neighbours = self.fit(examples, np.arange(len(folds)), trial.setting)
            median, spread = float(np.median(trial.scores)), _robust_spread(trial.scores)
            branches.append(replace(neighbours, median=median, spread=spread))
            z_scores.append((trial.scores - median) / spread)
        threshold = self._threshold_for(np.mean(z_scores, axis=0))

        front_end = framing_front_end(examples.steps) if next(iter(_columns(examples))) == "pooled" else None
        normality = Normality(
            branches=tuple(branches),
            threshold=threshold,
            cepstra=examples.vectors[:, : min(_N_MEAN_CEPSTRA, front_end.coefficients)] if front_end else None,
            hz=front_end.bands.hz if front_end else None,
        )
        return Decided(normality, (NORMAL, UNUSUAL))

    def _threshold_for(self, held_out_scores: Array) -> float:
        """A new normal input passes the k-th highest of n held-out scores with the chance k / (n + 1)."""
        n_scores = len(held_out_scores)
        rank = math.floor(self.false_alarms * (n_scores + 1))
        if rank < 1:
            log.warning(
                f"{n_scores} inputs are too few to fix a rate of {100 * self.false_alarms:g}%; "
                f"give {math.ceil(1 / self.false_alarms)} or more"
            )
        return float(np.sort(held_out_scores)[-max(rank, 1)])
