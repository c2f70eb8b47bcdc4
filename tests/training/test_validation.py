import re

import numpy as np
import pytest
from helpers import aplda, clusters, sets, summary, write_vectors

import acoustic_plda
from acoustic_plda.training import held_out


@pytest.mark.parametrize("iterations", [3, 50])
def test_shrinkage_holds_up_with_few_vectors_in_many_dimensions(iterations):
    write_vectors("train.npz", *clusters(classes=10, each=8, size=70, spread=0.7))
    write_vectors("test.npz", *clusters(classes=10, each=30, size=70, spread=0.7, seed=1))

    def accuracy(shrinkage, iterations):
        settings = "--set", f"plda.shrinkage={shrinkage}", "--set", f"plda.iterations={iterations}"
        aplda("train", "plda", "train.npz", *settings, "-o", "model")
        return summary("score", "model", "test.npz", "-o", "scores.csv")["accuracy"]["OrdinCond"]

    assert accuracy("auto", iterations) > 95 > 80 > accuracy(0, 50)


def test_the_estimate_and_the_probabilities_hold_on_new_sessions():
    def draw(seed):
        vectors, labels = clusters(classes=20, each=120, size=10, spread=1.2, seed=seed)
        sessions = np.arange(len(labels)) // 10
        return vectors + np.random.default_rng(seed + 9).normal(size=(240, 10))[sessions], labels, sessions

    vectors, labels, sessions = draw(0)
    write_vectors("test.npz", *draw(1)[:2])
    trained = aplda("train", "system", write_vectors("train.npz", vectors, labels, sessions=sessions), "-o", "model")
    assert "preset vectors" in trained.stderr and "most confused: c" in trained.stdout
    estimate = summary("inspect", "model")["estimate"]
    aplda("score", "model", "test.npz", "-o", "scores.csv")
    measured = summary("evaluate", "scores.csv")
    assert (estimate["held_out"], estimate["optimistic"]) == ("sessions", None)
    assert estimate["accuracy"] == pytest.approx(measured["accuracy"], abs=6) and measured["accuracy"] < 85
    assert measured["calibration_error"] < 6


def test_probabilities_hold_with_fewer_vectors_than_dimensions():
    write_vectors("train.npz", *clusters(classes=10, each=16, size=200, spread=0.3))
    write_vectors("test.npz", *clusters(classes=10, each=100, size=200, spread=0.3, seed=1))
    aplda(
        "train",
        "system",
        "train.npz",
        "--set",
        "projections=wccn,length_norm",
        "--set",
        "wccn.shrinkage=0.3",
        "-o",
        "model",
    )
    aplda("score", "model", "test.npz", "-o", "scores.csv")
    assert summary("evaluate", "scores.csv")["calibration_error"] < 12


def test_large_data_is_sampled_and_says_so(monkeypatch):
    monkeypatch.setattr(held_out, "MAX_CLASSES", 4)
    monkeypatch.setattr(held_out, "MAX_ROWS", 24)
    estimate = summary("train", "system", write_vectors("train.npz", *clusters(classes=9)), "-o", "model")["estimate"]
    assert estimate["tested"] == 24 and "only 4 of the 9 classes" in estimate["optimistic"]


@pytest.mark.parametrize(
    ("n_sessions", "reason"), [(2, "1 of a usual class's 2"), (6, "4 of a usual class's 6"), (40, "")]
)
def test_an_estimate_from_few_sessions_says_that_it_is_pessimistic(n_sessions, reason):
    vectors, labels = clusters(each=40)
    data = write_vectors("v.npz", vectors, labels, sessions=100 * labels + np.arange(len(labels)) % n_sessions)
    said = aplda("train", "system", data, "-o", "model").stdout
    assert ("the estimate is pessimistic" in said) == bool(reason) and reason in said


def test_auto_shrinkage_follows_the_data():
    def chosen(vectors, labels):
        data = write_vectors("v.npz", vectors, labels, sessions=np.arange(len(labels)) % 3)
        said = aplda("train", "system", data, "--set", "projections=none", "-o", "model", "--force").stderr
        value = float(re.search(r"shrinkage chosen on held-out data: ([\d.]+)", said)[1])
        aplda("train", "system", data, *sets(f"projections=none plda.shrinkage={value}"), "-o", "fixed", "--force")
        np.testing.assert_allclose(*(acoustic_plda.load(name).scores(vectors) for name in ("model", "fixed")))
        return value

    # With few vectors and a round covariance, the identity is the better guess.
    assert chosen(*clusters(classes=20, each=6, size=60, spread=0.5)) >= 0.75
    # With many vectors, and one direction of noise that hides the classes, the covariance must be trusted.
    vectors, labels = clusters(classes=10, each=90, size=6, spread=1)
    assert chosen(vectors + np.random.default_rng(1).normal(0, 4, (900, 1)), labels) <= 0.02
