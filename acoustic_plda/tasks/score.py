"""Score data against a model's classes: as rows of the score table, or as arrays."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.corpora.label_sets import as_typed
from acoustic_plda.corpora.manifest import ABSENT, OK, UNKNOWN, Manifest, labels_in
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.files import with_a_row_for_each_channel
from acoustic_plda.errors import ApldaError, DataError, Outcome, some
from acoustic_plda.models.classifier import Criterion
from acoustic_plda.models.engine import Engine
from acoustic_plda.public import public
from acoustic_plda.system.embed import Embedded, Options, embed_dataset
from acoustic_plda.system.leakage_check import LeakageCheck
from acoustic_plda.system.model import Model
from acoustic_plda.tasks.scorer import Scorer, WarningCount, score_blocks

log = logging.getLogger(__name__)

_TABLE_ROWS_AT_ONCE = 2**16
_MAX_INPUTS_AT_ONCE = 2048


@public
class ScoreRow(NamedTuple):
    """A row of the score table. ``model`` is a fingerprint, and a missing number is None or NaN."""

    id: str
    start: float
    end: float
    criterion: str
    rank: int
    predicted: str
    score: float | None
    probability: float | None
    label: str
    status: str
    model: str
    warning: str


# A table that has these is ours. Later releases add columns after them.
FIRST_COLUMNS = ScoreRow._fields[: ScoreRow._fields.index("model") + 1]


class _Prediction(NamedTuple):
    """What one row of the table says of its input."""

    class_name: str
    score: float | None
    probability: float | None
    status: str
    warning: str = ""


@dataclass
class Tally:
    """Counts the rows of a score table as they go by.

    By criterion, ``scored`` counts the inputs that have a label among the ``class_names``, and ``correct`` those of
    them that were named rightly. ``n_strangers`` counts the inputs with another label, and ``predicted`` the answers.
    """

    class_names: frozenset[str]
    counts_accuracy: bool = True
    predicted: Counter[str] = field(default_factory=Counter)
    scored: Counter[str] = field(default_factory=Counter)
    correct: Counter[str] = field(default_factory=Counter)
    n_unknown: int = 0
    n_strangers: int = 0
    warned: WarningCount = field(default_factory=WarningCount)

    def add(self, table: Sequence[ScoreRow]) -> None:
        answers = [row for row in table if row.rank == 1 and row.status in (OK, UNKNOWN, ABSENT)]
        self.warned.add(row.warning for row in answers if row.criterion == table[0].criterion)
        self.predicted.update(row.predicted for row in answers if row.criterion == table[0].criterion)
        for row in answers if self.counts_accuracy else ():
            self.n_unknown += row.status == UNKNOWN  # only one criterion is calibrated, so no input counts twice
            if labels := self.class_names.intersection(labels_in(row.label)):
                self.scored[row.criterion] += 1
                self.correct[row.criterion] += row.status == OK and row.predicted in labels
            elif row.label and row.criterion == table[0].criterion:
                self.n_strangers += 1


def score(
    scorer: Scorer, data: Dataset, engine: Engine, options: Options, tally: Tally
) -> Outcome[Iterator[tuple[Manifest, list[ScoreRow]]]]:
    """Score a part of the data at a time, and give its inputs and its rows, which are added to the ``tally``."""
    model = scorer.model
    data.check_continued_by(model.steps, scorer.name)
    if not (scorer.can_reject or scorer.threshold_warnings()):
        log.info("this model cannot tell a stranger from its classes; 'aplda calibrate' lets it answer unknown")
    rows_per_input = len(scorer.criteria) * min(scorer.top, len(model.classes))
    max_inputs = min(_MAX_INPUTS_AT_ONCE, max(1, _TABLE_ROWS_AT_ONCE // rows_per_input))
    has_labels = (data.rows.label != "").any()  # without them, no accuracy can be flattered
    check = LeakageCheck(model.sketches) if has_labels and model.sketches is not None else None

    def finish(part: Embedded) -> tuple[list[ScoreRow], list[str]]:
        leaked = check.recognise(part.batch) if check and len(part.batch) else np.empty(0, int)
        return _table(scorer, part), part.rows.id[part.rows.ok][leaked].tolist()

    parts, audio_warnings = embed_dataset(
        model, data.originals(), finish, engine, options, label="score", max_rows=max_inputs
    )
    warnings = scorer.threshold_warnings()

    def tables() -> Iterator[tuple[Manifest, list[ScoreRow]]]:
        leaked_ids: list[str] = []
        for rows, (table, ids) in parts:
            leaked_ids += ids
            tally.add(table)
            yield rows, table
        warnings.extend(audio_warnings)
        if leaked_ids:
            warnings.append(
                f"at least {len(leaked_ids)} of these inputs were in the model's training or enrolment, "
                f"so the accuracy is optimistic: {some(leaked_ids, 3)}"
            )
        warnings.extend(tally.warned.advice(scorer.model))

    return Outcome(tables(), warnings)


def _predictions(scorer: Scorer, part: Embedded, criterion: Criterion) -> Iterator[list[_Prediction]]:
    """Give the rows of each item of the batch, the best class first."""
    model = scorer.model
    calibration = model.calibration_of(criterion)
    items = slice(0, 0)
    for scores, log_probabilities, warnings in scorer.decide_in_blocks(part, criterion):
        items = slice(items.stop, items.stop + len(scores))
        are_unknown = scorer.are_unknown(part, scores, items, criterion).tolist()
        chances_of_known = (calibration.chances_of_known(scores) if calibration else np.ones(len(scores))).tolist()
        for row, answer in enumerate(model.decide(scores, top=scorer.top)):
            predictions = []
            for place, (class_id, shown_score) in enumerate(zip(answer.class_ids, answer.scores, strict=True)):
                probability = math.nan
                if log_probabilities is not None:
                    probability = chances_of_known[row] * math.exp(log_probabilities[row, class_id])
                status = ABSENT if place >= answer.n_present else UNKNOWN if are_unknown[row] else OK
                predictions.append(
                    _Prediction(model.classes[class_id], shown_score, probability, status, warnings[row])
                )
            # An input with none of the classes is background, which may have no name.
            yield predictions or [_Prediction(model.background, None, None, OK, warnings[row])]


def _table(scorer: Scorer, part: Embedded) -> list[ScoreRow]:
    """Make the rows of some inputs, under every criterion. One that has failed gets a row with its status."""
    rows = part.rows
    by_criterion = {criterion.name: _predictions(scorer, part, criterion) for criterion in scorer.criteria}
    table = []
    for name, start, end, label, status in zip(
        rows.id, rows.start.tolist(), rows.end.tolist(), rows.label, rows.status, strict=True
    ):
        for criterion, remaining in by_criterion.items():
            predictions = next(remaining) if status == OK else [_Prediction("", None, None, status)]
            table += [
                ScoreRow(
                    id=name,
                    start=start,
                    end=end,
                    criterion=criterion,
                    rank=rank,
                    predicted=prediction.class_name,
                    score=prediction.score,
                    probability=prediction.probability,
                    label=as_typed(label),
                    status=prediction.status,
                    model=scorer.fingerprint,
                    warning=prediction.warning,
                )
                for rank, prediction in enumerate(predictions, 1)
            ]
    return table


def score_each(
    scorer: Scorer, data: Dataset, finish: Callable[[Embedded], Iterable[Array]], engine: Engine
) -> Outcome[list[Array]]:
    """Give what ``finish`` makes of each input, in the data's order. An input that cannot be used is an error.

    There is no column to show an input's warning, so even one is told of.
    """

    def checked(part: Embedded) -> list[tuple[Array, str]]:
        if not part.rows.ok.all():
            failed = part.rows[~part.rows.ok]
            raise ApldaError(f"input {failed.id[0]}: {failed.status[0]}")
        return list(zip(finish(part), scorer.warnings(part, scorer.criteria[0]), strict=True))

    data.check_continued_by(scorer.model.steps, scorer.name)
    data = with_a_row_for_each_channel(data, scorer.model.steps)
    parts, warnings = embed_dataset(scorer.model, data, checked, engine, Options(), label="")
    # A file's segments are decoded together, wherever they stand in a list, so the order must be restored.
    results = {key: item for rows, items in parts for key, item in zip(rows.keys(), items, strict=True)}
    keys_in_order = data.rows.keys()
    advice = WarningCount().add(cell for _, cell in results.values()).advice(scorer.model, above_share=0)
    return Outcome([results[key][0] for key in keys_in_order], [*scorer.threshold_warnings(), *warnings, *advice])


def score_matrix(
    model: Model, model_name: str, data: Dataset, criterion: Criterion, engine: Engine
) -> tuple[Manifest, Array]:
    """Give every row with its status, and the (usable rows, classes) scores."""

    def score_part(part: Embedded) -> list[Array]:
        return list(score_blocks(model, part.batch, criterion))

    data.check_continued_by(model.steps, model_name)
    parts = list(embed_dataset(model, data.originals(), score_part, engine, Options(), label="score").value)
    rows = Manifest.join([rows for rows, _ in parts])
    if not rows.ok.any():
        raise DataError(f"no input of {data.source} can be scored; {rows.id[0]} is {rows.status[0]}")
    return rows, np.concatenate([block for _, blocks in parts for block in blocks])
