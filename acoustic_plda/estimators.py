"""PLDA, local PLDA and the mixture of PLDA as scikit-learn estimators."""

from functools import partial
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from acoustic_plda.arrays import Array, log_softmax, slices
from acoustic_plda.errors import DataError, UsageError, suggest
from acoustic_plda.models.criteria import CRITERIA, NEED_VECTORS, PldaClassifier
from acoustic_plda.models.engine import Block, blocks_of
from acoustic_plda.models.local_plda import LocalPlda, train_local_plda
from acoustic_plda.models.mixture_training import train_mixture_plda
from acoustic_plda.models.plda import Plda, train_plda
from acoustic_plda.models.statistics import ClassStatistics, gather_statistics

_LEAST = {"rank": 0, "within_rank": 0, "iterations": 0, "subspace_dim": 0, "cmax": 1, "n_regions": 1, "n_components": 1}


def _word(name: str, value: object, choices: tuple[str, ...]) -> str:
    for choice in choices:
        if choice.lower() == str(value).lower():
            return choice
    raise UsageError(f"{name} is {value!r}; {suggest(str(value), choices)}")


class _Estimator(ClassifierMixin, BaseEstimator):
    rank: int | None
    within_rank: int | None
    iterations: int
    init: str
    shrinkage: float
    random_state: Any
    classes_: Array
    _classifier: Any
    _criterion: str

    def _train(self, blocks: list[Block], statistics: ClassStatistics, seed: int) -> tuple[Any, str]:
        """A classifier with no class enrolled, and its criterion."""
        raise NotImplementedError

    def _plda(self, statistics: ClassStatistics, seed: int, **changes: Any) -> Plda:
        settings = {name: getattr(self, name) for name in ("rank", "within_rank", "iterations", "shrinkage")}
        init = _word("init", self.init, ("data", "paper"))
        return train_plda(statistics, init=init, seed=seed, **settings | changes)

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train on vectors ``X`` (samples, features) and enrol their classes ``y``."""
        for name, value in self.get_params().items():
            allowed_none = value is None and name.endswith("rank")
            if name in _LEAST and not allowed_none and not (isinstance(value, Integral) and int(value) >= _LEAST[name]):
                raise UsageError(f"{name} is {value!r}; give a whole number from {_LEAST[name]} up")
        if not (isinstance(self.shrinkage, Real) and 0 <= self.shrinkage <= 1):
            raise UsageError(f"shrinkage is {self.shrinkage!r}; give a number from 0 to 1")
        vectors, names = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(names)
        self.classes_, labels = np.unique(names, return_inverse=True)
        if not 1 < len(self.classes_) < len(labels):
            raise DataError(
                f"{len(labels)} sample(s) in {len(self.classes_)} class(es); "
                "PLDA needs more than one class, and a class with more than one sample"
            )
        blocks, seed = blocks_of(vectors, labels), check_random_state(self.random_state).randint(2**31)
        empty, self._criterion = self._train(blocks, gather_statistics(blocks, len(self.classes_)), seed)
        self._classifier = empty.enroll(blocks, len(self.classes_))
        return self

    def _checked(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, dtype=np.float64)

    def score_classes(self, X: ArrayLike) -> Array:
        """(samples, classes) scores: log-likelihood ratios, under a conditional criterion."""
        vectors = self._checked(X)
        return np.concatenate([self._classifier.score(vectors[r], self._criterion) for r in slices(len(vectors), 4096)])

    def score_pairs(self, enrolled: ArrayLike, X: ArrayLike) -> Array:
        """(len(enrolled), len(X)) log-likelihood ratios that two vectors share a class, known or not."""
        first, second = self._checked(enrolled), self._checked(X)
        each_a_class = blocks_of(first, np.arange(len(first)))
        classifier = self._classifier.select(np.empty(0, int)).enroll(each_a_class, len(first))
        return classifier.score(second, "OrdinCond" if self._criterion in CRITERIA else self._criterion).T

    def decision_function(self, X: ArrayLike) -> Array:
        """``score_classes``, or for two classes the second's score less the first's."""
        scores = self.score_classes(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: ArrayLike) -> Array:
        best = self.score_classes(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: ArrayLike) -> Array:
        """The model's posterior for equal priors. It is not calibrated."""
        scores = self.score_classes(X)
        if self._criterion.startswith("Cmax"):
            return scores / scores.sum(axis=1, keepdims=True)
        return np.exp(log_softmax(scores))


