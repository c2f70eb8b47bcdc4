"""The commands that use a trained model."""

from typing import Annotated

import typer

from acoustic_plda.cli import options as o
from acoustic_plda.cli.running import command

app = o.group("")


@command(app, "score")
def score(
    job: o.Job,
    model: o.ModelFile,
    data: o.Data,
    output: o.TableOutput = None,
    criterion: Annotated[list[str] | None, typer.Option(help="A criterion's name, or 'all'.")] = None,
    top: Annotated[int, typer.Option(min=1, help="Give this many classes for each input, best first.")] = 1,
    cmax: Annotated[int | None, typer.Option(min=1, help="Pairs that vote under the Cmax criteria.")] = None,
    labels: o.Labels = "auto",
    split: o.Split = None,
) -> o.Summary:
    """Predict the class of each input."""
    from acoustic_plda.pipeline import score_command

    return score_command.score(
        job, score_command.open_scorer(model, criterion or (), top, cmax), data, output, labels, split
    )
