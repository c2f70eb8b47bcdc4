"""Score data against a model's classes, as rows of the score table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from acoustic_plda.arrays import Array, slices
from acoustic_plda.corpora.manifest import OK, Manifest
from acoustic_plda.models.engine import Engine
from acoustic_plda.pipeline.chain import Model
from acoustic_plda.pipeline.dataset import Dataset
from acoustic_plda.pipeline.extraction import Options, process

COLUMNS = ("id", "start", "end", "criterion", "rank", "predicted", "score", "probability", "label", "status", "model")
Row = tuple[Any, ...]
_SCORES_AT_ONCE = 2**21


def score_blocks(model: Model, batch: Any, criterion: str) -> Iterator[Array]:
    """The batch's scores against every class, a bounded number at a time."""
    assert model.classifier is not None
    for rows in slices(len(batch), max(1, _SCORES_AT_ONCE // len(model.classes))):
        yield model.classifier.score(batch[rows], criterion)


@dataclass(frozen=True)
class Scorer:
    """``name`` is the model's file, for messages. ``top`` rows are given for each input and criterion."""

    model: Model
    fingerprint: str
    name: str
    criteria: Sequence[str]
    top: int = 1

    def run(self, data: Dataset, engine: Engine, options: Options) -> Iterator[tuple[Manifest, list[Row]]]:
        steps = data.remaining(self.model.steps, self.name)
        return process(data[data.rows.copy == 0], steps, self._rows, engine, options, label="score")

    def _ranked(self, batch: Any, criterion: str) -> Iterator[list[tuple[str, float, float | None, str]]]:
        """For each input: (class, score, probability, status), best first. Equal scores go by class name."""
        for scores in score_blocks(self.model, batch, criterion):
            best = scores.argmax(axis=1)[:, None] if self.top == 1 else np.argsort(-scores, axis=1, kind="stable")
            best = best[:, : self.top]
            for classes, values in zip(best.tolist(), np.take_along_axis(scores, best, 1).tolist(), strict=True):
                yield [(self.model.classes[k], value, None, OK) for k, value in zip(classes, values, strict=True)]

    def _rows(self, rows: Manifest, batch: Any) -> list[Row]:
        rankings = [self._ranked(batch, criterion) for criterion in self.criteria]
        table = []
        for name, start, end, label, status in zip(
            rows.id, rows.start.tolist(), rows.end.tolist(), rows.label, rows.status, strict=True
        ):
            for criterion, ranking in zip(self.criteria, rankings, strict=True):
                ranked: Any = next(ranking) if status == OK else [("", None, None, status)]
                table += [
                    (name, start, end, criterion, rank, predicted, score, probability, label, said, self.fingerprint)
                    for rank, (predicted, score, probability, said) in enumerate(ranked, 1)
                ]
        return table
