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
from acoustic_plda.corpora.manifest import numbers_of
from acoustic_plda.errors import DataError
from acoustic_plda.experiments.protocols import divide
from acoustic_plda.experiments.recipe import Point, Recipe
from acoustic_plda.metrics.classification import Confusion
from acoustic_plda.metrics.detection import Detection
from acoustic_plda.models.engine import SERIAL, Engine
from acoustic_plda.pipeline.chain import Model, is_ratio
from acoustic_plda.pipeline.dataset import Dataset
from acoustic_plda.pipeline.extraction import Options
from acoustic_plda.pipeline.scoring import score_matrix
from acoustic_plda.pipeline.stages import Stages, shared_steps
from acoustic_plda.pipeline.training import fit_classifier, train_system
from acoustic_plda.pipeline.workspace import Workspace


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
        if self.corpus.level != "audio":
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
            train, test = data.subset(train_rows), data.subset(test_rows & (data.rows.copy == 0))
            model, _ = train_system(stages, train)
            levels = [step.gives for step in model.steps]
            if "vectors" in levels and test.level != "vectors":  # the embedding serves many back ends
                test = stages.advance(test, model.steps[: levels.index("vectors") + 1])
            for criterion in point.criteria or [model.criterion]:
                started = time.perf_counter()
                labels, scores = _score(model, test, criterion, workspace.workers)
                scoring[criterion] += time.perf_counter() - started
                classes, labels, scores = _merged(self.recipe.merge, model.classes, labels, scores)
                pairs[criterion] += Confusion.of(labels, [classes[k] for k in scores.argmax(axis=1)]).pairs
                if is_ratio(criterion):
                    eers[criterion].append(100 * Detection.of_classes(scores, numbers_of(labels, classes)).eer)
            if self.recipe.memory:
                memory = max(memory or 0, _peak_memory(stages, train, model, test))

        def spent(*names: str) -> float:
            return sum(seconds for path, seconds in workspace.seconds.items() if path.name.rpartition("-")[0] in names)

        results = []
        for criterion, counts in pairs.items():
            confusion = Confusion(counts)
            low, high = confusion.interval(len(runs) if point.protocol.kind == "random" else 1)
            results.append(
                {
                    "criterion": criterion,
                    "accuracy": confusion.accuracy,
                    "accuracy_low": low,
                    "accuracy_high": high,
                    "eer": float(np.mean(eers[criterion])) if eers[criterion] else None,
                    "tested": confusion.total,
                    "dimensions": test.width if test.level == "vectors" else None,
                    "seconds": sum(workspace.seconds.values()) + scoring[criterion],
                    "latent_seconds": spent("latent", "latent-data") or None,
                    "classifier_seconds": spent(point.config.classifier),
                    "score_seconds": scoring[criterion],
                    "memory_mb": memory,
                    "status": "ok",
                    "note": "; ".join(dict.fromkeys(notes)),
                    "confusion": [[*pair, count] for pair, count in counts.items()],
                }
            )
        return results


def _score(model: Model, test: Dataset, criterion: str, engine: Engine) -> tuple[Array, Array]:
    rows, scores = score_matrix(model, "the model", test, criterion, engine, Options())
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
    data = stages.features(train) if stages.config.on_frames else stages.vectors(train)
    tracemalloc.start()
    try:
        fit_classifier(data[data.rows.ok], stages.config, SERIAL)
        _score(model, test, model.criterion, SERIAL)
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()
