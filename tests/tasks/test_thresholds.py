from pathlib import Path

import numpy as np
import pytest
from helpers import aplda, clusters, column, summary, write_vectors

from acoustic_plda.models.calibration import threshold_for


@pytest.fixture
def strict():
    for seed, name in enumerate(["train", "held", "test"]):
        write_vectors(name, *clusters(classes=30, size=12, spread=1.5, seed=seed))
    for seed, name in enumerate(["strangers", "others"]):
        np.save(name, np.random.default_rng(10 + seed).normal(0, np.sqrt(3.25), (800, 12)))
    aplda("train", "system", "train.npz", "-o", "model")
    return summary("calibrate", "model", "held.npz", "--strangers", "strangers.npy", "-o", "strict")


def test_verify_accepts_strangers_at_the_rate_asked(strict):
    assert "uncalibrated" in aplda("verify", "model", "others.npy", "-o", "trials.csv").stdout
    assert set(column("trials.csv", "accept")) == {""}
    assert summary("verify", "strict", "others.npy", "-o", "trials.csv")["calibrated"]
    accept, scores = np.array(column("trials.csv", "accept", int)), np.array(column("trials.csv", "score", float))
    assert accept.mean() == pytest.approx(0.05, abs=0.01)
    np.testing.assert_array_equal(accept, scores >= strict["trial_threshold"])
    aplda("verify", "strict", "others.npy", "--raw", "-o", "raw.csv")
    assert column("raw.csv", "accept", int) == accept.tolist()
    aplda("verify", "strict", "others.npy", "--threshold", 1, "-o", "trials.csv")
    np.testing.assert_array_equal(column("trials.csv", "accept", int), scores >= 1)


def test_a_table_from_before_the_new_columns_is_still_ours(strict):
    Path("trials.csv").write_text("enroll,test,score,target\nc0,0,1.5,1\n")
    Path("scores.csv").write_text("id,start,end,criterion,rank,predicted,score,probability,label,status,model\n")
    aplda("verify", "strict", "test.npz", "-o", "trials.csv")
    aplda("score", "strict", "test.npz", "-o", "scores.csv")
    assert column("trials.csv", "accept") and column("scores.csv", "warning")


def test_calibrate_reports_the_rejections_to_expect_also_for_its_training_data(strict):
    rejected = 100 * summary("score", "strict", "test.npz", "-o", "scores.csv")["unknown"] / 600
    on_training = summary("calibrate", "model", "train.npz", "--strangers", "strangers.npy", "-o", "out")
    assert [strict["rejected"], on_training["rejected"]] == pytest.approx([rejected] * 2, abs=8) and rejected > 10


def test_fewer_people_among_the_strangers_widen_the_range(strict):
    np.savez("five", vectors=np.load("strangers.npy"), labels=np.arange(800) % 5)
    few = summary("calibrate", "model", "held.npz", "--strangers", "five.npz", "-o", "out")
    assert few["false_accepts_low"] < strict["false_accepts_low"] < 5 < strict["false_accepts_high"] < 7
    assert few["false_accepts_high"] > 10 and few["threshold"] > strict["threshold"]


def test_classes_from_another_domain_raise_the_threshold(strict):
    def callers(n_classes, seed):
        random = np.random.default_rng(seed)
        return np.repeat(random.normal(4, 1.5, (n_classes, 12)), 5, axis=0) + random.normal(size=(5 * n_classes, 12))

    np.save("impostors", callers(100, 1))
    aplda("enroll", "strict", write_vectors("new.npz", callers(30, 0), np.arange(150) // 5), "--replace", "-o", "stale")
    again = summary("calibrate", "stale", "new.npz", "--strangers", "strangers.npy", "-o", "mismatched")
    assert "would pass for each other" in again["warnings"][0]
    for model in ("stale", "mismatched"):
        assert summary("score", model, "impostors.npy", "-o", "scores.csv")["unknown"] > 0.85 * 500


def test_vectors_unlike_the_training_data_get_a_warning_and_less_confidence(strict):
    vectors = np.load("test.npz")["vectors"]
    assert summary("score", "model", "test.npz", "-o", "usual.csv")["warned"] < 0.03 * 600
    np.save("scaled", 5 * vectors)
    found = summary("score", "model", "scaled.npy", "-o", "scaled.csv")
    assert found["warned_of"]["unlike the training data"] > 590 and "aplda adapt" in found["warnings"][0]
    usual, scaled = (np.mean(column(f"{name}.csv", "probability", float)) for name in ("usual", "scaled"))
    assert scaled < usual - 0.2


def test_rounding_does_not_let_another_stranger_through():
    scores = np.linspace(-30, 30, 120)
    assert (scores + 1e-5 * abs(scores) >= threshold_for(scores, 0.05)).sum() == 6
