"""A recipe: an experiment described in YAML, and the points that it expands to."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BeforeValidator, Field, ValidationError, model_validator

from acoustic_plda.config.loading import (
    explain,
    flatten,
    overlaid,
    parse_assignments,
    read_settings,
    settings_of,
    spelled,
)
from acoustic_plda.config.schema import LISTED, Config, Section, Size, one_of, section
from acoustic_plda.errors import suggest
from acoustic_plda.store.shipped import locate
from acoustic_plda.store.yaml_files import read_yaml
from acoustic_plda.system.catalogue.classifiers import known_criteria
from acoustic_plda.training.settings import build_config

MAX_POINTS = 2000
MEASURES = {
    "accuracy": "Accuracy (%)",
    "balanced_accuracy": "Balanced accuracy (%)",
    "eer": "EER (%)",
    "min_dcf": "minDCF",
    "min_cllr": "minCllr",
    "seconds": "Time, all stages (s)",
    "latent_seconds": "Time of the PLDA transform (s)",
    "classifier_seconds": "Time to train the classifier (s)",
    "score_seconds": "Time to score (s)",
    "memory_mb": "Peak memory of the classifier (MB)",
}
SUBSTITUTE = "fast in place of exact"  # as a result's solver


class Unit(NamedTuple):
    """A share is shown times ``scale``, with so many decimal ``places``."""

    scale: float
    places: int


# The measures that have intervals.
RESAMPLED = {
    "accuracy": Unit(100, 1),
    "balanced_accuracy": Unit(100, 1),
    "eer": Unit(100, 2),
    "min_dcf": Unit(1, 3),
    "min_cllr": Unit(1, 3),
}
_PROTOCOL = "protocol."
_LIST_KEYS = ("embedding", "projections", "protocol.train", "protocol.enroll", "protocol.test")

CriterionName = Annotated[str, one_of(*known_criteria())]
Names = Annotated[tuple[str, ...], LISTED]
Key = Annotated[str, BeforeValidator(lambda name: spelled(str(name)))]
Sweep = dict[Key, Annotated[list[Any], LISTED, Field(min_length=1)]]


class RecipeSection(Section):
    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for name in map(spelled, given):
            if name not in cls.model_fields:
                raise ValueError(f"unknown key {name}; {suggest(name, cls.model_fields)}")
        return {spelled(name): value for name, value in given.items() if value is not None}


class Protocol(RecipeSection):
    kind: Annotated[str, one_of("split", "folds", "sessions", "random", "trials")] = "split"
    train: Names = ("train",)
    test: Names = ("test",)
    folds: int = Field(5, ge=2, le=100)
    repeats: int = Field(10, ge=1, le=100)
    per_class: Size | None = None
    enroll: Names = ()
    trials: str | None = None
    p_target: float = Field(0.01, gt=0, lt=1)

    @property
    def is_by_splits(self) -> bool:
        return self.kind in ("split", "trials")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.kind == "random" and not self.per_class:
            raise ValueError("random splits need per_class, the training rows of each class; give it")
        if self.kind != "trials" and (self.enroll or self.trials or self.p_target != 0.01):
            raise ValueError("enroll, trials and p_target belong to a protocol of trials; set its kind to trials")
        for side, splits in [("train", self.train), ("enroll", self.enroll)]:
            if both := set(splits) & set(self.test):
                raise ValueError(f"the split {min(both)} is named for both {side} and test; keep it on one side")
        return self


class System(RecipeSection):
    name: str
    config: str | None = None
    set: dict[str, Any] = Field(default_factory=dict)
    sweep: Sweep = Field(default_factory=dict)
    criteria: Annotated[tuple[CriterionName, ...], LISTED] = ()


class Figure(RecipeSection):
    name: str = Field(pattern=r"^\w[\w-]{0,60}$")
    title: str = ""
    x: Key
    x_label: str = ""
    log_x: bool = False
    y: Annotated[tuple[Annotated[str, one_of(*MEASURES)], ...], LISTED] = ()
    log_y: bool = False
    series: Annotated[tuple[Key, ...], LISTED] = ("system",)
    where: Sweep = Field(default_factory=dict)


class Claim(RecipeSection):
    """That the points under ``higher`` have a higher ``measure`` than those under ``lower``."""

    text: str
    higher: Sweep
    lower: Sweep
    measure: Annotated[str, one_of(*MEASURES)] | None = None


class Recipe(RecipeSection):
    title: str
    notes: Annotated[tuple[str, ...], BeforeValidator(lambda text: [text] if isinstance(text, str) else text)] = ()
    config: str = "paper"
    set: dict[str, Any] = Field(default_factory=dict)
    protocol: Protocol = section(Protocol)
    merge: dict[str, str] = Field(default_factory=dict)
    memory: bool = False
    max_exact_hours: float | None = Field(None, gt=0)
    symbols: dict[Key, str] = Field(default_factory=dict)
    sweep: Sweep = Field(default_factory=dict)
    systems: tuple[System, ...] = Field(default_factory=lambda: (System(name="system"),), min_length=1)
    figures: tuple[Figure, ...] = Field((), max_length=50)
    claims: tuple[Claim, ...] = Field((), max_length=50)

    @property
    def main_measure(self) -> str:
        """The measure of a figure or a claim that names none."""
        return "eer" if self.protocol.kind == "trials" else "accuracy"

    @property
    def swept(self) -> list[str]:
        return list(
            dict.fromkeys(key for sweep in (self.sweep, *(system.sweep for system in self.systems)) for key in sweep)
        )

    @model_validator(mode="after")
    def _check(self) -> Self:
        for names in ([system.name for system in self.systems], [figure.name for figure in self.figures]):
            if len(names) > len(dict.fromkeys(names)):
                raise ValueError(f"the name {max(names, key=names.count)} is used twice; give each its own")
        sweeps = [self.sweep, *(system.sweep for system in self.systems)]
        kinds = [kind for sweep in sweeps for kind in sweep.get("protocol.kind", ())]
        if kinds and "trials" in map(str.lower, map(str, [self.protocol.kind, *kinds])):
            raise ValueError("trials cannot be swept together with other kinds of protocol; give them their own recipe")
        if self.protocol.kind == "trials" and any(figure.name == "det" for figure in self.figures):
            raise ValueError("the DET plot of trials is called det; give the figure another name")
        if self.merge and self.protocol.kind == "trials":
            raise ValueError("merge is for classes, and the protocol is of trials; leave it out")
        columns = ["system", "criterion", *self.swept]
        for figure in self.figures:
            for name in (figure.x, *figure.series, *figure.where):
                if name not in columns:
                    raise ValueError(
                        f"the figure {figure.name} uses {name}, which is not swept; {suggest(name, columns)}"
                    )
        for claim in self.claims:
            if unknown := [name for name in (*claim.higher, *claim.lower) if name not in columns]:
                raise ValueError(f"a claim uses {unknown[0]}, which is not swept; {suggest(unknown[0], columns)}")
        points = sum(math.prod(map(len, (self.sweep | system.sweep).values())) for system in self.systems)
        if points > MAX_POINTS:
            raise ValueError(f"the sweeps have {points} points, and the limit is {MAX_POINTS}; sweep fewer values")
        return self


@dataclass(frozen=True)
class Point:
    """One system at one combination of its swept ``values``."""

    system: str
    values: dict[str, Any]
    config: Config
    protocol: Protocol
    criteria: tuple[str, ...]

    def __str__(self) -> str:
        return " ".join([self.system, *(f"{key}={value}" for key, value in self.values.items())])


def _validated(kind: Any, tree: Any, source: str) -> Any:
    try:
        return kind.model_validate(tree)
    except ValidationError as error:
        raise explain(error, source) from None


def load_recipe(name: str, assignments: Sequence[str], seed: int | None) -> tuple[Recipe, list[Point]]:
    """``--set`` replaces a key's values wherever it is swept, and otherwise sets it for every system."""
    path = locate(name, "recipes")
    tree = _validated(Recipe, read_yaml(path), str(path)).model_dump(mode="json")
    parts = [tree, *tree["systems"]]
    for part in parts:
        part["set"] = flatten(part["set"], f"{path}, set")
    for key, value in (parse_assignments(assignments) | ({} if seed is None else {"seed": seed})).items():
        key = key.removeprefix("sweep.")
        if key == "ivector.solver":  # one that is asked for is never replaced
            tree["max_exact_hours"] = None
        if sweeps := [part["sweep"] for part in parts if key in part["sweep"]]:
            for sweep in sweeps:
                sweep[key] = value if isinstance(value, list | str) else [value]
        elif isinstance(value, list) and key not in _LIST_KEYS:
            tree["sweep"][key] = value
        elif key.startswith(_PROTOCOL):
            tree["protocol"][key.removeprefix(_PROTOCOL)] = value
        else:
            for part in parts:
                part["set"] |= flatten({key: value}, "--set")
    recipe = _validated(Recipe, tree, f"{path} with --set")
    return recipe, list(_points(recipe, path))


def _points(recipe: Recipe, path: Path) -> Iterator[Point]:
    for system in recipe.systems:
        source = f"{path}, {system.name}"
        base = overlaid(read_settings(system.config or recipe.config, path.parent), recipe.set | system.set)
        sweep = recipe.sweep | system.sweep
        for values in itertools.product(*sweep.values()):
            chosen = dict(zip(sweep, values, strict=True))
            changes = {key.removeprefix(_PROTOCOL): chosen.pop(key) for key in sweep if key.startswith(_PROTOCOL)}
            protocol = _validated(Protocol, recipe.protocol.model_dump() | changes, source)
            settings = overlaid(base, flatten(chosen, f"{source}, sweep"))
            config = build_config(settings, source)
            for criterion in system.criteria:
                build_config(settings | {"criterion": criterion}, source)
            typed = settings_of(config) | {_PROTOCOL + key: value for key, value in protocol.model_dump().items()}
            shown = {key: "+".join(typed[key]) or "none" if key in _LIST_KEYS else typed[key] for key in sweep}
            yield Point(system.name, shown, config, protocol, system.criteria)
