"""Estimate how many detections are true, from verdicts on a random sample of them.

The events of a class fall into bands of score, and each band has a Beta posterior for its precision. A site borrows
from the other sites' verdicts as far as its own agree with them.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array

# These were chosen by the simulation in benchmarks/verdicts.py, so that the intervals hold the truth.
_VERDICTS_PER_BAND = 12
_MAX_BANDS = 8
_CONTINUITY = 0.15  # of one verdict, by which each limit is moved out, since verdicts come in whole numbers
_BORROWED = (10, 40)  # the verdicts that all other sites together may count as, unless a site is unrelated to them

_JEFFREYS = 0.5  # the prior's count of right and of wrong events, which the bands share
_SLIGHT = 1e-9  # a weight that gives a share, and says nothing else
_LEAST_CHANCE = 1e-3  # of the judged scores, for them to be a sample of the others


class Verdict(IntEnum):
    """What is known of an event. One that was picked, and not drawn at random, says nothing of any other.

    The sample says nothing sure of one that is ``UNSAMPLED``: it may have had no chance of being drawn.
    """

    NONE = 0
    DRAWN_RIGHT = 1
    DRAWN_WRONG = 2
    PICKED_RIGHT = 3
    PICKED_WRONG = 4
    UNSAMPLED = 5


def are_judged(verdicts: Array) -> Array:
    return (verdicts != Verdict.NONE) & (verdicts != Verdict.UNSAMPLED)


def are_right(verdicts: Array) -> Array:
    return (verdicts == Verdict.DRAWN_RIGHT) | (verdicts == Verdict.PICKED_RIGHT)


def are_drawn(verdicts: Array) -> Array:
    return (verdicts == Verdict.DRAWN_RIGHT) | (verdicts == Verdict.DRAWN_WRONG)


def draw_evenly(scores: Array, count: int, random: np.random.Generator) -> Array:
    """Draw so many indices at even steps through the ranks of the scores. Each event has the same chance."""
    by_score = np.lexsort([random.random(len(scores)), scores])
    return by_score[((np.arange(count) + random.random()) * len(scores) / count).astype(int)]


def is_sample(scores: Array, verdicts: Array) -> bool:
    """Tell whether some events were drawn, and their scores could be those of a random sample of the unpicked."""
    from scipy.stats import ks_2samp

    drawn = scores[are_drawn(verdicts)]
    unpicked = scores[are_drawn(verdicts) | (verdicts == Verdict.NONE)]
    if len(drawn) < 2:
        return bool(len(drawn))
    return bool(ks_2samp(drawn, unpicked, method="asymp").pvalue > _LEAST_CHANCE)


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


class _Precisions(NamedTuple):
    """The bands' precisions at one site: their posterior ``means``, (bands,), with their ``covariance``.

    The prior pulls the means towards a half. That suits an interval and would bias a count, which takes the ``shares``.
    """

    shares: Array
    means: Array
    covariance: Array


def _of_bands(tally: Array) -> _Precisions:
    """Take each band by itself. The ``tally``, (2, bands), counts its right and its wrong verdicts."""
    counts = tally + _JEFFREYS / tally.shape[1]
    means = counts[0] / counts.sum(axis=0)
    return _Precisions(tally[0] / tally.sum(axis=0), means, np.diag(means * (1 - means) / (counts.sum(axis=0) + 1)))


def _log_evidence(tally: Array, borrowed: Array | float) -> float:
    """Give the log chance of a site's verdicts, under the Beta priors that some ``borrowed`` verdicts make."""
    from scipy.special import betaln

    prior = borrowed + np.full(tally.shape, _JEFFREYS / tally.shape[1])
    return float((betaln(*(prior + tally)) - betaln(*prior)).sum())


