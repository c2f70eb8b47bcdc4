"""Calibrate a model on labelled data, and set the threshold under which an input is unknown."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array, subsample
from acoustic_plda.corpora.manifest import Manifest, indices_in
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.errors import DataError, Outcome, UsageError, counted
from acoustic_plda.features.quality import is_narrow
from acoustic_plda.metrics.classification import wilson_interval
from acoustic_plda.models import calibration
from acoustic_plda.models.calibration import Anchor, Calibration, raised_threshold, tail_of
from acoustic_plda.models.classifier import Criterion
from acoustic_plda.models.engine import Engine
from acoustic_plda.system.edits import edits_of, with_edits
from acoustic_plda.system.embed import Options
from acoustic_plda.system.leakage_check import has_seen
from acoustic_plda.system.model import Model
from acoustic_plda.system.profile import widened, with_penalties
from acoustic_plda.tasks.scorer import EmbeddedData, Scorer, score_blocks

log = logging.getLogger(__name__)

_MIN_ACCEPTED_STRANGERS = 5  # with fewer above it, a threshold is mostly chance
_SOURCE_CORRELATION = 0.15  # of being accepted, between two inputs of one stranger
_TOLERATED_EXCESS = 1.5  # times the rate that was asked for, which one calibration in ten may exceed
_NINE_IN_TEN = 1.28  # deviations, under which a Gaussian stays so often
# Fitting the probabilities takes about 90 bytes for each score.
_MAX_SAMPLE_SCORES = 2**22
_MIN_SAMPLE_ROWS = 20


class Strangers(NamedTuple):
    """The ``best_scores`` of strangers, or of inputs that stand in for them; and a ``description`` of which.

    They come from ``n_sources`` people or classes, and the ``narrow_share`` of them is narrow-band, if that is known.
    Each was scored against the ``share_of_classes`` of the model's classes.
    """

    best_scores: Array
    description: str
    n_sources: int
    narrow_share: float | None
    share_of_classes: float = 1.0

    @property
    def n_independent(self) -> float:
        """The number of separate people who would tell as much as these inputs do."""
        per_source = len(self.best_scores) / self.n_sources
        return len(self.best_scores) / (1 + (per_source - 1) * _SOURCE_CORRELATION)

    def _rate_to_aim_at(self, false_accepts: float) -> float:
        """Lower a rate so far that other strangers will seldom exceed it by much. That takes more, the fewer these are.

        It is the rate whose one-sided Wilson bound is the tolerated one.
        """
        tolerated = min(_TOLERATED_EXCESS * false_accepts, (1 + false_accepts) / 2)
        deviation = math.sqrt(tolerated * (1 - tolerated) / self.n_independent)
        return float(np.clip(tolerated - _NINE_IN_TEN * deviation, 0, false_accepts))

    def share_to_pass(self, false_accepts: float) -> float:
        """Give the share of these that may pass. A real stranger has a chance against every class."""
        return 1 - (1 - self._rate_to_aim_at(false_accepts)) ** self.share_of_classes

    def range_to_expect(self, false_accepts: float) -> tuple[float, float]:
        """Give the 95% interval of the rate, in percent, at which other strangers of this kind will pass."""
        return wilson_interval(self._rate_to_aim_at(false_accepts), self.n_independent)


@dataclass(frozen=True, kw_only=True)
class Calibrated:
    """``rejected`` is a mask over some inputs of known classes, and ``rejected_among`` says which."""

    model: Model
    inputs: Manifest
    calibration: Calibration
    strangers: Strangers
    rejected: Array
    rejected_among: str


class _Scores(NamedTuple):
    """For each input, its class id or -1, its ``best`` score, and its ``best_rival``: the best of the other classes.

    All scores of all inputs may not fit in memory, so only those at ``sampled`` keep their whole row, in ``sample``.
    """

    class_ids: Array
    best: Array
    best_rival: Array
    sampled: Array
    sample: Array


def _score(model: Model, criterion: Criterion, given: Sequence[EmbeddedData]) -> _Scores:
    """Score the embedded data against every class, keeping all the scores of only a sample."""
    class_ids = np.concatenate([indices_in(model.classes, part.rows.label) for part in given])
    max_rows = max(_MIN_SAMPLE_ROWS, _MAX_SAMPLE_SCORES // len(model.classes))
    sampled = np.zeros(len(class_ids), bool)
    for side in (np.flatnonzero(class_ids >= 0), np.flatnonzero(class_ids < 0)):
        if len(side):
            sampled[side[subsample(len(side), max_rows)]] = True
    best = []
    best_rival = []
    sample = []
    start = 0
    for part in given:
        for scores in score_blocks(model, part.batch, criterion):
            rows = slice(start, start + len(scores))
            best.append(scores.max(axis=1))
            best_rival.append(calibration.best_rivals(scores, class_ids[rows]))
            sample.append(scores[sampled[rows]])
            start = rows.stop
    return _Scores(class_ids, np.concatenate(best), np.concatenate(best_rival), sampled, np.concatenate(sample))


def _narrow_share(rows: Manifest) -> float | None:
    """Give the share of the rows that are narrow-band, or None if that was not measured."""
    return None if np.isnan(rows.quality["bandwidth_hz"]).any() else float(is_narrow(rows.quality).mean())


def _strangers(model: Model, name: str, criterion: Criterion, scores: _Scores, rows: Manifest) -> Strangers:
    """Take the real strangers among the scored inputs or, if there are none, what best stands in for them."""
    if (is_stranger := scores.class_ids < 0).any():
        stranger_rows = rows[is_stranger]
        sources = np.where(
            stranger_rows.label != "",
            stranger_rows.label,
            np.where(stranger_rows.path != "", stranger_rows.path, stranger_rows.id),
        )
        return Strangers(scores.best[is_stranger], "strangers", len(set(sources)), _narrow_share(stranger_rows))
    if len(model.classes) == 1:
        raise DataError(f"{name} has one class, so nothing can stand in for strangers; give --strangers")
    if model.strangers is not None and criterion.name == model.criterion:
        n_sources = min(len(model.classes), len(model.strangers))
        shares = model.get_classifier().narrow_shares()
        narrow_share = None if shares is None else float(shares.mean())
        n_folds = min(model.config["validation"]["folds"], len(model.classes))
        description = "inputs of classes held out in training"
        return Strangers(model.strangers, description, n_sources, narrow_share, share_of_classes=1 - 1 / n_folds)
    description = "inputs scored against the other classes"
    return Strangers(scores.best_rival, description, len(set(rows.label)), _narrow_share(rows))


def _with_probabilities(model: Model, criterion: Criterion, scores: _Scores, measures: Array) -> Model:
    """Fit the probabilities to the scores, and learn how much less to trust an input of poor quality."""
    class_ids = scores.class_ids[scores.sampled]
    fitted = calibration.calibrate(criterion.name, scores.sample, class_ids)
    if model.profile is None:
        return replace(model, calibration=fitted)
    is_known = class_ids >= 0
    known_measures = measures[scores.sampled][is_known]
    profile = widened(model.profile, known_measures)
    profile, sharpness = with_penalties(profile, known_measures, scores.sample[is_known], class_ids[is_known])
    return replace(model, calibration=replace(fitted, sharpness=sharpness), profile=profile)


def _rival_trials(scores: _Scores) -> Array:
    """Give the scores of the known inputs against the classes that are not theirs."""
    class_ids = scores.class_ids[scores.sampled][:, None]
    is_rival = (class_ids != np.arange(scores.sample.shape[1])) & (class_ids >= 0)
    return scores.sample[is_rival]


def _impostor_trials(scores: _Scores) -> Array:
    """Give the scores of the strangers against every class, or those of the rival trials if there is no stranger."""
    is_stranger = scores.class_ids[scores.sampled] < 0
    return scores.sample[is_stranger].ravel() if is_stranger.any() else _rival_trials(scores)


def _thresholds(scores: _Scores, strangers: Strangers, false_accepts: float) -> Outcome[tuple[float, float]]:
    """Set the threshold on an input's best score, and that on the score of one trial."""
    by_strangers = calibration.threshold_for(strangers.best_scores, strangers.share_to_pass(false_accepts))
    threshold = raised_threshold(by_strangers, scores.best_rival[scores.class_ids >= 0], false_accepts)
    by_impostors = calibration.threshold_for(_impostor_trials(scores), false_accepts)
    trial_threshold = raised_threshold(by_impostors, _rival_trials(scores), false_accepts)
    warnings = []
    if threshold > by_strangers:
        warnings.append(
            f"the classes' own inputs would pass for each other more easily than the {strangers.description} do, so "
            "they set the threshold; give --strangers that were recorded in the same way as the classes"
        )
    return Outcome((threshold, trial_threshold), warnings)


