"""Turn scores into probabilities, log-likelihood ratios and a threshold, from held-out scores.

``scores`` is (inputs, classes), and ``class_ids`` (inputs,) has each input's true class, or -1 for a stranger.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array, log_softmax

_MAX_NONTARGETS = 200_000
_MIN_SLOPE = 1e-6  # so that scores that say nothing still keep their order


@dataclass(frozen=True, eq=False)
class Calibration:
    """For the scores of the ``criterion`` of this name.

    The classes' probabilities are softmax(``sharpness`` x scores), and a pair's log-likelihood ratio is
    ``slope`` x score + ``offset``. An input whose best score is under ``threshold`` is unknown. The threshold was
    set to accept the share ``false_accepts`` of strangers, and is ``stale`` once the classes have changed.
    """

    criterion: str
    sharpness: float
    slope: float
    offset: float
    threshold: float | None = None
    false_accepts: float | None = None
    stale: bool = False

    def probabilities(self, scores: Array) -> Array:
        """(inputs, classes), with rows that sum to 1."""
        return np.exp(log_softmax(self.sharpness * scores))

    def log_likelihood_ratios(self, scores: Array) -> Array:
        return self.slope * scores + self.offset


class LogisticFit(NamedTuple):
    """The ``weights`` of the features, and the mean cross-entropy, in nats, that they give."""

    weights: Array
    loss: float


def _logistic_regression(features: Array, targets: Array, row_weights: Array, *, min_weight: float) -> LogisticFit:
    """Minimise the cross-entropy between softmax(features @ weights) and the targets.

    ``features`` is (rows, choices, P), ``targets`` (rows, choices), and ``row_weights`` (rows,) sum to 1.
    """
    from scipy.optimize import minimize  # here, since scoring applies a calibration and must start quickly

    # The softmax ignores a row's mean, and features of one scale suit the optimiser.
    features = features - features.mean(axis=1, keepdims=True)
    scale = np.sqrt((features**2).mean(axis=(0, 1))) + 1e-300
    flat = (features / scale).reshape(-1, len(scale))

    def loss_and_gradient(weights: Array) -> tuple[float, Array]:
        log_probabilities = log_softmax((flat @ weights).reshape(targets.shape))
        errors = row_weights[:, None] * (np.exp(log_probabilities) - targets)
        return float(-row_weights @ np.vecdot(targets, log_probabilities)), errors.ravel() @ flat

    best = minimize(
        loss_and_gradient,
        np.zeros(len(scale)),
        jac=True,
        method="L-BFGS-B",
        bounds=[(min_weight, None)] * len(scale),
        options={"ftol": 1e-13, "gtol": 1e-8},
    )
    return LogisticFit(best.x / scale, float(best.fun))


def _is_target(scores: Array, class_ids: Array) -> Array:
    """(inputs, classes): whether the input belongs to the class."""
    return class_ids[:, None] == np.arange(scores.shape[1])


def fit_weights(scores: Array, class_ids: Array) -> LogisticFit:
    """A weight for each system, none negative, such that the softmax of the weighted sum gives honest probabilities.

    Here ``scores`` is (inputs, classes, systems), and there are no strangers.
    """
    n_inputs, n_classes, _ = scores.shape
    # Laplace's rule: n right answers justify a confidence of (n + 1) / (n + 2), not 1. The best rival gets the rest.
    rivals = np.where(_is_target(scores, class_ids), -np.inf, scores.sum(axis=2)).argmax(axis=1)
    targets = np.zeros((n_inputs, n_classes))
    targets[np.arange(n_inputs), class_ids] = (n_inputs + 1) / (n_inputs + 2)
    targets[np.arange(n_inputs), rivals] = 1 / (n_inputs + 2)
    return _logistic_regression(scores, targets, np.full(n_inputs, 1 / n_inputs), min_weight=0)


def _fit_ratio(target_scores: Array, nontarget_scores: Array) -> tuple[float, float]:
    """The slope and offset that make scores log-likelihood ratios: Platt's scaling, with both sides weighed alike."""
    counts = np.array([len(target_scores), len(nontarget_scores)])
    side_count = np.repeat(counts, counts)
    is_target = np.repeat([True, False], counts)
    p_target = np.where(is_target, side_count + 1, 1) / (side_count + 2)
    # Two choices: "target" has the logit slope x score + offset, and "non-target" has 0.
    features = np.zeros((counts.sum(), 2, 2))
    features[:, 0, 0] = np.concatenate([target_scores, nontarget_scores])
    features[:, 0, 1] = 1
    targets = np.column_stack([p_target, 1 - p_target])
    slope, offset = _logistic_regression(features, targets, 0.5 / side_count, min_weight=-math.inf).weights
    return max(float(slope), _MIN_SLOPE), float(offset)


def calibrate(criterion: str, scores: Array, class_ids: Array) -> Calibration:
    """A calibration with no threshold."""
    is_target = _is_target(scores, class_ids)
    stride = 1 + scores.size // _MAX_NONTARGETS
    slope, offset = _fit_ratio(scores[is_target], scores[~is_target][::stride])
    known = class_ids >= 0
    (sharpness,) = fit_weights(scores[known, :, None], class_ids[known]).weights
    return Calibration(criterion, sharpness=float(sharpness), slope=slope, offset=offset)


def best_rivals(scores: Array, class_ids: Array) -> Array:
    """(inputs,): each one's best score among the other classes, which is what it would get as a stranger."""
    return np.where(_is_target(scores, class_ids), -np.inf, scores).max(axis=1)


def threshold_for(stranger_scores: Array, false_accepts: float) -> float:
    """The lowest threshold that at most the share ``false_accepts`` of the strangers' best scores reach."""
    descending = np.sort(stranger_scores)[::-1]
    best_rejected = descending[int(false_accepts * len(descending))]
    return float(np.nextafter(best_rejected, np.inf))


def cohort_moments(scores: Array, top: int) -> tuple[Array, Array]:
    """For adaptive normalisation: the mean and the deviation of the ``top`` scores in each row of (rows, cohort)."""
    top = min(top, scores.shape[1])
    best = np.partition(scores, -top, axis=1)[:, -top:]
    return best.mean(axis=1), np.maximum(best.std(axis=1), 1e-9)
