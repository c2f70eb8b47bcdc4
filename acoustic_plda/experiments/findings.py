"""Gather what a recipe's points have measured, and make the one result of it."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from acoustic_plda.errors import counted, some
from acoustic_plda.experiments.claims import judge
from acoustic_plda.experiments.figures import Picture, draw_det, draw_sweep, value_text
from acoustic_plda.experiments.latex import latex_table
from acoustic_plda.experiments.measuring import Bench, Measured
from acoustic_plda.experiments.recipe import RESAMPLED, SUBSTITUTE, Point
from acoustic_plda.experiments.result import Listing, Result, caveats_of_accuracy
from acoustic_plda.experiments.solvers import uses_ivectors

Row = dict[str, Any]
_COLUMNS = (
    *("accuracy", "accuracy_low", "accuracy_high", "eer"),
    *("seconds", "latent_seconds", "classifier_seconds", "score_seconds", "memory_mb"),
    *("tested", "dimensions", "status", "note", "eer_low", "eer_high"),
    *(name + end for name in ("balanced_accuracy", "min_dcf", "min_cllr") for end in ("", "_low", "_high")),
    *("solver", "scores"),
)
_WITH_INTERVALS = tuple(name + end for name in RESAMPLED for end in ("", "_low", "_high"))
_COLUMNS_ON_PAGE = tuple(dict.fromkeys([*_WITH_INTERVALS, *_COLUMNS]))
_COLUMNS_OF_RUNS = ("run", "fold", "tested", *RESAMPLED)


class Findings:
    """``results`` has a row for each criterion at each point, with the cells of the table and the ``estimates``."""

    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._recipe = recipe = bench.recipe
        self._groups = bench.test_set.groups
        self._data_name = Path(bench.corpus.source).resolve().name
        self._symbols = {key: recipe.symbols.get(key, key) for key in recipe.swept if key != "criterion"}
        self._runs: list[Row] = []
        self._best: dict[str, tuple[Row, Measured]] = {}  # by system
        self.results: list[Row] = []
        self.measured_points: list[Point] = []

    def add(self, point: Point, used: Point, measured: Measured, scores_path: str) -> str:
        """Add a point's result under one criterion, and describe it. ``used`` may have another solver."""
        place = {"system": point.system, **point.values}
        row = {**place, **dict.fromkeys(_COLUMNS), **measured.cells, "estimates": measured.estimates}
        self.results.append(row)
        if not measured.estimates:
            return str(row["note"])
        row["scores"] = scores_path
        if uses_ivectors(point, self._bench):
            row["solver"] = point.config.ivector.solver if used is point else SUBSTITUTE
        self._runs += [place | {"criterion": row["criterion"]} | run for run in measured.by_run]
        self.measured_points.append(point)
        if point.system not in self._best or self._merit(row) > self._merit(self._best[point.system][0]):
            self._best[point.system] = row, measured
        return f"{row['criterion']} {self._main_figure(row)}"

    def _merit(self, row: Row) -> float:
        return float(-row["eer"] if self._recipe.main_measure == "eer" else row["accuracy"])

    def _main_figure(self, row: Row) -> str:
        measure = self._recipe.main_measure
        return f"{row[measure]:.{RESAMPLED[measure].places}f}%"

    def _name_of(self, row: Row) -> str:
        values = [f"{symbol} = {value_text(row[key])}" for key, symbol in self._symbols.items() if key in row]
        criteria = {other["criterion"] for other in self.results if other["system"] == row["system"]} - {""}
        return ", ".join([row["system"], *([row["criterion"]] if len(criteria) > 1 else []), *values])

    def _laid_out(self, rows: Sequence[Mapping[str, Any]], measured: Sequence[str]) -> list[Row]:
        """Give the rows with their columns in order, and the ``measured`` ones rounded."""

        def cell(row: Mapping[str, Any], name: str) -> Any:
            value = row.get(name)
            return round(value, 4) if name in measured and isinstance(value, float) else value

        return [{name: cell(row, name) for name in ("system", *self._symbols, "criterion", *measured)} for row in rows]

    def table(self) -> list[Row]:
        return self._laid_out(self.results, _COLUMNS)

    def table_of_runs(self) -> list[Row]:
        return self._laid_out(self._runs, _COLUMNS_OF_RUNS)

    def latex(self) -> str:
        caption = f"{self._recipe.title.rstrip('.')}, on {self._data_name}. {self._about_intervals}"
        return latex_table(self.results, self._symbols, caption)

    @property
    def _about_intervals(self) -> str:
        about = f"The intervals are 95%, from a bootstrap over {self._groups}."
        if priors := sorted(
            {point.protocol.p_target for point in self.measured_points if point.protocol.kind == "trials"}
        ):
            about += f" The minDCF has a target prior of {some(priors)}."
        return about

    @cached_property
    def pictures(self) -> dict[str, Callable[[], Picture]]:
        """What draws each figure, by the stem of its files. Trials also get each system's best DET curve."""
        solvers = {row["solver"] for row in self.results} - {None}
        caption = f"Data: {self._data_name}"
        if solvers:
            named = sorted(solvers - {SUBSTITUTE})
            caption += f"; {' and '.join(named)} i-vector solver" + (
                ", and fast where hollow" if SUBSTITUTE in solvers else ""
            )
        pictures: dict[str, Callable[[], Picture]] = {}
        if curves := {self._name_of(row): best.detection for row, best in self._best.values() if best.detection}:
            pictures["det"] = cache(partial(draw_det, curves, f"Detection error trade-off\n{caption}"))
        for figure in self._recipe.figures:
            figure = figure.model_copy(update={"y": figure.y or (self._recipe.main_measure,)})
            pictures[figure.name] = cache(partial(draw_sweep, figure, self.results, self._symbols, caption))
        return pictures

    def _sentence(self, claims: Sequence[Row]) -> str:
        best = max((row for row, _ in self._best.values()), key=self._merit)
        measure = self._recipe.main_measure
        places = RESAMPLED[measure].places
        interval = f"95%: {best[measure + '_low']:.{places}f} to {best[measure + '_high']:.{places}f}"
        sentence = (
            f"On {self._data_name}, the best {'EER' if measure == 'eer' else measure} is {self._main_figure(best)} "
            f"({interval}), with {self._name_of(best)}."
        )
        n_held = sum(claim["verdict"] == "holds" for claim in claims)
        if claims:
            sentence += f" Of {counted(len(claims), 'claims')}, {n_held} {'holds' if n_held == 1 else 'hold'}."
        return sentence

    def _caveats(self) -> list[str]:
        caveats = list(self._groups.caveats)
        if self._groups.kind == "inputs":
            caveats.append("No sessions are known, so the intervals may be too narrow; give the data a column session.")
        if skipped := [row for row in self.results if row["status"] != "ok"]:
            caveats.append(f"{counted(len(skipped), 'results were')} skipped; the first because {skipped[0]['note']}.")
        caveats += [
            f"Training said: {note}."
            for note in dict.fromkeys(row["note"] for row in self.results if row["status"] == "ok")
            if note
        ]
        if substitutes := [self._name_of(row) for row in self.results if row["solver"] == SUBSTITUTE]:
            caveats.append(
                f"The fast i-vector solver stands in for {'; '.join(substitutes)}. It has agreed with the exact one at "
                "the largest size where both were run."
            )
        for row, best in self._best.values():
            if best.confusion:
                caveats += caveats_of_accuracy(self._name_of(row), best.confusion, row["accuracy_low"])
        return caveats

    def result(self) -> Result:
        claims = [judge(claim, self._recipe, self.results, self._groups) for claim in self._recipe.claims]
        n_skipped = sum(row["status"] != "ok" for row in self.results)
        shown = [{name: claim[name] for name in ("claim", "found", "verdict")} for claim in claims]
        sentence = self._sentence(claims)
        return Result(
            title=self._recipe.title,
            sentence=sentence,
            figures={"results": len(self.results), "skipped": n_skipped} | ({"claims": claims} if claims else {}),
            lines=[sentence, *("{verdict}: {claim} ({found})".format(**claim) for claim in claims)],
            tables=[
                Listing(f"The claims, and what was found on {self._data_name}", shown),
                Listing("Results", self._laid_out(self.results, _COLUMNS_ON_PAGE)),
            ],
            caveats=self._caveats(),
            notes=[*self._recipe.notes, self._about_intervals],
            settings={
                "data": f"{self._data_name}, {len(self._bench.corpus.rows)} rows",
                "seed": some(sorted({point.config.seed for point in self.measured_points})),
                "resampled": str(self._groups),
            },
            pictures=list(self.pictures.values()),
            confusions={
                f"{self._name_of(row)}, its best point": best.confusion
                for row, best in self._best.values()
                if best.confusion
            },
        )