def _check_request(scorer: Scorer, data: Dataset, false_accepts: float) -> None:
    """Refuse what cannot be calibrated, before any audio is read."""
    if len(scorer.criteria) > 1:
        raise UsageError("a model is calibrated for one criterion; name one")
    scorer.require_classes()
    if scorer.model.is_multi_label or not scorer.model.get_classifier().predicts_labels:
        raise UsageError(f"{scorer.name} has its thresholds from its training; to move them, train again")
    if not 0 < false_accepts < 1:
        raise UsageError(f"the false-accept rate is {false_accepts:g}; give a share between 0 and 1, such as 0.05")
    data.rows.check_labelled(data.source)
    if set(scorer.model.classes).isdisjoint(data.rows.label[data.rows.ok]):
        raise DataError(f"no label of {data.source} is a class of {scorer.name}; give recordings of its classes")


def _doubts(strangers: Strangers, false_accepts: float, *, are_real: bool) -> list[str]:
    """List the reasons not to trust a threshold that these strangers set."""
    doubts = [] if are_real else ["with no --strangers, real ones may be accepted more often than asked"]
    n_strangers = len(strangers.best_scores)
    n_needed = math.ceil(round(_MIN_ACCEPTED_STRANGERS / false_accepts, 6))
    if n_strangers < n_needed:
        doubts.append(
            f"{n_strangers} {strangers.description} are too few to fix a rate of {100 * false_accepts:g}%; "
            f"give at least {n_needed} with --strangers, or raise --far"
        )
    elif not strangers.share_to_pass(false_accepts):
        doubts.append(
            f"{counted(strangers.n_sources, 'sources are')} too few to fix a rate of {100 * false_accepts:g}%, so the "
            "threshold lies above all their scores; give more people with --strangers, or raise --far"
        )
    return doubts


