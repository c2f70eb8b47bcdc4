import numpy as np
import pytest
from scipy import stats

from acoustic_plda.models.tails import drift_between, rare_level


@pytest.mark.parametrize("size", [30, 300, 30_000])
def test_a_rare_level_is_passed_about_as_rarely_as_was_asked(size):
    random, chance = np.random.default_rng(0), 1e-4
    rates = [stats.norm.sf(rare_level(random.normal(size=size), chance)) for _ in range(60)]
    assert chance / 10 < np.median(rates) < 2 * chance


def test_a_level_that_the_sample_shows_is_read_from_it():
    scores = np.random.default_rng(0).exponential(size=999)
    assert (scores >= rare_level(scores, 0.2)).sum() == 200
    assert rare_level(np.append(scores, 50), 1e-6) >= 50


@pytest.mark.parametrize("drift", [0, 2])
def test_drift_is_the_deviation_of_the_runs_without_their_noise(drift):
    random, runs = np.random.default_rng(0), np.repeat(np.arange(2000), 4)
    scores = random.normal(0, drift, 2000)[runs] + random.normal(0, 3, len(runs))
    assert drift_between(scores, runs) == pytest.approx(drift, abs=0.4)
