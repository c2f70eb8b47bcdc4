"""Learn from held-out training data: the shrinkage, the fusion's weights, the calibration and an estimate."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from acoustic_plda.arrays import Array, subsample
from acoustic_plda.config.schema import Config
from acoustic_plda.corpora.manifest import index_names
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.steps import Json
from acoustic_plda.errors import DataError
from acoustic_plda.features.quality import Condition
from acoustic_plda.levels import Level
from acoustic_plda.metrics.classification import Confusion, wilson_interval
from acoustic_plda.metrics.timelines import Matches
from acoustic_plda.models.calibration import Calibration, OpenSet, calibrate
from acoustic_plda.models.classifier import ScoreKind
from acoustic_plda.models.engine import Engine
from acoustic_plda.system.branches import TELEPHONE
from acoustic_plda.system.fusion import Weights
from acoustic_plda.system.profile import Profile, profile_of, with_penalties
from acoustic_plda.training.branches import Tuning, untuned
from acoustic_plda.training.folds import Folds, shortage_of_sessions
from acoustic_plda.training.held_out import HeldOut, sample_for_holding_out
from acoustic_plda.training.reembedding import Reembed
from acoustic_plda.training.score_fusion import even_weights, fit_fusion
from acoustic_plda.training.settings import describes_sounds, has_auto_shrinkage, has_auto_smoothing, holds_out
from acoustic_plda.training.tuning import OTHER_UNITS, pair_calibration, scale_ratio, tune

log = logging.getLogger(__name__)

_MAX_KNOWN = 3000
_HEDGE = 0.85  # on the sharpness, where the held-out rows are known to be easier than new ones will be


@dataclass(frozen=True)
class Validation:
    """A tuning for each branch, and ``weights`` by condition. The rest become the model's fields of those names."""

    tunings: tuple[Tuning, ...]
    weights: tuple[Weights, ...]
    calibration: Calibration | None = None
    estimate: Json | None = None
    strangers: Array | None = None
    known: Array | None = None
    profile: Profile | None = None


def without_validation(data: Dataset, config: Config) -> Validation:
    """Give the default tunings and equal weights, for data of which nothing is held out."""
    rescale = scale_ratio(data, config) > OTHER_UNITS
    tunings = tuple(start._replace(rescale=rescale) for start in untuned(data, config))
    return Validation(tunings, even_weights([tuning.branch for tuning in tunings]))


def validate(data: Dataset, config: Config, engine: Engine, reembed: Reembed | None = None) -> Validation:
    """Tune and measure a back end on usable vectors or frames. If nothing can be held out, the defaults stand."""
    branches = untuned(data, config)
    is_fused = len(branches) > 1
    if not (holds_out(config) or is_fused):
        return without_validation(data, config)
    if data.level is Level.FRAMES:
        log.info("a classifier of frames is not tried on held-out data, so there is no estimate of its accuracy")
        return without_validation(data, config)
    class_names, class_ids = index_names(data.rows.label)
    try:
        held_out = HeldOut(sample_for_holding_out(data, class_ids), config, engine.local, reembed)
        validation = _find(held_out, branches, len(class_names), scale_ratio(data, config))
    except DataError as error:
        log.info("no data can be held out, so there is no estimate or calibration: %s", error)
        return without_validation(data, config)
    if validation.tunings[0].rescale:
        log.info("the columns differ in scale, so each is divided by its deviation within classes")
    if has_auto_shrinkage(config):
        log.info("shrinkage chosen on held-out data: %s", ", ".join(f"{t.shrinkage:g}" for t in validation.tunings))
    if has_auto_smoothing(config):
        log.info("smoothing chosen on held-out classes: %s", ", ".join(f"{t.smoothing:g}" for t in validation.tunings))
    if is_fused:
        weights = validation.weights[Condition.WIDE_BAND].by_branch
        log.info("weights of %s: %s", " + ".join(weights), ", ".join(f"{weight:.2f}" for weight in weights.values()))
    return validation


