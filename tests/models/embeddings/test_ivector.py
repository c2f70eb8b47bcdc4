from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from acoustic_plda.models.blocks import blocks_of
from acoustic_plda.models.embeddings import ivector, ivector_training
from acoustic_plda.models.embeddings.ivector_training import train_ivector


def statistics(mixtures, size, recordings=60, frames=20):
    generator = np.random.default_rng(1)
    counts = generator.gamma(2, frames / 2, (recordings, mixtures))
    offsets = generator.normal(size=(recordings, 3)) @ generator.normal(size=(3, mixtures * size))
    weights = np.repeat(counts, size, axis=1)
    return np.hstack([counts, weights * offsets + np.sqrt(weights) * generator.normal(size=offsets.shape)])


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("rank", [20, 7])
def test_exact_em_equals_its_textbook_form(rank, is_large, monkeypatch):
    rows = statistics(4, 5)
    is_reached = np.random.default_rng(0).random((len(rows), 4)) > 0.4
    rows *= np.hstack([is_reached, is_reached.repeat(5, axis=1)])
    if is_large:
        monkeypatch.setattr(ivector, "_MAX_GRAM_VALUES", 0)
        monkeypatch.setattr(ivector.IvectorExtractor, "_grams", None)
    counts, first = rows[:, :4], rows[:, 4:]

    def trained(iterations):
        extractor = train_ivector(
            blocks_of(rows, size=25), mixtures=4, rank=rank, iterations=iterations, solver="exact"
        )
        return extractor.loadings.reshape(20, rank) @ extractor.rotation.T, extractor.apply(rows)

    T, extracted = trained(0)
    for iterations in (1, 2):
        covariances = np.linalg.inv(np.eye(rank) + T.T * np.repeat(counts, 5, axis=1)[:, None] @ T)
        w = np.einsum("urs,us->ur", covariances, first @ T)
        np.testing.assert_allclose(extracted, w, atol=1e-4)
        moments = np.einsum("uc,urs->crs", counts, covariances + w[:, :, None] * w[:, None])
        T = ((first.T @ w).reshape(4, 5, rank) @ np.linalg.inv(moments)).reshape(20, rank)
        loadings, extracted = trained(iterations)
        np.testing.assert_allclose(loadings, T, atol=1e-5)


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


def test_the_exact_solver_in_float32_is_within_rounding_of_the_dense_formula():
    rows = statistics(4, 5)
    extractor = train_ivector(blocks_of(rows.astype(np.float32)), mixtures=4, rank=14, iterations=2, solver="exact")
    T = (extractor.loadings.reshape(20, 14) @ extractor.rotation.T).astype(float)
    expected = [np.linalg.solve(np.eye(14) + T.T * np.repeat(row[:4], 5) @ T, row[4:] @ T) for row in rows]
    np.testing.assert_allclose(extractor.apply(rows.astype(np.float32)), expected, atol=2e-5 * np.std(expected))


def log_likelihood(extractor, rows):
    """Of the recordings' mean offsets, by SciPy."""
    mixtures, size, rank = extractor.loadings.shape
    T, total = extractor.loadings.reshape(-1, rank), 0
    for row in rows:
        weights = np.repeat(row[:mixtures], size)
        total += multivariate_normal(cov=T @ T.T + np.diag(1 / weights)).logpdf(row[mixtures:] / weights)
    return total


@pytest.mark.parametrize("minimum_divergence", [False, True])
def test_exact_em_never_lowers_the_likelihood(minimum_divergence):
    rows = statistics(4, 5)
    settings = {"mixtures": 4, "rank": 14, "solver": "exact", "minimum_divergence": minimum_divergence}
    likelihoods = [log_likelihood(train_ivector(blocks_of(rows), iterations=n, **settings), rows) for n in range(7)]
    assert np.diff(likelihoods).min() > 0


@pytest.mark.parametrize(("tolerance", "share_left"), [(1e-10, 1e-6), (ivector_training._UPDATE_TOLERANCE, 0.02)])
def test_the_m_step_without_moments_gains_what_the_direct_one_does(monkeypatch, tolerance, share_left):
    rows = statistics(4, 5)

    def trained(iterations):
        settings = {"mixtures": 4, "rank": 14, "solver": "fast", "minimum_divergence": True}
        return train_ivector(blocks_of(rows, size=25), iterations=iterations, **settings)

    start, direct = log_likelihood(trained(0), rows), log_likelihood(trained(3), rows)
    monkeypatch.setattr(ivector_training, "_RANK_PER_VALUE", 0)
    monkeypatch.setattr(ivector_training, "_ROWS_IN_GROUP", 15)  # three mixtures, and then one
    monkeypatch.setattr(ivector_training, "_UPDATE_TOLERANCE", tolerance)
    monkeypatch.setattr(ivector_training, "_maximise", None)
    assert log_likelihood(trained(3), rows) == pytest.approx(direct, abs=share_left * (direct - start))


def test_the_m_step_for_few_recordings_is_the_direct_one(monkeypatch):
    rows = statistics(4, 5)[:8]
    settings = {"mixtures": 4, "rank": 20, "iterations": 3, "solver": "fast", "minimum_divergence": True}
    with monkeypatch.context() as patch:
        patch.setattr(ivector_training, "_maximise", None)
        by_recordings = train_ivector(blocks_of(rows, size=5), **settings).apply(rows)
    monkeypatch.setattr(ivector_training, "_RANK_PER_RECORDING", 99)
    np.testing.assert_allclose(by_recordings, train_ivector(blocks_of(rows, size=5), **settings).apply(rows), atol=1e-4)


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
