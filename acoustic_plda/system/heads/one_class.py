"""One class: learn what is normal from that alone. Any labels name kinds of normal, such as a machine's speeds."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from acoustic_plda.arrays import Array, subsample
from acoustic_plda.corpora.manifest import index_names
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.steps import OutsideVectors, framing_front_end
from acoustic_plda.errors import DataError, UsageError, counted, some
from acoustic_plda.features.pooled import Pooled
from acoustic_plda.levels import Vectors
from acoustic_plda.models.cross_validation import Trial
from acoustic_plda.models.normality import NORMAL, UNUSUAL, Neighbours, Normality, combined_scores
from acoustic_plda.models.tails import drift_between, rare_level
from acoustic_plda.store.records import Types
from acoustic_plda.system.branches import branches_of, columns_by_branch
from acoustic_plda.system.heads.head import Decided, Examples, Head

log = logging.getLogger(__name__)

_MIN_INPUTS = 5
_MAX_KEPT = 5000  # normal vectors, with which every input is compared
_N_MEAN_CEPSTRA = 20  # with which pooled statistics begin
# This was chosen on ESC-10 and on real scenes, with each class normal in turn and some of another mixed in.
_STRAY_SPREADS = 3.5  # by which an outlier's log distance exceeds the median
_RECURRING_SHARE = 0.1  # of the inputs; more outliers than this are another state of normal, and no accident
_DRIFTS_ALLOWED = 1.28  # deviations between runs of files, within which nine days in ten should stay
_WINDOWS_PER_PIECE = 2  # since those of detect overlap by half
_SECONDS_PER_DAY = 86_400


@dataclass(frozen=True)
class FalseAlarms:
    """The ``share`` of normal inputs that may be called unusual, and the alerts that a normal day may raise."""

    share: float = 0.05
    per_day: float = 1.0

    def __post_init__(self) -> None:
        if not 0 < self.share < 1:
            raise UsageError(f"the false-alarm rate is {self.share:g}; give a share between 0 and 1, such as 0.05")
        if not 0 < self.per_day < math.inf:
            raise UsageError(f"the alerts per day are {self.per_day:g}; give a number above 0, such as 1")


class _View(NamedTuple):
    """Some ``columns`` of the vectors: a whole branch, or the ``aspect`` of this name."""

    columns: slice
    aspect: str = ""


def _views(examples: Examples) -> list[_View]:
    """List the branches, and then the aspects of the first, if that has the spectra of peaks."""
    first, *others = columns_by_branch(examples.steps, examples.vectors.shape[1]).values()
    pooled = next(iter(branches_of(examples.steps).values()), examples.steps)[-1]
    if not (isinstance(pooled, Pooled) and pooled.peak_spectra):
        return list(map(_View, [first, *others]))
    highest = first.stop - 2 * pooled.bands
    sudden = first.stop - pooled.bands
    return [
        *map(_View, [slice(0, highest), *others]),
        _View(pooled.modulation_columns, "the rates at which it fluctuates"),
        _View(slice(highest, sudden), "its loudest moments"),
        _View(slice(sudden, first.stop), "its sudden sounds"),
    ]


def _robust_spread(values: Array) -> float:
    """Estimate a standard deviation from the median deviation, which a few strays do not move."""
    return float(1.4826 * np.median(np.abs(values - np.median(values))) + 1e-6)


def _find_strays(vectors: Vectors, kinds: Array) -> Array:
    """Mark the vectors that lie far from the middle of their kind, unless so many do that they are normal too."""
    log_distances = np.zeros(len(vectors))
    for kind in np.unique(kinds):
        members = vectors[kinds == kind]
        residuals = members - np.median(members, axis=0)
        deviations = np.median(np.abs(residuals), axis=0) + 0.01 * np.abs(residuals).mean() + 1e-12
        log_distances[kinds == kind] = np.log(np.linalg.norm(residuals / np.sqrt(deviations), axis=1) + 1e-9)
    is_outlier = log_distances > np.median(log_distances) + _STRAY_SPREADS * _robust_spread(log_distances)
    return is_outlier & (is_outlier.sum() <= max(_RECURRING_SHARE * len(vectors), 2))


def _kinds_of(examples: Examples) -> Array:
    return index_names(examples.rows.label)[1]


@dataclass(frozen=True)
class OneClass(Head[_View, Neighbours]):
    """Each view of the vectors is tried as a setting, and all are then combined. An input lasts ``piece_seconds``."""

    false_alarms: FalseAlarms = FalseAlarms()
    piece_seconds: float | None = None

    stored_types: ClassVar[Types] = {"normality": Normality, "neighbours": Neighbours}
    judges_novelty: ClassVar[bool] = True

    def examples(self, data: Dataset) -> Examples:
        if len(data) < _MIN_INPUTS:
            raise DataError(
                f"{self.source} has {counted(len(data), 'usable inputs')}; "
                f"give {_MIN_INPUTS} or more, or a minute of sound"
            )
        if len(data) < 2 * len(set(data.rows.label)):  # such labels name the inputs, and not kinds of them
            data = replace(data, rows=replace(data.rows, label=np.full(len(data), "", object)))
        examples = Examples.of_clips(data)
        is_stray = _find_strays(examples.vectors[:, _views(examples)[0].columns], _kinds_of(examples))
        if not is_stray.any():
            return examples
        left_out = counted(int(is_stray.sum()), "inputs are unlike the others, and are not taken for normal")
        log.warning(f"{left_out}: {some(np.array(data.rows.distinct_ids())[is_stray])}")
        return Examples.of_clips(data[~is_stray])

    def settings(self, examples: Examples) -> Sequence[_View]:
        return _views(examples)

    def fit(self, examples: Examples, training: Array, setting: _View) -> Neighbours:
        kept = training[subsample(len(training), _MAX_KEPT)]
        has_one_unit = not isinstance(examples.steps[0], OutsideVectors)
        vectors = examples.vectors[kept][:, setting.columns]
        neighbours = Neighbours.fit(vectors, _kinds_of(examples)[kept], has_one_unit=has_one_unit)
        return replace(neighbours, first_column=setting.columns.start, name=setting.aspect)

    def score(self, fitted: Neighbours, examples: Examples, tests: Array) -> Array:
        return fitted.anomaly_scores(examples.vectors[tests], len(fitted.vectors) / min(len(examples.rows), _MAX_KEPT))

    def decide(self, examples: Examples, trials: Sequence[Trial[_View, Neighbours]], folds: Array) -> Decided:
        everything = np.arange(len(folds))
        branches, aspects = [], []
        of_branches, of_aspects = [], []
        for trial in trials:
            median = float(np.median(trial.scores))
            spread = float(trial.scores.std()) + 1e-6
            neighbours = replace(self.fit(examples, everything, trial.setting), median=median, spread=spread)
            z_scores = (trial.scores - median) / spread
            if trial.setting.aspect:
                aspects.append(neighbours)
                of_aspects.append(z_scores)
            else:
                branches.append(replace(neighbours, first_column=0))  # in use, each branch has vectors of its own
                of_branches.append(z_scores)
        held_out = combined_scores(of_branches, of_aspects)

        # Without sessions, the folds are runs of files from what may be one day. Another day will differ further.
        has_sessions = len(set(examples.rows.session) - {""}) > 1 or (examples.rows.fold != "").all()
        allowance = 0.0 if has_sessions else _DRIFTS_ALLOWED * drift_between(held_out, folds[trials[0].tests])
        is_pooled = next(iter(branches_of(examples.steps)), "") == Pooled.name
        front_end = framing_front_end(examples.steps) if is_pooled else None
        kept = everything[subsample(len(everything), _MAX_KEPT)]
        normality = Normality(
            branches=tuple(branches),
            aspects=tuple(aspects),
            threshold=self._threshold_for(held_out) + allowance,
            alert_threshold=rare_level(held_out, self._chance_of_alert()) + allowance if self.piece_seconds else None,
            cepstra=examples.vectors[kept][:, : min(_N_MEAN_CEPSTRA, front_end.coefficients)] if front_end else None,
            hz=front_end.bands.hz if front_end else None,
        )
        return Decided(normality, (NORMAL, UNUSUAL))

    def _chance_of_alert(self) -> float:
        """Give the chance with which one normal window may raise an alert."""
        assert self.piece_seconds
        windows_per_day = _WINDOWS_PER_PIECE * _SECONDS_PER_DAY / self.piece_seconds
        return self.false_alarms.per_day / windows_per_day

    def _threshold_for(self, held_out_scores: Array) -> float:
        """A new normal input passes the k-th highest of n held-out scores with the chance k / (n + 1)."""
        share = self.false_alarms.share
        n_scores = len(held_out_scores)
        rank = math.floor(share * (n_scores + 1))
        if rank < 1:
            log.warning(
                f"{n_scores} inputs are too few to fix a rate of {100 * share:g}%; give {math.ceil(1 / share)} or more"
            )
        return float(np.sort(held_out_scores)[-max(rank, 1)])
