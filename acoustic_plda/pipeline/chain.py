"""The chain: the steps that take audio to the input of a classifier, and the model that carries them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.errors import ApldaError, UsageError, suggest
from acoustic_plda.models.calibration import Calibration
from acoustic_plda.models.engine import Block, Engine


class Step(Protocol):
    """A frozen dataclass of arrays and plain values, listed in ``registry.TYPES``.

    A batch of ``frames`` is a list with a matrix for each recording; any other batch is one array with a row for
    each. The first step of a chain says where the data comes from, and the others have ``apply(batch)``.
    """

    @property
    def name(self) -> str: ...

    @property
    def gives(self) -> str: ...


class Classifier(Protocol):
    """Like a step, but it scores a batch against numbered classes."""

    @property
    def name(self) -> str: ...

    @property
    def criteria(self) -> tuple[str, ...]: ...

    def score(self, batch: Any, criterion: str, /) -> Array:
        """(rows, classes); higher is likelier."""

    def enroll(self, blocks: Sequence[Block], classes: int, engine: Engine, /) -> Self:
        """With the blocks' vectors added to their classes. Raises DataError if it cannot."""

    def select(self, classes: Array, /) -> Self:
        """With only these classes, numbered in the order given."""


@dataclass(frozen=True, eq=False)
class OutsideVectors:
    """The first step of a chain whose input is vectors from another tool. ``names`` are a table's columns."""

    dimensions: int
    names: tuple[str, ...] = ()

    gives = "vectors"

    @property
    def name(self) -> str:
        return f"outside vectors of {self.dimensions} dimensions"


@dataclass(frozen=True, eq=False)
class Model:
    """A chain with the settings and the inputs that made it. With a classifier, it can score.

    From data held out in training come the ``estimate`` of its accuracy, and the best scores of ``strangers``.
    ``seen`` holds sketches of some of the inputs that it has learned from.
    """

    steps: tuple[Step, ...]
    config: dict[str, Any]
    inputs: dict[str, str] = field(default_factory=dict)
    classifier: Classifier | None = None
    classes: tuple[str, ...] = ()
    criterion: str = ""
    calibration: Calibration | None = None
    estimate: dict[str, Any] | None = None
    strangers: Array | None = None
    seen: Array | None = None

    def calibration_of(self, criterion: str) -> Calibration | None:
        return self.calibration if self.calibration and self.calibration.criterion == criterion else None

    def threshold(self, criterion: str) -> float:
        """An input whose best score is under this is unknown."""
        fitted = self.calibration_of(criterion)
        return fitted.threshold if fitted and fitted.threshold is not None else -np.inf

    def choose_criteria(self, asked: Sequence[str]) -> list[str]:
        """The classifier's criteria that were asked for in any letter case, or its default."""
        assert self.classifier is not None
        known = {name.lower(): name for name in self.classifier.criteria}
        names = [name.strip().lower() for text in asked for name in text.split(",")]
        if "all" in names:
            return list(known.values())
        for name in set(names) - known.keys():
            raise UsageError(f"this model has no criterion {name}; {suggest(name, [*known.values(), 'all'])}")
        return [known[name] for name in dict.fromkeys(names)] or [self.criterion]

    def through(self, name: str, source: str) -> tuple[Step, ...]:
        """The steps up to the one with this name."""
        for place, step in enumerate(self.steps):
            for branch in getattr(step, "branches", [[step]]):
                if name in (names := [inner.name for inner in branch]):
                    return (*self.steps[:place], *branch[: names.index(name) + 1])
        held = ", ".join(step.name for step in self.steps)
        raise ApldaError(f"{source} has no {name} stage, only {held}; run 'aplda train {name}' first")


def through_steps(steps: Sequence[Any], batch: Any) -> Any:
    for step in steps:
        batch = step.apply(batch)
    return batch


def with_cmax(classifier: Any, cmax: int) -> Classifier:
    """With another number of voters, if the classifier has Cmax criteria."""
    if hasattr(classifier, "parts"):
        return replace(
            classifier, parts=tuple(replace(p, classifier=with_cmax(p.classifier, cmax)) for p in classifier.parts)
        )
    return replace(classifier, cmax=cmax) if hasattr(classifier, "cmax") else classifier


def is_ratio(criterion: str) -> bool:
    """Whether a criterion's scores are log-likelihood ratios, rather than votes or densities."""
    return not (criterion == "Vote" or criterion.startswith("Cmax") or criterion.endswith("Joint"))


def apply_steps(steps: Sequence[Any], rows: Manifest, batch: Any) -> tuple[Manifest, Any]:
    """Pass a batch, which holds the rows that are ok, through the steps. A row left without frames fails."""
    for step in steps:
        if not len(batch):
            break
        batch = step.apply(batch)
        if step.gives == "frames" and not all(map(len, batch)):
            emptied = np.flatnonzero(rows.ok)[[not len(frames) for frames in batch]]
            rows = rows.failing(emptied, f"too short: no frame is left after the {step.name} stage")
            batch = [frames for frames in batch if len(frames)]
    return rows, batch
