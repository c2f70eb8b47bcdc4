"""aplda import and aplda export."""

from pathlib import Path
from typing import Annotated

import typer

from acoustic_plda.cli import options as o
from acoustic_plda.cli.running import command
from acoustic_plda.errors import UsageError

app = o.group("")


@command(app, "import")
def import_command(
    job: o.Job,
    output: o.Output,
    plda: Annotated[Path | None, typer.Argument(help="A Kaldi PLDA, binary or text.")] = None,
    encoder: o.Encoder = None,
    classes: Annotated[
        Path | None, typer.Option(help="The names of the encoder's outputs, one on a line, if it is a tagger.")
    ] = None,
    segmenter: o.Segmenter = None,
    assignments: o.Assignments = None,
    mean: Annotated[Path | None, typer.Option(help="The global mean, mean.vec.")] = None,
    lda: Annotated[Path | None, typer.Option(help="The LDA, transform.mat.")] = None,
    transform: Annotated[Path | None, typer.Option(help="VBx's transform.h5, in place of the mean and LDA.")] = None,
    length_norm: Annotated[
        bool | None, typer.Option(help="Apply ivector-normalize-length first; by default, if --mean or --lda is given.")
    ] = None,
    normalize_length: Annotated[bool, typer.Option(help="As ivector-plda-scoring's option of this name.")] = True,
) -> o.Summary:
    """Make a model from a Kaldi PLDA, with its mean and LDA; or from a pretrained encoder."""
    from acoustic_plda.commands.import_ import import_encoder, import_plda, import_tagger, import_vbx
    from acoustic_plda.training.choice import Choice

    has_kaldi_options = mean or lda or length_norm is not None or not normalize_length
    if classes and (encoder is None or plda or transform or has_kaldi_options or segmenter):
        raise UsageError("--classes names the outputs of a tagger; give it with --encoder, and with any --set alone")
    if classes:
        return import_tagger(job, Choice(assignments=assignments or (), encoder=encoder), classes, output)
    if encoder is not None and not (plda or transform or has_kaldi_options):
        return import_encoder(job, Choice(assignments=assignments or (), encoder=encoder, segmenter=segmenter), output)
    if plda is None or encoder is not None or assignments or segmenter or (transform and has_kaldi_options):
        raise UsageError("give either a Kaldi PLDA with its options or with --transform; or --encoder with any --set")
    if transform:
        return import_vbx(job, plda, transform, output)
    return import_plda(
        job, plda, output, mean=mean, lda=lda, length_norm=length_norm, normalize_length=normalize_length
    )


@command(app, "export")
def export_command(
    job: o.Job,
    source: Annotated[str, typer.Argument(help="A PLDA model, or vectors.")],
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            help="A folder for a model; for vectors, NAME.ark, .npz, .npy, .csv, .tsv, .jsonl or .mat.",
        ),
    ],
    text: Annotated[bool, typer.Option("--text", help="Write text, not binary.")] = False,
) -> o.Summary:
    """Write a model in Kaldi's formats, or vectors for other tools."""
    from acoustic_plda.commands.export import export

    return export(job, source, output, text=text)