def _of_site(tally: Array, of_all: Array) -> _Precisions:
    """Average over how much the other sites say of this one, by how well each amount foretells its own verdicts."""
    of_others = of_all - tally
    if not of_others.any():
        return _of_bands(tally)
    loans = [of_others * min(count / of_others.sum(), 1) for count in _BORROWED]
    # A site that is unrelated to the others has too few verdicts for bands, and so gets one precision.
    pooled = (tally if tally.any() else _SLIGHT * of_others).sum(axis=1, keepdims=True)
    shares, means, variance = _of_bands(pooled)
    ones = np.ones(tally.shape[1])
    unrelated = _Precisions(shares * ones, means * ones, variance * np.outer(ones, ones))
    candidates = [unrelated, *(_of_bands(tally + loan) for loan in loans)]
    evidence = np.array([_log_evidence(pooled, 0), *(_log_evidence(tally, loan) for loan in loans)])
    weights = np.exp(evidence - evidence.max())
    shares, means, covariance = (
        np.average(values, axis=0, weights=weights) for values in zip(*candidates, strict=True)
    )
    between = np.cov([each.means for each in candidates], rowvar=False, aweights=weights, ddof=0)
    return _Precisions(shares, means, covariance + between)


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

    A judged event counts as it was judged, and only the others are in doubt. Those that were unsampled get the
    sample's precision in the estimate, but the interval allows any. Sites are numbered from 0.
    """
    n_groups = len(site_of_group)
    is_open = verdicts == Verdict.NONE
    n_right = np.bincount(groups[are_right(verdicts)], minlength=n_groups)
    n_open = np.bincount(groups[is_open], minlength=n_groups)
    is_unsampled = verdicts == Verdict.UNSAMPLED
    n_unsampled = np.bincount(groups[is_unsampled], minlength=n_groups)
    is_drawn = are_drawn(verdicts)
    if not (has_sample and is_drawn.any()):
        n_unjudged = n_open + n_unsampled
        return TrueCounts(np.where(n_unjudged, np.nan, n_right), n_right, n_right + n_unjudged)

    # Count each group's unjudged events in each band.
    bands = _bands(scores, is_drawn)
    n_bands = bands.max() + 1
    cells = groups * n_bands + bands
    open_by_band = np.bincount(cells[is_open], minlength=n_groups * n_bands).reshape(n_groups, n_bands)
    unsampled_by_band = np.bincount(cells[is_unsampled], minlength=n_groups * n_bands).reshape(n_groups, n_bands)

    # Add them up under their site's precisions.
    tallies = np.zeros((site_of_group.max() + 1, 2, n_bands))
    is_wrong = verdicts[is_drawn] == Verdict.DRAWN_WRONG
    np.add.at(tallies, (site_of_group[groups[is_drawn]], is_wrong.astype(int), bands[is_drawn]), 1)
    of_all = tallies.sum(axis=0)
    estimated, assumed, means, variances = np.zeros((4, n_groups))
    for site in np.unique(site_of_group[groups]):
        shares, precisions, covariance = _of_site(tallies[site], of_all)
        members = np.flatnonzero(site_of_group == site)
        counts = open_by_band[members]
        estimated[members] = counts @ shares
        assumed[members] = unsampled_by_band[members] @ shares
        means[members] = counts @ precisions
        of_each_event = precisions * (1 - precisions) - np.diag(covariance)
        variances[members] = np.vecdot(counts @ covariance, counts) + counts @ of_each_event
    low, high = _limits(n_open, means, variances, len(is_wrong))
    # As is usual with Jeffreys's interval, it reaches an end that none of the site's verdicts speaks against.
    has_right, has_wrong = (tallies.sum(axis=2) > 0)[site_of_group].T
    low = np.where(has_right, np.minimum(low, np.floor(estimated + 1e-6)), 0)
    high = np.where(has_wrong, np.maximum(high, np.ceil(estimated - 1e-6)), n_open)
    return TrueCounts(n_right + estimated + assumed, n_right + low, n_right + high + n_unsampled)


def precision_of(scores: Array, verdicts: Array) -> tuple[float, float, float]:
    """Give the share of some events that are true, and its 95% limits. Those that were drawn must be a sample."""
    counts = true_counts(scores, verdicts, np.zeros(len(scores), int), np.zeros(1, int), has_sample=True)
    estimated, low, high = (float(values[0]) / len(scores) for values in counts)
    return estimated, low, high
