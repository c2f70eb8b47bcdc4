"""Score data against a model's classes, as a matrix or as rows of the score table."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from acoustic_plda.arrays import Array, slices
from acoustic_plda.corpora.manifest import OK, UNKNOWN, Manifest
from acoustic_plda.errors import ApldaError, DataError
from acoustic_plda.models.engine import Engine
from acoustic_plda.pipeline.artifacts import load_model
from acoustic_plda.pipeline.chain import Model, with_cmax
from acoustic_plda.pipeline.dataset import Dataset
from acoustic_plda.pipeline.extraction import Options, process

COLUMNS = ("id", "start", "end", "criterion", "rank", "predicted", "score", "probability", "label", "status", "model")
Row = tuple[Any, ...]
_SCORES_AT_ONCE = 2**21
_ROWS_AT_ONCE = 2**16  # of the table


def score_blocks(model: Model, batch: Any, criterion: str) -> Iterator[Array]:
    """The batch's scores against every class, a bounded number at a time."""
    assert model.classifier is not None
    for rows in slices(len(batch), max(1, _SCORES_AT_ONCE // len(model.classes))):
        yield model.classifier.score(batch[rows], criterion)


def score_matrix(
    model: Model, name: str, data: Dataset, criterion: str, engine: Engine, options: Options
) -> tuple[Manifest, Array]:
    """Every row with its status, and (usable rows, classes) scores."""

    def finish(_: Manifest, batch: Any) -> list[Array]:
        return list(score_blocks(model, batch, criterion))

    steps = data.remaining(model.steps, name)
    parts = list(process(data[data.rows.copy == 0], steps, finish, engine, options, label="score"))
    rows = Manifest.join([rows for rows, _ in parts])
    if not rows.ok.any():
        raise DataError(f"no input of {data.source} can be scored; {rows.id[0]} is {rows.status[0]}")
    return rows, np.concatenate([block for _, blocks in parts for block in blocks])


@dataclass(frozen=True)
class Scorer:
    """``name`` is the model's file, for messages. ``top`` rows are given for each input and criterion."""

    model: Model
    fingerprint: str
    name: str
    criteria: Sequence[str]
    top: int = 1
    cmax: int | None = None

    @classmethod
    def open(cls, path: Path, criteria: Sequence[str], top: int = 1, cmax: int | None = None) -> "Scorer":
        model, fingerprint = load_model(path)
        if cmax is not None:
            model = replace(model, classifier=with_cmax(model.classifier, cmax))
        return cls(model, fingerprint, str(path), model.choose_criteria(criteria), top, cmax)

    def require_classes(self) -> None:
        if not self.model.classes:
            raise ApldaError(f"{self.name} has no classes yet; add some with 'aplda enroll'")

    def run(self, data: Dataset, engine: Engine, options: Options) -> Iterator[tuple[Manifest, list[Row]]]:
        steps = data.remaining(self.model.steps, self.name)
        most = min(2048, max(1, _ROWS_AT_ONCE // (len(self.criteria) * min(self.top, len(self.model.classes)))))
        return process(data[data.rows.copy == 0], steps, self._rows, engine, options, label="score", most_rows=most)

    def _ranked(self, batch: Any, criterion: str) -> Iterator[list[Row]]:
        """For each input: (class, score, probability, status), best first. Equal scores go by class name."""
        fitted, threshold = self.model.calibration_of(criterion), self.model.threshold(criterion)
        for scores in score_blocks(self.model, batch, criterion):
            best = scores.argmax(axis=1)[:, None] if self.top == 1 else np.argsort(-scores, axis=1, kind="stable")
            best = best[:, : self.top]
            chances = (
                np.take_along_axis(fitted.probabilities(scores), best, 1) if fitted else np.full(best.shape, np.nan)
            )
            for classes, values, shares in zip(
                best.tolist(), np.take_along_axis(scores, best, 1).tolist(), chances.tolist(), strict=True
            ):
                status = UNKNOWN if values[0] < threshold else OK
                yield [(self.model.classes[k], *rest, status) for k, *rest in zip(classes, values, shares, strict=True)]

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


@dataclass
class Tally:
    """By criterion, the inputs of the model's ``classes`` and those named rightly; and some counts of inputs."""

    classes: frozenset[str]
    scored: Counter[str] = field(default_factory=Counter)
    correct: Counter[str] = field(default_factory=Counter)
    unknown: int = 0
    strangers: int = 0

    def add(self, table: Sequence[Row]) -> None:
        for _, _, _, criterion, rank, predicted, _, _, label, status, _ in table:
            if rank == 1 and status in (OK, UNKNOWN):
                self.unknown += status == UNKNOWN  # only one criterion is calibrated
                if label in self.classes:
                    self.scored[criterion] += 1
                    self.correct[criterion] += status == OK and predicted == label
                elif label and criterion == table[0][3]:
                    self.strangers += 1
