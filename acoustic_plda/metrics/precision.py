"""Estimate how many detections are true, from verdicts on a random sample of them.

The events of a class fall into bands of score, and each band has a Beta posterior for its precision. A site may shift
all of those on the logit scale. How far sites differ is learned from the verdicts too.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array, sigmoid

# These were chosen by the simulation in benchmarks/verdicts.py, so that the intervals hold the truth.
_VERDICTS_PER_BAND = 12
_MAX_BANDS = 8
_CONTINUITY = 0.15  # of one verdict, by which each limit is moved out, since verdicts come in whole numbers
_SPREADS_OF_SITES = np.array([0.75, 1.5, 3])  # deviations of the sites' logits, which are equally likely beforehand

_JEFFREYS = 0.5  # the prior's count of right and of wrong events, which the bands share
_N_DRAWS = 1000
_SHIFTS = np.linspace(-8, 8, 65)  # of a site's logit
_LEAST_CHANCE = 1e-3  # of the judged scores, for them to be a sample of the others


class Verdict(IntEnum):
    """What is known of an event. One that was picked, and not drawn at random, says nothing of any other."""

    NONE = 0
    DRAWN_RIGHT = 1
    DRAWN_WRONG = 2
    PICKED_RIGHT = 3
    PICKED_WRONG = 4


def are_right(verdicts: Array) -> Array:
    return (verdicts == Verdict.DRAWN_RIGHT) | (verdicts == Verdict.PICKED_RIGHT)


def are_drawn(verdicts: Array) -> Array:
    return (verdicts == Verdict.DRAWN_RIGHT) | (verdicts == Verdict.DRAWN_WRONG)


def draw_evenly(scores: Array, count: int, random: np.random.Generator) -> Array:
    """Draw so many indices at even steps through the ranks of the scores. Each event has the same chance."""
    by_score = np.lexsort([random.random(len(scores)), scores])
    return by_score[((np.arange(count) + random.random()) * len(scores) / count).astype(int)]


def is_sample(scores: Array, verdicts: Array) -> bool:
    """Tell whether some events were drawn, and their scores could be those of a random sample of the unjudged."""
    from scipy.stats import ks_2samp

    drawn = scores[are_drawn(verdicts)]
    others = scores[verdicts == Verdict.NONE]
    if len(drawn) < 2 or not len(others):
        return bool(len(drawn))
    return bool(ks_2samp(drawn, others, method="asymp").pvalue > _LEAST_CHANCE)


class TrueCounts(NamedTuple):
    """For each group of events, the number that are true, with its 95% interval. All are (groups,).

    Without a sample, ``estimated`` is NaN unless every event was judged, and the interval has all that is possible.
    """

    estimated: Array
    low: Array
    high: Array


def _bands(scores: Array, is_drawn: Array) -> Array:
    """Give each event a band. The bands have about equally many verdicts, and none is without."""
    drawn = np.sort(scores[is_drawn])
    n_bands = int(np.clip(len(drawn) // _VERDICTS_PER_BAND, 1, _MAX_BANDS))
    firsts = drawn[np.arange(1, n_bands) * len(drawn) // n_bands]
    firsts = np.unique(firsts[firsts > drawn[0]])
    lasts = drawn[np.searchsorted(drawn, firsts) - 1]  # of the bands below
    return np.searchsorted((lasts + firsts) / 2, scores, side="right")


def _shifts_of_sites(logits: Array, is_right: Array, sites: Array, n_sites: int) -> Array:
    """Give each site's posterior over _SHIFTS, (sites, shifts), from the drawn events and their bands' ``logits``."""
    signed = np.where(is_right, 1, -1)[:, None] * (logits[:, None] + _SHIFTS)
    log_likelihoods = np.zeros((n_sites, len(_SHIFTS)))
    np.add.at(log_likelihoods, sites, -np.logaddexp(0, -signed))
    likelihoods = np.exp(log_likelihoods - log_likelihoods.max(axis=1, keepdims=True))
    priors = np.exp(-0.5 * np.square(_SHIFTS / _SPREADS_OF_SITES[:, None]))
    priors /= priors.sum(axis=1, keepdims=True)
    evidence = likelihoods @ priors.T + 1e-300  # (sites, spreads)
    log_weights = np.log(evidence).sum(axis=0)
    weights = np.exp(log_weights - log_weights.max())
    posteriors = likelihoods * ((weights / evidence) @ priors)
    return posteriors / posteriors.sum(axis=1, keepdims=True)


class _Precisions(NamedTuple):
    """The posterior ``means``, (bands,), and ``covariance`` of the bands' precisions at one site."""

    means: Array
    covariance: Array


