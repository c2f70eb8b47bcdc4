"""Enrolment, verification, calibration and windows."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import aplda, clusters, column, refused, summary, table, write_audio, write_list, write_vectors
from scipy.stats import multivariate_normal

import acoustic_plda
from acoustic_plda.corpora.synthetic import RATE, speak


@pytest.fixture
def plda():
    """A model of c0 to c7, and the same PLDA as an estimator."""
    vectors, labels = clusters(classes=8)
    aplda("train", "plda", write_vectors("train.npz", vectors, labels), "-o", "model")
    vectors, labels = clusters(classes=8, each=2, seed=1)
    write_vectors("test.npz", vectors, labels, ids=[f"u{n}" for n in range(16)])
    return acoustic_plda.PLDA(init="paper", shrinkage=0).fit(*clusters(classes=8))


def ratio(plda, enrolled, test):
    def joint(rows):
        within = plda.G_ @ plda.G_.T + np.diag(plda.sigma_)
        covariance = np.kron(np.ones((len(rows),) * 2), plda.F_ @ plda.F_.T) + np.kron(np.eye(len(rows)), within)
        return multivariate_normal(cov=covariance).logpdf((rows - plda.mean_).ravel())

    return joint(np.vstack([enrolled, test])) - joint(enrolled) - joint(test[None])


def test_each_enrolled_class_is_scored_with_its_own_count(plda):
    vectors, labels = np.random.default_rng(5).normal(size=(14, 6)), np.repeat([91, 92, 93], [1, 3, 10])
    aplda("enroll", "model", write_vectors("a.npz", vectors[:9], labels[:9]), "--replace", "-o", "half")
    aplda("enroll", "half", write_vectors("b.npz", vectors[9:], labels[9:]), "-o", "whole")
    whole, test = acoustic_plda.load("whole"), np.ones(6)
    assert whole.classes == ("c91", "c92", "c93")
    np.testing.assert_allclose(
        whole.scores(test)[0], [ratio(plda, vectors[labels == k], test) for k in (91, 92, 93)], atol=1e-6
    )


def test_removing_a_class_leaves_the_others(plda):
    aplda("enroll", "model", "--remove", "c0", "-o", "fewer")
    before, after = (acoustic_plda.load(name).scores("test.npz", criterion="ArithCond") for name in ("model", "fewer"))
    np.testing.assert_allclose(after, before[:, 1:])
    assert "no class 'nobody'" in refused("enroll", "model", "--remove", "nobody", "-o", "x", code=2)
    aplda("train", "svm", "train.npz", "-o", "svm")
    assert "SVM cannot enrol" in refused("enroll", "svm", "test.npz", "-o", "x")


@pytest.mark.parametrize(
    "text",
    [
        "u0 u1 target\nu0 u2 nontarget\n",
        "1 u0 u1\r\n\r\n0 u0 u2\r\n",
        "\ufeffTrials\n Enroll ; Test ; Target\nu0;u1;TRUE\nu0;u2;FALSE\n",
    ],
)
def test_trial_lists(plda, text):
    Path("trials").write_text(text, encoding="utf-8")
    aplda("verify", "model", "test.npz", "--trials", "trials", "-o", "out.csv")
    vectors = np.load("test.npz")["vectors"]
    assert [(r["enroll"], r["test"], r["target"]) for r in table("out.csv")] == [("u0", "u1", "1"), ("u0", "u2", "0")]
    np.testing.assert_allclose(
        column("out.csv", "score", float), [ratio(plda, vectors[:1], vectors[k]) for k in (1, 2)], atol=1e-5
    )


def test_a_trial_with_an_unknown_id_is_named_and_counted(plda):
    Path("trials").write_text("".join(f"c0 u{n}\n" for n in (*range(9), 99)))
    report = summary("verify", "model", "test.npz", "--trials", "trials", "-o", "out.csv", code=3)
    assert (report["inputs"], report["failed"], report["failures"][0]["id"]) == (10, 1, "u99")
    assert [bool(score) for score in column("out.csv", "score")] == [True] * 9 + [False]


def test_every_pair_with_adaptive_normalisation(plda):
    aplda("verify", "model", "test.npz", "-o", "raw.csv")
    model, cohort, tests = acoustic_plda.load("model"), np.load("train.npz")["vectors"], np.load("test.npz")["vectors"]
    raw = np.reshape(column("raw.csv", "score", float), (16, 8))
    np.testing.assert_allclose(raw, model.scores(tests), atol=1e-5)
    assert sum(column("raw.csv", "target", int)) == 16
    aplda("verify", "model", "test.npz", "--cohort", "train.npz", "--cohort-top", 30, "-o", "normed.csv")
    classes, own = np.sort(model.scores(cohort), axis=0)[-30:], np.sort(plda.score_pairs(cohort, tests), axis=0)[-30:]
    expected = (raw - classes.mean(0)) / classes.std(0) + ((raw.T - own.mean(0)) / own.std(0)).T
    np.testing.assert_allclose(column("normed.csv", "score", float), expected.ravel() / 2, atol=1e-4)


def test_strangers_are_unknown_at_the_chosen_rate():
    random = np.random.default_rng(3)
    for name in ("strangers", "others"):
        np.save(name, random.normal(0, np.sqrt(10), (1500, 12)))
    for seed, name in enumerate(["train", "held", "test"]):
        write_vectors(name, *clusters(classes=30, size=12, seed=seed))
    aplda("train", "system", "train.npz", "-o", "model")
    assert "cannot tell" in aplda("score", "model", "others.npy").stderr
    aplda("calibrate", "model", "held.npz", "--strangers", "strangers.npy", "--far", 0.1, "-o", "strict")
    assert summary("score", "strict", "others.npy", "-o", "s.csv")["unknown"] / 1500 == pytest.approx(0.9, abs=0.03)
    unknown = acoustic_plda.load("strict").predict("others.npy") == "unknown"
    assert unknown.tolist() == [status == "unknown" for status in column("s.csv", "status")]
    assert summary("score", "strict", "test.npz", "-o", "s.csv")["accuracy"]["OrdinCond"] > 90
    aplda("calibrate", "model", "train.npz", "--far", 0.1, "-o", "guessed")
    assert summary("score", "guessed", "others.npy", "-o", "s.csv")["unknown"] / 1500 == pytest.approx(0.9, abs=0.1)
    aplda("enroll", "strict", "--remove", "c0", "-o", "changed")
    assert summary("score", "changed", "test.npz", "-o", "s.csv")["warnings"] == []
    aplda("adapt", "strict", "test.npz", "-o", "adapted")
    assert "stale" in summary("score", "adapted", "test.npz", "-o", "s.csv")["warnings"][0]


def test_training_data_is_recognised_by_its_content(voices, model):
    rows = [(path, path.parts[-3]) for path in voices.glob("train/*/session1/*.wav")]
    assert "twice" in aplda("enroll", model, write_list("renamed.csv", "path,label", rows), "-o", "m").stderr
    for path in voices.glob("test/*/*/*.wav"):
        write_audio(Path("new", path.parts[-3], "session1", path.name), soundfile.read(path)[0])
    assert "twice" not in aplda("enroll", model, "new", "-o", "m").stderr
    assert "has seen" in aplda("calibrate", "m", "new", "-o", "c").stderr


def test_a_threshold_that_rejects_everything_is_refused(plda):
    aplda("train", "svm", "train.npz", "-o", "svm")
    np.save("strangers", clusters(classes=30)[0][160:])
    assert "all would be unknown" in refused("calibrate", "svm", "test.npz", "--strangers", "strangers.npy", "-o", "x")


def test_a_far_outlier_has_finite_probabilities():
    aplda("train", "system", write_vectors("train.npz", *clusters()), "--set", "projections=none", "-o", "model")
    np.save("far", np.full((1, 6), 1e30))
    aplda("score", "model", "far.npy", "--top", 5, "-o", "scores.csv")
    assert sum(column("scores.csv", "probability", float)) == pytest.approx(0.5)  # the rest is for none of the classes


def test_windows_follow_a_change_of_voice(model):
    write_audio("talk.wav", np.concatenate([speak(0, 0, 9, 4.0), speak(2, 0, 9, 4.0), np.zeros(3 * RATE)]))
    aplda("score", model, "talk.wav", "--window", 2, "--hop", 1, "--audacity", "labels.txt", "-o", "s.csv")
    assert (column("s.csv", "start", float), column("s.csv", "end", float)) == (list(range(10)), list(range(2, 12)))
    labels = [line.split("\t") for line in Path("labels.txt").read_text().splitlines()]
    assert [label[2] for label in labels[:2]] == ["voice01", "voice03"] and 3.4 < float(labels[0][1]) < 4.6
    assert column("s.csv", "status")[-1].startswith("silent") and soundfile.info("talk.wav").duration == 11
    aplda("score", model, write_list("list.csv", "path,start,end", [["talk.wav", 1, 3]]), "-o", "one.csv")
    assert column("one.csv", "score", float)[0] == pytest.approx(float(column("s.csv", "score")[1]), abs=0.2)
    assert "something else" in refused("score", model, "talk.wav", "--window", 2, "--audacity", "labels.txt")
    assert "lengthen" in refused("score", model, "talk.wav", "--window", 0.001, code=2)


def test_calibrated_trials_are_honest_log_likelihood_ratios():
    aplda("train", "system", write_vectors("train.npz", *clusters(classes=20, each=40, spread=1.2)), "-o", "model")
    write_vectors("test.npz", *clusters(classes=20, each=40, spread=1.2, seed=1))
    aplda("verify", "model", "test.npz", "-o", "calibrated.csv")
    aplda("verify", "model", "test.npz", "--raw", "-o", "raw.csv")
    raw, calibration = np.array(column("raw.csv", "score", float)), summary("inspect", "model")["calibration"]
    expected = calibration["slope"] * raw + calibration["offset"]
    np.testing.assert_allclose(column("calibrated.csv", "score", float), expected, atol=1e-4)
    measured = summary("evaluate", "calibrated.csv", "--p-target", 0.5)
    assert measured["cllr"] < 0.5 and measured["actual_dcf"] < measured["min_dcf"] + 0.03


def test_smoothing_spreads_a_share_of_the_between_class_covariance(plda):
    aplda("train", "plda", "train.npz", "--set", "plda.smoothing=0.3", "-o", "smoothed")
    between = plda.F_ @ plda.F_.T
    plda.F_ = np.linalg.cholesky(0.7 * between + 0.3 * np.trace(between) / 6 * np.eye(6))
    (vectors, labels), test = clusters(classes=8), np.ones(6)
    expected = [ratio(plda, vectors[labels == k], test) for k in range(8)]
    np.testing.assert_allclose(acoustic_plda.load("smoothed").scores(test)[0], expected, atol=1e-6)
