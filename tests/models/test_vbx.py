import itertools

import numpy as np
import pytest
from helpers import clusters
from scipy.stats import multivariate_normal
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.mixture import GaussianMixture

from acoustic_plda.models import agglomeration
from acoustic_plda.models.agglomeration import Tree, boundary_of_two_modes
from acoustic_plda.models.hmm import smooth
from acoustic_plda.models.vbx import Vbx


@pytest.mark.parametrize("stay", [[0, 0.9, 0.2, 0.7, 0.5], [0.0] * 5])
def test_smoothing_is_the_sum_over_every_path(stay):
    logs, prior = np.random.default_rng(0).normal(size=(5, 3)), np.array([0.2, 0.3, 0.5])
    posteriors, drawn, total = np.zeros((5, 3)), np.zeros(3), 0
    for path in map(np.array, itertools.product(range(3), repeat=5)):
        by_drawing = (1 - np.array(stay)) * prior[path]
        moves = by_drawing + np.array(stay) * (path == np.roll(path, 1))
        chance = moves.prod() * np.exp(logs[range(5), path].sum())
        total += chance
        posteriors[range(5), path] += chance
        np.add.at(drawn, path, chance * by_drawing / moves)
    found = smooth(logs, prior, np.array(stay))
    np.testing.assert_allclose(found.posteriors, posteriors / total)
    np.testing.assert_allclose(found.drawn, drawn / total)
    assert found.log_evidence == pytest.approx(np.log(total))


def test_the_bound_of_one_speaker_is_pldas_likelihood_ratio():
    vectors, psi = np.random.default_rng(0).normal(1, 1, (4, 2)), np.array([3.0, 0.5])
    vbx = Vbx(vectors=vectors, psi=psi, weights=np.ones(4), stay=np.full(4, 0.9), regularisation=1)
    together = multivariate_normal(cov=np.kron(np.ones((4, 4)), np.diag(psi)) + np.eye(8)).logpdf(vectors.ravel())
    apart = multivariate_normal(cov=np.diag(psi + 1)).logpdf(vectors).sum()
    assert vbx.run(np.zeros(4, int)).bound == pytest.approx(together - apart)


def test_spare_speakers_die_out():
    vectors, labels = clusters(classes=3, each=60, size=10, spread=1.0)
    vbx = Vbx(vectors=vectors, psi=np.ones(10), weights=np.ones(180), stay=np.full(180, 0.95), regularisation=8)
    assert adjusted_rand_score(labels, vbx.run(np.arange(180) // 20).labels) == 1


def test_the_tree_counts_clusters_by_their_silhouette(monkeypatch):
    vectors, labels = clusters(classes=7, size=20)
    tree = Tree(vectors, "ward")
    assert tree.silhouette(9) == pytest.approx(silhouette_score(vectors, tree.labels(9), metric="cosine"))
    assert tree.best_count() == 7 and Tree(np.random.default_rng(0).normal(size=(99, 30)), "ward").best_count() == 1
    monkeypatch.setattr(agglomeration, "MAX_LINKED", 40)
    assert adjusted_rand_score(labels, Tree(vectors, "ward").labels(7)) == 1


def test_the_boundary_is_that_of_a_mixture():
    values = np.random.default_rng(0).normal(np.repeat([0, 4], [3000, 1000]))
    mixture = GaussianMixture(2, covariance_type="tied", tol=1e-8, random_state=0).fit(values[:, None])
    assert mixture.predict_proba([[boundary_of_two_modes(values)]])[0, 0] == pytest.approx(0.5, abs=0.01)
