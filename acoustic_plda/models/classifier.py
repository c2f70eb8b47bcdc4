"""What every classifier offers, and the criteria by which it scores."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Self, TypeAlias, TypeVar

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.errors import DataError
from acoustic_plda.levels import Scorable, Vectors
from acoustic_plda.models.blocks import Block, blocks_of
from acoustic_plda.models.engine import SERIAL, Engine

Input = TypeVar("Input", bound=Scorable)


if TYPE_CHECKING:
    from acoustic_plda.models.plda.classifier import PldaClassifier

# Adapts one PLDA. It takes the PLDA, some vectors as that takes them, and their rows in the batch.
PldaChange: TypeAlias = Callable[["PldaClassifier", Vectors, Array], "PldaClassifier"]


class Adapts(Enum):
    """What a classifier can move towards unlabelled data."""

    NOTHING = auto()
    MEAN = auto()
    COVARIANCES = auto()  # and the mean


class DiagonalSpace(NamedTuple):
    """``project`` takes a batch to where the within-class covariance is I, and the between-class one diag(``psi``).

    In a fusion, the space counts by its ``weight``.
    """

    project: Callable[[Any], Array]
    psi: Array
    weight: float = 1.0


class ScoreKind(Enum):
    RATIO = auto()  # a log-likelihood ratio of the class against any class, in nats
    DENSITY = auto()  # a log density
    VOTES = auto()  # a share of some votes, from 0 to 1
    SIMILARITY = auto()  # a cosine, from -1 to 1
    LOG_ODDS = auto()  # that the class is present, whatever others are
    DISTANCE = auto()  # from what is normal; the last class is the unusual one


REMARK = "differs most at "  # starts a cell that explains an answer, and casts no doubt on it


class Decoding(Enum):
    """How scores along a recording become events."""

    SOUND_HMM = auto()  # windows, of which a hidden Markov model picks one class at a time
    VOICE_HMM = auto()  # the same along the speech, with each turn then scored whole
    THRESHOLDS = auto()  # windows, in which each class is present or not
    ANOMALIES = auto()  # the same, where silence is an event too
    SOURCES = auto()  # windows, in which a class and all its kinds are one sound
    HYSTERESIS = auto()  # short steps, with each class's threshold and least durations


class Answer(NamedTuple):
    """Some classes, the best first, with the ``scores`` to show for them. The first ``n_present`` are the answer."""

    class_ids: list[int]
    scores: list[float]
    n_present: int

    @property
    def present_ids(self) -> list[int]:
        return self.class_ids[: self.n_present]


@dataclass(frozen=True)
class Criterion:
    """A rule for scoring an input against a class. With ``needs_vectors``, the class's sums are not enough."""

    name: str
    kind: ScoreKind
    needs_vectors: bool = False


VOTE = Criterion("Vote", ScoreKind.VOTES)
LIKELIHOOD = Criterion("Likelihood", ScoreKind.RATIO)


