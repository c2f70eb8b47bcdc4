"""SVMs, GMMs, projections, supervectors and latents, alone and as stages."""

import numpy as np
import pytest
import scipy.linalg
from helpers import SMALL, aplda, clusters, column, refused, summary
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.svm import SVC

from acoustic_plda.models import projections
from acoustic_plda.models.engine import blocks_of
from acoustic_plda.models.gmm import Gmm
from acoustic_plda.models.statistics import gather_statistics
from acoustic_plda.models.supervector import Supervector


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("classes", [2, 6])
def test_a_stored_svm_predicts_as_scikit_learns(kernel, classes):
    (vectors, labels), (tests, _) = clusters(classes, spread=0.6), clusters(classes, 100, spread=0.6, seed=1)
    np.savez("train.npz", vectors=vectors, labels=labels)
    np.save("test.npy", tests)
    aplda("train", "svm", "train.npz", "--set", f"svm.kernel={kernel}", "-o", "model")
    aplda("score", "model", "test.npy", "-o", "scores.csv")
    assert column("scores.csv", "predicted", int) == SVC(kernel=kernel).fit(vectors, labels).predict(tests).tolist()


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


def test_a_supervector_is_the_map_adapted_mean():
    ubm = Gmm(np.array([0.25, 0.75]), np.array([[0.0], [100.0]]), np.array([[4.0], [1.0]]))
    adapted = (3 * 2 + 5 * 0) / (3 + 5)
    vector = Supervector(ubm.weights, 5).apply(ubm.apply([np.array([[1], [2], [3]], "f4")]))
    np.testing.assert_allclose(vector, [[0.5 * adapted / 2, 0]], atol=1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        "classifier=gmm gmm.mixtures=8",
        "classifier=gmm gmm.mixtures=8 latent.frames=true latent.ratio=2 criterion=vote",
        "classifier=gmm gmm.mixtures=4 frames.concatenate=4 latent.frames=true latent.ratio=0.25",
        "embedding=none",
        "latent.frames=true latent.ratio=0.5",
        "classifier=svm embedding=supervector projections=standardise,nap,pca,wccn,length_norm pca.dim=20 nap.dim=2",
        "classifier=local-plda local_plda.subspace_dim=4",
        "classifier=mixture-plda",
        "projections=latent latent.ratio=0.25 latent.init=data",
    ],
)
def test_every_kind_of_system_scores_raw_audio(voices, settings):
    sets = [word for setting in settings.split() for word in ("--set", setting)]
    aplda("train", "system", voices / "train", "-c", "quick", *SMALL, *sets, "-o", "model")
    accuracy = summary("score", "model", voices / "test", "--criterion", "all", "-o", "scores.csv")["accuracy"]
    assert next(iter(accuracy.values())) > 50  # twice chance


def test_latent_frames_stage_by_stage(voices):
    aplda("extract", "mfcc", voices / "train", "-o", "features")
    sets = ("--set", "plda.rank=30", "--set", "plda.iterations=1")
    aplda("train", "plda", "features", *sets, "-o", "transform")
    assert (
        "2352 frames of 30 values"
        in aplda("extract", "latent", "features", "--model", "transform", "-o", "latent").stdout
    )
    aplda("train", "gmm", "latent", "--set", "gmm.mixtures=4", "-o", "staged")
    sets = ("--set", "latent.frames=true", "--set", "latent.ratio=1.5", "--set", "gmm.mixtures=4")
    aplda("train", "system", voices / "train", "-c", "paper", "--set", "classifier=gmm", *sets, "-o", "system")
    for name in ("staged", "system"):
        aplda("score", name, voices / "test", "--criterion", "all", "-o", f"{name}.csv")
    assert column("staged.csv", "score") == column("system.csv", "score")
    assert column("staged.csv", "criterion")[:2] == ["Likelihood", "Vote"]
    assert "not one PLDA" in refused("extract", "latent", "latent", "--model", "staged", "-o", "again")

    aplda("train", "ubm", "latent", *SMALL, "-o", "ubm")
    aplda("train", "ivector", "latent", "--model", "ubm", "-o", "extractor")
    for kind, source in (("ivectors", "extractor"), ("supervectors", "ubm")):
        assert "48 vectors of 60" in aplda("extract", kind, "latent", "--model", source, "-o", "vectors").stdout
    aplda("train", "plda", "vectors", "--set", "plda.rank=5", "-o", "plda")
    aplda("extract", "latent", "vectors", "--model", "plda", "-o", "reduced")
    aplda("train", "svm", "reduced", "-o", "svm")
    names = [step["name"] for step in summary("inspect", "svm")["steps"]]
    assert names == ["mfcc", "latent", "ubm", "supervector", "latent"]
    assert summary("score", "svm", voices / "test", "-o", "svm.csv")["inputs"] == 24
