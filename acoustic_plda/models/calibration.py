"""Turn scores into probabilities, log-likelihood ratios and a threshold, from held-out scores.

``scores`` is (inputs, classes), and ``class_ids`` (inputs,) has each input's true class, or -1 for a stranger.
"""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array, log_softmax, sigmoid

_ROUNDING = 1e-4  # a score changes by less than this share with the batch that it is in
_MAX_NONTARGETS = 200_000
_MIN_BAND_SHARE = 0.2
_PENALTY_DEVIATION = 0.3  # of its prior, relative to that prior's mean
_TOLERATED = 2  # times the rate that was asked for; rivals are only stand-ins, and a smaller excess may be chance
_MIN_PASSING = 3  # inputs, for a threshold to be raised
_MIN_TAIL = 20  # trials, from which a tail is estimated
_CHANCE_OF_CLOSED_SET = 0.5  # that a model never meets a stranger; training cannot know, and so takes even odds
_MIN_SLOPE = 1e-6  # so that scores that say nothing still keep their order


@dataclass(frozen=True)
class Anchor:
    """The thresholds for ``n_classes``. Near them, e times fewer strangers' scores lie ``tail`` higher."""

    n_classes: int
    threshold: float
    trial_threshold: float
    tail: float

    @property
    def rise(self) -> float:
        """For e times as many classes. Few strangers understate the tail, so the rise from one class counts too."""
        if self.n_classes < 2:
            return self.tail
        return max(self.tail, (self.threshold - self.trial_threshold) / math.log(self.n_classes))


@dataclass(frozen=True)
class OpenSet:
    """An input whose best score is s has the odds exp(``slope`` x s + ``offset``) of being of a known class.

    That takes strangers to be as likely as the classes. The usual held-out input of a class has ``usual_chance``.
    """

    slope: float
    offset: float
    usual_chance: float

    @classmethod
    def fit(cls, known: Array, strangers: Array) -> "OpenSet":
        """Take the best scores of held-out inputs: of the model's classes, and of classes that it did not have."""
        slope, offset = fit_ratio(known, strangers)
        return cls(slope, offset, usual_chance=float(sigmoid(slope * np.median(known) + offset)))

    def factors(self, best_scores: Array) -> Array:
        """Give the factor on each input's probabilities. One that fits as well as the usual input has no penalty.

        So where scores cannot tell strangers from the classes, the probabilities stay as they are.
        """
        among_strangers = np.minimum(sigmoid(self.slope * best_scores + self.offset) / self.usual_chance, 1)
        return _CHANCE_OF_CLOSED_SET + (1 - _CHANCE_OF_CLOSED_SET) * among_strangers


def tail_of(stranger_scores: Array, threshold: float) -> float:
    """Give the mean excess of the best trials' scores: those over the threshold, or at least twenty."""
    descending = np.sort(stranger_scores)[::-1]
    count = min(max(int((descending >= threshold).sum()), _MIN_TAIL), len(descending) - 1)
    return float((descending[:count] - descending[count]).mean()) if count else 0.0


