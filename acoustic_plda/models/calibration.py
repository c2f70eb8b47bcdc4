"""Turn scores into probabilities, log-likelihood ratios and a threshold, from held-out scores."""

import math
from dataclasses import dataclass

import numpy as np

from acoustic_plda.arrays import Array, log_softmax

_NEWTON_STEPS = 50
_MAX_NONTARGETS = 200_000


@dataclass(frozen=True, eq=False)
class Calibration:
    """For the scores of one ``criterion``.

    The classes' probabilities are softmax(``sharpness`` x scores), and a pair's log-likelihood ratio is
    ``slope`` x score + ``offset``. An input whose best score is under ``threshold`` is unknown; that was set for
    the rate ``false_accepts``, and is ``stale`` once the classes have changed.
    """

    criterion: str
    sharpness: float
    slope: float
    offset: float
    threshold: float | None = None
    false_accepts: float | None = None
    stale: bool = False

    def probabilities(self, scores: Array) -> Array:
        return np.exp(log_softmax(self.sharpness * scores))


def _logistic(features: Array, targets: Array, weights: Array) -> tuple[Array, float]:
    """The w that minimises the cross-entropy of softmax(features @ w), and that minimum.

    ``features`` is (rows, choices, P), ``targets`` (rows, choices), and the rows' ``weights`` sum to 1.
    """
    features = features - features.mean(axis=1, keepdims=True)
    scale = np.sqrt((features**2).mean(axis=(0, 1))) + 1e-300
    features = features / scale

    def measure(w: Array) -> tuple[Array, float]:
        logs = log_softmax(features @ w)
        return np.exp(logs), float(-weights @ np.vecdot(targets, logs))

    w = np.zeros(features.shape[2])
    shares, loss = measure(w)
    for _ in range(_NEWTON_STEPS):
        gradient = np.tensordot(weights[:, None] * (shares - targets), features, 2)
        centred = features - shares[:, None] @ features
        hessian = np.tensordot(centred * (weights[:, None] * shares)[:, :, None], centred, ((0, 1), (0, 1)))
        step = np.linalg.solve(hessian + 1e-9 * np.eye(len(w)), gradient)
        if step @ gradient < 1e-9:
            break
        while (tried := measure(w - step))[1] > loss and step @ gradient > 1e-12:
            step = step / 2
        w, (shares, loss) = w - step, tried
    return w / scale, loss


def fit_weights(scores: Array, labels: Array) -> tuple[Array, float]:
    """Weights, none negative, that make a softmax of summed scores (inputs, classes, systems) honest; and its loss."""
    count, classes, systems = scores.shape
    # Laplace's rule: n right answers justify a confidence of (n + 1) / (n + 2), not 1.
    rivals = np.where(labels[:, None] == np.arange(classes), -np.inf, scores.sum(axis=2)).argmax(axis=1)
    targets = np.zeros((count, classes))
    targets[np.arange(count), labels], targets[np.arange(count), rivals] = (count + 1) / (count + 2), 1 / (count + 2)
    weights, used = np.zeros(systems), np.ones(systems, bool)
    while used.any():
        weights[used], loss = _logistic(scores[:, :, used], targets, np.full(count, 1 / count))
        if weights.min() >= 0:
            return weights, loss
        used[weights.argmin()], weights[weights.argmin()] = False, 0
    return weights, math.log(classes)


def calibrate(criterion: str, scores: Array, labels: Array) -> Calibration:
    """From held-out ``scores`` (inputs, classes). A label of -1 is a stranger."""
    same = labels[:, None] == np.arange(scores.shape[1])
    sides = scores[same], scores[~same][:: 1 + same.size // _MAX_NONTARGETS]
    features = np.zeros((sum(map(len, sides)), 2, 2))
    features[:, 0, 0], features[:, 0, 1] = np.concatenate(sides), 1
    sizes = np.repeat([len(side) for side in sides], [len(side) for side in sides])
    truth = np.where(np.arange(len(sizes)) < len(sides[0]), sizes + 1, 1) / (sizes + 2)
    slope, offset = _logistic(features, np.column_stack([truth, 1 - truth]), 0.5 / sizes)[0]
    sharpness = fit_weights(scores[labels >= 0, :, None], labels[labels >= 0])[0][0]
    # Scores that say nothing still keep their order.
    return Calibration(criterion, float(sharpness), max(float(slope), 1e-6), float(offset))


def best_rivals(scores: Array, labels: Array) -> Array:
    """Each input's best score among the other classes: what it would get if it were a stranger."""
    return np.where(labels[:, None] == np.arange(scores.shape[1]), -np.inf, scores).max(axis=1)


def threshold_for(strangers: Array, false_accepts: float) -> float:
    """The lowest threshold that at most this share of the strangers' best scores reach."""
    return float(np.nextafter(np.sort(strangers)[::-1][int(false_accepts * len(strangers))], np.inf))


def cohort_moments(scores: Array, top: int) -> tuple[Array, Array]:
    """For adaptive normalisation: the mean and deviation of each row's ``top`` scores against a cohort."""
    best = np.partition(scores, -min(top, scores.shape[1]), axis=1)[:, -top:]
    return best.mean(axis=1), np.maximum(best.std(axis=1), 1e-9)
