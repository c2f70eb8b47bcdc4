"""Each class's precision and recall: for events, and for clips with several labels."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.commands.evaluate.scores import ScoreRows
from acoustic_plda.corpora.label_sets import names_in
from acoustic_plda.corpora.manifest import ABSENT
from acoustic_plda.errors import ApldaError, counted, some
from acoustic_plda.experiments.result import Listing, Result, cut
from acoustic_plda.metrics.timelines import Matches
from acoustic_plda.store.tables import Table


class Found(NamedTuple):
    """For one class: whether each thing that was found ``is_right``, its probability, and how many there really are."""

    is_right: Array
    probabilities: Array
    n_true: int

    @property
    def matches(self) -> Matches:
        return Matches(int(self.is_right.sum()), self.n_true, len(self.is_right))

    def facts(self) -> dict[str, Any]:
        """Give the class's counts, precision, recall and F1."""
        matched, n_true, n_found = self.matches
        facts = {"count": n_true, "found": n_found, "f1": round(self.matches.f1, 4)}
        return facts | {"precision": round(matched / max(n_found, 1), 4), "recall": round(matched / max(n_true, 1), 4)}

    def best_threshold(self) -> dict[str, float]:
        """Give the least probability from which these things have the best F1, if they all have one."""
        if not self.is_right.any() or np.isnan(self.probabilities).any():
            return {}
        order = np.argsort(-self.probabilities, kind="stable")
        f1 = 2 * np.cumsum(self.is_right[order]) / (self.n_true + 1 + np.arange(len(order)))
        f1[:-1] *= np.diff(self.probabilities[order]) < 0  # no threshold parts equals
        best = float(self.probabilities[order[f1.argmax()]])
        return {"best_threshold": math.floor(1000 * best) / 1000, "f1_at_best": round(float(f1.max()), 4)}


def weakest_classes(facts: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """Give a sentence that names the classes with the lowest F1, unless all are perfect."""
    weakest = sorted((name for name in facts if facts[name]["f1"] < 1), key=lambda name: facts[name]["f1"])
    return [f"The weakest classes are {some(weakest, 3)}."] if weakest else []


def lines_by_class(facts: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """Lay out each class's facts as a table for the terminal, with only the columns that some class has."""
    titles = {"count": "true", "precision": "precision", "recall": "recall", "f1": "F1"}
    titles |= {"false_alarms_an_hour": "false/hour", "best_threshold": "best threshold"}
    titles = {key: title for key, title in titles.items() if any(key in of_class for of_class in facts.values())}
    width = max(map(len, ["class", *facts]))

    def line(name: str, cells: Sequence[str]) -> str:
        padded = [cell.rjust(max(len(title), 5) + 2) for cell, title in zip(cells, titles.values(), strict=True)]
        return (name.ljust(width) + "".join(padded)).rstrip()

    def cell(key: str, value: float | None) -> str:
        places = {"count": 0, "false_alarms_an_hour": 1, "best_threshold": 3}.get(key, 2)
        return "" if value is None else f"{value:.{places}f}"

    return [
        line("class", [*titles.values()]),
        *(line(name, [cell(key, of_class.get(key)) for key in titles]) for name, of_class in facts.items()),
    ]


def _wrong_inputs(inputs: ScoreRows, truths: Sequence[Collection[str]], present: ScoreRows) -> list[dict[str, Any]]:
    """List the inputs that have a class too few or too many, those with the most first."""
    given = defaultdict(set)
    for key, name in zip(present.input_keys(), present.predicted, strict=True):
        given[key].add(name)
    wrong = []
    for row, key, truth in zip(inputs.listed(), inputs.input_keys(), map(set, truths), strict=True):
        names = {"missed": sorted(truth - given[key]), "wrongly_given": sorted(given[key] - truth)}
        if n_errors := sum(map(len, names.values())):
            wrong.append(row | {"errors": n_errors} | {title: ", ".join(each) for title, each in names.items()})
    return sorted(wrong, key=lambda row: -row["errors"])


def evaluate_label_sets(table: Table) -> Result:
    """Measure the scores of a multi-label model. An input without a label has none of the classes."""
    rows = ScoreRows.of(table)
    answered = rows[rows.is_scored | (rows.status == ABSENT)]
    inputs = answered[answered.is_best]
    classes = set(rows.predicted)
    truths = [names_in(label, classes) for label in inputs.label]
    if not any(truths):
        raise ApldaError(f"{table.path} has no row with both a label and a prediction; score data that has labels")
    listed = answered[~np.isnan(answered.score)]
    is_true = np.array(
        [name in names_in(label, classes) for name, label in zip(listed.predicted, listed.label, strict=True)], bool
    )
    is_present = listed.status != ABSENT
    counts = Counter(itertools.chain(*truths))
    by_class = {}
    unranked = []
    for name in sorted({*counts, *listed.predicted[is_present]}):
        is_listed = listed.predicted == name
        is_given = is_listed & is_present
        by_class[name] = Found(is_true[is_given], listed.probability[is_given], counts[name]).facts()
        # A lower threshold may be the best, unless the table has the probability of every true case.
        if is_true[is_listed].sum() == counts[name]:
            by_class[name] |= Found(is_true[is_listed], listed.probability[is_listed], counts[name]).best_threshold()
        elif name in classes or not (listed.status == ABSENT).any():
            unranked.append(name)
    caveats = []
    if unranked:
        caveats.append(
            f"The best threshold of {some(unranked, 3)} may lie under what the table lists; "
            f"score with --top {len(by_class)} or more to find it."
        )
    f1 = Matches(int(is_true[is_present].sum()), counts.total(), int(is_present.sum())).f1
    tested = counted(len(truths), "inputs")
    return Result(
        sentence=f"The F1 is {f1:.3f}, over {tested}.",
        figures={"f1": round(f1, 6), "tested": len(truths), "classes": by_class},
        lines=[*lines_by_class(by_class), f"F1 {f1:.3f}, over {tested}"],
        notes=weakest_classes(by_class),
        tables=[Listing("Classes", [{"class": name} | facts for name, facts in by_class.items()])],
        worst_errors=[cut("The wrong inputs, the worst first", _wrong_inputs(inputs, truths, listed[is_present]))],
        caveats=caveats,
        inputs=int(rows.is_best.sum()),
        failures=rows.failures(),
    )
