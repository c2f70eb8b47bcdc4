import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from acoustic_plda.models.calibration import calibrate, fit_weights


def test_calibration_is_logistic_regression():
    random = np.random.default_rng(0)
    labels = random.integers(4, size=4000)
    same = labels[:, None] == np.arange(4)
    scores = 10 * random.normal(same) + 3  # the true log-likelihood ratio is (score - 8) / 10
    fitted = calibrate("OrdinCond", scores, labels)
    theirs = LogisticRegression(C=1e9, class_weight="balanced").fit(scores.reshape(-1, 1), same.ravel())
    assert [fitted.slope, fitted.offset] == pytest.approx([theirs.coef_[0, 0], theirs.intercept_[0]], rel=0.01)
    assert fitted.sharpness == pytest.approx(0.1, rel=0.08)
    systems = np.stack([scores, random.normal(2 * same), random.normal(-1.0 * same)], axis=2)
    assert fit_weights(systems, labels)[0] == pytest.approx([0.1, 2, 0], rel=0.1)
