import numpy as np
import pytest
from helpers import aplda, clusters, column
from sklearn.svm import SVC


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("classes", [2, 6])
def test_a_stored_svm_predicts_as_scikit_learns(kernel, classes):
    (vectors, labels), (tests, _) = clusters(classes, spread=0.6), clusters(classes, 100, spread=0.6, seed=1)
    np.savez("train.npz", vectors=vectors, labels=labels)
    np.save("test.npy", tests)
    aplda("train", "svm", "train.npz", "--set", f"svm.kernel={kernel}", "-o", "model")
    aplda("score", "model", "test.npy", "-o", "scores.csv")
    assert column("scores.csv", "predicted", int) == SVC(kernel=kernel).fit(vectors, labels).predict(tests).tolist()
