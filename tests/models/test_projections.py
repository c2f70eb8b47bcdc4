import numpy as np
import scipy.linalg
from helpers import clusters
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from acoustic_plda.models import projections
from acoustic_plda.models.blocks import blocks_of
from acoustic_plda.models.statistics import gather_statistics


def test_projections_against_their_definitions():
    vectors, labels = clusters()
    vectors = vectors @ np.random.default_rng(0).normal(size=(6, 6)).round(1) + 2 * vectors
    statistics = gather_statistics(blocks_of(vectors, labels), 5)
    residuals = vectors - np.array([vectors[labels == k].mean(axis=0) for k in labels])
    np.testing.assert_allclose(
        abs(projections.pca(statistics, 3).apply(vectors)), abs(PCA(3).fit_transform(vectors)), atol=1e-8
    )
    theirs = LinearDiscriminantAnalysis(solver="eigen", shrinkage=0.2).fit(vectors, labels).scalings_[:, :4]
    within = 0.8 * np.cov(residuals.T, bias=True) + 0.2 * residuals.var() * np.eye(6)
    expected = scipy.linalg.eigh(np.cov((vectors - residuals).T, bias=True), within)[1][:, :-5:-1]
    np.testing.assert_allclose(abs(projections.lda(statistics, 4, 0.2).matrix), abs(expected), atol=1e-3)
    assert scipy.linalg.subspace_angles(theirs[:, :1], expected).max() < 0.1
    np.testing.assert_allclose(
        np.cov((residuals @ projections.wccn(statistics, 0).matrix).T, bias=True), np.eye(6), atol=1e-2
    )
    np.testing.assert_allclose(
        projections.nap(statistics, 2).apply(vectors) @ PCA(2).fit(residuals).components_.T, 0, atol=1e-3
    )
    np.testing.assert_allclose(np.linalg.norm(projections.LengthNorm(statistics.mean).apply(vectors), axis=1), 6**0.5)
