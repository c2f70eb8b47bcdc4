from pathlib import Path

import numpy as np
import pytest
import scipy.stats
from helpers import refused, summary, write_list
from sklearn import metrics

from acoustic_plda.metrics.classification import calibration_error


@pytest.mark.parametrize("decimals", [0, 6])
def test_detection_measures(decimals):
    random = np.random.default_rng(0)
    target = (random.random(3000) < 0.2).astype(int)
    scores = random.normal(4 * target - 2, 2).round(decimals)
    write_list("trials.csv", "enroll,test,score,target", [("a", "b", *row) for row in zip(scores, target, strict=True)])
    found = summary("evaluate", "trials.csv", "--p-target", 0.1, "--report", "report.html")
    accepted, hit, _ = metrics.roc_curve(target, scores, drop_intermediate=False)
    assert found["eer"] == pytest.approx(100 * np.interp(0, accepted + hit - 1, accepted), abs=1e-3)
    assert found["min_dcf"] == pytest.approx((1 - hit + 9 * accepted).min(), abs=1e-4)
    passed = scores >= np.log(9)
    assert found["actual_dcf"] == pytest.approx(
        1 - passed[target == 1].mean() + 9 * passed[target == 0].mean(), abs=1e-4
    )
    loss = metrics.log_loss(target, scipy.special.expit(scores), sample_weight=1 / np.bincount(target)[target])
    assert found["cllr"] == pytest.approx(loss / np.log(2), abs=1e-4)
    assert "Detection error trade-off" in Path("report.html").read_text(encoding="utf-8")


def test_classification_measures():
    labels, predicted = np.random.default_rng(0).choice(list("abc"), (2, 200), p=[0.7, 0.2, 0.1])
    found = summary(
        "evaluate", write_list("s.csv", "label,predicted,score", zip(labels, predicted, [1] * 200, strict=True))
    )
    interval = scipy.stats.binomtest(int((labels == predicted).sum()), 200).proportion_ci(method="wilson")
    assert [found["accuracy_low"], found["accuracy_high"]] == pytest.approx(100 * np.array(interval))
    for name, measure in [("recall", metrics.recall_score), ("precision", metrics.precision_score)]:
        assert [own[name] for own in found["classes"].values()] == pytest.approx(
            100 * measure(labels, predicted, average=None)
        )
    assert [row[2] for row in found["confusion"]] == metrics.confusion_matrix(labels, predicted).ravel().tolist()
    assert "no row with both" in refused("evaluate", write_list("s.csv", "label,predicted,score", [("", "a", 1)]))


def test_calibration_error():
    assert calibration_error(np.array([0.95, 0.95, 0.55, 0.55]), np.array([1, 0, 1, 1])) == pytest.approx(45)
