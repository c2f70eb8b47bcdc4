"""The whole chain from audio to classes, as a scikit-learn classifier."""

import unicodedata
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from acoustic_plda.api.inputs import Input, PathLike
from acoustic_plda.api.training import Tree, train
from acoustic_plda.arrays import Array
from acoustic_plda.engines.workers import usable_cpus
from acoustic_plda.public import public


def _as_list(X: Iterable[Input]) -> list[Any]:
    """A table of one column holds paths, and any other array has a signal in each row."""
    if hasattr(X, "__array__") and np.ndim(table := np.asarray(X)) == 2:
        return list(table[:, 0] if table.shape[1] == 1 else table)
    return list(X)


@public
class AudioClassifier(ClassifierMixin, BaseEstimator):
    """``X`` has an item for each clip: a path, a file's bytes, or a signal at ``sample_rate``.

    The parameters are those of ``train``. Fitted, it has ``classes_`` and ``model_``, which is a SavedModel.
    """

    def __init__(
        self,
        config: PathLike | Tree | None = None,
        *,
        sample_rate: int | None = None,
        settings: Tree | None = None,
        encoder: PathLike | None = None,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.config = config
        self.sample_rate = sample_rate
        self.settings = settings
        self.encoder = encoder
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Iterable[Input], y: ArrayLike, sessions: Iterable[object] | None = None) -> Self:
        labels = column_or_1d(y)
        check_classification_targets(labels)
        classes = np.unique(labels)
        seed, jobs = self.random_state, self.n_jobs
        if isinstance(seed, np.random.RandomState):
            seed = int(seed.randint(2**31))
        if jobs is not None and jobs < 0:  # scikit-learn's -1 is all cores, and -2 all but one
            jobs = max(usable_cpus() + 1 + jobs, 1)
        self.model_ = train(
            _as_list(X),
            labels,
            self.config,
            sessions=sessions,
            sample_rate=self.sample_rate,
            settings=dict(self.settings or {})
            | {"validation.calibrate": True},  # quick and paper would give no probabilities
            encoder=self.encoder,
            seed=seed,
            jobs=jobs,
            strict=True,
        )
        self.classes_ = classes
        return self

    def _in_order(self, by_model_class: Array) -> Array:
        """The model sorts its classes as text, and so has 10 before 2."""
        names = [unicodedata.normalize("NFC", str(name).strip()) for name in self.classes_]
        return by_model_class[:, [self.model_.classes.index(name) for name in names]]

    def decision_function(self, X: Iterable[Input]) -> Array:
        """(clips, classes) scores, or for two classes the second's less the first's."""
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: Iterable[Input]) -> Array:
        best = self._scores(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Iterable[Input]) -> Array:
        check_is_fitted(self)
        return self._in_order(self.model_.predict_proba(_as_list(X), sample_rate=self.sample_rate))

    def _scores(self, X: Iterable[Input]) -> Array:
        check_is_fitted(self)
        return self._in_order(self.model_.scores(_as_list(X), sample_rate=self.sample_rate))
