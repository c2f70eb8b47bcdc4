"""Train and test one point of a recipe."""

import logging
import time
import tracemalloc
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.corpora.manifest import indices_in
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.steps import embedding_steps
from acoustic_plda.engines.workspace import Workspace
from acoustic_plda.errors import DataError
from acoustic_plda.experiments.protocols import divide
from acoustic_plda.experiments.recipe import Point, Recipe
from acoustic_plda.levels import Level
from acoustic_plda.metrics.classification import Confusion
from acoustic_plda.metrics.detection import Detection
from acoustic_plda.models.classifier import Criterion, ScoreKind
from acoustic_plda.models.engine import SERIAL, Engine
from acoustic_plda.system.catalogue.embeddings import Source
from acoustic_plda.system.embed import Options
from acoustic_plda.system.model import Model
from acoustic_plda.tasks.score import score_matrix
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


@dataclass(frozen=True)
class Bench:
    """A recipe's corpus and workspace."""

    recipe: Recipe
    corpus: Dataset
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

    def key(self, point: Point) -> Any:
        parts = point.config.model_dump(mode="json"), point.protocol.model_dump(), point.criteria
        return self.corpus.fingerprint, parts, self.recipe.merge, self.recipe.memory

    def measure(self, point: Point) -> list[dict[str, Any]]:
        """A result for each criterion, or one that says why the point was skipped."""
        with _noting() as notes:
            try:
                made = self.workspace.trained(
                    "point", self.key(point), lambda _: {"results": self._results(point, notes)}
                )
            except DataError as error:
                return [{"criterion": name, "status": "skipped", "note": str(error)} for name in point.criteria or [""]]
        return made["results"]

    def _results(self, point: Point, notes: list[str]) -> list[dict[str, Any]]:
        workspace = self.workspace
        workspace.seconds.clear()
        # The protocol does the testing here, and no result needs probabilities.
        validation = point.config.validation.model_copy(update={"estimate": False, "calibrate": False})
        config = point.config.model_copy(update={"validation": validation})
        data, stages = self.extracted(point), Stages(config, workspace, self.options)
        runs = divide(data.rows, point.protocol, point.config.seed)
        pairs: dict[str, Counter[Any]] = defaultdict(Counter)
        eers: dict[str, list[float]] = defaultdict(list)
        scoring: dict[str, float] = defaultdict(float)
        memory = None
        for train_rows, test_rows in runs:
            if not (test_rows & data.rows.ok).any():
                raise DataError("no usable row is left to test on")
            train, test = data.subset(train_rows), data.subset(test_rows & data.rows.originals)
            model, _ = train_system(stages, train)
            if embedding_steps(model.steps) and test.level is not Level.VECTORS:  # these serve many back ends
                test = stages.advance(test, embedding_steps(model.steps))
            for criterion in model.choose_criteria(point.criteria):
                started = time.perf_counter()
                labels, scores = _score(model, test, criterion, workspace.workers)
                scoring[criterion.name] += time.perf_counter() - started
                classes, labels, scores = _merged(self.recipe.merge, model.classes, labels, scores)
                pairs[criterion.name] += Confusion.of(labels, [classes[k] for k in scores.argmax(axis=1)]).pairs
                if criterion.kind is ScoreKind.RATIO:
                    eers[criterion.name].append(100 * Detection.of_classes(scores, indices_in(classes, labels)).eer)
            if self.recipe.memory:
                memory = max(memory or 0, _peak_memory(stages, train, model, test))

        def spent(*names: str) -> float:
            return sum(seconds for entry, seconds in workspace.seconds.items() if entry.stage in names)

        results = []
        for name, counts in pairs.items():
            confusion = Confusion(counts)
            low, high = confusion.interval(len(runs) if point.protocol.kind == "random" else 1)
            results.append(
                {
                    "criterion": name,
                    "accuracy": confusion.accuracy,
                    "accuracy_low": low,
                    "accuracy_high": high,
                    "eer": float(np.mean(eers[name])) if eers[name] else None,
                    "tested": confusion.total,
                    "dimensions": test.width if test.level is Level.VECTORS else None,
                    "seconds": sum(workspace.seconds.values()) + scoring[name],
                    "latent_seconds": spent("latent", "latent-data") or None,
                    "classifier_seconds": spent(point.config.classifier),
                    "score_seconds": scoring[name],
                    "memory_mb": memory,
                    "status": "ok",
                    "note": "; ".join(dict.fromkeys(notes)),
                    "confusion": [[*pair, count] for pair, count in counts.items()],
                }
            )
        return results


def _score(model: Model, test: Dataset, criterion: Criterion, engine: Engine) -> tuple[Array, Array]:
    rows, scores = score_matrix(model, "the model", test, criterion, engine)
    return rows.label[rows.ok], scores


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
        _score(model, test, model.get_classifier().criterion(model.criterion), SERIAL)
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()
