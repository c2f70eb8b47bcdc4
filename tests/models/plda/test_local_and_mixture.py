import numpy as np
import pytest
from helpers import clusters
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.datasets import load_digits

from acoustic_plda import PLDA, LocalPLDA, MixturePLDA
from acoustic_plda.corpora.synthetic import draw_from_pldas
from acoustic_plda.metrics.detection import Detection
from acoustic_plda.models.plda import dense as reference
from acoustic_plda.models.plda.model import Plda

SETTINGS = [{}, {"init": "paper", "shrinkage": 0}, {"rank": 2, "within_rank": 3, "shrinkage": 0.3, "iterations": 6}]


@pytest.mark.parametrize("settings", SETTINGS)
def test_one_region_and_one_component_equal_plain_plda(settings):
    (vectors, labels), (tests, _) = clusters(), clusters(seed=1)
    vectors, labels = vectors[7:] + 5, labels[7:]
    plain = PLDA(**settings).fit(vectors, labels)
    for model in (
        LocalPLDA(n_regions=1, **settings),
        LocalPLDA(n_regions=1, criterion="WeightedProduct", cluster_by="class", **settings),
        MixturePLDA(n_components=1, **settings),
    ):
        model.fit(vectors, labels)
        np.testing.assert_allclose(model.score_classes(tests), plain.score_classes(tests), atol=1e-7)
        np.testing.assert_allclose(model.score_pairs(tests[:3], tests), plain.score_pairs(tests[:3], tests), atol=1e-7)


def test_the_bound_of_one_component_is_the_likelihood():
    vectors, labels = clusters(each=4)
    plain = PLDA(shrinkage=0, iterations=2).fit(vectors, labels)
    model = Plda(plain.mean_, plain.F_, plain.G_, plain.sigma_)
    bound = MixturePLDA(n_components=1, shrinkage=0, iterations=3).fit(vectors, labels).lower_bounds_[-1]
    assert bound == pytest.approx(reference.log_likelihood(model, np.split(vectors, 5)))


@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("components", [2, 5])
def test_the_bound_never_falls(settings, components):
    digits, labels = load_digits(return_X_y=True)
    for data in (clusters(spread=0.5), (digits[:300], labels[:300])):
        bounds = MixturePLDA(n_components=components, **settings | {"iterations": 12}).fit(*data).lower_bounds_
        assert np.diff(bounds).min() > -1e-8 * abs(bounds[-1]) and bounds[-1] > bounds[0]


def test_the_mixtures_score_is_its_predictive_density():
    vectors, labels = clusters(spread=1)
    estimator = MixturePLDA(rank=3, pooling=0).fit(vectors, labels)
    model, test = estimator._classifier, vectors[0] + 1
    parts = list(zip(model.means, model.F, model.within, model.counts[2], model.sums[2], strict=True))
    covariance = np.linalg.inv(np.eye(3) + sum(n * F.T @ np.linalg.solve(W, F) for _, F, W, n, _ in parts))
    h = covariance @ sum(F.T @ np.linalg.solve(W, s - n * mean) for mean, F, W, n, s in parts)
    given = [multivariate_normal(m + F @ h, W + F @ covariance @ F.T).logpdf(test) for m, F, W, *_ in parts]
    alone = [multivariate_normal(m, W + F @ F.T).logpdf(test) for m, F, W, *_ in parts]
    expected = logsumexp(given, b=(model.counts[2] + model.weights) / 21) - logsumexp(alone, b=model.weights)
    assert estimator.score_classes([test])[0, 2] == pytest.approx(expected)


@pytest.mark.parametrize("shared", [True, False])
def test_both_beat_one_plda_on_data_from_several(shared):
    train, (tests, labels) = draw_from_pldas(classes_span_models=shared)

    def measure(model):
        scores = model.fit(*train).score_classes(tests)
        return (scores.argmax(axis=1) == labels).mean(), Detection.of_classes(scores, labels).eer

    accuracy, eer = measure(PLDA())
    for model in (
        LocalPLDA(n_regions=3),
        LocalPLDA(n_regions=3, criterion="WeightedProduct"),
        MixturePLDA(n_components=3),
    ):
        better_accuracy, better_eer = measure(model)
        assert better_accuracy > accuracy + 0.02 and better_eer < eer


@pytest.mark.parametrize(
    "model",
    [LocalPLDA(n_regions=7, subspace_dim=4), LocalPLDA(n_regions=5, cluster_by="class"), MixturePLDA(n_components=7)],
)
def test_small_regions_and_absent_classes(model):
    vectors, labels = clusters(spread=6)
    vectors[0] += 20
    scores = model.fit(vectors, labels).score_classes(clusters(spread=6, seed=1)[0])
    assert np.isfinite(scores).all() and (scores.argmax(axis=1) == labels)[20:].mean() > 0.9


def test_sizes_above_the_data_are_refused():
    with pytest.raises(ValueError, match=r"subspace_dim is 7.* 6 dimensions"):
        LocalPLDA(subspace_dim=7).fit(*clusters())
    with pytest.raises(ValueError, match="6 regions need as many classes, and there are 5"):
        LocalPLDA(n_regions=6, cluster_by="class").fit(*clusters())
