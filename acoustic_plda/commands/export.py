"""aplda export: a PLDA model for Kaldi, or vectors for other tools."""

import io
from pathlib import Path
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.commands.data_outputs import write_for_other_tools
from acoustic_plda.commands.job import Job, Summary
from acoustic_plda.commands.outputs import check_replaceable, never_ours, results_folder
from acoustic_plda.data.steps import Chain, as_vectors, embedding_steps
from acoustic_plda.errors import ApldaError, counted
from acoustic_plda.levels import Level
from acoustic_plda.models.projections import LengthNorm, Projection
from acoustic_plda.store import kaldi_objects as kaldi
from acoustic_plda.store.atomic import replacing
from acoustic_plda.store.container import is_artifact, read_container
from acoustic_plda.store.vector_writers import WRITERS
from acoustic_plda.system.storage import load_model


def export(job: Job, source: str, output: Path, *, text: bool) -> Summary:
    if is_artifact(Path(source)) and read_container(Path(source)).kind == "model":
        return _export_model(job, Path(source), output, text)
    return _export_vectors(job, source, output, text)


def _export_vectors(job: Job, source: str, output: Path, text: bool) -> Summary:
    data = job.open_data([source])
    summary = Summary(facts={"output": str(output)})
    if data.level is not Level.VECTORS or output.suffix.lower() not in WRITERS:
        raise ApldaError(
            f"{source} holds {data.level}, to be written to {output}; "
            f"export a model, or vectors to a file that ends in {', '.join(WRITERS)}"
        )
    data = data.originals()
    summary.count(data.rows)
    job.stop_if_strict(summary)
    if output.suffix.lower() != ".ark":
        with job.claim(output, [source], never_ours):
            write_for_other_tools(output, data)
        summary.lines.append(f"{output}: {counted(data.n_items, 'vectors')}")
        return summary
    if len(set(data.rows.id)) < len(data):
        raise ApldaError(f"segments of {source} share an id, and Kaldi's keys must differ; give its list an id column")
    data = data[data.rows.ok]
    data = data[np.argsort([kaldi.key_of(name) for name in data.rows.id], kind="stable")]
    script = output.with_suffix(".scp")
    speakers = output.with_suffix(".utt2spk")
    with job.claim(output, [source], never_ours):
        for path in (script, speakers):
            check_replaceable(path, [source], never_ours, job.force)
        with replacing(output) as file:
            by_part = (zip(part.rows.id, as_vectors(part.load()), strict=True) for part in data.parts())
            offsets = kaldi.write_ark(file, (entry for entries in by_part for entry in entries), text=text)
        with replacing(script) as file:
            file.write("".join(f"{key} {output}:{offset}\n" for key, offset in offsets.items()).encode())
        with replacing(speakers) as file:
            labelled = zip(offsets, data.rows.label, strict=True)
            file.write("".join(f"{key} {kaldi.key_of(label)}\n" for key, label in labelled if label).encode())
    summary.lines.append(f"{output}, {script} and {speakers}: {counted(len(offsets), 'vectors')}")
    return summary


class _KaldiChain(NamedTuple):
    """(x - ``mean``) @ ``matrix`` + ``offset``, and then perhaps a ``length_norm``."""

    mean: Array
    matrix: Array
    offset: Array
    length_norm: bool


def _as_kaldi_chain(steps: Chain, plda_size: int, path: Path) -> _KaldiChain:
    """Merge the steps between a model's embedding and its PLDA, which takes vectors of ``plda_size``."""
    chain = _KaldiChain(np.zeros(plda_size), np.eye(plda_size), np.zeros(plda_size), length_norm=False)
    for index, step in enumerate(steps):
        if chain.length_norm or not isinstance(step, Projection | LengthNorm):
            raise ApldaError(
                f"{path} has {step.name} after length normalisation, which Kaldi's chain has not; end with it"
            )
        if index == 0:
            chain = _KaldiChain(step.mean, np.eye(len(step.mean)), np.zeros(len(step.mean)), length_norm=False)
        else:
            chain = chain._replace(offset=chain.offset - step.mean)
        if isinstance(step, Projection):
            chain = chain._replace(matrix=chain.matrix @ step.matrix, offset=chain.offset @ step.matrix)
        else:
            chain = chain._replace(length_norm=True)
    return chain


def _export_model(job: Job, path: Path, folder: Path, text: bool) -> Summary:
    model = load_model(path)[0].main_branch()
    classifier = model.get_classifier()
    if (plda := classifier.as_plda()) is None or not model.branches:
        raise ApldaError(f"{path} is {classifier.name}, and Kaldi takes one PLDA; train with a single embedding")
    chain = _as_kaldi_chain(model.steps[len(embedding_steps(model.steps)) :], len(plda.mean), path)
    counts, sums = plda.scored_classes
    class_means = plda.mean + np.linalg.solve(plda.basis.T, (sums / counts[:, None]).T).T
    archive = io.BytesIO()
    keys = kaldi.write_ark(archive, zip(model.classes, class_means, strict=True), text=text)
    transform = np.column_stack([chain.matrix.T, chain.offset])
    files = {
        "mean.vec": kaldi.object_bytes(kaldi.array_bytes(chain.mean, text=text), text=text),
        "transform.mat": kaldi.object_bytes(kaldi.array_bytes(transform, text=text), text=text),
        "plda": kaldi.plda_bytes(plda.mean, plda.basis.T, plda.psi, text=text),
        "classes.ark": archive.getvalue(),
        "num_utts.ark": "".join(f"{key} {count:.0f}\n" for key, count in zip(keys, counts, strict=True)).encode(),
    }
    with results_folder(folder, job.force):
        for name, content in files.items():
            with replacing(folder / name) as file:
                file.write(content)
    pipe = f"ivector-subtract-global-mean {folder}/mean.vec ark:TEST.ark ark:- |"
    pipe += f" transform-vec {folder}/transform.mat ark:- ark:- |"
    if chain.length_norm:
        pipe += " ivector-normalize-length ark:- ark:- |"
    command = (
        f"ivector-plda-scoring --normalize-length={str(classifier.normalises_length).lower()} "
        f"--num-utts=ark:{folder}/num_utts.ark {folder}/plda ark:{folder}/classes.ark 'ark:{pipe}' TRIALS SCORES"
    )
    facts = {"output": str(folder), "length_norm": chain.length_norm, "command": command}
    return Summary(facts=facts, lines=[f"{folder}: {', '.join(files)}. To score with Kaldi:", command])
