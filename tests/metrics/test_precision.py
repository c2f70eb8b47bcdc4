"""Counts from verdicts hold the truth as often as they say."""

import numpy as np
import pytest
from scipy.stats import betabinom

from acoustic_plda.metrics.precision import Verdict, draw_evenly, is_sample, precision_of, true_counts


def judged(is_true, drawn):
    verdicts = np.zeros(len(is_true), int)
    verdicts[drawn] = np.where(is_true[drawn], Verdict.DRAWN_RIGHT, Verdict.DRAWN_WRONG)
    return verdicts


@pytest.mark.parametrize("size", [20, 100, 500])
def test_coverage_over_precisions(size):
    random = np.random.default_rng(0)
    held, errors = [], []
    for precision in np.linspace(0.05, 0.99, 900):
        scores = random.normal(size=2000)
        ease = random.choice([0, 1, 3]) * scores + random.logistic(size=2000)
        is_true = ease > np.quantile(ease, 1 - precision)
        estimated, low, high = precision_of(scores, judged(is_true, draw_evenly(scores, size, random)))
        held.append(low <= is_true.mean() <= high)
        errors.append(estimated - is_true.mean())
    assert 0.93 <= np.mean(held) <= 0.98 and abs(np.mean(errors[:300])) < 0.01


def test_with_one_band_it_is_the_beta_binomial():
    verdicts = judged(np.arange(1020) < 14, np.arange(20))
    estimated, low, high = precision_of(np.zeros(1020), verdicts)
    assert estimated == pytest.approx(0.7)
    assert [1020 * low - 14, 1020 * high - 14] == pytest.approx(betabinom(1000, 14.5, 6.5).ppf([0.025, 0.975]), abs=13)


def test_a_site_gets_its_own_precision():
    random = np.random.default_rng(0)
    sites = np.arange(4000) % 4
    scores = random.random(4000)
    is_true = random.random(4000) < np.where(sites == 0, 0.05, 0.9)
    _, low, high = true_counts(
        scores, judged(is_true, draw_evenly(scores, 160, random)), sites, np.arange(4), has_sample=True
    )
    truth = np.bincount(sites, is_true)
    assert ((low <= truth) & (truth <= high)).all() and high[0] < 300 < 650 < low[1:].min()


def test_every_event_has_the_same_chance_and_every_score_is_reached():
    random = np.random.default_rng(0)
    scores = np.r_[np.arange(10), np.full(13, 10)]
    draws = [draw_evenly(scores, 5, random) for _ in range(4000)]
    assert np.bincount(np.concatenate(draws)) / 4000 == pytest.approx(np.full(23, 5 / 23), abs=0.025)
    assert all(len(set(drawn)) == 5 and scores[drawn].min() < 5 for drawn in draws)


def test_the_top_of_a_sample_is_no_sample():
    scores = np.linspace(0, 1, 1000)
    drawn = draw_evenly(scores, 80, np.random.default_rng(0))
    assert is_sample(scores, judged(scores > 0.5, drawn)) and not is_sample(scores, judged(scores > 0.5, drawn[50:]))


@pytest.mark.parametrize("is_usual", [True, False])
def test_a_site_that_is_the_opposite_of_all_others(is_usual):
    sites = np.arange(6000) % 8
    scores = np.random.default_rng(0).random(6000)
    is_true = (sites > 0) == is_usual
    verdicts = judged(is_true, draw_evenly(scores, 100, np.random.default_rng(0)))
    estimated, low, high = true_counts(scores, verdicts, sites, np.arange(8), has_sample=True)
    truth = np.bincount(sites, is_true)
    assert ((low <= truth) & (truth <= high)).all() and abs(estimated[0] - truth[0]) < 10


def test_nearly_all_of_a_small_class_is_a_sample():
    assert is_sample(np.arange(12), judged(np.ones(12, bool), np.arange(11)))
