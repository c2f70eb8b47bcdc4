"""The calibrate command: probabilities, and a threshold under which an input is unknown."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.corpora.manifest import numbers_of
from acoustic_plda.errors import DataError, UsageError
from acoustic_plda.models import calibration
from acoustic_plda.pipeline.artifacts import save_model
from acoustic_plda.pipeline.dataset import Dataset
from acoustic_plda.pipeline.enrolment import prepare, require_usable
from acoustic_plda.pipeline.inputs import choose_split, open_data
from acoustic_plda.pipeline.job import Job, Summary
from acoustic_plda.pipeline.limits import check_labelled
from acoustic_plda.pipeline.scoring import Scorer, score_blocks
from acoustic_plda.pipeline.seen import has_seen

log = logging.getLogger(__name__)

_FEW = 5  # strangers above the threshold


@dataclass(frozen=True)
class _Scored:
    """``scores`` (inputs, classes), each input's class or -1, and whether the model has met the inputs before."""

    scores: Array
    labels: Array
    seen: bool


def _score(job: Job, scorer: Scorer, data: Dataset, summary: Summary) -> _Scored:
    model = scorer.model
    prepared = require_usable(prepare(job, model, scorer.name, data), data.source)
    summary.count(prepared.rows, prepared.failed)
    scores = np.concatenate(list(score_blocks(model, prepared.batch, scorer.criteria[0])))
    return _Scored(scores, numbers_of(prepared.rows.label, model.classes), has_seen(model.seen, prepared.batch))


def _probabilities(scorer: Scorer, given: _Scored) -> calibration.Calibration:
    earlier = scorer.model.calibration_of(scorer.criteria[0])
    if given.seen and earlier:
        log.info("the model has seen these recordings, so it keeps the probabilities calibrated on held-out data")
        return earlier
    if given.seen:
        log.warning("the model has seen these recordings, so the calibration is too confident; give held-out ones")
    return calibration.calibrate(scorer.criteria[0], given.scores, given.labels)


def _strangers(scorer: Scorer, given: _Scored) -> tuple[Array, str]:
    """The best scores of strangers, or of what can stand in for them; and which it is."""
    if (given.labels < 0).any():
        return given.scores[given.labels < 0].max(axis=1), "strangers"
    model = scorer.model
    if len(model.classes) == 1:
        raise DataError(f"{scorer.name} has one class, so nothing can stand in for strangers; give --strangers")
    log.warning("with no --strangers, real ones may be accepted more often than asked")
    if model.strangers is not None and scorer.criteria[0] == model.criterion:
        return model.strangers, "inputs of classes held out in training"
    return calibration.best_rivals(given.scores, given.labels), "inputs scored against the other classes"


def calibrate(
    job: Job,
    scorer: Scorer,
    data: Sequence[str],
    strangers: Sequence[str],
    output: Path,
    false_accepts: float,
    labels: str,
    split: str | None,
) -> Summary:
    model, summary = scorer.model, Summary()
    criterion, *others = scorer.criteria
    if others:
        raise UsageError("a model is calibrated for one criterion; name one")
    if not 0 < false_accepts < 1:
        raise UsageError(f"the false-accept rate is {false_accepts:g}; give a share between 0 and 1, such as 0.05")
    scorer.require_classes()
    with job.claim(output, [scorer.name, *data, *strangers]):
        dataset = choose_split(open_data(data, labels=labels), split, "train")
        check_labelled(dataset.rows, dataset.source)
        if set(model.classes).isdisjoint(dataset.rows.label[dataset.rows.ok]):
            raise DataError(f"no label of {data[0]} is a class of {scorer.name}; give recordings of its classes")
        given = _score(job, scorer, dataset, summary)
        if strangers:
            more = _score(job, scorer, choose_split(open_data(strangers), None, "strangers"), summary)
            if more.labels.max() >= 0:
                raise DataError(f"{strangers[0]} holds the known class {model.classes[more.labels.max()]}; remove it")
            given = replace(
                given, scores=np.vstack([given.scores, more.scores]), labels=np.append(given.labels, more.labels)
            )
        outsiders, source = _strangers(scorer, given)
        threshold = calibration.threshold_for(outsiders, false_accepts)
        rejected = given.scores[given.labels >= 0].max(axis=1) < threshold
        if rejected.all():
            raise DataError(
                f"under {criterion}, the {source} score as high as any input of a known class, "
                "so all would be unknown; raise --far, or use a PLDA model with OrdinCond"
            )
        if len(outsiders) * false_accepts < _FEW:
            log.warning("%d %s are too few to fix a rate of %g%%", len(outsiders), source, 100 * false_accepts)
        if criterion != model.criterion:
            log.warning("%s replaces %s as the model's criterion, and alone is calibrated", criterion, model.criterion)
            model = replace(model, criterion=criterion, estimate=None, strangers=None)
        fitted = replace(_probabilities(scorer, given), threshold=threshold, false_accepts=false_accepts, stale=False)
        model = replace(model, calibration=fitted, inputs=model.inputs | {"model": scorer.fingerprint})
        summary.facts |= {"output": str(output), "model": save_model(output, model), "threshold": threshold}
    passed = int((outsiders >= threshold).sum())
    summary.lines.append(f"{output}: threshold {threshold:.4g}, passed by {passed} of {len(outsiders)} {source}")
    if not given.seen:
        summary.facts["rejected"] = 100 * float(rejected.mean())
        summary.lines.append(f"it rejects {rejected.mean():.1%} of the {len(rejected)} inputs of known classes")
    return summary
