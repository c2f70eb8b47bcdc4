from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn.mixture import GaussianMixture

from acoustic_plda.errors import DataError
from acoustic_plda.models import ivector_training
from acoustic_plda.models.engine import blocks_of
from acoustic_plda.models.gmm import Gmm, train_gmm
from acoustic_plda.models.ivector_training import accumulate_exact, train_ivector
from acoustic_plda.models.linalg import invert_in_place, solve_in_place

random = np.random.default_rng(0)
FRAMES = (50 + random.normal(size=(3, 4))[random.integers(3, size=6000)] * 4 + random.normal(size=(6000, 4))).astype(
    "f4"
)


def ubm(mixtures, iterations=5):
    return train_gmm(blocks_of(FRAMES, size=1000), mixtures=mixtures, iterations=iterations, frames_per_mixture=10**6)


def as_sklearn(gmm):
    start = {"weights_init": gmm.weights, "means_init": gmm.means, "precisions_init": 1 / gmm.variances}
    return GaussianMixture(len(gmm.weights), covariance_type="diag", max_iter=1, reg_covar=0, **start)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_gmm_iteration_equals_scikit_learn():
    theirs, ours = as_sklearn(ubm(5, 1)).fit(FRAMES.astype(float)), ubm(5, 2)
    np.testing.assert_allclose(ours.means, theirs.means_, atol=1e-3)
    np.testing.assert_allclose(ours.variances, theirs.covariances_, rtol=1e-3)
    np.testing.assert_allclose(ours.log_likelihood(FRAMES), theirs.score_samples(FRAMES.astype(float)), atol=1e-3)


def test_gmm_em_never_lowers_the_likelihood():
    likelihoods = [ubm(4, iterations).log_likelihood(FRAMES).mean(dtype=float) for iterations in range(1, 7)]
    assert np.diff(likelihoods).min() > -1e-6 and likelihoods[-1] > likelihoods[0]


def test_a_starved_component_is_replaced():
    gmm = Gmm(np.array([0.5, 0.5]), np.array([[50.0] * 4, [200.0] * 4]), np.ones((2, 4)))
    updated = gmm.update(gmm.accumulate(blocks_of(FRAMES)[0])[0], np.full(4, 1e-3))
    assert updated.weights.tolist() == [0.5, 0.5] and updated.means.max() < 60


def test_more_mixtures_than_frames_is_refused_with_the_numbers():
    with pytest.raises(DataError, match=r"16 mixtures .* there are 9"):
        train_gmm(blocks_of(FRAMES[:9]), mixtures=16, iterations=1, frames_per_mixture=100)


def test_ubm_statistics_follow_their_definition():
    gmm, recordings = ubm(3), [FRAMES[:100], FRAMES[100:5000], FRAMES[5000:5001]]
    for row, frames in zip(gmm.apply(recordings), recordings, strict=True):
        parts = zip(gmm.weights, gmm.means, gmm.variances, strict=True)
        densities = np.array([np.atleast_1d(w * multivariate_normal(m, v).pdf(frames)) for w, m, v in parts])
        posteriors = densities / densities.sum(axis=0)
        first = (posteriors @ frames - posteriors.sum(axis=1)[:, None] * gmm.means) / np.sqrt(gmm.variances)
        np.testing.assert_allclose(row, np.r_[posteriors.sum(axis=1), first.ravel()], atol=0.02)


def statistics(mixtures, size, recordings=60, frames=20):
    generator = np.random.default_rng(1)
    counts = generator.gamma(2, frames / 2, (recordings, mixtures))
    offsets = generator.normal(size=(recordings, 3)) @ generator.normal(size=(3, mixtures * size))
    weights = np.repeat(counts, size, axis=1)
    return np.hstack([counts, weights * offsets + np.sqrt(weights) * generator.normal(size=offsets.shape)])


@pytest.mark.parametrize("size", [1, 12, 13, 40, 50, 130])
def test_the_stack_inverse_and_solution_equal_numpy(size):
    factors = random.normal(size=(3, size, size + 2))
    stack = factors @ factors.mT + np.eye(size)
    inverse = stack.copy()
    np.testing.assert_allclose(invert_in_place(inverse), np.linalg.slogdet(stack)[1])
    np.testing.assert_allclose(inverse, np.linalg.inv(stack), atol=1e-10)
    right = random.normal(size=(3, size))
    np.testing.assert_allclose(solve_in_place(stack, right), (inverse @ right[:, :, None])[:, :, 0], atol=1e-10)


