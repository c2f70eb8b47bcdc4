"""The commands that run experiments."""

from pathlib import Path
from typing import Annotated

import typer

from acoustic_plda.cli import options as o
from acoustic_plda.cli.running import command

app = o.group("")


@command(app, "demo")
def demo(
    job: o.Job,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write.")] = Path("aplda-demo"),
    seed: Annotated[int, typer.Option(min=0, help="Seed for the voices.")] = 0,
) -> o.Summary:
    """Synthesise some voices, train on them and score them. Needs no download."""
    from acoustic_plda.experiments.demo import run_demo

    return run_demo(job, output, seed)
