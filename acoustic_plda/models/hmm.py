"""A hidden Markov model whose state either stays, or is drawn afresh from a prior (Landini et al., 2022, (1))."""

from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array

_MIN_LOG_RATIO = -200  # to the best state's likelihood; it keeps every path possible


class Smoothed(NamedTuple):
    """The states' ``posteriors`` (steps, states); how often each is expected to be ``drawn``; the ``log_evidence``."""

    posteriors: Array
    drawn: Array
    log_evidence: float


def smooth(log_likelihoods: Array, prior: Array, stay: Array) -> Smoothed:
    """Run forward-backward on (steps, states). ``stay`` (steps,) is the chance that a step keeps the state."""
    peaks = log_likelihoods.max(axis=1, keepdims=True)
    likelihoods = np.exp(np.maximum(log_likelihoods - peaks, _MIN_LOG_RATIO))
    stay = np.append(0, stay[1:])  # the first state is drawn
    # Step t takes the forward probabilities to kept[t] x forward + fresh[t], before they are scaled to a sum of 1.
    kept, fresh = stay[:, None] * likelihoods, (1 - stay[:, None]) * prior * likelihoods
    forward, totals = fresh.copy(), fresh.sum(axis=1)
    backward = np.ones_like(forward)
    if stay.any():
        forward[0] /= totals[0]
        for step in range(1, len(forward)):
            forward[step] += kept[step] * forward[step - 1]
            totals[step] = total = forward[step].sum()
            forward[step] /= total
        kept, fresh = kept / totals[:, None], fresh / totals[:, None]
        for step in range(len(forward) - 1, 0, -1):
            backward[step - 1] = kept[step] * backward[step] + fresh[step] @ backward[step]
    else:
        forward = fresh = fresh / totals[:, None]
    return Smoothed(forward * backward, (fresh * backward).sum(axis=0), float(np.log(totals).sum() + peaks.sum()))