@pytest.mark.parametrize("rank", [20, 7])
def test_exact_em_equals_its_textbook_form(rank):
    rows = statistics(4, 5)
    counts, first = rows[:, :4], rows[:, 4:]

    def trained(iterations):
        extractor = train_ivector(
            blocks_of(rows, size=25), mixtures=4, rank=rank, iterations=iterations, solver="exact"
        )
        return extractor.loadings.reshape(20, rank) @ extractor.rotation.T

    T = trained(0)
    for iterations in (1, 2):
        covariances = np.linalg.inv(np.eye(rank) + T.T * np.repeat(counts, 5, axis=1)[:, None] @ T)
        w = np.einsum("urs,us->ur", covariances, first @ T)
        moments = np.einsum("uc,urs->crs", counts, covariances + w[:, :, None] * w[:, None])
        T = ((first.T @ w).reshape(4, 5, rank) @ np.linalg.inv(moments)).reshape(20, rank)
        np.testing.assert_allclose(trained(iterations), T, atol=1e-5)


@pytest.mark.parametrize(("mixtures", "size", "rank", "frames"), [(4, 5, 20, 20), (64, 30, 6, 20), (4, 5, 20, 20000)])
def test_both_solvers_extract_the_posterior_mean(mixtures, size, rank, frames):
    rows = statistics(mixtures, size, frames=frames).astype("f4")
    extractor = train_ivector(blocks_of(rows, size=25), mixtures=mixtures, rank=rank, iterations=2, solver="exact")
    T = extractor.loadings.reshape(-1, rank).astype(float) @ extractor.rotation.T
    expected = np.array(
        [np.linalg.solve(np.eye(rank) + T.T * np.repeat(r[:mixtures], size) @ T, T.T @ r[mixtures:]) for r in rows]
    )
    for solver in ("exact", "fast"):
        np.testing.assert_allclose(replace(extractor, solver=solver).apply(rows), expected, atol=2e-3 * expected.std())


@pytest.mark.parametrize("minimum_divergence", [False, True])
def test_exact_em_never_lowers_the_likelihood(minimum_divergence):
    (block,) = blocks = blocks_of(statistics(4, 5))
    settings = {"mixtures": 4, "rank": 14, "solver": "exact", "minimum_divergence": minimum_divergence}
    likelihoods = [accumulate_exact(train_ivector(blocks, iterations=n, **settings), block)[2] for n in range(7)]
    assert np.diff(likelihoods).min() > 0


def test_the_likelihood_is_that_of_the_statistics():
    rows = statistics(2, 3, recordings=1)
    extractor = train_ivector(blocks_of(statistics(2, 3)), mixtures=2, rank=4, iterations=1, solver="exact")
    T, weights = extractor.loadings.reshape(6, 4), np.repeat(rows[0, :2], 3)
    with_T = multivariate_normal(cov=T @ T.T + np.diag(1 / weights)).logpdf(rows[0, 2:] / weights)
    without = multivariate_normal(cov=np.diag(1 / weights)).logpdf(rows[0, 2:] / weights)
    assert accumulate_exact(extractor, blocks_of(rows)[0])[2] == pytest.approx(with_T - without)


def test_fast_training_is_exact_when_every_recording_has_the_same_occupancy(monkeypatch):
    monkeypatch.setattr(ivector_training, "_TRAINING_TOLERANCE", 1e-10)
    monkeypatch.setattr(ivector_training, "_GROUP_VALUES", 100)  # two passes over the mixtures
    rows = statistics(4, 5)
    rows[:, :4] = rows[:, :1] * [1, 2, 3, 4]
    fast, exact = (
        train_ivector(
            blocks_of(rows, size=25), mixtures=4, rank=7, iterations=3, solver=solver, minimum_divergence=True
        )
        for solver in ("fast", "exact")
    )
    np.testing.assert_allclose(fast.loadings, exact.loadings, atol=1e-6)
