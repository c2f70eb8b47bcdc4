"""Run a recipe, and write its table, figures and report."""

import importlib
import logging
import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from acoustic_plda.commands.job import Job, Summary
from acoustic_plda.commands.outputs import results_folder
from acoustic_plda.commands.results import save_page, summary_of
from acoustic_plda.config.loading import settings_of
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.duplicates import warn_of_two_labels
from acoustic_plda.engines.workers import usable_cpus
from acoustic_plda.engines.workspace import Workspace
from acoustic_plda.errors import ApldaError, DataError, collected_warnings, counted
from acoustic_plda.experiments.corpus import open_corpus
from acoustic_plda.experiments.findings import Findings
from acoustic_plda.experiments.measuring import Bench
from acoustic_plda.experiments.outcomes import TestSet
from acoustic_plda.experiments.protocols import divide, warn_of_shared_sources, warn_of_shared_speakers
from acoustic_plda.experiments.recipe import Point, Protocol, Recipe
from acoustic_plda.experiments.result import Result
from acoustic_plda.experiments.solvers import affordable
from acoustic_plda.experiments.trials import list_trials
from acoustic_plda.store.atomic import replacing
from acoustic_plda.store.table_writer import TableWriter
from acoustic_plda.store.tables import read_table
from acoustic_plda.system.catalogue.classifiers import CLASSIFIERS
from acoustic_plda.system.embed import stop_at_failure
from acoustic_plda.system.storage import stored_types
from acoustic_plda.training.reembedding import chain_has_seen_labels
from acoustic_plda.training.settings import has_auto_shrinkage

log = logging.getLogger(__name__)

_SCORES = "scores"  # the folder of each point's table
_MAX_NAME = 60  # characters of a point, in the name of its table


def _open(data: Path, points: list[Point], *, strict: bool = False) -> Dataset:
    protocols = [point.protocol for point in points if point.protocol.is_by_splits]
    splits = [name for protocol in protocols for name in protocol.train + protocol.enroll + protocol.test]
    of_phones = any(point.config.mfcc.centred_frames for point in points)
    return open_corpus(data, list(dict.fromkeys(splits)) or ["train", "test"], of_phones=of_phones, strict=strict)


def list_work(points: list[Point], data: Path | None) -> Summary:
    """List the points that a run would measure, having checked that the data can be opened."""
    lines = [str(point) for point in points]
    rows = f" on {len(_open(data, points).rows)} rows of {data}" if data else ""
    return Summary(facts={"points": list(lines)}, lines=[*lines, f"{counted(len(points), 'points')}{rows}"])


def run_recipe(job: Job, recipe: Recipe, points: list[Point], data: Path, folder: Path) -> Summary:
    """Measure every point of a recipe, resuming from the folder's cache, and write the results there."""
    with collected_warnings() as warnings:
        corpus = _open(data, points, strict=job.options.strict)
        if job.options.strict:
            stop_at_failure(corpus.rows)
        _check_protocols(corpus, points)
        warn_of_two_labels(corpus)
        if chain_has_seen_labels(corpus):
            log.warning(
                "%s was made by a step that has learned from its labels; test rows that it saw flatter it", data
            )
        protocols = dict.fromkeys(point.protocol for point in points)
        test_set = TestSet.of(corpus.originals().rows, protocols)
        trial_lists = {each: list_trials(test_set, each, data) for each in protocols if each.kind == "trials"}
        if trial_lists:
            enrolled, tested, _ = map(np.concatenate, zip(*trial_lists.values(), strict=True))
            test_set = test_set.by_speakers(enrolled, tested)
        _import_ahead(points)
        with results_folder(folder, job.force):
            workspace = Workspace(folder / "cache", job.workers, stored_types())
            bench = Bench(recipe, corpus, test_set, trial_lists, workspace, job.options)
            findings = _measure(bench, points, folder)
            if not findings.measured_points:
                raise DataError(f"every point was skipped; the first because {findings.results[0]['note']}")
            result = findings.result()
            result.settings = {"command": " ".join(["aplda", *sys.argv[1:]])} | result.settings
            result.recipe = _resolved(recipe, points)
            summary = summary_of(result)
            summary.count(bench.extracted(findings.measured_points[0]).rows)
            _write(findings, result, folder)
            save_page(result, summary, folder / "report.html", warnings)
    summary.facts["output"] = str(folder)
    n_skipped = result.figures["skipped"]
    summary.lines.append(f"{folder / 'report.html'}: {len(findings.results) - n_skipped} results, {n_skipped} skipped")
    return summary


