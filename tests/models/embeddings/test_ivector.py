from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from acoustic_plda.models.blocks import blocks_of
from acoustic_plda.models.embeddings import ivector_training
from acoustic_plda.models.embeddings.ivector_training import accumulate_exact, train_ivector


def statistics(mixtures, size, recordings=60, frames=20):
    generator = np.random.default_rng(1)
    counts = generator.gamma(2, frames / 2, (recordings, mixtures))
    offsets = generator.normal(size=(recordings, 3)) @ generator.normal(size=(3, mixtures * size))
    weights = np.repeat(counts, size, axis=1)
    return np.hstack([counts, weights * offsets + np.sqrt(weights) * generator.normal(size=offsets.shape)])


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