def _precisions_by_site(bands: Array, is_right: Array, sites: Array, n_sites: int) -> list[_Precisions]:
    """Take the drawn events, with the band and the site of each."""
    judged = np.bincount(bands)
    right = np.bincount(bands, is_right)
    prior = _JEFFREYS / len(judged)
    alphas = right + prior
    betas = judged - right + prior
    if n_sites == 1:
        means = alphas / (alphas + betas)
        return [_Precisions(means, np.diag(means * (1 - means) / (alphas + betas + 1)))]
    random = np.random.default_rng(0)
    pooled = random.beta(alphas, betas, (_N_DRAWS, len(judged))).clip(1e-9, 1 - 1e-9)
    logits = np.log(pooled / (1 - pooled))
    usual_logits = np.log((right + _JEFFREYS) / (judged - right + _JEFFREYS))
    by_site = []
    for posterior in _shifts_of_sites(usual_logits[bands], is_right, sites, n_sites):
        draws = sigmoid(logits + random.choice(_SHIFTS, (_N_DRAWS, 1), p=posterior))
        by_site.append(_Precisions(draws.mean(axis=0), np.atleast_2d(np.cov(draws.T, ddof=0))))
    return by_site


def _limits(n_events: Array, means: Array, variances: Array, n_drawn: int) -> tuple[Array, Array]:
    """Give the 95% limits of counts of up to ``n_events``, by the Beta distribution that has their moments."""
    from scipy.special import betaincinv

    n = np.maximum(n_events, 1)
    shares = np.clip(means / n, 1e-9, 1 - 1e-9)
    concentrations = np.maximum(shares * (1 - shares) * n**2 / np.maximum(variances, 1e-12) - 1, 1e-3)
    low, high = (betaincinv(shares * concentrations, (1 - shares) * concentrations, level) for level in (0.025, 0.975))
    margin = _CONTINUITY / n_drawn
    return np.round(np.maximum(low - margin, 0) * n_events), np.round(np.minimum(high + margin, 1) * n_events)


def true_counts(scores: Array, verdicts: Array, groups: Array, site_of_group: Array, *, has_sample: bool) -> TrueCounts:
    """Estimate the true events of one class in each group. The first three arrays are (events,).

    A judged event counts as it was judged, and only the others are in doubt. Sites are numbered from 0.
    """
    n_groups = len(site_of_group)
    is_open = verdicts == Verdict.NONE
    n_right = np.bincount(groups[are_right(verdicts)], minlength=n_groups)
    n_open = np.bincount(groups[is_open], minlength=n_groups)
    is_drawn = are_drawn(verdicts)
    if not (has_sample and is_drawn.any()):
        return TrueCounts(np.where(n_open, np.nan, n_right), n_right, n_right + n_open)

    # Count each group's unjudged events in each band.
    bands = _bands(scores, is_drawn)
    n_bands = bands.max() + 1
    open_by_band = np.bincount(groups[is_open] * n_bands + bands[is_open], minlength=n_groups * n_bands)
    open_by_band = open_by_band.reshape(n_groups, n_bands)

    # The prior pulls a precision towards a half. That suits the interval, and would bias the estimate.
    is_right = are_right(verdicts)[is_drawn]
    judged = np.bincount(bands[is_drawn])
    shares = np.bincount(bands[is_drawn], is_right) / judged
    pull_of_prior = (0.5 - shares) / (1 + judged * n_bands / (2 * _JEFFREYS))

    # Add up the unjudged events under their site's precisions.
    sites = np.unique(site_of_group[groups])
    sites_of_drawn = np.searchsorted(sites, site_of_group[groups[is_drawn]])
    by_site = _precisions_by_site(bands[is_drawn], is_right, sites_of_drawn, len(sites))
    estimated, means, variances = np.zeros((3, n_groups))
    for site, (precisions, covariance) in zip(sites, by_site, strict=True):
        members = np.flatnonzero(site_of_group == site)
        counts = open_by_band[members]
        means[members] = counts @ precisions
        estimated[members] = counts @ np.clip(precisions - pull_of_prior, 0, 1)
        of_each_event = precisions * (1 - precisions) - np.diag(covariance)
        variances[members] = np.vecdot(counts @ covariance, counts) + counts @ of_each_event
    low, high = _limits(n_open, means, variances, len(is_right))
    low = np.minimum(low, np.floor(estimated + 1e-6))
    high = np.maximum(high, np.ceil(estimated - 1e-6))
    return TrueCounts(n_right + estimated, n_right + low, n_right + high)


def precision_of(scores: Array, verdicts: Array) -> tuple[float, float, float]:
    """Give the share of some events that are true, and its 95% limits. Those that were drawn must be a sample."""
    counts = true_counts(scores, verdicts, np.zeros(len(scores), int), np.zeros(1, int), has_sample=True)
    estimated, low, high = (float(values[0]) / len(scores) for values in counts)
    return estimated, low, high
