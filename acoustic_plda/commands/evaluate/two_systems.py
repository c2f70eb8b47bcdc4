"""aplda evaluate with two files: is one system better on the same inputs?"""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.commands.evaluate.scored_timelines import ScoredTimelines
from acoustic_plda.commands.evaluate.scores import Answers, ScoreRows, stranger_labels
from acoustic_plda.commands.evaluate.trials import TrialRows, ending_for
from acoustic_plda.corpora.folders import sessions_of
from acoustic_plda.corpora.manifest import index_names
from acoustic_plda.errors import ApldaError, counted, some
from acoustic_plda.experiments.figures import draw_det
from acoustic_plda.experiments.result import Listing, Result, caveats_of_accuracy, cut
from acoustic_plda.metrics.bootstrap import Difference, Estimate, Groups, groups_of_inputs
from acoustic_plda.metrics.resampled_trials import ResampledTrials, speakers_of_trials
from acoustic_plda.store.tables import Table
from acoustic_plda.system.artifacts import open_data

log = logging.getLogger(__name__)

_SAME_SECONDS = 0.01
_MAX_FOLDERS = 3  # at the start of an id, of which the last may be its speaker's
_MIN_TARGETS_EACH = 3


class _Measure(NamedTuple):
    """One measure of both systems, under its ``key`` in --json and its ``title``. An ``is_error`` is better if low."""

    key: str
    title: str
    estimates: Sequence[Estimate]
    places: int
    is_error: bool = False


def _better(measure: _Measure, difference: Difference, paths: Sequence[Path]) -> str | None:
    gain = -difference.sign if measure.is_error else difference.sign
    return {1: str(paths[1]), -1: str(paths[0]), 0: None}[gain]


def _result(paths: Sequence[Path], measures: Sequence[_Measure], groups: Groups, tested: str) -> Result:
    """Compare the systems by each measure. The first is the main one, and gives the verdict."""
    rows: list[dict[str, Any]] = []
    figures: dict[str, Any] = {}
    lines = []
    for measure in measures:
        first, second = (estimate.value for estimate in measure.estimates)
        difference = groups.difference(*measure.estimates)
        ends = {"difference": difference.value, "difference_low": difference.low, "difference_high": difference.high}
        rows.append({"first": first, "second": second, **ends, "better": _better(measure, difference, paths)})
        figures |= {f"{measure.key}_first": first, f"{measure.key}_second": second}
        values = f"{first:.{measure.places}f} and {second:.{measure.places}f}"
        lines.append(f"{measure.title}: {values}, a change of {difference.describe(measure.places)}")
    main = rows[0]
    verdict = f"{main['better']} is better" if main["better"] else "the difference may be chance"
    figures |= {key: value for key, value in main.items() if key not in ("first", "second")}
    figures |= {"groups": len(groups), "resampled": groups.kind}
    figures["measures"] = {measure.key: row for measure, row in zip(measures, rows, strict=True)}
    basis = f"{paths[0]} and {paths[1]}, on {tested}, resampling {groups}"
    return Result(
        sentence=f"{lines[0]}, so {verdict}.",
        figures=figures,
        lines=[basis, *lines, verdict],
        notes=[f"The systems are {basis}."],
        tables=[
            Listing(
                "The second minus the first, with its 95% interval",
                [{"measure": measure.title} | row for measure, row in zip(measures, rows, strict=True)],
            )
        ],
        caveats=list(groups.caveats),
    )


def _shared(keys: Sequence[Sequence[Any]], tables: Sequence[Table], plural: str) -> tuple[Array, Array]:
    """Give the places, in each of two lists of keys, of those that both have."""
    places = []
    for of_table, table in zip(keys, tables, strict=True):
        places.append({key: place for place, key in enumerate(of_table)})
        if len(places[-1]) < len(of_table):
            twice = next(key for place, key in enumerate(of_table) if places[-1][key] != place)
            raise ApldaError(f"{table.path}: {twice[0]!r} is listed twice; give a table with each of its {plural} once")
    both = [(place, places[1][key]) for key, place in places[0].items() if key in places[1]]
    if not both:
        raise ApldaError(
            f"{tables[0].path} and {tables[1].path} share no labelled {plural.removesuffix('s')}; "
            "score the same DATA, with its labels, for both"
        )
    if n_alone := sum(map(len, keys)) - 2 * len(both):
        log.warning(f"{counted(n_alone, plural + ' are')} in only one of the tables, and so left out")
    first, second = np.array(both).T
    return first, second


def _refuse_other_truths(tables: Sequence[Table], differing: Sequence[str] | Array) -> None:
    if len(differing):
        raise ApldaError(
            f"{tables[0].path} and {tables[1].path} have other labels for {some(differing, 3)}; "
            "score the same list for both"
        )


