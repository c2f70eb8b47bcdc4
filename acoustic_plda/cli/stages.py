"""aplda train and aplda extract."""

from pathlib import Path
from typing import Annotated

import typer

from acoustic_plda.cli import options as o
from acoustic_plda.cli.running import command

train = o.group("Train a model, or one stage of it.")
extract = o.group("Turn audio into features, and features into vectors.")


def _add(app: typer.Typer, name: str, help: str, *, model_help: str = "", takes_encoder: bool = False) -> None:
    """Add a subcommand of train or extract. It has the option --model if there is help for it."""

    def run(
        job: o.Job,
        data: o.Data,
        output: o.Output,
        model: Annotated[Path | None, typer.Option("--model", help=model_help)] = None,
        encoder: o.Encoder = None,
        segmenter: o.Segmenter = None,
        config: o.Preset = None,
        assignments: o.Assignments = None,
        seed: o.Seed = None,
        labels: o.Labels = "auto",
        split: o.Split = None,
        background: Annotated[
            str | None, typer.Option(metavar="LABEL", help="The class of what lies between the annotations.")
        ] = None,
        multi_label: Annotated[bool, typer.Option("--multi-label", help="Several classes can sound at once.")] = False,
    ) -> o.Summary:
        from acoustic_plda.commands import extract as extract_command
        from acoustic_plda.commands import train as train_command
        from acoustic_plda.commands.request import Request
        from acoustic_plda.training.choice import Choice

        choice = Choice(config, assignments or (), seed, encoder, segmenter=segmenter, is_multi_label=multi_label)
        request = Request(
            job=job,
            data=data,
            output=output,
            choice=choice,
            labels=labels,
            model=model,
            split=split,
            background=background or "",
        )
        return extract_command.extract(request, name) if app is extract else train_command.train(request, name)

    run.__doc__ = help
    required, without = (["model"], []) if model_help else ([], ["model"])
    without += [] if takes_encoder else ["encoder"]
    without += [] if name == "system" else ["background", "segmenter", "multi_label"]
    command(app, name, required=required, without=without, incremental=app is extract)(run)


_add(train, "system", "Run every stage that the config names.", takes_encoder=True)


@command(train, "normal")
def normal_command(
    job: o.Job,
    data: o.Data,
    output: o.Output,
    far: Annotated[float, typer.Option(help="The share of normal inputs that score may call unusual.")] = 0.05,
    alerts_per_day: Annotated[
        float, typer.Option(help="The false alerts that detect and listen may raise in 24 hours of normal sound.")
    ] = 1.0,
    encoder: o.Encoder = None,
    config: o.Preset = None,
    assignments: o.Assignments = None,
    labels: o.Labels = "auto",
    split: o.Split = None,
) -> o.Summary:
    """Learn what is normal, from that alone."""
    from acoustic_plda.commands.request import Request
    from acoustic_plda.commands.train import train_one_class
    from acoustic_plda.training.choice import Choice

    choice = Choice(config, assignments or (), encoder=encoder)
    request = Request(job=job, data=data, output=output, choice=choice, labels=labels, split=split)
    return train_one_class(request, far, alerts_per_day)


_add(train, "ubm", "Train a universal background model on frames.")
_add(train, "ivector", "Train an i-vector extractor.", model_help="The UBM.")
_add(train, "plda", "Train PLDA on vectors, or on frames.")
_add(train, "local-plda", "Train a PLDA for each region of the space.")
_add(train, "mixture-plda", "Train a mixture of PLDA models by EM.")
_add(train, "svm", "Train a support vector machine.")
_add(train, "gmm", "Train a GMM for each class on frames.")

_add(extract, "mfcc", "Compute MFCC frames.")
_add(extract, "ivectors", "Compute i-vectors.", model_help="The extractor.")
_add(extract, "supervectors", "Compute Gaussian supervectors.", model_help="The UBM.")
_add(extract, "pooled", "Compute pooled statistics, which need no training.")
_add(extract, "embeddings", "Compute a pretrained encoder's embeddings.", takes_encoder=True)
_add(extract, "latent", "Apply PLDA as a transform.", model_help="The PLDA model.")
