"""The bootstrap's intervals hold the truth as often as they say, and its measures are those of other libraries."""

import numpy as np
import pytest
from scipy.special import ndtr
from scipy.stats import bootstrap
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import balanced_accuracy_score

from acoustic_plda.metrics.bootstrap import Groups
from acoustic_plda.metrics.detection import Detection
from acoustic_plda.metrics.resampled_trials import ResampledTrials, speakers_of_trials


def grouped(names):
    groups = Groups.of(names, "sessions")
    return groups, groups.units_of(names)


@pytest.mark.parametrize("n_sessions", [8, 30, 800])
def test_coverage_of_accuracies_in_unequal_sessions(n_sessions):
    """An input is right if its ease is above 0. Sessions differ in ease, and in how the second system suits them."""
    random = np.random.default_rng(0)
    sessions = np.repeat(np.arange(n_sessions), random.integers(2, 1 + 2400 // n_sessions + 2, n_sessions))
    groups, units = grouped(sessions)
    truths = ndtr(0.8 / np.sqrt(1.25)), ndtr(1.0 / np.sqrt(1.34))
    held = []
    for _ in range(400):
        ease = random.normal(0.8, 0.5, n_sessions)[sessions] + random.normal(size=len(sessions))
        gain = random.normal(0.2, 0.3, n_sessions)[sessions]
        first, second = (groups.ratio(units, values > 0, np.ones(len(units))) for values in (ease, ease + gain))
        difference, (low, high) = groups.difference(first, second), groups.interval(first)
        held.append([difference.low <= truths[1] - truths[0] <= difference.high, low <= truths[0] <= high])
    assert (np.mean(held, axis=0) > 0.92).all() and (np.mean(held, axis=0) < 0.99).all()


def test_coverage_of_error_rates_and_f1_over_recordings():
    random = np.random.default_rng(0)
    groups, units = grouped(np.arange(12))
    held = []
    for _ in range(400):
        seconds = random.uniform(30, 300, 12)
        rates = random.beta(2, 10, 12)
        ders = [groups.ratio(units, seconds * rate, seconds) for rate in (rates, rates * random.uniform(0.5, 1.1, 12))]
        n_true = random.integers(5, 60, 12)
        chances = random.beta(14, 6, 12)
        f1s = [groups.ratio(units, 2 * random.binomial(n_true, p), 2 * n_true) for p in (chances, 0.9 * chances)]
        pairs = (groups.difference(*ders), -0.2 / 6), (groups.difference(*f1s), -0.07)
        held.append([found.low <= truth <= found.high for found, truth in pairs])
    assert (np.mean(held, axis=0) > 0.9).all() and (np.mean(held, axis=0) < 0.99).all()


def test_coverage_of_eer_and_dcf_over_speakers():
    """Some speakers are hard to recognise, and some are easy to imitate."""
    random = np.random.default_rng(0)

    def trials(n_speakers, each):
        enrolled, tested = (
            np.tile(np.arange(n_speakers), n_speakers * each),
            np.arange(n_speakers).repeat(n_speakers * each),
        )
        is_target = enrolled == tested
        of_speakers = random.normal(0, 0.5, (3, n_speakers))
        scores = random.normal(size=len(tested)) + np.where(
            is_target, 2.5 + of_speakers[0, tested], of_speakers[1, enrolled]
        )
        return enrolled, tested, is_target, scores, scores + is_target * (0.4 + of_speakers[2, tested])

    thresholds = np.linspace(-2, 6, 4001)
    accepted = ndtr(-thresholds / 1.25**0.5)
    truths = []
    for mean, variance in [(2.5, 1.25), (2.9, 1.5)]:
        missed = ndtr((thresholds - mean) / variance**0.5)
        truths.append([np.interp(0, missed - accepted, missed), (missed + 9 * accepted).min()])
    held = []
    for _ in range(100):
        enrolled, tested, is_target, *systems = trials(20, 6)
        groups = Groups.of_speakers(enrolled, tested)
        both = [
            ResampledTrials(groups, s, is_target, (groups.units_of(enrolled), groups.units_of(tested))) for s in systems
        ]
        found = (
            groups.difference(*(side.eer() for side in both)),
            groups.difference(*(side.min_dcf(0.1) for side in both)),
        )
        held.append([d.low <= truth <= d.high for d, truth in zip(found, np.diff(truths, axis=0)[0], strict=True)])
        assert found[0].high - found[0].low < 0.2
    assert (np.mean(held, axis=0) >= 0.92).all()


def test_the_spread_is_that_of_scipys_bootstrap():
    random = np.random.default_rng(0)
    sessions = random.integers(40, size=900)
    is_right = random.random(900) < random.random(40)[sessions]
    groups, units = grouped(sessions)
    samples = np.bincount(sessions, is_right), np.bincount(sessions)
    theirs = bootstrap(samples, lambda a, b, axis: a.sum(axis) / b.sum(axis), paired=True, random_state=0)
    assert groups.ratio(units, is_right, np.ones(900)).draws.std() == pytest.approx(theirs.standard_error, rel=0.06)


def test_a_draw_of_trials_is_the_measure_of_the_repeated_trials():
    random = np.random.default_rng(0)
    enrolled, tested = random.integers(6, size=(2, 600))
    is_target = enrolled == tested
    scores = (random.normal(size=600) + 2 * is_target).round(1)
    groups = Groups.of_speakers(enrolled, tested)
    units = groups.units_of(enrolled), groups.units_of(tested)
    trials = ResampledTrials(groups, scores, is_target, units)
    drawn = [trials.eer().draws, trials.min_dcf(0.1).draws, trials.min_cllr().draws]
    for draw, weights in enumerate(groups.weights[:5].astype(int)):
        repeats = weights[units[1]] * np.where(is_target, 1, weights[units[0]])
        repeated = Detection(*(scores[kind].repeat(repeats[kind]) for kind in (is_target, ~is_target)))
        expected = repeated.eer, repeated.min_dcf(0.1), repeated.min_cllr
        np.testing.assert_allclose([draws[draw] for draws in drawn], expected, atol=1e-9)


def test_min_cllr_is_the_cllr_after_isotonic_calibration():
    random = np.random.default_rng(0)
    is_target = random.random(2000) < 0.1
    scores = (random.normal(size=2000) + 2 * is_target).round(2)
    posteriors = IsotonicRegression().fit_transform(scores, is_target).clip(1e-15, 1 - 1e-15)
    ratios = np.log(posteriors / (1 - posteriors) * (~is_target).sum() / is_target.sum())
    expected = Detection(ratios[is_target], ratios[~is_target]).cllr
    assert Detection(scores[is_target], scores[~is_target]).min_cllr == pytest.approx(expected, abs=1e-6)


def test_balanced_accuracy_is_scikit_learns():
    random = np.random.default_rng(0)
    labels = random.choice(3, 300, p=[0.8, 0.15, 0.05])
    predicted = np.where(random.random(300) < 0.5, labels, 0)
    groups, units = grouped(random.integers(10, size=300))
    found = groups.mean_of_ratios(units, labels, labels == predicted)
    assert found.value == pytest.approx(balanced_accuracy_score(labels, predicted))
    assert found.draws[0] == pytest.approx(
        balanced_accuracy_score(labels, predicted, sample_weight=groups.weights[0, units])
    )


def test_target_trials_join_names_into_speakers():
    enrolled, tested = speakers_of_trials(np.array([0, 1, 0, 3]), np.array([1, 2, 3, 4]), np.array([1, 1, 0, 1], bool))
    assert (enrolled.tolist(), tested.tolist()) == ([0, 0, 0, 1], [0, 0, 1, 1])


def test_a_few_groups_give_no_verdict():
    groups, units = grouped(np.arange(4))
    never, always = (groups.ratio(units, np.full(4, value), np.ones(4)) for value in (0, 1))
    assert groups.difference(never, always).sign == 0 and "only 4 sessions" in groups.caveats[0]


def test_a_rare_class_and_a_perfect_result_leave_doubt():
    random = np.random.default_rng(0)
    groups, units = grouped(np.arange(400))
    is_rare = np.arange(400) < 10
    intervals = [
        groups.interval(groups.mean_of_ratios(units, is_rare * 1, random.random(400) < 0.95 - 0.25 * is_rare))
        for _ in range(200)
    ]
    assert np.mean([low <= 0.825 <= high for low, high in intervals]) > 0.9
    groups, units = grouped(np.arange(500) // 100)
    assert groups.interval(groups.ratio(units, np.ones(500), np.ones(500)))[0] < 0.6
