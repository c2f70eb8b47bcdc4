"""Import a Kaldi PLDA, and export models and vectors for Kaldi."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.errors import ApldaError
from acoustic_plda.models.criteria import PldaClassifier
from acoustic_plda.models.kaldi_scoring import LengthNormalisedPlda
from acoustic_plda.models.projections import LengthNorm, Projection
from acoustic_plda.pipeline.artifacts import load_model, save_model
from acoustic_plda.pipeline.chain import Classifier, Model, OutsideVectors, Step
from acoustic_plda.pipeline.inputs import open_data
from acoustic_plda.pipeline.job import Job, Summary
from acoustic_plda.store import kaldi_objects as kaldi
from acoustic_plda.store.container import is_artifact, read_container
from acoustic_plda.store.outputs import check_replaceable, replacing, results_folder


def import_plda(
    job: Job,
    plda: Path,
    mean: Path | None,
    lda: Path | None,
    output: Path,
    *,
    length_norm: bool | None,
    normalize_length: bool,
) -> Summary:
    """The chain is Kaldi's usual one: subtract ``mean``, apply ``lda``, normalise the length, then PLDA."""
    with job.claim(output, filter(None, [plda, mean, lda])):
        centre, transform, psi = kaldi.read_plda(plda)
        matrix = kaldi.read_array(lda, 2) if lda else np.eye(len(centre))
        # ivector-compute-lda appends an offset; only the mean's length can say that a matrix has none.
        origin = kaldi.read_array(mean, 1) if mean else np.zeros(matrix.shape[1] - bool(lda))
        size = len(origin)
        if len(matrix) != len(centre) or matrix.shape[1] not in (size, size + bool(lda)):
            raise ApldaError(
                f"a mean of {size} values, an LDA of shape {matrix.shape} and a PLDA of {len(centre)} dimensions do "
                "not fit together; give files from one Kaldi run"
            )
        if not all(np.isfinite(array).all() for array in (centre, transform, psi, matrix, origin)):
            raise ApldaError(f"{plda}, its mean or its LDA holds NaN or infinity; train it again")
        offset = matrix[:, size:].sum(axis=1)
        steps: list[Step] = [OutsideVectors(size), Projection("lda", origin, matrix[:, :size].T)]
        normed = bool(mean or lda) if length_norm is None else length_norm
        steps += [LengthNorm(-offset)] if normed else []
        latent = transform.T * (np.sqrt(psi) / (1 + psi))
        empty = PldaClassifier.unenrolled(centre if normed else centre - offset, transform.T, psi, latent)
        classifier: Classifier = LengthNormalisedPlda(empty) if normalize_length else empty
        fingerprint = save_model(output, Model(tuple(steps), {}, {}, classifier, (), "OrdinCond"))
    lines = [
        f"{output}: takes vectors of {size} dimensions, {'with' if normed else 'without'} ivector-normalize-length, "
        f"and scores as --normalize-length={str(normalize_length).lower()}",
        "It has no classes yet: use 'aplda enroll', or 'aplda verify --enroll'.",
    ]
    return Summary(facts={"output": str(output), "model": fingerprint}, lines=lines)


def export(job: Job, source: str, output: Path, *, text: bool) -> Summary:
    if is_artifact(Path(source)) and read_container(Path(source)).kind == "model":
        return _export_model(job, Path(source), output, text)
    return _export_vectors(job, source, output, text)


