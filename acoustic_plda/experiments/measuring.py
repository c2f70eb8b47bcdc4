"""Train and test one point of a recipe."""

import logging
import time
import tracemalloc
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.steps import embedding_steps
from acoustic_plda.engines.workspace import Workspace
from acoustic_plda.errors import DataError
from acoustic_plda.experiments.outcomes import (
    Classified,
    TestSet,
    Verified,
    confusion_of,
    measures_of_classes,
    measures_of_trials,
    table_of_classes,
    table_of_trials,
)
from acoustic_plda.experiments.protocols import divide
from acoustic_plda.experiments.recipe import RESAMPLED, Point, Protocol, Recipe
from acoustic_plda.experiments.trials import Side, TrialList, score_trials
from acoustic_plda.levels import Level
from acoustic_plda.metrics.bootstrap import Estimate
from acoustic_plda.metrics.classification import Confusion
from acoustic_plda.metrics.detection import Detection
from acoustic_plda.models.classifier import Criterion, ScoreKind
from acoustic_plda.models.engine import SERIAL
from acoustic_plda.system.catalogue.embeddings import Source
from acoustic_plda.system.embed import Options
from acoustic_plda.system.model import Model
from acoustic_plda.tasks.score import score_matrix
from acoustic_plda.tasks.scorer import embed_all
from acoustic_plda.training.front_end import shared_steps
from acoustic_plda.training.settings import embeds_from
from acoustic_plda.training.stages import Stages
from acoustic_plda.training.system import classifier_input, fit_classifier, train_system, validate_classifier


