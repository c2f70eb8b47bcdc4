"""aplda evaluate: tell what kind of table a file holds, and measure it or compare it with another."""

from collections.abc import Collection, Sequence
from enum import Enum
from pathlib import Path

from acoustic_plda.commands.evaluate.by_class import evaluate_label_sets
from acoustic_plda.commands.evaluate.groups import evaluate_groups
from acoustic_plda.commands.evaluate.normality import evaluate_normality
from acoustic_plda.commands.evaluate.scored_timelines import Comparison, ScoredTimelines
from acoustic_plda.commands.evaluate.scores import evaluate_scores
from acoustic_plda.commands.evaluate.timelines import evaluate_timelines
from acoustic_plda.commands.evaluate.trials import TrialRows, evaluate_trials
from acoustic_plda.commands.evaluate.two_systems import compare_scores, compare_timelines, compare_trials
from acoustic_plda.corpora.annotations import OWN_SUFFIXES
from acoustic_plda.errors import ApldaError, UsageError, some
from acoustic_plda.experiments.result import Result
from acoustic_plda.models.normality import UNUSUALNESS
from acoustic_plda.models.tagger import PRESENCE
from acoustic_plda.store.tables import Table, read_table, table_columns
from acoustic_plda.store.trials import TARGET_ALIASES

# In a table of scores, the label is a class.
_ALIASES = {alias: name for alias, name in TARGET_ALIASES.items() if alias != "label"}
USUAL_PRIORS = (0.01,)
_NO_COMPARISON = Comparison()


class _Kind(Enum):
    GROUPS = "groups"
    TIMELINE = "events or turns"
    TRIALS = "trials"
    SCORES = "scores"
    LABEL_SETS = "scores of several labels"
    NORMALITY = "scores of normal sound"


def _read(path: Path, comparison: Comparison) -> tuple[_Kind, Table | None]:
    """Give a file's kind, and its table unless it is a timeline in another tool's format."""
    if path.suffix.lower() in OWN_SUFFIXES:
        return _Kind.TIMELINE, None
    names = table_columns(path, ["score"], _ALIASES) or table_columns(path, ["group"], {}) or []
    if "group" in names:
        return _Kind.GROUPS, read_table(path, ["group"])
    if {"id", "start", "predicted"} <= set(names) and "label" not in names:
        return _Kind.TIMELINE, read_table(path, ["id", "start"])
    has_own_truth = "label" in names or "target" in names
    if not has_own_truth and (comparison.reference or {"start", "predicted"} <= set(names)):
        return _Kind.TIMELINE, None
    table = read_table(path, ["score"], aliases=_ALIASES)
    criteria = set(table.columns.get("criterion", ())) if "label" in table.columns else set()
    if PRESENCE.name in criteria:
        return _Kind.LABEL_SETS, table
    if UNUSUALNESS.name in criteria:
        return _Kind.NORMALITY, table
    if "target" in table.columns:
        return _Kind.TRIALS, table
    if {"predicted", "label"} <= table.columns.keys():
        return _Kind.SCORES, table
    raise ApldaError(f"{path} has the columns {some(table.columns, 11)}; give a table from aplda score or verify")


def _refuse_options_of_events(path: Path, comparison: Comparison) -> None:
    if comparison != _NO_COMPARISON:
        raise UsageError(
            f"{path} has its own labels, and no events; leave out the options for those, such as --reference"
        )


def evaluate(
    path: Path,
    priors: Sequence[float] = USUAL_PRIORS,
    *,
    class_names: Collection[str] | None = None,
    comparison: Comparison = _NO_COMPARISON,
) -> Result:
    """Measure one file. ``priors`` are those of a target, for the costs. ``class_names`` are the model's, if known."""
    kind, table = _read(path, comparison)
    if kind is _Kind.TIMELINE or table is None:
        result = evaluate_timelines(ScoredTimelines.read(path, table, comparison))
    elif kind is _Kind.GROUPS:
        result = evaluate_groups(table, comparison.reference)
    else:
        _refuse_options_of_events(path, comparison)
        if kind is _Kind.LABEL_SETS:
            result = evaluate_label_sets(table)
        elif kind is _Kind.NORMALITY:
            result = evaluate_normality(table)
        elif kind is _Kind.TRIALS:
            result = evaluate_trials(TrialRows.of(table), priors)
        else:
            result = evaluate_scores(table, priors, class_names)
    result.title = f"Evaluation of {path.name}"
    return result


def compare(
    first: Path, second: Path, priors: Sequence[float], class_names: Collection[str] | None, comparison: Comparison
) -> Result:
    """Compare two systems' files of the same kind, on what they share."""
    kind, first_table = _read(first, comparison)
    other_kind, second_table = _read(second, comparison)
    if kind is not other_kind:
        raise ApldaError(f"{first} holds {kind.value}, and {second} holds {other_kind.value}; give two of one kind")
    if kind is _Kind.TIMELINE or first_table is None or second_table is None:
        result = compare_timelines(
            ScoredTimelines.read(first, first_table, comparison), ScoredTimelines.read(second, second_table, comparison)
        )
    elif kind is _Kind.TRIALS:
        _refuse_options_of_events(first, comparison)
        result = compare_trials(first_table, second_table, priors)
    elif kind is _Kind.SCORES:
        _refuse_options_of_events(first, comparison._replace(reference=None))
        result = compare_scores(first_table, second_table, class_names, comparison.reference)
    else:
        raise ApldaError(f"{first} and {second} hold {kind.value}, which cannot be compared; evaluate each by itself")
    result.title = f"{first.name} and {second.name}"
    return result
