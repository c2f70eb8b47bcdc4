import numpy as np
import pytest
from helpers import clusters
from sklearn.decomposition import TruncatedSVD
from sklearn.preprocessing import normalize, scale

from acoustic_plda.models.agglomeration import Tree, main_directions


@pytest.mark.parametrize("count", [20, 37])
def test_the_count_is_exact_among_many_vectors(count):
    vectors, _ = clusters(classes=count, each=3000 // count, size=24)
    assert Tree(vectors, "average").best_count() == count


def test_groups_along_one_long_axis_are_not_taken_for_two():
    random = np.random.default_rng(0)
    kinds = np.repeat(np.arange(6), 40)
    vectors = np.eye(12)[kinds] + random.normal(0, 0.2, (240, 12))
    vectors[:, -1] = np.where(kinds < 3, -1, 1) * 1.2
    tree = Tree(vectors - vectors.mean(axis=0), "ward")
    assert (tree.best_count(), tree.count_beyond_chance()) == (2, 6)


def test_among_counts_that_are_nearly_as_good_a_middle_one_is_taken(monkeypatch):
    tree, by_chance = (Tree(np.random.default_rng(0).normal(size=(90, 5)), "ward") for _ in range(2))
    monkeypatch.setattr(by_chance, "silhouette", lambda count: 0.0)
    monkeypatch.setattr(tree, "_without_groups", lambda: by_chance)
    for lucky in (2, 30):
        monkeypatch.setattr(tree, "silhouette", lambda count, lucky=lucky: 0.1 + 0.01 * (count == lucky))
        assert tree.count_beyond_chance() in (15, 16, 17)
    monkeypatch.setattr(tree, "silhouette", lambda count: 0.1 + 0.1 * (count == 4))
    assert tree.count_beyond_chance() == 4


@pytest.mark.parametrize("size", [30, 600])
def test_one_gaussian_is_one_group(size):
    vectors = np.random.default_rng(1).normal(size=(size, 40)) * np.geomspace(1, 0.1, 40)
    assert Tree(main_directions(vectors), "ward").count_beyond_chance() == 1


def test_main_directions_are_principal_components_without_the_level():
    random = np.random.default_rng(0)
    vectors = random.normal(size=(200, 50)) @ random.normal(size=(50, 50)) + random.normal(0, 30, (200, 1))
    standardised = scale(vectors)
    rows = normalize(standardised - standardised.mean(axis=1, keepdims=True))
    expected = normalize(TruncatedSVD(20, algorithm="arpack").fit_transform(rows))
    found = main_directions(vectors)
    np.testing.assert_allclose(found @ found.T, expected @ expected.T, atol=0.02)
