"""Run a recipe, and write its table, figures and report."""

import importlib
import logging
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import yaml

from acoustic_plda.commands.job import Job, Summary
from acoustic_plda.commands.outputs import results_folder
from acoustic_plda.config.loading import settings_of
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.duplicates import warn_of_two_labels
from acoustic_plda.engines.workers import usable_cpus
from acoustic_plda.engines.workspace import Workspace
from acoustic_plda.errors import DataError, counted, some
from acoustic_plda.experiments.claims import judge
from acoustic_plda.experiments.corpus import open_corpus
from acoustic_plda.experiments.figures import draw_sweep
from acoustic_plda.experiments.measuring import Bench
from acoustic_plda.experiments.protocols import divide, warn_of_shared_sources
from acoustic_plda.experiments.recipe import MEASURES, Point, Protocol, Recipe
from acoustic_plda.levels import Level
from acoustic_plda.metrics.classification import Confusion
from acoustic_plda.pages.report import Report
from acoustic_plda.store.atomic import replacing
from acoustic_plda.store.table_writer import TableWriter
from acoustic_plda.system.catalogue.classifiers import CLASSIFIERS
from acoustic_plda.system.embed import stop_at_failure
from acoustic_plda.system.storage import stored_types
from acoustic_plda.training.reembedding import chain_has_seen_labels
from acoustic_plda.training.settings import has_auto_shrinkage, on_frames

log = logging.getLogger(__name__)

_RESULTS = ("accuracy", "accuracy_low", "accuracy_high", *list(MEASURES)[1:], "tested", "dimensions", "status", "note")


def list_work(points: list[Point], data: Path | None) -> Summary:
    """List the points that a run would measure, having checked that the data can be opened."""
    lines = [str(point) for point in points]
    rows = f" on {len(open_corpus(data).rows)} rows of {data}" if data else ""
    return Summary(facts={"points": list(lines)}, lines=[*lines, f"{counted(len(points), 'points')}{rows}"])


def run_recipe(job: Job, recipe: Recipe, points: list[Point], data: Path, folder: Path) -> Summary:
    """Measure every point of a recipe, resuming from the folder's cache, and write the results there."""
    summary = Summary()
    corpus = open_corpus(data, strict=job.options.strict)
    if job.options.strict:
        stop_at_failure(corpus.rows)
    _check_protocols(corpus, points)
    warn_of_two_labels(corpus)
    if chain_has_seen_labels(corpus):
        log.warning("%s was made by a step that has learned from its labels; test rows that it saw flatter it", data)
    _import_ahead(points)
    with results_folder(folder, job.force):
        bench = Bench(recipe, corpus, Workspace(folder / "cache", job.workers, stored_types()), job.options)
        results: list[dict[str, Any]] = []
        for number, point in enumerate(points, 1):
            found = bench.measure(point)
            said = ", ".join(
                f"{row['criterion']} {row['accuracy']:.1f}%" if "accuracy" in row else row["note"] for row in found
            )
            log.info("%d of %d: %s: %s", number, len(points), point, said)
            results += [{"system": point.system, **point.values, **dict.fromkeys(_RESULTS), **row} for row in found]
        measured = [
            point for point in points if any(row["status"] == "ok" and row["system"] == point.system for row in results)
        ]
        if not measured:
            raise DataError(f"every point was skipped; the first because {results[0]['note']}")
        summary.count(bench.extracted(measured[0]).rows)
        _write(recipe, points, results, corpus, folder, summary)
    skipped = sum(row["status"] != "ok" for row in results)
    summary.facts |= {"output": str(folder), "results": len(results), "skipped": skipped}
    summary.lines.append(f"{folder / 'report.html'}: {len(results) - skipped} results, {skipped} skipped")
    return summary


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
        try:
            warn_of_shared_sources(corpus, divide(corpus.rows, point.protocol, point.config.seed))
        except DataError:
            continue  # the point will be skipped, with this reason


def _save(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def _table_of(recipe: Recipe, results: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Give the results' columns in order, with the measured values rounded."""

    def cell(row: dict[str, Any], name: str) -> Any:
        return round(row[name], 4) if name in _RESULTS and isinstance(row[name], float) else row.get(name)

    columns = ["system", *(key for key in recipe.swept if key != "criterion"), "criterion", *_RESULTS]
    return [{name: cell(row, name) for name in columns} for row in results]


def _caption(points: list[Point], corpus: Dataset, data_name: str) -> str:
    """Name the data, and any i-vector solver that the points have used."""
    configs = [point.config for point in points if not (on_frames(point.config) or point.config.mfcc.centred_frames)]
    solvers = {config.ivector.solver for config in configs if "ivector" in config.embedding}
    if not solvers or corpus.level is Level.VECTORS:
        return f"Data: {data_name}"
    return f"Data: {data_name}; {' and '.join(sorted(solvers))} i-vector solver"


def _best_confusions(recipe: Recipe, results: list[dict[str, Any]], symbols: dict[str, str]) -> dict[str, Confusion]:
    """Give each system's confusions at its best point, by a title that names that point."""
    confusions = {}
    for system in recipe.systems:
        if rows := [row for row in results if row["system"] == system.name and row["status"] == "ok"]:
            best = max(rows, key=lambda row: row["accuracy"])
            place = ", ".join([best["criterion"], *(f"{symbols[key]} = {best[key]}" for key in symbols if key in best)])
            pairs = Counter({(label, predicted): count for label, predicted, count in best["confusion"]})
            confusions[f"{system.name}, at its best point: {place}"] = Confusion(pairs)
    return confusions


def _write(
    recipe: Recipe, points: list[Point], results: list[dict[str, Any]], corpus: Dataset, folder: Path, summary: Summary
) -> None:
    """Write the table, the recipe as it was run, the figures and the report, and add the verdicts to the summary."""
    table = _table_of(recipe, results)
    writer = TableWriter(".csv", list(table[0]))
    _save(folder / "results.csv", writer.header() + writer.rows(list(row.values()) for row in table))
    listing = _resolved(recipe, points)
    _save(folder / "recipe.yaml", listing.encode())

    data_name = Path(corpus.source).resolve().name
    report = Report(recipe.title, list(recipe.notes), listing=listing)
    if summary.failed:
        report.notes = [*report.notes, f"{counted(summary.failed, 'inputs could not be used, and are left out')}."]
    if claims := [judge(claim, results) for claim in recipe.claims]:
        report.tables[f"The claims, and what was found on {data_name}"] = claims
        summary.facts["claims"] = claims
        summary.lines += ["{verdict}: {claim} ({found})".format(**claim) for claim in claims]
    report.tables["Results"] = table
    report.facts = {
        "command": " ".join(["aplda", *sys.argv[1:]]),
        "data": f"{data_name}, {len(corpus.rows)} rows",
        "seed": some(sorted({point.config.seed for point in points})),
    }
    symbols = {key: recipe.symbols.get(key, key) for key in recipe.swept if key != "criterion"}
    for figure in recipe.figures:
        picture = draw_sweep(figure, results, symbols, _caption(points, corpus, data_name))
        report.pictures.append(picture)
        _save(folder / f"{figure.name}.png", picture.png)
        _save(folder / f"{figure.name}.svg", picture.svg)
    report.confusions = _best_confusions(recipe, results, symbols)
    report.save(folder / "report.html")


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
