"""The commands that use a trained model."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from acoustic_plda.cli import options as o
from acoustic_plda.cli.running import command
from acoustic_plda.errors import UsageError

app = o.group("")

Criteria = Annotated[list[str] | None, typer.Option("--criterion", help="A criterion's name, or 'all'.")]
Criterion = Annotated[str | None, typer.Option(help="A criterion's name; by default, the model's own.")]


@command(app, "score", incremental=True, prints_rows=True)
def score_command(
    job: o.Job,
    model: o.ModelFile,
    data: o.Data,
    output: o.TableOutput = None,
    criteria: Criteria = None,
    top: Annotated[int, typer.Option(min=1, help="Give this many classes for each input, best first.")] = 1,
    cmax: Annotated[int | None, typer.Option(min=1, help="Pairs that vote under the Cmax criteria.")] = None,
    window: Annotated[float | None, typer.Option(help="Score windows of this many seconds along each input.")] = None,
    hop: Annotated[float | None, typer.Option(help="Seconds between windows; by default, their length.")] = None,
    audacity: Annotated[Path | None, typer.Option(help="Also write one recording's labels for Audacity.")] = None,
    only: o.Only = None,
    labels: o.Labels = "auto",
    split: o.Split = None,
) -> o.Summary:
    """Predict the class of each input."""
    from acoustic_plda.commands.score import score
    from acoustic_plda.features.windows import Windows
    from acoustic_plda.tasks.scorer import Scorer

    if window is not None:
        job = replace(job, options=replace(job.options, windows=Windows(window, window if hop is None else hop)))
    elif hop is not None:
        raise UsageError("--hop is the step between windows; give --window too")
    scorer = Scorer.open(model, criteria or (), top=top, cmax=cmax).with_only(only or ())
    return score(job, scorer, data, output, labels=labels, split=split, audacity=audacity)


@command(app, "enroll")
def enroll_command(
    job: o.Job,
    model: o.ModelFile,
    output: o.Output,
    data: Annotated[list[str] | None, typer.Argument(metavar="[DATA]...", help="Labelled audio or vectors.")] = None,
    drop_all: Annotated[bool, typer.Option("--replace", help="Drop all the earlier classes.")] = False,
    remove: Annotated[list[str] | None, typer.Option(metavar="CLASS", help="Drop this class first.")] = None,
    labels: o.Labels = "auto",
    split: o.Split = None,
    rename: Annotated[
        list[str] | None,
        typer.Option(metavar="OLD=NEW", help="Rename classes, all at once; those that end with one name are merged."),
    ] = None,
    average_first: Annotated[
        bool,
        typer.Option("--average-first", help="Average each class's vectors before the projections, as Kaldi does."),
    ] = False,
    num_utts: Annotated[
        Path | None, typer.Option(help="The vectors are means, and this file has their counts: Kaldi's num_utts.ark.")
    ] = None,
) -> o.Summary:
    """Add, extend, rename or remove classes, without retraining."""
    from acoustic_plda.commands.enroll import EnrollArguments, enroll

    request = EnrollArguments(
        data=data or (),
        output=output,
        drop_all=drop_all,
        remove=remove or (),
        rename=rename or (),
        labels=labels,
        split=split,
        average_first=average_first,
        num_utts=num_utts,
    )
    return enroll(job, model, request)


@command(app, "calibrate")
def calibrate_command(
    job: o.Job,
    model: o.ModelFile,
    data: o.Data,
    output: o.Output,
    strangers: Annotated[list[str] | None, typer.Option(metavar="DATA", help="Inputs of none of the classes.")] = None,
    far: Annotated[float, typer.Option(help="The false-accept rate: the share of strangers let through.")] = 0.05,
    criterion: Criterion = None,
    labels: o.Labels = "auto",
    split: o.Split = None,
) -> o.Summary:
    """Calibrate probabilities, and set the threshold under which an input is unknown. A tagger takes verdicts."""
    from acoustic_plda.commands.calibrate import calibrate
    from acoustic_plda.tasks.scorer import Scorer

    scorer = Scorer.open(model, [criterion] if criterion else [])
    return calibrate(
        job, scorer, data, output, strangers=strangers or (), false_accepts=far, labels=labels, split=split
    )


@command(app, "adapt")
def adapt_command(
    job: o.Job,
    model: o.ModelFile,
    data: o.Data,
    output: o.Output,
    method: Annotated[
        str, typer.Option(help="classes, if DATA is mostly of the model's; domain, if not; kaldi; or auto.")
    ] = "auto",
    split: o.Split = None,
) -> o.Summary:
    """Adapt a model to unlabelled data from where it will be used."""
    from acoustic_plda.commands.adapt import adapt

    return adapt(job, model, data, output, method=method, split=split)


@command(app, "verify")
def verify_command(
    job: o.Job,
    model: o.ModelFile,
    data: o.Data,
    output: o.TableOutput = None,
    enroll: Annotated[
        list[str] | None, typer.Option(metavar="DATA", help="Classes to use in place of the model's.")
    ] = None,
    trials: Annotated[
        Path | None, typer.Option(help="A Kaldi, VoxCeleb or CSV list of pairs; else every pair.")
    ] = None,
    cohort: Annotated[
        list[str] | None, typer.Option(metavar="DATA", help="Normalise adaptively against these.")
    ] = None,
    cohort_top: Annotated[int, typer.Option(min=2, help="How many of the cohort's best scores to use.")] = 200,
    raw: Annotated[bool, typer.Option("--raw", help="Leave the model's calibration out.")] = False,
    threshold: Annotated[
        float | None, typer.Option(help="Accept a trial from this score up; by default, as calibrate has set.")
    ] = None,
    criterion: Criterion = None,
    labels: o.Labels = "auto",
    enroll_labels: Annotated[str, typer.Option(help="As --labels, for --enroll.")] = "auto",
    split: o.Split = None,
) -> o.Summary:
    """Give log-likelihood ratios that test inputs belong to enrolled classes."""
    from acoustic_plda.commands.verify import VerifyArguments, verify
    from acoustic_plda.tasks.scorer import Scorer

    request = VerifyArguments(
        data=data,
        output=output,
        enroll=enroll or (),
        trials=trials,
        cohort=cohort or (),
        cohort_top=cohort_top,
        raw=raw,
        threshold=threshold,
        labels=labels,
        enroll_labels=enroll_labels,
        split=split,
    )
    return verify(job, Scorer.open(model, [criterion] if criterion else []), request)
