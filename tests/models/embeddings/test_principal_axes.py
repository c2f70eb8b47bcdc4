import numpy as np
from sklearn.decomposition import PCA

from acoustic_plda.models.blocks import blocks_of
from acoustic_plda.models.embeddings.principal_axes import train_principal_axes


def statistics(n_recordings):
    random = np.random.default_rng(0)
    counts = random.uniform(1, 30, (n_recordings, 4)) * [1, 2, 3, 4]
    offsets = 1 + random.normal(size=(n_recordings, 3)) @ random.normal(size=(3, 20)) + random.normal(0, 0.1, 20)
    return np.hstack([counts, np.repeat(counts, 5, axis=1) * offsets]).astype(np.float32)


def test_the_axes_are_scikit_learns_for_the_supervectors():
    rows = statistics(300)
    counts = np.repeat(rows[:, :4], 5, axis=1)
    supervectors = rows[:, 4:] / (counts + 4) * np.sqrt(counts.sum(axis=0) / rows[:, :4].sum())
    found = train_principal_axes(blocks_of(rows, size=64), mixtures=4, rank=3, iterations=8).apply(rows)
    expected = PCA(3).fit_transform(supervectors)
    np.testing.assert_allclose(np.abs(found - found.mean(axis=0)), np.abs(expected), atol=1e-3)


def test_more_axes_than_recordings_stay_finite():
    rows = statistics(3)
    extractor = train_principal_axes(blocks_of(rows), mixtures=4, rank=10, iterations=3)
    assert np.isfinite(extractor.apply(rows)).all() and np.abs(extractor.loadings).max() < 1
