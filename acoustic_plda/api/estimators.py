"""PLDA, local PLDA and the mixture of PLDA as scikit-learn estimators."""

from collections.abc import Collection, Sequence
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
from acoustic_plda.errors import DataError, UsageError, match_word
from acoustic_plda.levels import Vectors
from acoustic_plda.models.blocks import Block, blocks_of
from acoustic_plda.models.classifier import Classifier, Criterion, ScoreKind
from acoustic_plda.models.plda.classifier import PldaClassifier
from acoustic_plda.models.plda.criteria import CRITERIA, ORDIN_COND, PldaCriterion
from acoustic_plda.models.plda.local import LocalPlda, train_local_plda
from acoustic_plda.models.plda.mixture_training import train_mixture_plda
from acoustic_plda.models.plda.model import Plda
from acoustic_plda.models.plda.pooling import ShrunkToPooled, Trainer, shrunk_to_pooled
from acoustic_plda.models.plda.training import train_plda
from acoustic_plda.models.statistics import ClassStatistics, gather_statistics
from acoustic_plda.public import public
from acoustic_plda.store import records
from acoustic_plda.store.container import FORMAT
from acoustic_plda.system.storage import stored_types

# The least value of each parameter that is a whole number.
_MINIMUM = {
    "rank": 0,
    "within_rank": 0,
    "iterations": 0,
    "subspace_dim": 0,
    "cmax": 1,
    "n_regions": 1,
    "n_components": 1,
}
_MAY_BE_NONE = ("rank", "within_rank")
_VECTORS_AT_ONCE = 4096


def _word(parameter: str, value: object, choices: Collection[str]) -> str:
    try:
        return match_word(str(value), choices)
    except ValueError as error:
        raise UsageError(f"{parameter} is {value!r}; {error}") from None


def _choose_criterion(name: object, criteria: Sequence[Criterion]) -> Criterion:
    by_name = {criterion.name: criterion for criterion in criteria}
    return by_name[_word("criterion", name, by_name)]