def _find(held_out: HeldOut, branches: list[Tuning], n_classes: int, ratio_of_scales: float) -> Validation:
    """Tune each branch, fuse their held-out scores, and from those estimate the accuracy and calibrate."""
    if not len(held_out.tests):
        raise DataError("no class has two inputs")
    tuned = [tune(held_out, start, ratio_of_scales, n_classes) for start in branches]
    tunings = tuple(tuning for tuning, _ in tuned)
    spreads = held_out.spreads_of_all(tunings)
    by_branch = {tuning.branch: scores * spread for (tuning, scores), spread in zip(tuned, spreads, strict=True)}
    validation = Validation(tunings, fit_fusion(held_out, by_branch))
    scores = held_out.fused(validation.weights, by_branch)
    if held_out.config.validation.estimate:
        validation = replace(validation, estimate=_estimate(held_out, scores, n_classes))
    if held_out.config.validation.calibrate:
        strangers = held_out.stranger_scores(tunings, spreads, validation.weights)
        validation = _calibrated(held_out, replace(validation, strangers=strangers), scores)
    return validation


def _calibrated(held_out: HeldOut, validation: Validation, scores: Array) -> Validation:
    """Add the calibration and the profile that the fused held-out ``scores`` give."""
    originals = held_out.test_is_original
    class_ids = held_out.test_class_ids
    # Of speech, only the telephone band means the same for every input.
    by_branch = {tuning.branch: tuning for tuning in validation.tunings}
    takes_calls = len(validation.weights) > 1 and not describes_sounds(held_out.config)
    branch, columns, *_ = by_branch[TELEPHONE] if takes_calls else validation.tunings[0]
    measures = held_out.measures(columns)
    profile = profile_of(measures[originals], held_out.novelty(columns), n_steps=held_out.n_steps, branch=branch)
    profile, sharpness = with_penalties(profile, measures, scores, class_ids)
    if held_out.folds.caveat or held_out.has_shaped_embedding:
        sharpness *= _HEDGE
    calibration = calibrate(held_out.criterion.name, scores[originals], class_ids[originals])
    is_one_plda = has_auto_smoothing(held_out.config) and len(validation.tunings) == 1
    if is_one_plda and held_out.criterion.kind is ScoreKind.RATIO:
        pairs = pair_calibration(held_out, validation.tunings[0])
        calibration = replace(calibration, pair_line=(pairs.slope, pairs.offset) if pairs else None)
    best = scores[originals].max(axis=1)
    open_set = None if validation.strangers is None else OpenSet.fit(best, validation.strangers)
    return replace(
        validation,
        calibration=replace(calibration, sharpness=sharpness, open_set=open_set),
        profile=profile,
        known=best[subsample(len(best), _MAX_KNOWN)],
    )


def _estimate(held_out: HeldOut, scores: Array, n_classes: int) -> Json:
    """Sum up the held-out accuracy. The model has ``n_classes``, of which the held-out data may be a sample."""
    names = np.array(held_out.class_names, object)
    originals = held_out.test_is_original
    confusion = Confusion.of(names[held_out.test_class_ids[originals]], names[scores[originals].argmax(axis=1)])
    caveats = [held_out.folds.caveat] if held_out.folds.caveat else []
    if len(names) < n_classes:
        caveats.append(f"only {len(names)} of the {n_classes} classes took part")
    low, high = wilson_interval(confusion.accuracy / 100, confusion.total)
    return {
        "accuracy": round(confusion.accuracy, 2),
        "accuracy_low": round(low, 2),
        "accuracy_high": round(high, 2),
        "tested": confusion.total,
        "held_out": held_out.folds.held_out,
        "optimistic": "; ".join(caveats) or None,
        "pessimistic": shortage_of_sessions(held_out.rows, held_out.folds) or None,
        "most_confused": [list(error) for error in confusion.most_confused()],
    }


def estimate_of_f1(measure: str, classes: Sequence[str], matches: Sequence[Matches], folds: Folds) -> Json:
    """Sum up classes that are each found or not. Every estimate has an accuracy, which here is the F1 in percent."""
    total = Matches(*np.sum(matches, axis=0).tolist())
    low, high = wilson_interval(total.f1, max(total.in_reference, 1))
    by_class = zip(classes, matches, strict=True)
    return {
        measure: round(total.f1, 4),
        "by_class": {name: round(counts.f1, 4) for name, counts in by_class if counts.in_reference},
        "accuracy": round(100 * total.f1, 2),
        "accuracy_low": round(low, 2),
        "accuracy_high": round(high, 2),
        "tested": total.in_reference,
        "held_out": folds.held_out,
        "optimistic": folds.caveat or None,
        "pessimistic": None,
        "most_confused": [],
    }