@dataclass(frozen=True, eq=False)
class Calibration:
    """For the scores of the ``criterion`` of this name.

    The classes' probabilities are softmax(``sharpness`` x scores), and a pair's log-likelihood ratio is
    ``slope`` x score + ``offset``. An input whose best score is under ``threshold`` is unknown. The threshold was
    set to accept the share ``false_accepts`` of strangers, and is ``stale`` once the conditions have changed.
    ``trial_threshold`` is the same for the score of one class. ``narrow_share`` of those strangers were narrow-band.
    The ``anchor`` is what ``calibrate`` found, from which the thresholds for other numbers of classes follow.
    Until there is a threshold, ``open_set`` lowers the probabilities of an input that fits no class well.
    """

    criterion: str
    sharpness: float
    slope: float
    offset: float
    threshold: float | None = None
    false_accepts: float | None = None
    stale: bool = False
    trial_threshold: float | None = None
    narrow_share: float | None = None
    pair_line: tuple[float, float] | None = None
    anchor: "Anchor | None" = field(default=None, metadata={"added_later": True})
    open_set: OpenSet | None = field(default=None, metadata={"added_later": True})

    def for_count(self, n_classes: int) -> "Calibration":
        """Move the threshold for this many classes, since a stranger has a chance against each of them."""
        if self.anchor is None:
            return self
        anchor = self.anchor
        threshold = anchor.threshold + anchor.rise * math.log(max(n_classes, 1) / anchor.n_classes)
        threshold = max(threshold, min(anchor.threshold, anchor.trial_threshold))
        return replace(self, threshold=threshold, trial_threshold=anchor.trial_threshold, stale=False)

    def for_new_classes(self) -> "Calibration":
        """Take the slope and offset of ``pair_line``, which was fitted on classes that the PLDA had not seen."""
        return replace(self, slope=self.pair_line[0], offset=self.pair_line[1]) if self.pair_line else self

    def log_probabilities(self, scores: Array, trust: Array | None = None) -> Array:
        """Give (inputs, classes) log probabilities. Each input's ``trust`` scales the sharpness."""
        return log_softmax(self.sharpness * (scores if trust is None else scores * trust[:, None]))

    def chances_of_known(self, scores: Array) -> Array:
        """Give the (inputs,) factor that allows for an input being of none of the classes."""
        if self.open_set is None or self.threshold is not None:  # a threshold answers that by itself
            return np.ones(len(scores))
        return self.open_set.factors(scores.max(axis=1))

    def suits_band(self, is_narrow: Array) -> Array:
        """Mark the inputs whose band enough of the thresholds' strangers shared."""
        if self.narrow_share is None:
            return np.ones(len(is_narrow), bool)
        return np.where(is_narrow, self.narrow_share, 1 - self.narrow_share) >= _MIN_BAND_SHARE

    def log_likelihood_ratios(self, scores: Array) -> Array:
        return self.slope * scores + self.offset


class LogisticFit(NamedTuple):
    """The ``weights`` of the features, and the mean cross-entropy, in nats, that they give."""

    weights: Array
    loss: float


def _logistic_regression(features: Array, targets: Array, row_weights: Array, *, min_weight: float) -> LogisticFit:
    """Minimise the cross-entropy between softmax(features @ weights) and the targets.

    ``features`` is (rows, choices, P), each row of ``targets`` (rows, choices) sums to 1, and so do ``row_weights``.
    """
    from scipy.optimize import minimize  # here, since scoring applies a calibration and must start quickly

    # The softmax ignores a row's mean, and features of one scale suit the optimiser.
    by_feature = np.array(features.T, float, order="C")  # (P, choices, rows), since sums over a short axis are slow
    by_feature -= by_feature.mean(axis=1, keepdims=True)
    flat = by_feature.reshape(len(by_feature), -1)
    scale = np.sqrt(np.vecdot(flat, flat) / flat.shape[1]) + 1e-300
    flat /= scale[:, None]
    features_of_targets = flat @ (targets.T * row_weights).ravel()

    def loss_and_gradient(weights: Array) -> tuple[float, Array]:
        logits = np.dot(weights, flat).reshape(targets.T.shape)
        peaks = logits.max(axis=0)
        logits -= peaks
        odds = np.exp(logits, out=logits)
        totals = odds.sum(axis=0)
        loss = row_weights @ (peaks + np.log(totals)) - weights @ features_of_targets
        odds *= row_weights / totals
        return float(loss), flat @ odds.ravel() - features_of_targets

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
    """Mark each input's own class, in (inputs, classes)."""
    return class_ids[:, None] == np.arange(scores.shape[1])


def _soft_targets(scores: Array, class_ids: Array) -> Array:
    """Soften the targets by Laplace's rule: n right answers justify (n + 1) / (n + 2). The best rival has the rest."""
    n_inputs = len(scores)
    rivals = np.where(_is_target(scores, class_ids), -np.inf, scores).argmax(axis=1)
    targets = np.zeros(scores.shape)
    targets[np.arange(n_inputs), class_ids] = (n_inputs + 1) / (n_inputs + 2)
    targets[np.arange(n_inputs), rivals] = 1 / (n_inputs + 2)
    return targets


def fit_weights(scores: Array, class_ids: Array) -> LogisticFit:
    """Fit a weight for each system, none negative, so that the softmax of the weighted sum is honest.

    Here ``scores`` is (inputs, classes, systems), and there are no strangers.
    """
    targets = _soft_targets(scores.sum(axis=2), class_ids)
    return _logistic_regression(scores, targets, np.full(len(scores), 1 / len(scores)), min_weight=0)


