"""aplda evaluate with two tables of scores: is one system better on the same inputs?"""

import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np

from acoustic_plda.commands.evaluate.scores import ScoreRows, stranger_labels
from acoustic_plda.commands.job import Summary
from acoustic_plda.corpora.manifest import OK, UNKNOWN, index_names
from acoustic_plda.errors import ApldaError, counted, some
from acoustic_plda.metrics.classification import paired_interval
from acoustic_plda.pages.report import Report
from acoustic_plda.store.tables import read_table
from acoustic_plda.system.artifacts import open_data

log = logging.getLogger(__name__)

_FEW_GROUPS = 10


class _Outcome(NamedTuple):
    label: str
    is_right: bool
    session: str


def _outcomes(path: Path) -> dict[tuple[str, float], _Outcome]:
    """Judge each input, by its id and start, under the table's main criterion. One that failed is wrong."""
    table = read_table(path, ["score"])
    if not {"id", "predicted", "label"} <= table.columns.keys():
        raise ApldaError(
            f"{path} has the columns {some(table.columns, 11)}; two systems are compared by tables from score"
        )
    rows = ScoreRows.of(table)
    n_rows = len(table.lines)
    starts = np.nan_to_num(table.numbers("start")).round(3) if "start" in table.columns else np.zeros(n_rows)
    is_stranger = np.isin(rows.label, list(stranger_labels(rows, None)))
    is_right = np.where(is_stranger, rows.status == UNKNOWN, (rows.status == OK) & (rows.predicted == rows.label))
    sessions = table.columns.get("session", [""] * n_rows)
    outcomes = {}
    is_judged = rows.is_best & np.isin(rows.criterion, rows.criteria()[:1]) & (rows.label != "")
    for row in np.flatnonzero(is_judged).tolist():
        if (key := (rows.id[row], float(starts[row]))) in outcomes:
            raise ApldaError(
                f"{table.where(row)}: {key[0]!r} is listed twice; give a table with one row for each input"
            )
        outcomes[key] = _Outcome(rows.label[row], bool(is_right[row]), sessions[row])
    return outcomes


def _session_in_id(name: str, label: str) -> str:
    """Take the folder below the label's own for the session, if the id has one."""
    folders = name.split("/")[:-1]
    below_label = folders[folders.index(label) + 1 :] if label in folders else []
    return f"{label}/{below_label[0]}" if below_label else ""


def _groups(outcomes: dict[tuple[str, float], _Outcome], reference: Path | None) -> tuple[list[str], str]:
    """Name the group that each input is resampled with, and say whether those are sessions, recordings or inputs."""
    listed_sessions: dict[str, str] = {}
    if reference:
        rows = open_data([str(reference)]).rows
        listed_sessions = dict(zip(rows.id, rows.session, strict=True))
    groups = []
    has_sessions = False
    for (name, _), outcome in outcomes.items():
        session = listed_sessions.get(name) or outcome.session or _session_in_id(name, outcome.label)
        has_sessions |= bool(session)
        groups.append(f"session {session}" if session else f"id {name}")
    if has_sessions:
        return groups, "sessions"
    return groups, "recordings" if len(set(groups)) < len(groups) else "inputs"


def compare(first: Path, second: Path, reference: Path | None) -> tuple[Summary, Report]:
    """Compare two tables' accuracies on the inputs that they share. The ``reference`` DATA gives their sessions."""
    of_first = _outcomes(first)
    of_second = _outcomes(second)
    shared = {key: outcome for key, outcome in of_first.items() if key in of_second}
    if not shared:
        raise ApldaError(
            f"{first} and {second} share no labelled input; score the same DATA, with its labels, for both"
        )
    if differing := [key[0] for key in shared if of_first[key].label != of_second[key].label]:
        raise ApldaError(
            f"{first} and {second} have other labels for {some(differing, 3)}; score the same list for both"
        )
    if n_alone := len(of_first) + len(of_second) - 2 * len(shared):
        log.warning("%d inputs are in only one of the tables, and are left out", n_alone)
    right = np.array([[of_first[key].is_right, of_second[key].is_right] for key in shared], float)
    differences = 100 * (right[:, 1] - right[:, 0])
    (groups, resampled) = _groups(shared, reference)
    names, group_ids = index_names(np.array(groups, object))
    low, high = paired_interval(differences, group_ids) if len(names) > 1 else (-100.0, 100.0)
    if len(names) < _FEW_GROUPS:
        log.warning("an interval from only %d %s is too narrow; test on more", len(names), resampled)
    accuracies = (100 * right.mean(axis=0)).tolist()
    better = second if low > 0 else first if high < 0 else None
    facts = {"accuracy_first": accuracies[0], "accuracy_second": accuracies[1], "difference": float(differences.mean())}
    facts |= {"difference_low": low, "difference_high": high, "tested": len(shared), "groups": len(names)}
    facts |= {"only_first_right": int((differences < 0).sum()), "only_second_right": int((differences > 0).sum())}
    lines = [f"{accuracy:5.1f}%  {path}" for accuracy, path in zip(accuracies, (first, second), strict=True)]
    lines.append(
        f"{second} minus {first}: {facts['difference']:+.2f} points (95%: {low:+.2f} to {high:+.2f}), "
        f"on {counted(len(shared), 'inputs')}, resampling {len(names)} {resampled}"
    )
    lines.append(f"{better} is better" if better else "the difference may be chance")
    if resampled != "sessions":
        lines.append("No sessions are known, so the interval may be too narrow; give the scored list as --reference.")
    summary = Summary(
        inputs=len(shared), facts=facts | {"resampled": resampled, "better": better and str(better)}, lines=lines
    )
    return summary, Report(f"{first.name} and {second.name}", lines[2:], tables={"In percent": [facts]})
