"""Learn from held-out training data: the shrinkage, the fusion's weights, the calibration and an estimate."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from acoustic_plda.arrays import CHUNK, Array, slices
from acoustic_plda.config.schema import Config
from acoustic_plda.corpora.manifest import number_names
from acoustic_plda.errors import DataError
from acoustic_plda.metrics.classification import Confusion
from acoustic_plda.models.calibration import Calibration, calibrate, fit_weights
from acoustic_plda.models.engine import SERIAL, Block, Engine, blocks_of, mapped
from acoustic_plda.pipeline.backend import Labelled, train_backend
from acoustic_plda.pipeline.chain import through_steps
from acoustic_plda.pipeline.dataset import Dataset
from acoustic_plda.pipeline.folds import training_folds
from acoustic_plda.pipeline.fusion import columns_of

log = logging.getLogger(__name__)

STRENGTHS = (0.003, 0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99)
DEFAULT_STRENGTH = 0.5
MAX_CLASSES, MAX_ROWS = 1000, 20_000
_MAX_SCORES, _MAX_STRANGERS = 2**20, 3000
_GAIN = 3.0  # in the tests' summed log probability; a smaller one may be chance, and is no reason to move
_SPREAD_ROWS = 500
_EVEN_ROWS = 50  # equal weights count as this many held-out rows


@dataclass(frozen=True)
class Findings:
    """For each embedding, the strength of every ``auto`` shrinkage and the weight of its scores."""

    strengths: tuple[float, ...]
    weights: tuple[float, ...]
    calibration: Calibration | None = None
    estimate: dict[str, Any] | None = None
    strangers: Array | None = None


def _thinned(mask: Array, most: int) -> Array:
    """At most this many of the rows under a mask, evenly spaced."""
    chosen = np.flatnonzero(mask)
    return chosen if len(chosen) <= most else chosen[np.arange(most) * len(chosen) // most]


def _sample(data: Dataset, labels: Array, classes: int) -> Dataset:
    """Evenly spaced classes, and evenly spaced rows of each with their copies."""
    original = data.rows.copy == 0
    if classes <= MAX_CLASSES and original.sum() <= MAX_ROWS:
        return data
    chosen = _thinned(np.ones(classes, bool), MAX_CLASSES)
    candidates = np.flatnonzero(original & np.isin(labels, chosen))
    candidates = candidates[np.argsort(labels[candidates], kind="stable")]
    kept = np.zeros(len(labels), bool)
    for members in np.split(candidates, np.flatnonzero(np.diff(labels[candidates])) + 1):
        kept[members[_thinned(np.ones(len(members), bool), MAX_ROWS // len(chosen))]] = True
    owners = np.maximum.accumulate(np.where(original, np.arange(len(labels)), 0))  # copies follow their original
    return data[kept[owners] & (labels[owners] == labels)]


class _HeldOut:
    def __init__(self, sample: Dataset, config: Config, engine: Engine) -> None:
        self.config, self.engine = config, engine
        self.vectors, self.original = sample.vectors, sample.rows.copy == 0
        self.classes, self.labels = number_names(sample.rows.label)
        self.folds, self.kind, self.caveat = training_folds(sample.rows, config.validation.folds)
        self.tests = _thinned(self.original & (self.folds >= 0), _MAX_SCORES // len(self.classes))
        self.truth = self.labels[self.tests]
        self.criterion = config.criterion or ""

    def _fit(self, columns: slice, strength: float, train: Array) -> Callable[[Array], Array]:
        """What scores rows, by a back end that is trained on those under a mask."""
        rows = np.flatnonzero(train)
        present, labels = np.unique(self.labels[rows], return_inverse=True)

        def blocks(chosen: Array) -> list[Block]:
            return mapped(
                blocks_of(rows[chosen], labels[chosen], CHUNK), lambda own, k: (self.vectors(own)[:, columns], k)
            )

        everyone, width = np.ones(len(rows), bool), columns.stop - columns.start
        data = Labelled(blocks(everyone), blocks(self.original[rows]), len(present), width, SERIAL)
        steps, classifier = train_backend(data, self.config.with_shrinkage(strength))
        self.criterion = self.criterion or classifier.criteria[0]

        def score(tests: Array) -> Array:
            batches = (self.vectors(tests[part])[:, columns] for part in slices(len(tests), CHUNK))
            return np.concatenate([classifier.score(through_steps(steps, batch), self.criterion) for batch in batches])

        return score

    def _spread(self, score: Callable[[Array], Array], train: Array) -> float:
        """How far apart a back end puts the classes, for its own training rows."""
        return float(score(_thinned(train & self.original, _SPREAD_ROWS)).std(axis=1).mean()) + 1e-300

    def _fit_and_score(self, columns: slice, strength: float, train: Array, tests: Array) -> Array:
        """In units of the spread, since with few vectors the scale of the scores depends much on their number."""
        score = self._fit(columns, strength, train)
        return score(tests) / self._spread(score, train)

    def unit(self, columns: slice, strength: float) -> float:
        """The spread of a back end that is trained on everything, as the model's own will be."""
        everything = np.ones(len(self.labels), bool)
        return self._spread(self._fit(columns, strength, everything), everything)

    def scores(self, columns: slice, strength: float) -> Array:
        """(tests, classes), each by a back end that was trained without its fold."""

        def work(fold: int) -> Array:
            return self._fit_and_score(columns, strength, self.folds != fold, self.tests[own == fold])

        own = self.folds[self.tests]
        scores, folds = np.empty((len(own), len(self.classes))), np.unique(own).tolist()
        for fold, part in zip(folds, self.engine.map(work, folds, "held-out folds"), strict=True):
            scores[own == fold] = part
        return scores

    def strangers(self, parts: list[tuple[slice, float, float]]) -> Array | None:
        """The best scores of whole classes that a back end has never met."""
        groups = min(self.config.validation.folds, len(self.classes))
        if len(self.classes) - -(-len(self.classes) // groups) < 2:
            return None

        def work(group: int) -> Array:
            outside = self.labels % groups == group
            tests = _thinned(outside & self.original, _MAX_STRANGERS // groups)
            scores = [w * self._fit_and_score(columns, strength, ~outside, tests) for columns, strength, w in parts]
            return np.sum(scores, axis=0).max(axis=1)

        return np.concatenate(list(self.engine.map(work, range(groups), "held-out classes")))

    def estimate(self, scores: Array, classes: int) -> dict[str, Any]:
        names = np.array(self.classes, object)
        confusion = Confusion.of(names[self.truth], names[scores.argmax(axis=1)])
        caveats = [self.caveat] if self.caveat else []
        caveats += [f"only {len(names)} of the {classes} classes took part"] if len(names) < classes else []
        low, high = confusion.interval()
        rates = {"accuracy": confusion.accuracy, "accuracy_low": low, "accuracy_high": high}
        return {name: round(rate, 2) for name, rate in rates.items()} | {
            "tested": confusion.total,
            "held_out": self.kind,
            "optimistic": "; ".join(caveats) or None,
            "most_confused": [list(error) for error in confusion.most_confused()],
        }


def _descend(loss: Callable[[float], float], extra: int) -> float:
    """The strength at the foot of the slope that the default stands on, or ``extra`` steps stronger."""
    place = STRENGTHS.index(DEFAULT_STRENGTH)
    for step in (-1, 1):
        while 0 <= place + step < len(STRENGTHS) and loss(STRENGTHS[place + step]) < loss(STRENGTHS[place]) - _GAIN:
            place += step
    return STRENGTHS[min(place + extra, len(STRENGTHS) - 1)]


def _tune(held: _HeldOut, columns: slice) -> tuple[float, Array]:
    scores = cache(lambda strength: held.scores(columns, strength))
    loss = cache(lambda strength: len(held.truth) * fit_weights(scores(strength)[:, :, None], held.truth)[1])
    # New sessions differ more than held-out files do, and need more shrinkage.
    strength = _descend(loss, extra=held.kind == "files") if held.config.has_auto_shrinkage else DEFAULT_STRENGTH
    return strength, scores(strength)


def _fusion_weights(scores: Array, truth: Array) -> Array:
    """Of (tests, classes, embeddings). They sum to 1, and stay near even while the tests are few."""
    count = scores.shape[2]
    alone = np.array([fit_weights(scores[:, :, [k]], truth)[0][0] for k in range(count)])
    weights = len(truth) * fit_weights(scores, truth)[0] + _EVEN_ROWS * alone / count + 1e-12
    return weights / weights.sum()


def _findings(held: _HeldOut, columns: list[slice], classes: int) -> Findings:
    if not len(held.tests):
        raise DataError("no class has two inputs")
    strengths, parts = zip(*(_tune(held, own) for own in columns), strict=True)
    units = np.array([held.unit(*part) for part in zip(columns, strengths, strict=True)])
    stacked, wanted = np.stack(parts, axis=2) * units, held.config.validation
    weights = _fusion_weights(stacked, held.truth) if len(columns) > 1 else np.ones(1)
    found, scores = Findings(strengths, tuple(weights.tolist())), stacked @ weights
    if wanted.estimate:
        found = replace(found, estimate=held.estimate(scores, classes))
    if wanted.calibrate:
        strangers = held.strangers(list(zip(columns, strengths, weights * units, strict=True)))
        found = replace(found, calibration=calibrate(held.criterion, scores, held.truth), strangers=strangers)
    return found


def validate(data: Dataset, labels: Array, classes: int, config: Config, engine: Engine) -> Findings:
    """``data`` is usable vectors or frames, with their classes' numbers. Frames get the defaults."""
    columns = columns_of(data.steps, data.width)
    defaults = Findings((DEFAULT_STRENGTH,) * len(columns), (1 / len(columns),) * len(columns))
    if not (config.holds_out or columns[1:]):
        return defaults
    if data.level == "frames":
        log.info("a classifier of frames is not tried on held-out data, so there is no estimate of its accuracy")
        return defaults
    try:
        found = _findings(_HeldOut(_sample(data, labels, classes), config, engine.local), columns, classes)
    except DataError as error:
        log.info("no data can be held out, so there is no estimate or calibration: %s", error)
        return defaults
    if config.has_auto_shrinkage:
        log.info("shrinkage chosen on held-out data: %s", ", ".join(f"{value:g}" for value in found.strengths))
    if columns[1:]:
        log.info("weights of %s: %s", data.steps[-1].name, ", ".join(f"{value:.2f}" for value in found.weights))
    return found


def describe_estimate(estimate: dict[str, Any]) -> list[str]:
    line = "estimated accuracy: {accuracy:.1f}% (95%: {accuracy_low:.1f} to {accuracy_high:.1f}), "
    line += "on {tested} inputs of held-out {held_out}"
    confused = ", ".join(f"{label} as {predicted} ({count})" for label, predicted, count in estimate["most_confused"])
    optimistic = [f"the estimate is optimistic: {estimate['optimistic']}"] if estimate["optimistic"] else []
    return [line.format(**estimate), *optimistic, f"most confused: {confused or 'none'}"]