class Classifier(ABC, Generic[Input]):
    """Scores a batch against numbered classes. Each is a frozen dataclass, so a change returns a new one.

    Beyond scoring, each states what it can do, by overriding what says here that it cannot.
    """

    adapts = Adapts.NOTHING
    normalises_length = False  # inside the model, as Kaldi does
    decoding = Decoding.SOUND_HMM
    is_multi_label = False  # whether an input may have several of its classes, or none
    predicts_labels = True  # whether its classes are what inputs are labelled with
    has_own_thresholds = False  # by which it can say that an input is of none of its classes

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def criteria(self) -> tuple[Criterion, ...]:
        """The first is the default."""

    @property
    @abstractmethod
    def n_classes(self) -> int: ...

    @property
    def why_not_enrol(self) -> str | None:
        """None if the classifier can enrol new classes, and therefore score pairs. Otherwise, the reason."""
        return None

    @abstractmethod
    def score(self, batch: Input, criterion: Criterion, /) -> Array:
        """(inputs, classes); higher is likelier."""

    def decide(self, scores: Array, *, top: int = 1, background: int | None = None) -> list[Answer]:
        """Answer for each row of (inputs, classes) scores, listing ``top`` classes. Equal ones keep their order.

        A classifier of independent classes never lists the class ``background``.
        """
        best = scores.argmax(axis=1)[:, None] if top == 1 else np.argsort(-scores, axis=1, kind="stable")[:, :top]
        best_scores = np.take_along_axis(scores, best, axis=1)
        return [Answer(ids, shown, len(ids)) for ids, shown in zip(best.tolist(), best_scores.tolist(), strict=True)]

    def log_probabilities(self, scores: Array) -> Array:
        """Turn (inputs, classes) scores into log probabilities, with NaN for a class that has none."""
        return np.full(scores.shape, np.nan)

    def score_trials(self, batch: Input, rows: Array, class_ids: Array, criterion: Criterion, /) -> Array:
        """(trials,): the score of the input ``rows[i]`` against the class ``class_ids[i]``."""
        if len(class_ids) >= self.n_classes:
            return self.score(batch, criterion)[rows, class_ids]
        needed, columns = np.unique(class_ids, return_inverse=True)
        return self.select(needed).score(batch, criterion)[rows, columns]

    @abstractmethod
    def select(self, class_ids: Array, /) -> Self:
        """With only these distinct classes, renumbered in the order given."""

    def enroll(self, blocks: Sequence[Block], n_classes: int, engine: Engine = SERIAL, /) -> Self:
        """With the blocks' vectors added to their classes. ``n_classes`` counts the old classes and the new.

        Every new class must get a vector.
        """
        raise self.enrolment_error()

    def with_added(self, target: int, source: int, /) -> Self:
        """With all that the class ``source`` has enrolled in the class ``target`` too. The source is then dropped."""
        raise DataError(f"the classes of a {self.name} cannot be merged; remove both, and enrol their inputs as one")

    def enrolment_error(self) -> DataError:
        return DataError(f"{self.why_not_enrol}; train it again, or use a PLDA model")

    def adapted(self, batch: Input, rows: Array, change: PldaChange, /) -> Self:
        """Moved towards the batch's ``rows``, as far as it ``adapts``. Each PLDA within it undergoes the ``change``."""
        return self

    @property
    def has_own_probabilities(self) -> bool:
        """Whether ``log_probabilities`` gives them, with no calibration. They may be NaN for some classes."""
        return False

    def diagonal_spaces(self, batch: Input | None = None, /) -> list[DiagonalSpace]:
        """Those in which inputs like the batch are compared. There are none if it cannot compare unknown classes."""
        return []

    def remarks(self, batch: Input, /) -> list[str]:
        """What a person should know of each answer, if anything."""
        return [""] * len(batch)

    def as_plda(self) -> "PldaClassifier | None":
        """The one PLDA that gives its scores, if there is such a thing."""
        return None

    def class_means(self) -> tuple[Array, Array] | None:
        """(classes, D), with each class's count; if it compares inputs with just those."""
        return None

    def narrow_shares(self) -> Array | None:
        """(classes,): how much of what each class has enrolled was narrow-band, if it keeps count of that."""
        return None

    def with_voters(self, count: int) -> Self:
        """With ``count`` pairs voting under the Cmax criteria. A classifier without those is unchanged."""
        return self

    def criterion(self, name: str) -> Criterion:
        return next(criterion for criterion in self.criteria if criterion.name == name)

    def without_classes(self) -> Self:
        return self.select(np.empty(0, int))

    def enroll_each(self, batch: Input) -> Self:
        """With each input as a class of its own, numbered after the present classes."""
        class_ids = self.n_classes + np.arange(len(batch))
        return self.enroll(blocks_of(batch, class_ids), self.n_classes + len(batch))

    def score_pairs(self, enrolled: Input, tests: Input, criterion: Criterion) -> Array:
        """(tests, enrolled) scores that two inputs share a class, whether or not the classifier knows it."""
        return self.without_classes().enroll_each(enrolled).score(tests, criterion)
