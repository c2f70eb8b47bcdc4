import numpy as np
import pytest

from acoustic_plda.models.blocks import blocks_of
from acoustic_plda.models.plda.classifier import PldaClassifier
from acoustic_plda.models.plda.criteria import CRITERIA
from acoustic_plda.models.plda.training import train_plda
from acoustic_plda.models.statistics import gather_mean, gather_statistics, sum_by_class


@pytest.mark.parametrize(("n_classes", "n_rows"), [(7, 50), (1500, 4000), (9000, 2000)])
def test_class_sums_equal_a_plain_scatter(n_classes, n_rows):
    random = np.random.default_rng(0)
    class_ids, rows = random.integers(n_classes, size=n_rows), random.normal(size=(n_rows, 3))
    expected, totals = np.zeros((2, n_classes, 3))
    np.add.at(expected, class_ids, rows)
    sum_by_class(class_ids, rows, n_classes).add_sums_to(totals)
    np.testing.assert_allclose(totals, expected, atol=1e-12)
    found = sum_by_class(class_ids, rows)
    np.testing.assert_array_equal([found.class_ids, found.counts], np.unique(class_ids, return_counts=True))
    np.testing.assert_allclose(found.sums, expected[found.class_ids], atol=1e-12)


def trained(dtype, spread):
    random = np.random.default_rng(0)
    class_ids = random.permutation(np.repeat(np.arange(60), 2 + np.arange(60) % 5))
    vectors = (100 + spread * random.normal(size=(60, 6))[class_ids] + random.normal(size=(len(class_ids), 6))).astype(
        dtype
    )
    blocks = blocks_of(vectors, class_ids, 70)
    statistics = gather_statistics(blocks, 60)
    np.testing.assert_allclose(gather_mean(blocks), vectors.mean(axis=0, dtype=float))
    return PldaClassifier.of(train_plda(statistics, iterations=2, init="data")), blocks, statistics


@pytest.mark.parametrize("spread", [1, 500])
@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 1e-6), (np.float32, 1e-4)])
def test_enrolling_from_the_statistics_gives_the_same_scores(dtype, error, spread):
    empty, blocks, statistics = trained(dtype, spread)
    plain, quick = empty.enroll(blocks, 60), empty.enroll_training(blocks, statistics)
    tests = blocks[0]().vectors
    for criterion in plain.criteria:
        np.testing.assert_allclose(quick.score(tests, criterion), plain.score(tests, criterion), rtol=1e-9, atol=error)


@pytest.mark.parametrize("n_trials", [5, 100, 3000])
def test_listed_trials_are_cells_of_the_score_matrix(n_trials):
    empty, blocks, _ = trained(np.float64, 2)
    classifier, tests = empty.enroll(blocks, 60), blocks[0]().vectors
    rows, class_ids = np.random.default_rng(1).integers([len(tests), 60], size=(n_trials, 2)).T
    for criterion in (criterion for criterion in CRITERIA if not criterion.needs_vectors):
        expected = classifier.score(tests, criterion)[rows, class_ids]
        np.testing.assert_allclose(classifier.score_trials(tests, rows, class_ids, criterion), expected, atol=1e-9)
