"""What the one trainer asks of a head, and what it gives it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple

import numpy as np

from acoustic_plda.arrays import Array, Matrix
from acoustic_plda.corpora.manifest import Manifest, labels_in
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.steps import Chain
from acoustic_plda.metrics.timelines import Matches
from acoustic_plda.models.classifier import Classifier
from acoustic_plda.models.cross_validation import Fitted, Setting, Trial
from acoustic_plda.store.records import Types

if TYPE_CHECKING:
    from acoustic_plda.config.schema import Config


@dataclass(frozen=True, kw_only=True)
class Examples:
    """What a head learns from: ``vectors`` (N, D) that the ``steps`` made, and their ``targets`` (N, classes).

    Each example belongs to one of the ``rows``, whose sessions and folds say what is held out together. A clip is one
    example, and an excerpt of a recording has one for each of its steps.
    """

    steps: Chain
    rows: Manifest
    classes: tuple[str, ...]
    vectors: Matrix
    targets: Array
    row_of_example: Array

    @classmethod
    def of_clips(cls, data: Dataset) -> Examples:
        """Take the usable vectors of a dataset, whose rows may each have any number of labels."""
        classes = tuple(sorted({name for label in set(data.rows.label) for name in labels_in(label)}))
        return cls(
            steps=data.steps,
            rows=data.rows,
            classes=classes,
            vectors=data.vectors(np.arange(len(data))).astype(float),
            targets=data.rows.has_label(classes),
            row_of_example=np.arange(len(data)),
        )

    @property
    def is_testable(self) -> Array:
        """Mark the examples that may be scored when they are held out. A changed copy is only ever trained on."""
        return np.ones(len(self.row_of_example), bool)

    def is_tested(self, folds: Array) -> Array:
        """Mark the classes that some fold holds out while another has them too. ``folds`` are by example.

        The held-out scores of any other class come from a model that has never seen it.
        """
        in_fold = np.array([self.targets[folds == fold].any(axis=0) for fold in np.unique(folds)])  # (folds, classes)
        return in_fold.sum(axis=0) > 1


class Decided(NamedTuple):
    """A finished ``classifier`` with its ``classes``, and how it did on each of them in held-out data, if known."""

    classifier: Classifier[Any]
    classes: tuple[str, ...]
    matches: Sequence[Matches] = ()


@dataclass(frozen=True)
class Head(ABC, Generic[Setting, Fitted]):
    """A way to learn from examples. The trainer tries its ``settings`` on held-out folds, and then lets it decide.

    ``background`` names the class that is no event.
    """

    config: Config = field(repr=False)
    source: str
    background: str = ""
    is_multi_label: bool = False

    stored_types: ClassVar[Types]  # those that a file needs to hold its classifier
    measure: ClassVar[str] = "f1"  # the name of its estimate
    min_folds: ClassVar[int] = 5
    max_clips: ClassVar[int] = 20_000  # of more, it learns from an even sample
    keeps_fold_models: ClassVar[bool] = False  # for ``decide``
    judges_novelty: ClassVar[bool] = False  # or else the trainer adds the usual warning of novel inputs

    def examples(self, data: Dataset) -> Examples:
        """Choose the examples among usable clips. Raises DataError if they cannot be learned from."""
        return Examples.of_clips(data)

    @abstractmethod
    def settings(self, examples: Examples) -> Sequence[Setting]:
        """List the settings that are to be tried."""

    @abstractmethod
    def fit(self, examples: Examples, training: Array, setting: Setting) -> Fitted:
        """Learn from the examples at the indices ``training`` alone."""

    @abstractmethod
    def score(self, fitted: Fitted, examples: Examples, tests: Array) -> Array:
        """Give a row of scores for each of the examples at the indices ``tests``."""

    @abstractmethod
    def decide(self, examples: Examples, trials: Sequence[Trial[Setting, Fitted]], folds: Array) -> Decided:
        """Make the classifier, with thresholds and probabilities from held-out scores. ``folds`` are by example."""