def _export_vectors(job: Job, source: str, output: Path, text: bool) -> Summary:
    data, summary = open_data([source]), Summary(facts={"output": str(output)})
    if data.level != "vectors" or output.suffix != ".ark":
        raise ApldaError(
            f"{source} holds {data.level}, to be written to {output}; export a model, or vectors to NAME.ark"
        )
    data = data[data.rows.copy == 0]
    summary.count(data.rows)
    if len(set(data.rows.id)) < len(data.rows):
        raise ApldaError(f"segments of {source} share an id, and Kaldi's keys must differ; give its list an id column")
    data = data[data.rows.ok]
    data = data[np.argsort([kaldi.key_of(name) for name in data.rows.id], kind="stable")]
    script, speakers = output.with_suffix(".scp"), output.with_suffix(".utt2spk")
    with job.claim(output, [source], lambda _: False):
        for path in (script, speakers):
            check_replaceable(path, [source], lambda _: False, job.force)
        with replacing(output) as file:
            entries = (entry for part in data.parts() for entry in zip(part.rows.id, part.load(), strict=True))
            offsets = kaldi.write_ark(file, entries, text=text)
        with replacing(script) as file:
            file.write("".join(f"{key} {output}:{offset}\n" for key, offset in offsets.items()).encode())
        with replacing(speakers) as file:
            labelled = zip(offsets, data.rows.label, strict=True)
            file.write("".join(f"{key} {kaldi.key_of(label)}\n" for key, label in labelled if label).encode())
    summary.lines.append(f"{output}, {script} and {speakers}: {len(offsets)} vectors")
    return summary


def _affine(steps: Sequence[Step], size: int, name: Path) -> tuple[Array, Array, Array, bool]:
    """The steps as (x - mean) @ matrix + offset, and whether length normalisation follows."""
    mean, matrix, offset, normed = np.zeros(size), np.eye(size), np.zeros(size), False
    for place, step in enumerate(steps):
        if normed or not isinstance(step, Projection | LengthNorm):
            raise ApldaError(
                f"{name} has {step.name} after length normalisation, which Kaldi's chain has not; end with it"
            )
        if place == 0:
            mean = step.mean
        else:
            offset = offset - step.mean
        normed = isinstance(step, LengthNorm)
        if isinstance(step, Projection):
            matrix, offset = matrix @ step.matrix, offset @ step.matrix
    return mean, matrix, offset, normed


def _export_model(job: Job, path: Path, folder: Path, text: bool) -> Summary:
    model, _ = load_model(path)
    assert model.classifier is not None
    inside = isinstance(model.classifier, LengthNormalisedPlda)
    plda = model.classifier.plda if isinstance(model.classifier, LengthNormalisedPlda) else model.classifier
    if not isinstance(plda, PldaClassifier):
        raise ApldaError(f"{path} is {model.classifier.name}, and Kaldi takes one PLDA; train with a single embedding")
    after = model.steps[[step.gives for step in model.steps].index("vectors") + 1 :]
    mean, matrix, offset, normed = _affine(after, len(getattr(after[0], "mean", ()) if after else plda.mean), path)
    archive = io.BytesIO()
    means = plda.mean + np.linalg.solve(plda.basis.T, (plda.sums / plda.counts[:, None]).T).T
    keys = kaldi.write_ark(archive, zip(model.classes, means, strict=True), text=text)
    files = {
        "mean.vec": kaldi.object_bytes(kaldi.array_bytes(mean, text=text), text=text),
        "transform.mat": kaldi.object_bytes(
            kaldi.array_bytes(np.column_stack([matrix.T, offset]), text=text), text=text
        ),
        "plda": kaldi.plda_bytes(plda.mean, plda.basis.T, plda.psi, text=text),
        "classes.ark": archive.getvalue(),
        "num_utts.ark": "".join(f"{key} {count:.0f}\n" for key, count in zip(keys, plda.counts, strict=True)).encode(),
    }
    with results_folder(folder, job.force):
        for name, content in files.items():
            with replacing(folder / name) as file:
                file.write(content)
    pipe = f"ivector-subtract-global-mean {folder}/mean.vec ark:TEST.ark ark:- |"
    pipe += f" transform-vec {folder}/transform.mat ark:- ark:- |"
    pipe += " ivector-normalize-length ark:- ark:- |" if normed else ""
    command = (
        f"ivector-plda-scoring --normalize-length={str(inside).lower()} --num-utts=ark:{folder}/num_utts.ark "
        f"{folder}/plda ark:{folder}/classes.ark 'ark:{pipe}' TRIALS SCORES"
    )
    facts = {"output": str(folder), "length_norm": normed, "command": command}
    return Summary(facts=facts, lines=[f"{folder}: {', '.join(files)}. To score with Kaldi:", command])