def _measure(bench: Bench, points: list[Point], folder: Path) -> Findings:
    """Measure each point, and write its scores at once, since those of all the points could fill the memory."""
    findings = Findings(bench)
    (folder / _SCORES).mkdir(exist_ok=True)
    for number, point in enumerate(points, 1):
        used = affordable(point, points, bench)
        said = []
        for measured in bench.measure(used):
            name = re.sub(r"[^\w.=-]+", "_", f"{point} {measured.cells['criterion']}").strip("_.=-")[:_MAX_NAME]
            path = f"{_SCORES}/{len(findings.results) + 1:03}_{name}.csv"
            if measured.estimates:
                _save_table(folder / path, measured.table())
            said.append(findings.add(point, used, measured, path))
        log.info("%d of %d: %s: %s", number, len(points), point, ", ".join(said))
    return findings


def _import_ahead(points: list[Point]) -> None:
    """Load the slow libraries now, so that no point's time includes that."""
    usable_cpus()
    modules = {module for point in points for module in CLASSIFIERS[point.config.classifier].slow_imports}
    if any(has_auto_shrinkage(point.config) or len(point.config.embedding) > 1 for point in points):
        modules.add("scipy.optimize")
    for module in modules:
        importlib.import_module(module)


def _check_protocols(corpus: Dataset, points: list[Point]) -> None:
    """Warn before any work if a protocol's two sides share recordings. One division of each kind shows that."""
    first_of_kind: dict[Protocol, Point] = {}
    for point in points:
        first_of_kind.setdefault(point.protocol.model_copy(update={"per_class": None}), point)
    for point in first_of_kind.values():
        if point.protocol.kind == "trials":
            warn_of_shared_speakers(corpus, point.protocol)
        try:
            warn_of_shared_sources(corpus, divide(corpus.rows, point.protocol, point.config.seed))
        except DataError:
            continue  # the point will be skipped, with this reason


def _save(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def _save_table(path: Path, lines: Iterable[Sequence[Any]]) -> None:
    """Write a header and its rows."""
    rows = iter(lines)
    writer = TableWriter(".csv", next(rows))
    _save(path, writer.header() + writer.rows(rows))


def _scores_listed_in(folder: Path) -> set[Path]:
    """Give the tables of scores that an earlier run's results name, which are ours to remove."""
    with suppress(ApldaError, OSError):
        paths = {folder / name for name in read_table(folder / "results.csv", ["scores"]).columns["scores"] if name}
        return {path for path in paths if path.parent == folder / _SCORES and path.suffix == ".csv"}
    return set()


def _write(findings: Findings, result: Result, folder: Path) -> None:
    """Write the tables, the recipe as it was run and the figures, and remove the scores of an earlier run."""
    earlier_scores = _scores_listed_in(folder)
    for name, table in [("results.csv", findings.table()), ("runs.csv", findings.table_of_runs())]:
        _save_table(folder / name, [list(table[0]), *(list(row.values()) for row in table)])
    _save(folder / "results.tex", findings.latex().encode())
    _save(folder / "recipe.yaml", result.recipe.encode())
    for name, draw in findings.pictures.items():
        picture = draw()
        for suffix, content in [("png", picture.png), ("svg", picture.svg), ("pdf", picture.pdf)]:
            _save(folder / f"{name}.{suffix}", content)
    for path in earlier_scores - {folder / row["scores"] for row in findings.results if row["scores"]}:
        path.unlink(missing_ok=True)


def _resolved(recipe: Recipe, points: list[Point]) -> str:
    """Write the recipe with every setting spelt out, so that it runs the same whatever becomes of the presets."""
    tree = recipe.model_dump(mode="json", exclude={"set", "config", "sweep"})
    for system in tree["systems"]:
        of_system = [point for point in points if point.system == system["name"]]
        swept = recipe.sweep | system["sweep"]
        system["sweep"] = swept
        system["set"] = {key: value for key, value in settings_of(of_system[0].config).items() if key not in swept}
        del system["config"]
    return yaml.safe_dump(tree, sort_keys=False, allow_unicode=True, default_flow_style=None, width=110)