def fit_penalties(scores: Array, class_ids: Array, excesses: Array, prior: Array) -> tuple[float, Array]:
    """Fit the sharpness s and the (P,) penalties p, so that softmax(s exp(-``excesses`` @ p) scores) is honest.

    ``excesses`` is (inputs, P). A penalty stays near its ``prior`` unless the inputs say otherwise.
    """
    from scipy.optimize import minimize

    scores = scores - scores.max(axis=1, keepdims=True)
    targets = _soft_targets(scores, class_ids)
    (start,) = fit_weights(scores[:, :, None], class_ids).weights
    deviations = _PENALTY_DEVIATION * np.maximum(prior, 0.1)

    def loss_and_gradient(parameters: Array) -> tuple[float, Array]:
        logits = start * np.exp(parameters[0] - excesses @ parameters[1:])[:, None] * scores
        log_probabilities = log_softmax(logits)
        by_log_sharpness = np.vecdot(np.exp(log_probabilities) - targets, logits)
        surprise = (parameters[1:] - prior) / deviations
        loss = 0.5 * surprise @ surprise - np.vdot(targets, log_probabilities)
        return float(loss), np.append(by_log_sharpness.sum(), surprise / deviations - by_log_sharpness @ excesses)

    bounds = [(-3, 3), *[(0, None)] * len(prior)]
    best = minimize(loss_and_gradient, np.append(0, prior), jac=True, method="L-BFGS-B", bounds=bounds).x
    return float(start * np.exp(best[0])), best[1:]


def fit_ratio(target_scores: Array, nontarget_scores: Array) -> tuple[float, float]:
    """Fit the slope and offset that make scores log-likelihood ratios, by Platt's scaling with even sides."""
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


def fit_precision(scores: Array, is_right: Array) -> tuple[float, float]:
    """Fit the slope and offset that make a score the log odds of being right, by Platt's scaling. It never falls."""
    p_right = np.where(is_right, (is_right.sum() + 1) / (is_right.sum() + 2), 1 / ((~is_right).sum() + 2))
    features = np.zeros((len(scores), 2, 2))
    features[:, 0, 0] = scores - scores.mean()
    features[:, 0, 1] = 1
    targets = np.column_stack([p_right, 1 - p_right])
    row_weights = np.full(len(scores), 1 / len(scores))
    slope, at_mean = _logistic_regression(features, targets, row_weights, min_weight=-math.inf).weights
    if slope <= 0 or np.ptp(scores) == 0:
        return 0.0, math.log(p_right.mean() / (1 - p_right.mean()))
    return float(slope), float(at_mean - slope * scores.mean())


def calibrate(criterion: str, scores: Array, class_ids: Array) -> Calibration:
    """Fit the probabilities and the log-likelihood ratios, but no threshold."""
    is_target = _is_target(scores, class_ids)
    stride = 1 + scores.size // _MAX_NONTARGETS
    slope, offset = fit_ratio(scores[is_target], scores[~is_target][::stride])
    known = class_ids >= 0
    (sharpness,) = fit_weights(scores[known, :, None], class_ids[known]).weights
    return Calibration(criterion, sharpness=float(sharpness), slope=slope, offset=offset)


def best_rivals(scores: Array, class_ids: Array) -> Array:
    """Give each input's best score among the other classes, which is what it would get as a stranger."""
    return np.where(_is_target(scores, class_ids), -np.inf, scores).max(axis=1)


def threshold_for(stranger_scores: Array, false_accepts: float) -> float:
    """Find the lowest threshold that at most the share ``false_accepts`` of the strangers' best scores reach."""
    descending = np.sort(stranger_scores)[::-1]
    best_rejected = descending[int(false_accepts * len(descending))]
    return float(best_rejected + _ROUNDING * max(abs(best_rejected), 1))


def raised_threshold(threshold: float, rival_scores: Array, false_accepts: float) -> float:
    """Raise a threshold that far too many inputs pass as another class, to which they are strangers."""
    n_passing = np.count_nonzero(rival_scores >= threshold)
    if n_passing < max(_MIN_PASSING, _TOLERATED * false_accepts * len(rival_scores)):
        return threshold
    return threshold_for(rival_scores, false_accepts)


def cohort_moments(scores: Array, top: int) -> tuple[Array, Array]:
    """Give the mean and the deviation of the ``top`` scores in each row of (rows, cohort), for AS-norm."""
    top = min(top, scores.shape[1])
    best = np.partition(scores, -top, axis=1)[:, -top:]
    return best.mean(axis=1), np.maximum(best.std(axis=1), 1e-9)
