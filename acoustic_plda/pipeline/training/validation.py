"""Learn from held-out training data: the shrinkage, the fusion's weights, the calibration and an estimate."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.config.schema import Config
from acoustic_plda.errors import DataError
from acoustic_plda.levels import Level
from acoustic_plda.metrics.classification import Confusion
from acoustic_plda.models.calibration import Calibration, calibrate, fit_weights
from acoustic_plda.models.engine import Engine
from acoustic_plda.pipeline.chain.fusion import columns_of
from acoustic_plda.pipeline.chain.model import Json
from acoustic_plda.pipeline.data.dataset import Dataset
from acoustic_plda.pipeline.training.held_out import HeldOut, Tuning, sample_for_holding_out
from acoustic_plda.pipeline.training.settings import has_auto_shrinkage, holds_out

log = logging.getLogger(__name__)

SHRINKAGES = (0.003, 0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99)  # the candidates for ``auto``
DEFAULT_SHRINKAGE = 0.5
_MIN_GAIN = 3.0  # nats, summed over the tests; a smaller gain may be chance, and is no reason to move
_PRIOR_TESTS = 50  # the prior of equal weights counts as this many held-out rows


@dataclass(frozen=True)
class Findings:
    """A tuning for each embedding. The other fields become the model's fields of the same names."""

    tunings: tuple[Tuning, ...]
    calibration: Calibration | None = None
    estimate: Json | None = None
    strangers: Array | None = None


def validate(data: Dataset, class_ids: Array, config: Config, engine: Engine) -> Findings:
    """``data`` is vectors or frames that are all usable. Where nothing can be held out, the defaults are returned."""
    columns = columns_of(data.steps, data.width)
    is_fused = len(columns) > 1
    defaults = Findings(tuple(Tuning(own, DEFAULT_SHRINKAGE, weight=1 / len(columns)) for own in columns))
    if not (holds_out(config) or is_fused):
        return defaults
    if data.level is Level.FRAMES:
        log.info("a classifier of frames is not tried on held-out data, so there is no estimate of its accuracy")
        return defaults
    try:
        held_out = HeldOut(sample_for_holding_out(data, class_ids), config, engine.local)
        findings = _find(held_out, columns, n_classes=int(class_ids.max()) + 1)
    except DataError as error:
        log.info("no data can be held out, so there is no estimate or calibration: %s", error)
        return defaults
    if has_auto_shrinkage(config):
        log.info("shrinkage chosen on held-out data: %s", ", ".join(f"{t.shrinkage:g}" for t in findings.tunings))
    if is_fused:
        log.info("weights of %s: %s", data.steps[-1].name, ", ".join(f"{t.weight:.2f}" for t in findings.tunings))
    return findings


def _find(held_out: HeldOut, columns: list[slice], n_classes: int) -> Findings:
    if not len(held_out.tests):
        raise DataError("no class has two inputs")
    tunings, scores_in_spreads = zip(*(_tune(held_out, own) for own in columns), strict=True)
    spreads = [held_out.spread_of_all(tuning) for tuning in tunings]
    scores_by_embedding = np.stack(scores_in_spreads, axis=2) * spreads
    weights = _fusion_weights(scores_by_embedding, held_out.test_class_ids) if len(columns) > 1 else np.ones(1)
    scores = scores_by_embedding @ weights
    findings = Findings(tuple(t._replace(weight=w) for t, w in zip(tunings, weights.tolist(), strict=True)))
    if held_out.config.validation.estimate:
        findings = replace(findings, estimate=_estimate(held_out, scores, n_classes))
    if held_out.config.validation.calibrate:
        findings = replace(
            findings,
            calibration=calibrate(held_out.criterion.name, scores, held_out.test_class_ids),
            strangers=held_out.stranger_scores(findings.tunings, spreads),
        )
    return findings


def _tune(held_out: HeldOut, columns: slice) -> tuple[Tuning, Array]:
    """One embedding's shrinkage, and the held-out scores that it gives."""

    @cache
    def scores(shrinkage: float) -> Array:
        return held_out.scores(Tuning(columns, shrinkage))

    @cache
    def loss(shrinkage: float) -> float:
        """The cross-entropy of the calibrated scores, summed over the tests."""
        return len(held_out.tests) * fit_weights(scores(shrinkage)[:, :, None], held_out.test_class_ids).loss

    shrinkage = DEFAULT_SHRINKAGE
    if has_auto_shrinkage(held_out.config):
        index = _index_of_least(loss)
        if held_out.folds.held_out == "files":  # new sessions differ more than such files do, and need more
            index = min(index + 1, len(SHRINKAGES) - 1)
        shrinkage = SHRINKAGES[index]
    return Tuning(columns, shrinkage), scores(shrinkage)


def _index_of_least(loss: Callable[[float], float]) -> int:
    """A local search in SHRINKAGES: from the default, move to a neighbour for as long as its loss is clearly lower."""
    index = SHRINKAGES.index(DEFAULT_SHRINKAGE)
    for direction in (-1, 1):
        while 0 <= index + direction < len(SHRINKAGES):
            if loss(SHRINKAGES[index + direction]) >= loss(SHRINKAGES[index]) - _MIN_GAIN:
                break
            index += direction
    return index


def _fusion_weights(scores: Array, class_ids: Array) -> Array:
    """(embeddings,), summing to 1, for ``scores`` (tests, classes, embeddings).

    The weights that logistic regression fits are mixed with a prior, in which each embedding is calibrated on its own
    and all count equally. The prior matters while the tests are few.
    """
    n_tests, _, n_embeddings = scores.shape
    alone = np.concatenate([fit_weights(scores[:, :, [index]], class_ids).weights for index in range(n_embeddings)])
    weights = n_tests * fit_weights(scores, class_ids).weights + _PRIOR_TESTS * alone / n_embeddings + 1e-12
    return weights / weights.sum()


def _estimate(held_out: HeldOut, scores: Array, n_classes: int) -> Json:
    """``n_classes`` counts the model's classes, of which the held-out data may be a sample."""
    names = np.array(held_out.class_names, object)
    confusion = Confusion.of(names[held_out.test_class_ids], names[scores.argmax(axis=1)])
    caveats = [held_out.folds.caveat] if held_out.folds.caveat else []
    if len(names) < n_classes:
        caveats.append(f"only {len(names)} of the {n_classes} classes took part")
    low, high = confusion.interval()
    return {
        "accuracy": round(confusion.accuracy, 2),
        "accuracy_low": round(low, 2),
        "accuracy_high": round(high, 2),
        "tested": confusion.total,
        "held_out": held_out.folds.held_out,
        "optimistic": "; ".join(caveats) or None,
        "most_confused": [list(error) for error in confusion.most_confused()],
    }
