"""Learn from held-out training data: the shrinkage, the fusion's weights, the calibration and an estimate."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.config.schema import Config
from acoustic_plda.corpora.manifest import index_names
from acoustic_plda.errors import DataError
from acoustic_plda.levels import Level
from acoustic_plda.metrics.classification import Confusion
from acoustic_plda.models.calibration import Calibration, calibrate, fit_weights
from acoustic_plda.models.engine import Engine
from acoustic_plda.pipeline.chain.fusion import columns_of
from acoustic_plda.pipeline.chain.model import Json
from acoustic_plda.pipeline.data.dataset import Dataset
from acoustic_plda.pipeline.training.held_out import HeldOut, Tuning, sample_for_holding_out
from acoustic_plda.pipeline.training.leakage import Reembed
from acoustic_plda.pipeline.training.settings import has_auto_shrinkage, holds_out
from acoustic_plda.pipeline.training.tuning import DEFAULT_SHRINKAGE, OTHER_UNITS, scale_ratio, tune

log = logging.getLogger(__name__)

_PRIOR_TESTS = 50  # the prior of equal weights counts as this many held-out rows


@dataclass(frozen=True)
class Findings:
    """A tuning for each embedding. The other fields become the model's fields of the same names."""

    tunings: tuple[Tuning, ...]
    calibration: Calibration | None = None
    estimate: Json | None = None
    strangers: Array | None = None


def default_findings(data: Dataset, config: Config) -> Findings:
    """For data of which nothing is held out."""
    columns = columns_of(data.steps, data.width)
    rescale = scale_ratio(data, config) > OTHER_UNITS
    return Findings(tuple(Tuning(own, DEFAULT_SHRINKAGE, rescale, weight=1 / len(columns)) for own in columns))


def validate(data: Dataset, config: Config, engine: Engine, reembed: Reembed | None = None) -> Findings:
    """``data`` is vectors or frames that are all usable. Where nothing can be held out, the defaults are returned."""
    columns = columns_of(data.steps, data.width)
    is_fused = len(columns) > 1
    if not (holds_out(config) or is_fused):
        return default_findings(data, config)
    if data.level is Level.FRAMES:
        log.info("a classifier of frames is not tried on held-out data, so there is no estimate of its accuracy")
        return default_findings(data, config)
    class_names, class_ids = index_names(data.rows.label)
    try:
        held_out = HeldOut(sample_for_holding_out(data, class_ids), config, engine.local, reembed)
        findings = _find(held_out, columns, len(class_names), scale_ratio(data, config))
    except DataError as error:
        log.info("no data can be held out, so there is no estimate or calibration: %s", error)
        return default_findings(data, config)
    if has_auto_shrinkage(config):
        log.info("shrinkage chosen on held-out data: %s", ", ".join(f"{t.shrinkage:g}" for t in findings.tunings))
    if is_fused:
        log.info("weights of %s: %s", data.steps[-1].name, ", ".join(f"{t.weight:.2f}" for t in findings.tunings))
    return findings


def _find(held_out: HeldOut, columns: list[slice], n_classes: int, ratio_of_scales: float) -> Findings:
    if not len(held_out.tests):
        raise DataError("no class has two inputs")
    tunings, scores_in_spreads = zip(*(tune(held_out, own, ratio_of_scales) for own in columns), strict=True)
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
