"""Say how high the scores of normal inputs go, beyond what a sample of them shows."""

import math

import numpy as np

from acoustic_plda.arrays import Array

_MAX_TAIL = 100  # of the highest scores, through which the tail is drawn


def rare_level(scores: Array, chance: float) -> float:
    """Give the level that a new score passes with this ``chance``.

    Where the sample is too small to show it, a line through the highest scores of a Gaussian Q-Q plot is continued.
    Student's quantile then takes the place of the Gaussian's, since few scores leave the line's slope in doubt.
    """
    from scipy.special import ndtri, stdtrit

    descending = np.sort(scores)[::-1]
    n_scores = len(scores)
    n_tail = min(max(n_scores // 2, 2), _MAX_TAIL)
    n_passing = chance * (n_scores + 1)
    seen = float(descending[min(max(math.floor(n_passing), 1), n_scores) - 1])
    if n_passing >= n_tail:
        return seen
    quantiles = -ndtri((np.arange(n_tail) + 0.5) / n_scores)
    slope, intercept = np.polyfit(quantiles, descending[:n_tail], 1)
    return max(float(intercept - slope * stdtrit(n_scores - 1, chance)), seen)


def drift_between(scores: Array, runs: Array) -> float:
    """Estimate the deviation between the true means of some ``runs`` of scores, which is 0 if they are all alike.

    This is the between-group component of a one-way analysis of variance.
    """
    _, run_ids, sizes = np.unique(runs, return_inverse=True, return_counts=True)
    if not 1 < len(sizes) < len(scores):
        return 0.0
    means = np.bincount(run_ids, scores) / sizes
    within = np.square(scores - means[run_ids]).sum() / (len(scores) - len(sizes))
    by_chance = (within / sizes).mean()
    return math.sqrt(max(means.var(ddof=1) - by_chance, 0))