class _Estimator(ClassifierMixin, BaseEstimator):
    rank: int | None
    within_rank: int | None
    iterations: int
    init: str
    shrinkage: float
    random_state: Any
    classes_: Array
    _classifier: Classifier[Vectors]
    _criterion: str  # its name, as pickles have it

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the classifier as a model's file holds it, so that none of its classes is named."""
        state = dict(super().__getstate__())
        if "_classifier" in state:
            arrays: dict[str, Array] = {}
            content = records.encode(state.pop("_classifier"), stored_types(), arrays)
            state["_stored_classifier"] = {"format": FORMAT, "content": content, "arrays": arrays}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if stored := state.pop("_stored_classifier", None):
            state["_classifier"] = records.decode(stored["content"], stored_types(), stored["arrays"])
        super().__setstate__(state)

    def _train(
        self, blocks: list[Block], statistics: ClassStatistics, seed: int
    ) -> tuple[Classifier[Vectors], Criterion]:
        """Give a classifier with no class enrolled, and the criterion to score by."""
        raise NotImplementedError

    def _plda(self, statistics: ClassStatistics, seed: int, *, just_start: bool = False) -> Plda:
        return train_plda(
            statistics,
            rank=self.rank,
            within_rank=self.within_rank,
            iterations=0 if just_start else self.iterations,
            init=_word("init", self.init, ("data", "paper")),
            shrinkage=0 if just_start else self.shrinkage,
            seed=seed,
        )

    def _towards_pooled(
        self, blocks: list[Block], statistics: ClassStatistics, seed: int, train_parts: Trainer, share: float | str
    ) -> Classifier[Vectors]:
        if share != "auto" and not (isinstance(share, Real) and 0 <= share <= 1):
            raise UsageError(f"pooling is {share!r}; give 'auto', or a number from 0 to 1")
        model = shrunk_to_pooled(
            blocks, statistics, train_parts, lambda _, own: PldaClassifier.of(self._plda(own, seed)), share
        )
        self.pooling_ = model.share if isinstance(model, ShrunkToPooled) else 0.0
        return model

    def _check_parameters(self) -> None:
        for name, value in self.get_params().items():
            if name not in _MINIMUM or (value is None and name in _MAY_BE_NONE):
                continue
            if not isinstance(value, Integral) or int(value) < _MINIMUM[name]:
                raise UsageError(f"{name} is {value!r}; give a whole number from {_MINIMUM[name]} up")
        if not (isinstance(self.shrinkage, Real) and 0 <= self.shrinkage <= 1):
            raise UsageError(f"shrinkage is {self.shrinkage!r}; give a number from 0 to 1")

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train on vectors ``X`` (samples, features) and enrol their classes ``y``."""
        self._check_parameters()
        vectors, labels = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(labels)
        self.classes_, class_ids = np.unique(labels, return_inverse=True)
        n_classes = len(self.classes_)
        if not 1 < n_classes < len(vectors):
            raise DataError(
                f"{len(vectors)} sample(s) in {n_classes} class(es); "
                "PLDA needs more than one class, and a class with more than one sample"
            )
        blocks, seed = blocks_of(vectors, class_ids), check_random_state(self.random_state).randint(2**31)
        empty, criterion = self._train(blocks, gather_statistics(blocks, n_classes), seed)
        self._classifier, self._criterion = empty.enroll(blocks, n_classes), criterion.name
        return self

    def _checked(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, dtype=np.float64)

    def _fitted_criterion(self) -> Criterion:
        return self._classifier.criterion(self._criterion)

    def score_classes(self, X: ArrayLike) -> Array:
        """(samples, classes) scores: log-likelihood ratios, under a conditional criterion."""
        vectors, criterion = self._checked(X), self._fitted_criterion()
        runs = slices(len(vectors), _VECTORS_AT_ONCE)
        return np.concatenate([self._classifier.score(vectors[run], criterion) for run in runs])

    def score_pairs(self, enrolled: ArrayLike, X: ArrayLike) -> Array:
        """(len(enrolled), len(X)) log-likelihood ratios that two vectors share a class, known or not."""
        first, second, criterion = self._checked(enrolled), self._checked(X), self._fitted_criterion()
        if isinstance(criterion, PldaCriterion):  # of these eight, not all are ratios, and for a pair the ratios agree
            criterion = ORDIN_COND
        return self._classifier.score_pairs(first, second, criterion).T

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
        if self._fitted_criterion().kind is ScoreKind.VOTES:
            return scores / scores.sum(axis=1, keepdims=True)
        return np.exp(log_softmax(scores))


@public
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

    def _train(
        self, blocks: list[Block], statistics: ClassStatistics, seed: int
    ) -> tuple[Classifier[Vectors], Criterion]:
        criterion, model = _choose_criterion(self.criterion, CRITERIA), self._plda(statistics, seed)
        self.mean_, self.F_, self.G_, self.sigma_ = model
        self._n_features_out = self.F_.shape[1]
        return PldaClassifier.of(model, keep_vectors=criterion.needs_vectors, cmax=self.cmax), criterion

    def transform(self, X: ArrayLike) -> Array:
        """The posterior mean of the class variable h, (45)."""
        vectors = self._checked(X)
        assert isinstance(self._classifier, PldaClassifier)
        return (vectors - self.mean_) @ self._classifier.latent


@public
class LocalPLDA(_Estimator):
    """Yang and Sun's locally learned multiple PLDA.

    The parameters are the config's ``local_plda`` keys, and those of ``PLDA`` for each region's model.
    Fitted, ``pooling_`` is the share that was used.
    """

    pooling: float | str = 0.0  # that of an estimator pickled before there was this parameter

    def __init__(
        self,
        *,
        n_regions: int = 2,
        subspace_dim: int = 0,
        cluster_by: str = "vector",
        criterion: str = "WeightedSum",
        pooling: float | str = "auto",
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
        self.pooling = pooling
        self.criterion = criterion
        self.rank = rank
        self.within_rank = within_rank
        self.iterations = iterations
        self.init = init
        self.shrinkage = shrinkage
        self.random_state = random_state

    def _train(
        self, blocks: list[Block], statistics: ClassStatistics, seed: int
    ) -> tuple[Classifier[Vectors], Criterion]:
        criterion = _choose_criterion(self.criterion, LocalPlda.criteria)
        train = partial(
            train_local_plda,
            fit=partial(self._plda, seed=seed),
            n_regions=self.n_regions,
            subspace_dim=self.subspace_dim,
            by_class=_word("cluster_by", self.cluster_by, ("vector", "class")) == "class",
            seed=seed,
        )
        share = self.pooling if self.n_regions > 1 else 0
        return self._towards_pooled(blocks, statistics, seed, train, share), criterion


@public
class MixturePLDA(_Estimator):
    """A mixture of ``n_components`` PLDA models that share the class variable, learned by variational EM.

    The other parameters are those of ``PLDA``. Fitted, ``lower_bounds_`` has the bound before each iteration.
    ``pooling`` and ``pooling_`` are as in ``LocalPLDA``.
    """

    pooling: float | str = 0.0

    def __init__(
        self,
        *,
        n_components: int = 2,
        pooling: float | str = "auto",
        rank: int | None = None,
        within_rank: int | None = None,
        iterations: int = 3,
        init: str = "data",
        shrinkage: float = 0.2,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.pooling = pooling
        self.rank = rank
        self.within_rank = within_rank
        self.iterations = iterations
        self.init = init
        self.shrinkage = shrinkage
        self.random_state = random_state

    def _train(
        self, blocks: list[Block], statistics: ClassStatistics, seed: int
    ) -> tuple[Classifier[Vectors], Criterion]:
        def train(own: Sequence[Block], own_statistics: ClassStatistics) -> Classifier[Vectors]:
            model, self.lower_bounds_ = train_mixture_plda(  # the last call is on all the data
                own,
                own_statistics,
                partial(self._plda, seed=seed, just_start=True),
                n_components=self.n_components,
                iterations=self.iterations,
                shrinkage=self.shrinkage,
                seed=seed,
            )
            return model

        share = self.pooling if self.n_components > 1 else 0
        return self._towards_pooled(blocks, statistics, seed, train, share), ORDIN_COND
