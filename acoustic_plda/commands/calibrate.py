"""aplda calibrate: probabilities, and a threshold under which an input is unknown."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from acoustic_plda.commands.job import Job, Summary
from acoustic_plda.commands.model_outputs import replace_model
from acoustic_plda.data.inputs import choose_split
from acoustic_plda.errors import UsageError, counted, warn
from acoustic_plda.models.pretrained_tagger import PretrainedTagger
from acoustic_plda.tasks import calibrate as task
from acoustic_plda.tasks.calibrate_tagger import calibrate_tagger
from acoustic_plda.tasks.scorer import Scorer


def calibrate(
    job: Job,
    scorer: Scorer,
    data: Sequence[str],
    output: Path,
    *,
    strangers: Sequence[str],
    false_accepts: float,
    labels: str,
    split: str | None,
) -> Summary:
    if isinstance(scorer.model.classifier, PretrainedTagger):
        if strangers:
            raise UsageError(f"{scorer.name} is calibrated by verdicts on its events alone; leave out --strangers")
        return _calibrate_tagger(job, scorer, list(map(Path, data)), output)
    summary = Summary()
    with job.claim(output, [scorer.name, *data, *strangers]):
        dataset = choose_split(
            job.open_data(data, labels=labels, model=scorer.model, needs_labels=True), split, "train"
        )
        outsiders = choose_split(job.open_data(strangers, model=scorer.model), None, "strangers") if strangers else None
        result, warnings = task.calibrate(scorer, dataset, outsiders, job.workers, job.options, false_accepts)
        summary.count(result.inputs)
        warn(warnings)
        summary.facts |= {"output": str(output), "model": replace_model(job, output, result.model)}
    _describe(result, false_accepts, output, summary)
    return summary


def _calibrate_tagger(job: Job, scorer: Scorer, lists: Sequence[Path], output: Path) -> Summary:
    summary = Summary()
    with job.claim(output, [scorer.name, *lists]):
        result, warnings = calibrate_tagger(scorer, lists, job.workers, job.options)
        summary.count(result.inputs)
        warn(warnings)
        summary.facts |= {"output": str(output), "model": replace_model(job, output, result.model)}
    summary.facts["verdicts"] = result.n_verdicts
    summary.lines += [
        f"{output}: {name} has probabilities, from {counted(count, 'verdicts')}"
        for name, count in result.n_verdicts.items()
    ]
    return summary


def _describe(result: task.Calibrated, false_accepts: float, output: Path, summary: Summary) -> None:
    fitted = result.calibration
    strangers = result.strangers
    rejected = 100 * float(result.rejected.mean())
    assert fitted.threshold is not None and fitted.trial_threshold is not None
    trial_threshold = float(fitted.log_likelihood_ratios(np.array(fitted.trial_threshold)))
    low, high = strangers.range_to_expect(false_accepts)
    summary.facts |= {"threshold": fitted.threshold, "trial_threshold": trial_threshold, "rejected": rejected}
    summary.facts |= {"false_accepts_low": low, "false_accepts_high": high}
    n_passed = int((strangers.best_scores >= fitted.threshold).sum())
    summary.lines += [
        f"{output}: threshold {fitted.threshold:.4g} on the scores of aplda score, "
        f"passed by {n_passed} of {len(strangers.best_scores)} {strangers.description}",
        f"these come from {strangers.n_sources} sources, so expect from {low:.1f}% to {high:.1f}% "
        "of other such strangers to be accepted",
        f"it rejects {rejected:.1f}% of the {len(result.rejected)} {result.rejected_among}",
        f"aplda verify has a threshold of its own: {trial_threshold:.4g}, on its calibrated log-likelihood ratios",
    ]
