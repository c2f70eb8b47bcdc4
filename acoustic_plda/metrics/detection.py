"""Measures of detection, from one sort of the scores.

A trial is accepted when its score is at or above the threshold. Rates are shares, from 0 to 1.
"""

from functools import cached_property
from typing import Self

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.errors import DataError


def cost_of(rates: tuple[Array, Array], prior: float) -> Array:
    """Give the normalised cost of the shares that are missed and accepted, if the two errors cost the same."""
    return (prior * rates[0] + (1 - prior) * rates[1]) / min(prior, 1 - prior)


def min_cllr_of_counts(targets: Array, nontargets: Array) -> float:
    """Give the Cllr after the best monotonic calibration, from the trials in bins of rising scores."""
    from scipy.optimize import isotonic_regression
    from scipy.special import entr

    of_targets = targets / (2 * targets.sum())  # each kind weighs a half
    weights = of_targets + nontargets / (2 * nontargets.sum())
    used = weights > 0
    posteriors = isotonic_regression(of_targets[used] / weights[used], weights=weights[used]).x.clip(0, 1)
    return float(weights[used] @ (entr(posteriors) + entr(1 - posteriors)) / np.log(2))


class Detection:
    def __init__(self, targets: Array, nontargets: Array) -> None:
        if not len(targets) or not len(nontargets):
            raise DataError(f"there are {len(targets)} target and {len(nontargets)} non-target trials; both are needed")
        self.targets, self.nontargets = np.sort(targets), np.sort(nontargets)

    @classmethod
    def of_classes(cls, scores: Array, labels: Array) -> Self:
        """Every pair of class and input, from ``scores`` (inputs, classes). A label of -1 is no class."""
        same = labels[:, None] == np.arange(scores.shape[1])
        return cls(scores[same], scores[~same])

    def rates(self, thresholds: Array) -> tuple[Array, Array]:
        """The shares of targets missed, and of non-targets accepted."""
        missed = np.searchsorted(self.targets, thresholds) / len(self.targets)
        return missed, 1 - np.searchsorted(self.nontargets, thresholds) / len(self.nontargets)

    @cached_property
    def curve(self) -> tuple[Array, Array]:
        """The rates at the corners of the DET curve, which lie at and just above the targets' scores."""
        at = np.unique(self.targets)
        return self.rates(np.r_[-np.inf, np.column_stack([at, np.nextafter(at, np.inf)]).ravel(), np.inf])

    @property
    def eer(self) -> float:
        """Where the curve, joined by straight lines, has equal rates."""
        missed, accepted = self.curve
        return float(np.interp(0, missed - accepted, missed))

    @property
    def eer_threshold(self) -> float:
        """The score at which the two rates are nearest each other."""
        candidates = np.unique(np.concatenate([self.targets, self.nontargets]))
        missed, accepted = self.rates(candidates)
        return float(candidates[np.abs(missed - accepted).argmin()])

    def min_dcf(self, prior: float) -> float:
        """The normalised cost at the best threshold, with equal costs for the two errors."""
        return float(cost_of(self.curve, prior).min())

    def actual_dcf(self, prior: float) -> float:
        """The same at Bayes' threshold, taking the scores as log-likelihood ratios."""
        return float(cost_of(self.rates(np.log([(1 - prior) / prior])), prior)[0])

    @property
    def cllr(self) -> float:
        """In bits; 1 is what saying nothing costs."""
        return float((np.logaddexp(0, -self.targets).mean() + np.logaddexp(0, self.nontargets).mean()) / np.log(4))

    @property
    def min_cllr(self) -> float:
        """The part of the Cllr that no calibration could remove."""
        at = np.unique(self.targets)
        edges = np.unique([at, np.nextafter(at, np.inf)])
        targets, nontargets = (
            np.diff(np.searchsorted(scores, edges), prepend=0, append=len(scores))
            for scores in (self.targets, self.nontargets)
        )
        return min_cllr_of_counts(targets, nontargets)