class PLDA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Estimator):
    """Jiang and Leung's scalable PLDA, as a classifier and as a transform to ``rank`` dimensions.

    The parameters are the config's ``plda`` keys. ``init="paper", shrinkage=0`` gives the paper's model.
    Fitted, it has ``classes_``, ``mean_``, ``F_``, ``G_`` and ``sigma_``.
    """

    def __init__(
        self,
        *,
        rank: int | None = None,
        within_rank: int | None = None,
        iterations: int = 3,
        init: str = "data",
        shrinkage: float = 0.2,
        criterion: str = "OrdinCond",
        cmax: int = 10,
        random_state: Any = 0,
    ) -> None:
        self.rank = rank
        self.within_rank = within_rank
        self.iterations = iterations
        self.init = init
        self.shrinkage = shrinkage
        self.criterion = criterion
        self.cmax = cmax
        self.random_state = random_state

    def _train(self, blocks: list[Block], statistics: ClassStatistics, seed: int) -> tuple[Any, str]:
        criterion, model = _word("criterion", self.criterion, CRITERIA), self._plda(statistics, seed)
        self.mean_, self.F_, self.G_, self.sigma_ = model
        self._n_features_out = self.F_.shape[1]
        return PldaClassifier.of(model, keep_vectors=criterion in NEED_VECTORS, cmax=self.cmax), criterion

    def transform(self, X: ArrayLike) -> Array:
        """The posterior mean of the class variable h, (45)."""
        return (self._checked(X) - self.mean_) @ self._classifier.latent


class LocalPLDA(_Estimator):
    """Yang and Sun's locally learned multiple PLDA.

    The parameters are the config's ``local_plda`` keys, and those of ``PLDA`` for each region's model.
    """

    def __init__(
        self,
        *,
        n_regions: int = 2,
        subspace_dim: int = 0,
        cluster_by: str = "vector",
        criterion: str = "WeightedSum",
        rank: int | None = None,
        within_rank: int | None = None,
        iterations: int = 3,
        init: str = "data",
        shrinkage: float = 0.2,
        random_state: Any = 0,
    ) -> None:
        self.n_regions = n_regions
        self.subspace_dim = subspace_dim
        self.cluster_by = cluster_by
        self.criterion = criterion
        self.rank = rank
        self.within_rank = within_rank
        self.iterations = iterations
        self.init = init
        self.shrinkage = shrinkage
        self.random_state = random_state

    def _train(self, blocks: list[Block], statistics: ClassStatistics, seed: int) -> tuple[Any, str]:
        criterion = _word("criterion", self.criterion, LocalPlda.criteria)
        by_class = _word("cluster_by", self.cluster_by, ("vector", "class")) == "class"
        sizes: dict[str, Any] = {"n_regions": self.n_regions, "subspace_dim": self.subspace_dim}
        fit = partial(self._plda, seed=seed)
        return train_local_plda(blocks, statistics, fit, by_class=by_class, seed=seed, **sizes), criterion


class MixturePLDA(_Estimator):
    """A mixture of ``n_components`` PLDA models that share the class variable, learned by variational EM.

    The other parameters are those of ``PLDA``. Fitted, ``lower_bounds_`` has the bound before each iteration.
    """

    def __init__(
        self,
        *,
        n_components: int = 2,
        rank: int | None = None,
        within_rank: int | None = None,
        iterations: int = 3,
        init: str = "data",
        shrinkage: float = 0.2,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.rank = rank
        self.within_rank = within_rank
        self.iterations = iterations
        self.init = init
        self.shrinkage = shrinkage
        self.random_state = random_state

    def _train(self, blocks: list[Block], statistics: ClassStatistics, seed: int) -> tuple[Any, str]:
        model, self.lower_bounds_ = train_mixture_plda(
            blocks,
            statistics,
            partial(self._plda, seed=seed, iterations=0, shrinkage=0),
            n_components=self.n_components,
            iterations=self.iterations,
            shrinkage=self.shrinkage,
            seed=seed,
        )
        return model, "OrdinCond"
