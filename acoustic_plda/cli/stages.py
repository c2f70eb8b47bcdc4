"""aplda train and aplda extract."""

from pathlib import Path
from typing import Annotated, Any

import typer

from acoustic_plda.cli import options as o
from acoustic_plda.cli.running import command

train = o.group("Train a model, or one stage of it.")
extract = o.group("Turn audio into features, and features into vectors.")


def _stage(app: typer.Typer, name: str, help: str, function: str, *, model: str = "", **fixed: Any) -> None:
    """Add a command that calls ``function`` of the pipeline with a request. ``model`` is the help of --model."""

    def run(
        job: o.Job,
        data: o.Data,
        output: o.Output,
        model: Annotated[Path | None, typer.Option("--model", help=model)] = None,
        config: o.Preset = None,
        assignments: o.Assignments = None,
        seed: o.Seed = None,
        labels: o.Labels = "auto",
        split: o.Split = None,
    ) -> o.Summary:
        from acoustic_plda.pipeline import training_commands
        from acoustic_plda.pipeline.settings import Choice

        request = training_commands.Request(
            job, data, output, Choice(config, assignments or (), seed), labels, model, split
        )
        return getattr(training_commands, function)(request, **fixed)

    run.__doc__ = help
    command(
        app, name, required=["model"] if model else [], without=[] if model else ["model"], incremental=app is extract
    )(run)


_stage(train, "system", "Run every stage that the config names.", "train_model")
_stage(train, "ubm", "Train a universal background model on frames.", "train_ubm")
_stage(train, "ivector", "Train an i-vector extractor.", "train_extractor", model="The UBM.")
_stage(train, "plda", "Train PLDA on vectors, or on frames.", "train_model", classifier="plda")
_stage(train, "local-plda", "Train a PLDA for each region of the space.", "train_model", classifier="local-plda")
_stage(train, "mixture-plda", "Train a mixture of PLDA models by EM.", "train_model", classifier="mixture-plda")
_stage(train, "svm", "Train a support vector machine.", "train_model", classifier="svm")
_stage(train, "gmm", "Train a GMM for each class on frames.", "train_model", classifier="gmm")

_stage(extract, "mfcc", "Compute MFCC frames.", "extract_data", what="mfcc")
_stage(extract, "ivectors", "Compute i-vectors.", "extract_data", what="ivectors", model="The extractor.")
_stage(extract, "supervectors", "Compute Gaussian supervectors.", "extract_data", what="supervectors", model="The UBM.")
_stage(extract, "pooled", "Compute pooled statistics, which need no training.", "extract_data", what="pooled")
_stage(extract, "latent", "Apply PLDA as a transform.", "extract_data", what="latent", model="The PLDA model.")
