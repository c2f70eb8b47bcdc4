"""The aplda command, and those of its subcommands that show things."""

from pathlib import Path
from typing import Annotated, Any

import typer

from acoustic_plda import __version__
from acoustic_plda.cli import decisions, exchange, experiments, stages, timelines
from acoustic_plda.cli import options as o
from acoustic_plda.cli.running import command

app = o.group("Tell speakers, scenes and other sound classes apart with PLDA. Start with 'aplda demo'.")
config_app = o.group("Look at settings.")
app.add_typer(stages.train, name="train")
app.add_typer(stages.extract, name="extract")
app.add_typer(decisions.app)
app.add_typer(timelines.app)
app.add_typer(experiments.app)
app.add_typer(exchange.app)
app.add_typer(config_app, name="config")


def _version(asked: bool) -> None:
    if asked:
        print(f"aplda {__version__}")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[bool, typer.Option("--version", callback=_version, is_eager=True, help="Print it.")] = False,
) -> None:
    pass


def _as_yaml(facts: dict[str, Any]) -> o.Summary:
    import yaml

    from acoustic_plda.commands.job import Summary

    text = yaml.safe_dump(facts, sort_keys=False, allow_unicode=True, default_flow_style=None, width=100)
    return Summary(facts=facts, lines=text.splitlines())


@command(app, "inspect")
def inspect_command(
    artifact: Annotated[Path, typer.Argument(help="A model, features, vectors or a ledger.")],
) -> o.Summary:
    """Check an artifact, and show its chain, classes and settings."""
    from acoustic_plda.commands.inspect import describe

    return _as_yaml(describe(artifact))


@command(config_app, "show")
def show_command(config: o.Preset = None, assignments: o.Assignments = None, seed: o.Seed = None) -> o.Summary:
    """Print every setting, as YAML that -c accepts."""
    from acoustic_plda.training.choice import Choice

    resolved = Choice(config, assignments or (), seed).resolve(default="paper")
    return _as_yaml(resolved.model_dump(mode="json"))
