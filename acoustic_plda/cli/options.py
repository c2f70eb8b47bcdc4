"""Arguments and options that several commands have."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from acoustic_plda.commands.job import Job, Summary
else:  # the command line must start without them
    Job = Summary = Any


def group(help: str) -> typer.Typer:
    """Plain help, since Rich's takes longer to import than all the rest takes to run."""
    return typer.Typer(
        help=help,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


Data = Annotated[
    list[str],
    typer.Argument(
        metavar="DATA...", help="Audio files, folders, lists or annotations; or one file of features or vectors."
    ),
]
ModelFile = Annotated[
    Path, typer.Argument(metavar="MODEL", help="A trained model, or sounds for the pretrained tagger.")
]
Only = Annotated[
    list[str] | None,
    typer.Option(metavar="CLASS", help="Of classes that may sound together, keep to this. It may be repeated."),
]
Output = Annotated[Path, typer.Option("--output", "-o", help="The file to write.")]
TableOutput = Annotated[
    Path | None, typer.Option("--output", "-o", help="A .csv, .tsv, .jsonl or .json file; else stdout.")
]
Preset = Annotated[str | None, typer.Option("--config", "-c", help="A preset's name or a YAML file.")]
Assignments = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override one setting.")]
Encoder = Annotated[
    str | None,
    typer.Option(
        help="A pretrained encoder: voices or sounds; an .onnx or .tflite file; a folder; or OWNER/REPO[/FILE.onnx]."
    ),
]
Segmenter = Annotated[
    str | None, typer.Option(help="What finds speech and overlap: voices; pyannote's segmenter as .onnx; or none.")
]
Seed = Annotated[int | None, typer.Option(help="Seed for every random choice.")]
Verdicts = Annotated[
    list[Path] | None, typer.Option(help="A list of judged events that review has saved. It may be repeated.")
]
Labels = Annotated[
    str,
    typer.Option(
        help="Where the classes come from: auto, folders, annotations or none; column=NAME, tier=NAME or tiers. "
        "For vectors, a file of labels."
    ),
]
Split = Annotated[str | None, typer.Option(help="Which split of a corpus to take, such as train, test or all.")]

__all__ = ["Job", "Summary"]