def _judged(table: Table) -> ScoreRows:
    """Give each labelled input's best row under the table's main criterion."""
    if "id" not in table.columns:
        raise ApldaError(
            f"{table.path} has the columns {some(table.columns, 11)}; two systems are compared by their ids"
        )
    rows = ScoreRows.of(table)
    return rows[rows.is_best & np.isin(rows.criterion, rows.criteria()[:1]) & (rows.label != "")]


def compare_scores(first: Table, second: Table, class_names: Collection[str] | None, reference: Path | None) -> Result:
    """Compare two accuracies. An input that failed is wrong. The ``reference`` DATA gives the sessions."""
    tables = first, second
    judged = [_judged(table) for table in tables]
    places = _shared([rows.input_keys() for rows in judged], tables, "inputs")
    sides = [rows[chosen] for rows, chosen in zip(judged, places, strict=True)]
    inputs = sides[0]
    _refuse_other_truths(tables, inputs.id[inputs.label != sides[1].label])
    sessions = inputs.session
    if reference:
        listed = open_data([str(reference)]).rows
        session_of = dict(zip(listed.id, sessions_of(listed), strict=True))
        sessions = np.array(
            [session_of.get(name) or own for name, own in zip(inputs.id, sessions, strict=True)], object
        )
    groups, group_of_input = groups_of_inputs(inputs.id, inputs.start, sessions)
    units = groups.units_of(group_of_input)

    answers = [
        Answers.of(rows, stranger_labels(ScoreRows.of(table), class_names))
        for rows, table in zip(sides, tables, strict=True)
    ]
    accuracies = [groups.ratio(units, side.is_right, np.ones(len(units))) for side in answers]
    class_ids = index_names(answers[0].truth)[1]
    balanced = [groups.mean_of_ratios(units, class_ids, side.is_right).times(100) for side in answers]
    measures = [
        _Measure("accuracy", "Accuracy (%)", [accuracy.times(100) for accuracy in accuracies], 1),
        _Measure("balanced_accuracy", "Balanced accuracy (%)", balanced, 1),
    ]
    result = _result([table.path for table in tables], measures, groups, counted(len(units), "inputs"))
    result.inputs = result.figures["tested"] = len(units)
    criteria = []
    for order, table, rows, side, other, accuracy in zip(
        ("first", "second"), tables, sides, answers, answers[::-1], accuracies, strict=True
    ):
        result.figures[f"only_{order}_right"] = int((side.is_right & ~other.is_right).sum())
        result.figures[f"criterion_{order}"] = rows.criterion[0]
        only_wrong = rows[other.is_right & ~side.is_right].listed("label", "predicted", "status")
        result.worst_errors.append(cut(f"The inputs that only {table.path} gets wrong", only_wrong))
        result.caveats += caveats_of_accuracy(str(table.path), side.confusion(), 100 * groups.interval(accuracy)[0])
        if rows.criterion[0]:
            criteria.append(f"{table.path} is taken under {rows.criterion[0]}")
    result.lines = criteria + result.lines
    result.notes += [f"{line}." for line in criteria]
    if groups.kind != "sessions":
        result.caveats.append(
            "No sessions are known, so the interval may be too narrow; give the scored list as --reference."
        )
    return result


def _folders(names: Array, depth: int) -> Array:
    return np.array(["/".join(name.split("/")[:-1][:depth]) for name in names], object)


def _speakers(trials: TrialRows) -> tuple[Array, Array, list[str]]:
    """Name the speakers of both sides of each trial, and give a caveat if some may really be one person.

    They are the table's labels; or the folders, if just the target trials lie within one; or what target trials join.
    """
    if {"enroll_label", "test_label"} <= trials.table.columns.keys():
        return trials.column("enroll_label"), trials.column("test_label"), []
    names, numbers = index_names(np.concatenate([trials.column("enroll"), trials.column("test")]))
    enrolled, tested = numbers.reshape(2, -1)
    for depth in range(1, _MAX_FOLDERS + 1):
        folders = _folders(np.array(names, object), depth)
        if ((folders[enrolled] == folders[tested]) == trials.is_target).all():
            return folders[enrolled], folders[tested], []
    enrolled, tested = speakers_of_trials(enrolled, tested, trials.is_target)
    caveats = []
    if trials.is_target.sum() < _MIN_TARGETS_EACH * len(set(enrolled[trials.is_target].tolist())):
        caveats.append(
            "Few trials say who is who, so one speaker may count as several, and the interval may be too narrow; "
            "add the columns enroll_label and test_label."
        )
    return enrolled, tested, caveats


def _with_unscored_rejected(sides: Sequence[TrialRows]) -> tuple[list[TrialRows], list[str]]:
    """Leave out the trials that neither system has scored, and give one that it alone lacks its lowest score."""
    is_kept = ~(np.isnan(sides[0].scores) & np.isnan(sides[1].scores))
    completed, caveats = [], []
    for side in (side[is_kept] for side in sides):
        is_unscored = np.isnan(side.scores)
        lowest = side.scores[~is_unscored].min(initial=0) - 1
        completed.append(replace(side, scores=np.where(is_unscored, lowest, side.scores)))
        if is_unscored.any():
            caveats.append(
                f"{side.path} has no score for {counted(int(is_unscored.sum()), 'trials')}, and so rejects them."
            )
    if not is_kept.all():
        caveats.append(f"{counted(int((~is_kept).sum()), 'trials have')} no score in either table.")
    return completed, caveats


