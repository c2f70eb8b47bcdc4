"""The one result of an evaluation or a recipe. The terminal, --json and the page only show it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from acoustic_plda.experiments.figures import Picture
from acoustic_plda.metrics.classification import Confusion

MAX_ERRORS = 20  # in a list of the worst


class Listing(NamedTuple):
    """A table, whose ``rows`` map columns to values. If it has been cut, it would have ``n_whole`` rows."""

    title: str
    rows: Sequence[Mapping[str, Any]]
    n_whole: int = 0

    @property
    def heading(self) -> str:
        if self.n_whole > len(self.rows):
            return f"{self.title}: the first {len(self.rows)} of {self.n_whole:,}"
        return self.title


def cut(title: str, rows: Sequence[Mapping[str, Any]], limit: int = MAX_ERRORS) -> Listing:
    return Listing(title, rows[:limit], len(rows))


class Bar(NamedTuple):
    """One period, with the ``effort`` that it had and a ``text`` about it. Its ``value`` lies within two limits."""

    label: str
    effort: float
    text: str
    value: float | None = None
    low: float = 0.0
    high: float = 0.0


class BarChart(NamedTuple):
    title: str
    bars: Sequence[Bar]


@dataclass(kw_only=True)
class Result:
    """It opens with a ``sentence``. Its ``figures`` are laid out in ``lines`` for a terminal, and in ``tables``.

    The ``caveats`` limit what the figures mean, and the ``notes`` explain them. The ``settings`` say how they were
    measured. Of the ``inputs``, the ``failures`` were left out, and each has an id and a status. The ``pictures`` are
    drawn only for a page.
    """

    title: str = ""
    sentence: str = ""
    figures: dict[str, Any] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)
    tables: list[Listing] = field(default_factory=list)
    worst_errors: list[Listing] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)
    inputs: int = 0
    failures: list[tuple[str, str]] = field(default_factory=list)
    pictures: list[Callable[[], Picture]] = field(default_factory=list)
    charts: dict[str, list[BarChart]] = field(default_factory=dict)
    confusions: dict[str, Confusion] = field(default_factory=dict)
    recipe: str = ""


def caveats_of_accuracy(system: str, confusion: Confusion, accuracy_low: float) -> list[str]:
    """Say so if a system, whose interval begins at ``accuracy_low``, does not beat the commonest class."""
    name, share = confusion.commonest_class()
    if accuracy_low > share or share == 100:
        return []
    verb = "does not beat" if confusion.accuracy <= share else "does not clearly beat"
    return [f"{system} {verb} the commonest class: always answering {name} would be right on {share:.1f}%."]
