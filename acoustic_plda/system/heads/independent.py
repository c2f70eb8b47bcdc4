"""Independent classes, for clips with several labels: a linear detector, a probability and a threshold for each."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, NamedTuple

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.errors import DataError
from acoustic_plda.metrics.timelines import Matches, f1_of_counts
from acoustic_plda.models.calibration import fit_ratio
from acoustic_plda.models.cross_validation import Trial, choose_by_counts
from acoustic_plda.models.tagger import Tagger, discriminants, shrunk_whitening
from acoustic_plda.store.records import Types
from acoustic_plda.system.heads.head import Decided, Examples, Head

# The first of equally good candidates is taken, so the plainest come first.
_SHRINKAGES = (0.5, 0.2, 0.8, 0.05, 0.95)
_THRESHOLDS = np.array([0.5, 0.4, 0.6, 0.3, 0.7, 0.2])


class _Calibrated(NamedTuple):
    """Held-out ``log_odds`` (tests, classes), which are each class's slope times its scores, plus its offset."""

    slopes: Array
    offsets: Array
    log_odds: Array
    loss: float


def _platt_scaled(scores: Array, targets: Array) -> _Calibrated:
    """Turn each class's scores into log odds, by logistic regression (Platt, 1999)."""
    slopes, offsets = np.ones(targets.shape[1]), np.zeros(targets.shape[1])
    for class_id, (class_scores, is_present) in enumerate(zip(scores.T, targets.T, strict=True)):
        if is_present.any() and not is_present.all():
            slopes[class_id], offset = fit_ratio(class_scores[is_present], class_scores[~is_present])
            offsets[class_id] = offset + np.log(is_present.sum() / (~is_present).sum())
    log_odds = slopes * scores + offsets
    cross_entropy = np.logaddexp(0, np.where(targets, -log_odds, log_odds)).mean()
    return _Calibrated(slopes, offsets, log_odds, float(cross_entropy))


def _best_threshold(log_odds: Array, is_present: Array, folds: Array) -> tuple[float, Matches]:
    """Choose one class's threshold by its F1, and count the matches that such a choice gets on other folds."""
    candidates = np.log(_THRESHOLDS / (1 - _THRESHOLDS))
    counts = []  # (candidates, folds, 3)
    for threshold in candidates:
        is_found = log_odds >= threshold
        by_fold = [np.bincount(folds, marks) for marks in (is_found & is_present, is_present, is_found)]
        counts.append(np.column_stack(by_fold))
    best, unseen = choose_by_counts(np.array(counts, int), lambda totals: f1_of_counts(totals).round(2))
    return float(candidates[best]), Matches(*unseen.tolist())


class IndependentClasses(Head[float, Tagger]):
    """Its setting is the shrinkage of the covariance. A clip without a label has none of the classes."""

    stored_types: ClassVar[Types] = {"tagger": Tagger}

    def examples(self, data: Dataset) -> Examples:
        examples = Examples.of_clips(data)
        remedy = "each class needs inputs with it and inputs without"
        if not examples.classes:
            raise DataError(f"{self.source}: no usable input has a label; {remedy}")
        is_everywhere = examples.targets.all(axis=0)
        if is_everywhere.any():
            raise DataError(
                f"{self.source}: every usable input has {examples.classes[is_everywhere.argmax()]}; {remedy}"
            )
        return examples

    def settings(self, examples: Examples) -> Sequence[float]:
        return _SHRINKAGES

    def fit(self, examples: Examples, training: Array, setting: float) -> Tagger:
        vectors, targets = examples.vectors[training], examples.targets[training]
        mean, whitening = shrunk_whitening(vectors, shrinkage=setting)
        counts = targets.sum(axis=0, dtype=float)
        # A class that has no input here gets the mean of all, and so no direction.
        class_means = (targets.T @ vectors + 1e-9 * mean) / (counts[:, None] + 1e-9)
        weights, biases = discriminants(class_means, mean, whitening)
        return Tagger(
            weights=weights,
            biases=biases,
            thresholds=np.zeros(len(counts)),
            counts=counts,
            is_calibrated=np.ones(len(counts)),
            mean=mean,
            whitening=whitening,
        )

    def score(self, fitted: Tagger, examples: Examples, tests: Array) -> Array:
        return fitted.score(examples.vectors[tests])

    def decide(self, examples: Examples, trials: Sequence[Trial[float, Tagger]], folds: Array) -> Decided:
        tests = trials[0].tests
        targets = examples.targets[tests] & examples.is_tested(folds)
        by_shrinkage = {trial.setting: _platt_scaled(trial.scores, targets) for trial in trials}
        shrinkage = min(by_shrinkage, key=lambda setting: by_shrinkage[setting].loss)
        slopes, offsets, log_odds, _ = by_shrinkage[shrinkage]

        by_class = zip(log_odds.T, targets.T, strict=True)
        choices = [_best_threshold(class_odds, is_present, folds[tests]) for class_odds, is_present in by_class]
        tagger = self.fit(examples, np.arange(len(folds)), shrinkage)
        tagger = replace(
            tagger,
            weights=tagger.weights * slopes,
            biases=tagger.biases * slopes + offsets,
            thresholds=np.array([threshold for threshold, _ in choices]),
            is_calibrated=targets.any(axis=0).astype(float),
        )
        return Decided(tagger, examples.classes, [matches for _, matches in choices])