def compare_trials(first_table: Table, second_table: Table, priors: Sequence[float]) -> Result:
    """Compare two tables on the trials that both list."""
    tables = first_table, second_table
    first, second = (TrialRows.of(table, keeps_unscored=True) for table in tables)
    for side in (first, second):
        if not side.has_names:
            raise ApldaError(f"{side.path} has no columns enroll and test, by which two tables of trials are paired")
    keys = [list(zip(side.column("test"), side.column("enroll"), strict=True)) for side in (first, second)]
    sides = [side[chosen] for side, chosen in zip((first, second), _shared(keys, tables, "trials"), strict=True)]
    _refuse_other_truths(tables, sides[0].column("test")[sides[0].is_target != sides[1].is_target])
    sides, of_unscored = _with_unscored_rejected(sides)
    if not len(sides[0].rows):
        raise ApldaError(f"neither {first.path} nor {second.path} has a score; give tables that aplda verify wrote")
    enrolled, tested, of_speakers = _speakers(sides[0])
    groups = Groups.of_speakers(enrolled, tested)
    units = groups.units_of(enrolled), groups.units_of(tested)
    both = [ResampledTrials(groups, side.scores, side.is_target, units) for side in sides]
    measures = [_Measure("eer", "EER (%)", [side.eer().times(100) for side in both], 2, is_error=True)]
    for prior in priors:
        costs = [side.min_dcf(prior) for side in both]
        measures.append(
            _Measure(f"min_dcf{ending_for(prior, priors)}", f"minDCF at {prior:g}", costs, 3, is_error=True)
        )
    measures.append(_Measure("min_cllr", "minCllr", [side.min_cllr() for side in both], 3, is_error=True))
    result = _result([first.path, second.path], measures, groups, counted(len(tested), "trials"))
    result.inputs = result.figures["tested"] = len(tested)
    result.caveats += of_unscored + of_speakers
    curves = {str(side.path): trials.detection for side, trials in zip(sides, both, strict=True)}
    result.pictures = [partial(draw_det, curves)]
    return result


def compare_timelines(first: ScoredTimelines, second: ScoredTimelines) -> Result:
    """Compare two timelines on the recordings that both were given. In one that has failed, all is missed."""
    first, second = first.with_failures_as_misses(second), second.with_failures_as_misses(first)
    paths = first.path, second.path
    names = [name for name in first.pairs if name in second.pairs]
    if not names:
        raise ApldaError(f"{first.path} and {second.path} share no recording; run both systems on the same audio")
    if alone := sorted(first.pairs.keys() ^ second.pairs.keys()):
        log.warning(
            f"{counted(len(alone), 'recordings are')} in only one of the files, and so left out: {some(alone, 3)}"
        )
    if first.are_sounds != second.are_sounds:
        raise ApldaError(
            f"only one of {first.path} and {second.path} has a diariser's own labels; give two of one kind"
        )
    groups = Groups.of(names, "recordings")
    units = groups.units_of(names)

    def measure(key: str, title: str, places: int, *, is_error: bool = False) -> _Measure:
        parts = [np.array([side.ratios[name][key] for name in names], float).T for side in (first, second)]
        if not all(denominators.any() for _, denominators in parts):
            raise ApldaError(
                f"nothing is scored in the recordings that {paths[0]} and {paths[1]} share; check the reference"
            )
        return _Measure(key, title, [groups.ratio(units, *part) for part in parts], places, is_error)

    if first.are_sounds:
        measures = [measure("event_f1", "Event F1", 3), measure("segment_f1", "Segment F1", 3)]
    else:
        der = measure("der", f"DER (%), {first.terms_of_der}", 2, is_error=True)
        measures = [der, measure("jer", "JER (%)", 2, is_error=True)]
    result = _result(paths, measures, groups, counted(len(names), "recordings"))
    result.inputs = result.figures["tested"] = len(names)
    result.settings = first.settings
    for side in (first, second):
        if failed := dict(side.failures):
            result.caveats.append(f"{side.path} has failed on {some(failed, 3)}, and so has found nothing there.")
    main = measures[0].key
    by_recording = [
        {"recording": name, "first": first.facts([name])[main], "second": second.facts([name])[main]} for name in names
    ]
    result.tables.append(Listing(f"Each recording: {measures[0].title}", by_recording))
    if any(abs(first.ratios[name]["der"][1] - second.ratios[name]["der"][1]) > _SAME_SECONDS for name in names):
        result.caveats.append("The two systems have analysed different parts of the recordings; give --uem for both.")
    return result
