"""aplda train: a whole model, or one stage of it."""

from typing import cast

import numpy as np

from acoustic_plda.commands.job import Summary
from acoustic_plda.commands.model_outputs import ModelContents, refuse_losses, replace_model
from acoustic_plda.commands.request import Request
from acoustic_plda.corpora.manifest import Manifest, labels_in
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.steps import Json
from acoustic_plda.errors import counted, some
from acoustic_plda.models.gmm import Gmm
from acoustic_plda.models.normality import Normality
from acoustic_plda.system.heads.one_class import FalseAlarms, OneClass
from acoustic_plda.system.model import Model
from acoustic_plda.training.choice import STAGE_PRESET
from acoustic_plda.training.plan import Plan
from acoustic_plda.training.stages import Stages


def train(request: Request, subcommand: str) -> Summary:
    """Train what the subcommand names: ``system``, ``ubm``, ``ivector`` or a classifier."""
    if subcommand == "ubm":
        return _train_ubm(request)
    if subcommand == "ivector":
        return _train_extractor(request)
    return _train_model(request, classifier=None if subcommand == "system" else subcommand)


def _train_model(request: Request, classifier: str | None) -> Summary:
    job = request.job
    with request.opened("train", keeps_empty=True) as data:
        plan = Plan.of(
            data, request.choice, job.workers, job.options, background=request.background, classifier=classifier
        )
        # Saving checks again, since a class whose files all fail shows only then. This check spares the wait.
        classes = {name for label in set(plan.data.rows.label.tolist()) for name in labels_in(label)}
        refuse_losses(job, request.output, ModelContents(classes, has_threshold=False))
        with job.workspace(request.output, plan.data) as workspace:
            return _save(request, *plan.train(workspace), _marks_of(data))


def _marks_of(data: Dataset) -> str:
    """Say what the user has marked, if the inputs are whole recordings that hold those marks."""
    if not (data.is_partly_heard or data.is_annotated):
        return ""
    n_marks = int(np.count_nonzero(data.rows.label != ""))
    marks = counted(n_marks, "judged hits" if data.is_partly_heard else "annotations")
    return f"{marks} from {counted(len(set(data.rows.path)), 'recordings')}"


def train_one_class(request: Request, far: float, alerts_per_day: float) -> Summary:
    """Train a model of normal sound."""
    job = request.job
    false_alarms = FalseAlarms(far, alerts_per_day)
    with request.opened("train") as data:
        plan = Plan.of_normal(data, request.choice, job.workers, job.options, false_alarms)
        with job.workspace(request.output, plan.data) as workspace:
            model, rows = plan.train(workspace)
            summary = _save(request, model, rows)
    summary.lines = [
        f"{request.output}: trained on {counted(summary.inputs - summary.failed, 'inputs')} of normal sound"
    ]
    normality = cast(Normality, model.classifier)
    summary.facts |= {"threshold": normality.threshold, "alert_threshold": normality.alert_threshold}
    if model.piece_seconds:
        seconds = min(summary.inputs - summary.failed, OneClass.max_clips) * model.piece_seconds
        summary.lines += _describe_alerts(normality, alerts_per_day, seconds)
    return summary


def _describe_alerts(normality: Normality, alerts_per_day: float, seconds: float) -> list[str]:
    """Give the two thresholds, and say whether so many ``seconds`` of training audio can vouch for that of alerts."""
    rate = f"{alerts_per_day:g} false {'alert' if alerts_per_day == 1 else 'alerts'} a day"
    lines = [
        f"score calls an input unusual above {normality.threshold:.1f}, "
        f"and detect alerts above {normality.alert_threshold:.1f}, for about {rate}"
    ]
    hours_needed = 24 / alerts_per_day
    if seconds < 3600 * hours_needed:
        lines.append(
            f"that rate is extrapolated from {seconds / 60:.1f} minutes of audio; "
            f"it takes {hours_needed:.3g} hours to measure"
        )
    return lines


def _train_ubm(request: Request) -> Summary:
    job = request.job
    with request.opened("train") as data:
        config = request.choice.resolve(default=STAGE_PRESET, earlier=data.config, steps=data.steps)
        with job.workspace(request.output, data) as workspace:
            stages = Stages(config, workspace, job.options)
            features = stages.features(data)
            inputs = {"training": features.fingerprint}
            model = Model(stages.chain_with_ubm(features), config.model_dump(mode="json"), inputs)
            return _save(request, model, features.rows)


def _train_extractor(request: Request) -> Summary:
    job = request.job
    with request.opened("train") as data:
        ubm = request.earlier_model(data, through=Gmm)
        config = request.choice.resolve(
            default=STAGE_PRESET, earlier=ubm.config, steps=ubm.steps, from_audio=data.is_audio
        )
        with job.workspace(request.output, data) as workspace:
            statistics, steps = Stages(config, workspace, job.options).chain_with_embedding("ivector", data, ubm.steps)
            model = Model(steps, config.model_dump(mode="json"), ubm.inputs | {"training": statistics.fingerprint})
            return _save(request, model, statistics.rows)


def _save(request: Request, model: Model, training_rows: Manifest, marks: str = "") -> Summary:
    fingerprint = replace_model(request.job, request.output, model)
    summary = Summary(facts={"output": str(request.output), "model": fingerprint})
    summary.count(training_rows)
    classes = f" in {counted(len(model.classes), 'classes')}" if model.classes else ""
    inputs = marks if marks and not summary.failed else counted(summary.inputs - summary.failed, "inputs")
    summary.lines.append(f"{request.output}: trained on {inputs}{classes}")
    if model.estimate:
        summary.facts["estimate"] = model.estimate
        summary.lines += _describe_estimate(model.estimate)
    return summary


def _describe_estimate(estimate: Json) -> list[str]:
    """Give the estimate with its interval, any reason to doubt it, and the classes that did worst."""
    by_class = estimate.get("by_class")
    if by_class:
        measure, units = ("event F1", "events") if "event_f1" in estimate else ("F1", "labels")
        f1, low, high = (estimate[key] / 100 for key in ("accuracy", "accuracy_low", "accuracy_high"))
        tested = f"{counted(estimate['tested'], units)} of held-out {estimate['held_out']}"
        headline = f"estimated {measure}: {f1:.2f} (95%: {low:.2f} to {high:.2f}), on {tested}"
        weakest_first = sorted(by_class, key=by_class.get)
        worst = f"weakest: {some(f'{name} ({by_class[name]:.2f})' for name in weakest_first)}"
    else:
        headline = (
            "estimated accuracy: {accuracy:.1f}% (95%: {accuracy_low:.1f} to {accuracy_high:.1f}), "
            "on {tested} inputs of held-out {held_out}"
        ).format(**estimate)
        confused = [f"{label} as {predicted} ({count})" for label, predicted, count in estimate["most_confused"]]
        worst = f"most confused: {', '.join(confused) or 'none'}"
    caveats = []
    if estimate["optimistic"]:
        caveats.append(f"the estimate is optimistic: {estimate['optimistic']}")
    if reason := estimate.get("pessimistic"):
        caveats.append(f"the estimate is {'also ' if caveats else ''}pessimistic: {reason}")
    return [headline, *caveats, worst]