def calibrate(
    scorer: Scorer, data: Dataset, outsiders: Dataset | None, engine: Engine, options: Options, false_accepts: float
) -> Outcome[Calibrated]:
    """Fit probabilities and thresholds. An input whose label is no class of the model counts as a stranger."""
    _check_request(scorer, data, false_accepts)
    model = scorer.model
    (criterion,) = scorer.criteria
    if outsiders is not None and (not_strangers := set(model.classes).intersection(outsiders.rows.label)):
        raise DataError(f"{outsiders.source} holds the known class {max(not_strangers)}; remove it")

    # Set the thresholds.
    given = [scorer.embed_all(dataset, engine, options) for dataset in (data, outsiders) if dataset is not None]
    scores = _score(model, criterion, given)
    strangers = _strangers(model, scorer.name, criterion, scores, Manifest.join([part.rows for part in given]))
    (threshold, trial_threshold), warnings = _thresholds(scores, strangers, false_accepts)
    known_scores = scores.best[scores.class_ids >= 0]
    rejected_among = "inputs of known classes"
    if (known_scores < threshold).all():
        raise DataError(
            f"under {criterion.name}, the {strangers.description} score as high as any input of a known class, "
            "so all would be unknown; raise --far, or use a PLDA model with OrdinCond"
        )
    warnings += _doubts(strangers, false_accepts, are_real=bool((scores.class_ids < 0).any()))
    warnings += [message for part in given for message in part.warnings]

    # Fit the probabilities, unless the model has better ones from data that it had not seen.
    if criterion.name != model.criterion:
        warnings.append(
            f"{criterion.name} replaces {model.criterion} as the model's criterion, and alone is calibrated"
        )
        model = replace(model, criterion=criterion.name, estimate=None, strangers=None, known=None)
    is_leaked = has_seen(model.sketches, given[0].batch)
    if is_leaked and model.known is not None:
        known_scores = model.known
        rejected_among = "inputs that were held out in training"
    elif is_leaked:
        rejected_among = "inputs that the model has seen, and will reject more of new ones"
    if is_leaked and model.calibration_of(criterion):
        log.info("the model has seen these recordings, so it keeps the probabilities calibrated on held-out data")
    else:
        model = _with_probabilities(model, criterion, scores, np.vstack([part.measures for part in given]))
        if is_leaked:
            warnings.append(
                "the model has seen these recordings, so the calibration is too confident; give held-out ones"
            )

    assert model.calibration is not None
    fitted = replace(
        model.calibration,
        threshold=threshold,
        trial_threshold=trial_threshold,
        false_accepts=false_accepts,
        narrow_share=strangers.narrow_share,
        stale=False,
        anchor=Anchor(len(model.classes), threshold, trial_threshold, tail_of(_impostor_trials(scores), threshold)),
    )
    calibrated = Calibrated(
        model=replace(
            with_edits(model, edits_of(model)),
            calibration=fitted,
            enrolments=(),
            trained_profile=None,
            inputs=model.inputs | {"model": scorer.fingerprint},
        ),
        inputs=Manifest.join([part.inputs for part in given]),
        calibration=fitted,
        strangers=strangers,
        rejected=known_scores < threshold,
        rejected_among=rejected_among,
    )
    return Outcome(calibrated, warnings)