class _Notes(logging.Filter):
    def __init__(self) -> None:
        super().__init__()
        self.messages: list[str] = []

    def filter(self, record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING:
            self.messages.append(record.getMessage())
        return False


@contextmanager
def _noting() -> Iterator[list[str]]:
    """Keep what the stages say out of the log. Their warnings go beside the point's results."""
    notes, root = _Notes(), logging.getLogger("acoustic_plda")
    handler = logging.Handler()
    handler.addFilter(notes)
    earlier, root.handlers = root.handlers, [handler]
    try:
        yield notes.messages
    finally:
        root.handlers = earlier


class Measured(NamedTuple):
    """One criterion at one point: its cells of the results, and unless it was skipped, what they came from.

    ``by_run`` has each run's cells, and ``table`` gives a header and a row for each input or trial.
    """

    cells: dict[str, Any]
    estimates: Mapping[str, Estimate] = MappingProxyType({})
    by_run: Sequence[dict[str, Any]] = ()
    table: Callable[[], Iterable[Sequence[Any]]] = tuple
    confusion: Confusion | None = None
    detection: Detection | None = None


@dataclass(frozen=True)
class Bench:
    """A recipe's corpus and workspace. The ``trial_lists`` are those of its protocols that have trials."""

    recipe: Recipe
    corpus: Dataset
    test_set: TestSet
    trial_lists: Mapping[Protocol, TrialList]
    workspace: Workspace
    options: Options

    def extracted(self, point: Point) -> Dataset:
        """The whole corpus after the steps that need no training, which every run shares."""
        needs_audio = embeds_from(Source.WAVEFORM, point.config) or embeds_from(Source.SAMPLES, point.config)
        if not self.corpus.is_audio or needs_audio:
            return self.corpus
        training = self.corpus[divide(self.corpus.rows, point.protocol, point.config.seed)[0][0]]
        stages = Stages(point.config, self.workspace, self.options)
        steps = shared_steps(training, point.config)
        return stages.advance(stages.advance(self.corpus, steps[:1]), steps)

    def frame_size(self, point: Point) -> int:
        with _noting():
            return self.extracted(point).width

    def _key(self, point: Point) -> Any:
        parts = point.config.model_dump(mode="json"), point.protocol.model_dump(), point.criteria
        trials = [zlib.crc32(column.tobytes()) for column in self.trial_lists.get(point.protocol, ())]
        return self.corpus.fingerprint, parts, trials, self.recipe.memory

    def measure(self, point: Point) -> list[Measured]:
        """Give a result for each criterion, or one that says why the point was skipped."""
        with _noting() as notes:
            try:
                criteria = self.workspace.trained("scores", self._key(point), lambda _: self._scores(point, notes))
                if point.protocol.kind == "trials":
                    return [self._of_trials(cells, Verified(*run), point.protocol) for cells, (run,) in criteria]
                return [self._of_classes(cells, runs, point.protocol) for cells, runs in criteria]
            except DataError as error:
                skipped = {"status": "skipped", "note": str(error)}
                return [Measured({"criterion": name} | skipped) for name in point.criteria or [""]]

    def _with_intervals(self, estimates: Mapping[str, Estimate]) -> dict[str, float]:
        cells: dict[str, float] = {}
        for name, estimate in estimates.items():
            low, high = self.test_set.groups.interval(estimate)
            shares = {name: estimate.value, f"{name}_low": low, f"{name}_high": high}
            cells |= {column: RESAMPLED[name].scale * share for column, share in shares.items()}
        return cells

    def _of_trials(self, cells: dict[str, Any], run: Verified, protocol: Protocol) -> Measured:
        trials = run.resampled(self.test_set)
        estimates = measures_of_trials(trials, protocol.p_target)
        cells = cells | self._with_intervals(estimates) | {"tested": len(run.scores)}
        by_run = [{"run": "1"} | {name: cells[name] for name in ("tested", *estimates)}]
        table = partial(table_of_trials, run, self.test_set)
        return Measured(cells, estimates, by_run, table, detection=trials.detection)

    def _of_classes(self, cells: dict[str, Any], stored: Sequence[Any], protocol: Protocol) -> Measured:
        rows = self.test_set.rows
        runs = []
        for classes, tested, scores, comparable in stored:
            classes, labels, scores = _merged(self.recipe.merge, classes, rows.label[tested], scores)
            runs.append(Classified(classes, labels, tested, scores, comparable))
        estimates, shares_by_run = measures_of_classes(runs, self.test_set)
        by_run = []
        for number, (run, shares) in enumerate(zip(runs, shares_by_run, strict=True), 1):
            fold = rows.fold[run.tested[0]] if protocol.kind == "folds" else ""
            measures = {name: RESAMPLED[name].scale * share for name, share in shares.items()}
            by_run.append({"run": number, "fold": fold, "tested": len(run.tested)} | measures)
        confusion = confusion_of(runs)
        cells = cells | self._with_intervals(estimates) | {"tested": confusion.total}
        table = partial(table_of_classes, runs, cells["criterion"], self.test_set)
        return Measured(cells, estimates, by_run, table, confusion)

    def _scores(self, point: Point, notes: list[str]) -> list[tuple[dict[str, Any], list[Any]]]:
        """Train and test in each run. Each criterion gets its cells of the results, and each run's scores."""
        workspace = self.workspace
        workspace.seconds.clear()
        # The protocol does the testing here, and no result needs probabilities.
        validation = point.config.validation.model_copy(update={"estimate": False, "calibrate": False})
        stages = Stages(point.config.model_copy(update={"validation": validation}), workspace, self.options)
        data = self.extracted(point)
        runs: dict[str, list[Any]] = defaultdict(list)
        scoring_seconds: dict[str, float] = defaultdict(float)
        memory = None
        for train_rows, test_rows in divide(data.rows, point.protocol, point.config.seed):
            if not (test_rows & data.rows.ok).any():
                raise DataError("no usable row is left to test on")
            train = data.subset(train_rows)
            model, _ = train_system(stages, train)
            test, indices = _prepared(stages, model, data, test_rows)
            for criterion in model.choose_criteria(point.criteria):
                started = time.perf_counter()
                if point.protocol.kind == "trials":
                    run: Any = self._verify(stages, model, criterion, data, point.protocol)
                else:
                    rows, scores = score_matrix(model, "the model", test, criterion, workspace.workers)
                    comparable = criterion.kind in (ScoreKind.RATIO, ScoreKind.SIMILARITY)
                    run = model.classes, indices[rows.ok], scores, comparable
                scoring_seconds[criterion.name] += time.perf_counter() - started
                runs[criterion.name].append(run)
            if self.recipe.memory:
                memory = max(memory or 0, _peak_memory(stages, train, model, test))

        def spent(*names: str) -> float:
            return sum(seconds for entry, seconds in workspace.seconds.items() if entry.stage in names)

        cells = {
            "dimensions": test.width if test.level is Level.VECTORS else None,
            "latent_seconds": spent("latent", "latent-data") or None,
            "classifier_seconds": spent(point.config.classifier),
            "memory_mb": memory,
            "status": "ok",
            "note": "; ".join(dict.fromkeys(notes)),
        }
        training_seconds = sum(workspace.seconds.values())
        return [
            (cells | {"criterion": name, "seconds": training_seconds + seconds, "score_seconds": seconds}, runs[name])
            for name, seconds in scoring_seconds.items()
        ]

    def _verify(
        self, stages: Stages, model: Model, criterion: Criterion, data: Dataset, protocol: Protocol
    ) -> Verified:
        engine = self.workspace.workers

        def side(splits: Sequence[str]) -> Side:
            prepared, indices = _prepared(stages, model, data, np.isin(data.rows.split, splits))
            embedded = embed_all(model, "the model", prepared, engine, Options())
            failed = set(embedded.failed.keys())
            return Side(embedded, indices[[key not in failed for key in prepared.rows.keys()]])  # noqa: SIM118

        enrolment = side(protocol.enroll) if protocol.enroll else None
        labels = self.test_set.rows.label
        return score_trials(
            model, criterion, self.trial_lists[protocol], labels, side(protocol.test), enrolment, engine
        )


def _prepared(stages: Stages, model: Model, data: Dataset, mask: Array) -> tuple[Dataset, Array]:
    """Embed some original rows through the cache, since that serves many back ends. Also returns their indices."""
    part = data.subset(mask & data.rows.originals)
    if embedding_steps(model.steps) and part.level is not Level.VECTORS:
        part = stages.advance(part, embedding_steps(model.steps))
    return part, np.flatnonzero(mask[data.rows.originals])


def _merged(merge: dict[str, str], classes: tuple[str, ...], labels: Array, scores: Array) -> tuple[Any, Array, Array]:
    """Classes that count as one take the best of their scores."""
    if not merge:
        return classes, labels, scores
    targets = np.array([merge.get(name, name) for name in classes])
    names = sorted(set(targets.tolist()))
    best = np.column_stack([scores[:, targets == name].max(axis=1) for name in names])
    return names, np.array([merge.get(name, name) for name in labels], object), best


def _peak_memory(stages: Stages, train: Dataset, model: Model, test: Dataset) -> float:
    """MB of arrays while the classifier trains and scores, in a run of its own, since tracing slows it."""
    data = classifier_input(stages, train)
    usable = data[data.rows.ok]
    tracemalloc.start()
    try:
        fit_classifier(usable, stages.config, validate_classifier(stages, train, usable, SERIAL), SERIAL)
        score_matrix(model, "the model", test, model.get_classifier().criterion(model.criterion), SERIAL)
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()
