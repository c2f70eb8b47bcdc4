"""The calibrate command: probabilities, and a threshold under which an input is unknown."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.corpora.manifest import Manifest, numbers_of
from acoustic_plda.errors import ApldaError, DataError, UsageError
from acoustic_plda.models import calibration
from acoustic_plda.pipeline.artifacts import save_model
from acoustic_plda.pipeline.inputs import choose_split, open_data
from acoustic_plda.pipeline.job import Job, Summary
from acoustic_plda.pipeline.limits import check_labelled
from acoustic_plda.pipeline.scoring import Scorer, score_matrix

log = logging.getLogger(__name__)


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

    def scored(arguments: Sequence[str], labels: str, split: str | None, default: str) -> tuple[Manifest, Array]:
        dataset = choose_split(open_data(arguments, labels=labels), split, default)
        if default != "strangers":
            check_labelled(dataset.rows, dataset.source)
        rows, scores = score_matrix(model, scorer.name, dataset, criterion, job.workers, job.options)
        summary.count(rows)
        return rows[rows.ok], scores

    with job.claim(output, [scorer.name, *data, *strangers]):
        rows, scores = scored(data, labels, split, "train")
        numbers = numbers_of(rows.label, model.classes)
        known = numbers >= 0
        if not known.any():
            raise DataError(f"no label of {data[0]} is a class of {scorer.name}; give recordings of its classes")
        outsiders = scores[~known].max(axis=1)
        if strangers:
            stranger_rows, stranger_scores = scored(strangers, "auto", None, "strangers")
            if enrolled := set(stranger_rows.label) & set(model.classes):
                raise DataError(f"{strangers[0]} holds the class {min(enrolled)}, which is no stranger; remove it")
            outsiders = np.concatenate([outsiders, stranger_scores.max(axis=1)])
        earlier = model.calibration_of(criterion)
        seen = model.has_seen(rows[known])
        if seen and earlier:
            log.info("the model has seen these recordings, so it keeps the probabilities calibrated on held-out data")
        elif seen:
            log.warning("the model has seen these recordings, so the calibration is too confident; give held-out ones")
        if not (seen and earlier) and len(model.classes) == 1 and not len(outsiders):
            raise DataError(f"{scorer.name} has one class, so nothing can stand in for strangers; give --strangers")
        if seen and earlier:
            fitted = earlier
        else:
            everyone = np.vstack([scores, stranger_scores]) if strangers else scores
            fitted = calibration.calibrate(
                criterion, everyone, np.pad(numbers, (0, len(everyone) - len(scores)), constant_values=-1)
            )
        source = "strangers"
        if not len(outsiders):
            if model.strangers is not None and criterion == model.criterion:
                outsiders, source = model.strangers, "inputs of classes held out in training"
            else:
                outsiders, source = calibration.best_rivals(scores, numbers), "inputs scored against the other classes"
            log.warning("with no --strangers, real ones may be accepted more often than %g%%", 100 * false_accepts)
        if not np.isfinite(outsiders).all():
            raise ApldaError(f"{scorer.name} has one class, so nothing can stand in for strangers; give --strangers")
        if len(outsiders) * false_accepts < 5:
            log.warning("%d %s are too few to fix a rate of %g%%", len(outsiders), source, 100 * false_accepts)
        threshold = calibration.threshold_for(outsiders, false_accepts)
        fitted = replace(fitted, threshold=threshold, false_accepts=false_accepts, stale=False)
        inputs = model.inputs | {"model": scorer.fingerprint}
        fingerprint = save_model(output, replace(model, calibration=fitted, criterion=criterion, inputs=inputs))
    summary.facts |= {"output": str(output), "model": fingerprint, "threshold": threshold}
    summary.lines.append(
        f"{output}: threshold {threshold:.4g}, passed by {false_accepts:.1%} of {len(outsiders)} {source}"
    )
    if not seen:
        summary.facts["rejected"] = rejected = 100 * float((scores[known].max(axis=1) < threshold).mean())
        summary.lines.append(f"it rejects {rejected:.1f}% of the {known.sum()} inputs of known classes")
    return summary
