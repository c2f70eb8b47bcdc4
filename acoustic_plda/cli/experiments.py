"""The commands that run experiments."""

from pathlib import Path
from typing import Annotated

import typer

from acoustic_plda.cli import options as o
from acoustic_plda.cli.running import command
from acoustic_plda.errors import UsageError, collected_warnings

app = o.group("")


@command(app, "demo")
def demo_command(
    job: o.Job,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")] = Path("aplda-demo"),
    seed: Annotated[int, typer.Option(min=0, help="Seed for the voices.")] = 0,
) -> o.Summary:
    """Synthesise some voices, train on them and score them. Needs no download."""
    from acoustic_plda.commands.demo import run_demo

    return run_demo(job, output, seed)


@command(app, "run")
def run_command(
    job: o.Job,
    recipe: Annotated[str, typer.Argument(help="A YAML file, or the name of a shipped recipe, such as fig05.")],
    data: Annotated[
        Path | None, typer.Option(help="A corpus, a folder with train.csv and test.csv, or vectors.")
    ] = None,
    folder: Annotated[Path | None, typer.Option("--output", "-o", help="The folder to write.")] = None,
    assignments: o.Assignments = None,
    seed: o.Seed = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the work, and do none of it.")] = False,
) -> o.Summary:
    """Run the experiment that a recipe describes."""
    from acoustic_plda.commands.run import list_work, run_recipe
    from acoustic_plda.experiments.recipe import load_recipe

    loaded, points = load_recipe(recipe, assignments or (), seed)
    if dry_run:
        return list_work(points, data)
    if data is None or folder is None:
        raise UsageError("a run needs its data and a folder for the results; give --data and -o")
    return run_recipe(job, loaded, points, data, folder)


@command(app, "evaluate")
def evaluate_command(
    job: o.Job,
    table: Annotated[Path, typer.Argument(help="What score, verify, detect, diarize or cluster wrote.")],
    other: Annotated[
        Path | None, typer.Argument(help="Another system's scores, trials or timeline of the same inputs, to compare.")
    ] = None,
    report: Annotated[Path | None, typer.Option(help="Also write an HTML page.")] = None,
    p_target: Annotated[
        list[float] | None,
        typer.Option(
            min=1e-6, max=1 - 1e-6, help="The prior of a target, for DCF; 0.01 by default. It may be repeated."
        ),
    ] = None,
    model: Annotated[
        Path | None, typer.Option(help="The model that scored, to tell its classes from strangers.")
    ] = None,
    reference: Annotated[
        Path | None,
        typer.Option(help="The truth: annotations or a folder of them; for groups or two systems, the DATA."),
    ] = None,
    collar: Annotated[
        float | None,
        typer.Option(
            help="Seconds of leeway at each boundary; by default 0.25 for DER, while sounds match by overlap."
        ),
    ] = None,
    with_overlap: Annotated[bool, typer.Option("--with-overlap", help="Count overlapping speech in the DER.")] = False,
    audio: Annotated[
        Path | None, typer.Option(help="The recordings, for the report; else beside the reference.")
    ] = None,
    uem: Annotated[Path | None, typer.Option(help="The regions to score: a UEM file, or a folder of them.")] = None,
    labels: Annotated[
        str, typer.Option(help="Where the reference has its classes: column=NAME, tier=NAME or tiers.")
    ] = "auto",
    verdicts: o.Verdicts = None,
    precision: Annotated[
        float | None, typer.Option(help="With --verdicts, find each class's threshold for this precision.")
    ] = None,
) -> o.Summary:
    """Measure accuracy and EER; the diarisation error and the F1 of events; or the agreement of groups."""
    from acoustic_plda.commands.evaluate import command as evaluation
    from acoustic_plda.commands.evaluate.scored_timelines import Comparison
    from acoustic_plda.commands.evaluate.verdicts import evaluate_verdicts
    from acoustic_plda.commands.results import save_page, summary_of
    from acoustic_plda.system.storage import load_model

    class_names = load_model(model)[0].classes if model else None
    comparison = Comparison(
        reference=reference, collar=collar, with_overlap=with_overlap, audio=audio, uem=uem, labels=labels
    )
    priors = p_target or evaluation.USUAL_PRIORS
    if verdicts and (other or model or p_target or comparison != Comparison()):
        raise UsageError("--verdicts are the truth of one table; leave out any other, and options such as --reference")
    if precision is not None and not verdicts:
        raise UsageError("--precision needs verdicts on a sample; draw one with review --sample, and give --verdicts")
    inputs = [table, other, model, reference, uem, *(verdicts or ())]
    with job.claim_page(report, inputs), collected_warnings() as warnings:
        if verdicts:
            result = evaluate_verdicts(table, verdicts, precision)
        elif other:
            result = evaluation.compare(table, other, priors, class_names, comparison)
        else:
            result = evaluation.evaluate(table, priors, class_names=class_names, comparison=comparison)
        summary = summary_of(result)
        job.stop_if_strict(summary)
        if report:
            save_page(result, summary, report, warnings)
    return summary


@command(app, "review")
def review_command(
    job: o.Job,
    data: o.Data,
    output: Annotated[Path, typer.Option("--output", "-o", help="The HTML page to write.")],
    model: Annotated[Path | None, typer.Option(help="Use this model's embedding, and show where it fails.")] = None,
    table: Annotated[
        Path | None, typer.Option(help="Also list every input, the most doubtful first; or the sample.")
    ] = None,
    sample: Annotated[
        int | None, typer.Option(metavar="N", help="Draw so many events at random, by class and by score.")
    ] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="Seed for the sample.")] = None,
    verdicts: o.Verdicts = None,
    config: o.Preset = None,
    encoder: o.Encoder = None,
    assignments: o.Assignments = None,
    labels: o.Labels = "auto",
    split: o.Split = None,
) -> o.Summary:
    """Find wrong labels and bad files, or confirm hits, on a page where they can be heard."""
    from acoustic_plda.commands.review import ReviewArguments, review
    from acoustic_plda.commands.review_sample import SampleArguments, review_sample
    from acoustic_plda.training.choice import Choice

    choice = Choice(config, assignments or (), encoder=encoder)
    if sample is not None:
        if model or split or labels != "auto" or choice != Choice():
            raise UsageError("a sample is only heard; leave out --model, --labels, --split and the settings")
        request = SampleArguments(
            events=Path(data[0]),
            data=data[1:],
            output=output,
            count=sample,
            seed=seed or 0,
            table=table,
            verdicts=verdicts or (),
        )
        return review_sample(job, request)
    if seed is not None or verdicts:
        raise UsageError("--seed and --verdicts belong to a sample; give --sample too")
    return review(
        job,
        ReviewArguments(data=data, output=output, choice=choice, model=model, table=table, labels=labels, split=split),
    )


@command(app, "download")
def download_command(
    corpus: Annotated[str, typer.Argument(help="dcase2013, librispeech or esc.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to unpack into.")],
    mirror: Annotated[
        str | None, typer.Option(help="An address that serves the archives under their own names.")
    ] = None,
    no_verify: Annotated[bool, typer.Option("--no-verify", help="Accept an archive whatever its checksum.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Unpack into a folder that holds other files.")] = False,
) -> o.Summary:
    """Fetch and unpack a public corpus."""
    from acoustic_plda.commands.download import download

    return download(corpus, output, mirror=mirror, verify=not no_verify, force=force)
