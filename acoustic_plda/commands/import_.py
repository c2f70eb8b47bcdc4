"""aplda import: a model from a Kaldi PLDA, or from a pretrained encoder."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.commands.job import Job, Summary
from acoustic_plda.commands.model_outputs import replace_model
from acoustic_plda.data.steps import Chain, OutsideVectors
from acoustic_plda.errors import ApldaError, counted
from acoustic_plda.levels import Vectors
from acoustic_plda.models.classifier import Classifier
from acoustic_plda.models.plda.classifier import PldaClassifier
from acoustic_plda.models.plda.criteria import ORDIN_COND
from acoustic_plda.models.plda.kaldi import LengthNormalisedPlda
from acoustic_plda.models.projections import LengthNorm, Projection
from acoustic_plda.store import kaldi_objects
from acoustic_plda.store.vbx_transform import read_vbx_transform
from acoustic_plda.system.model import Model, Origin, Task
from acoustic_plda.training.choice import Choice
from acoustic_plda.training.encoders import untrained_model
from acoustic_plda.training.taggers import read_class_names, tagger_model

_NO_CLASSES = "It has no classes yet: use 'aplda enroll', or 'aplda verify --enroll'."


class _Affine(NamedTuple):
    """What Kaldi does to a vector x before any length normalisation: ``matrix`` @ (x - ``mean``) + ``offset``."""

    mean: Array
    matrix: Array
    offset: Array


def _read_affine(mean: Path | None, lda: Path | None, plda: Path, plda_size: int) -> _Affine:
    matrix = kaldi_objects.read_matrix(lda) if lda else np.eye(plda_size)
    # ivector-compute-lda appends a column of offsets. Only the mean's length can say that a matrix has none.
    n_offset_columns = 1 if lda else 0
    global_mean = kaldi_objects.read_vector(mean) if mean else np.zeros(matrix.shape[1] - n_offset_columns)
    size = len(global_mean)
    if len(matrix) != plda_size or matrix.shape[1] not in (size, size + n_offset_columns):
        raise ApldaError(
            f"{plda}: a mean of {size} values, an LDA of shape {matrix.shape} and a PLDA of {plda_size} dimensions "
            "do not fit together; give files from one Kaldi run"
        )
    offset = matrix[:, size] if matrix.shape[1] > size else np.zeros(plda_size)
    return _Affine(mean=global_mean, matrix=matrix[:, :size], offset=offset)


def _classifier(mean: Array, transform: Array, psi: Array) -> PldaClassifier:
    latent = transform.T * (np.sqrt(psi) / (1 + psi))  # (45), where the model is diagonal
    return PldaClassifier.unenrolled(mean=mean, basis=transform.T, psi=psi, latent=latent)


def _imported(steps: Chain, classifier: Classifier[Vectors]) -> Model:
    origin = Origin.IMPORTED_PLDA
    task = Task.SPEAKERS
    return Model(steps, config={}, classifier=classifier, criterion=ORDIN_COND.name, origin=origin, task=task)


def import_plda(
    job: Job,
    plda: Path,
    output: Path,
    *,
    mean: Path | None,
    lda: Path | None,
    length_norm: bool | None,
    normalize_length: bool,
) -> Summary:
    """Make a model of Kaldi's usual chain: subtract ``mean``, apply ``lda``, normalise the length, then PLDA.

    ``length_norm`` stands for the program ivector-normalize-length, and ``normalize_length`` for the option of that
    name of ivector-plda-scoring.
    """
    with job.claim(output, [plda, mean, lda]):
        plda_mean, transform, psi = kaldi_objects.read_plda(plda)
        affine = _read_affine(mean, lda, plda, len(plda_mean))
        if not all(np.isfinite(array).all() for array in (plda_mean, transform, psi, *affine)):
            raise ApldaError(f"{plda}, its mean or its LDA holds NaN or infinity; train it again")
        if length_norm is None:
            length_norm = bool(mean or lda)
        size = len(affine.mean)
        steps: Chain = (OutsideVectors(size), Projection("lda", affine.mean, affine.matrix.T))
        # A Projection adds no offset, so the next thing that subtracts a mean takes it on.
        if length_norm:
            steps += (LengthNorm(-affine.offset),)
        else:
            plda_mean = plda_mean - affine.offset
        plain = _classifier(plda_mean, transform, psi)
        classifier = LengthNormalisedPlda(plain) if normalize_length else plain
        fingerprint = replace_model(job, output, _imported(steps, classifier))
    lines = [
        f"{output}: takes vectors of {size} dimensions, {'with' if length_norm else 'without'} "
        f"ivector-normalize-length, and scores as --normalize-length={str(normalize_length).lower()}",
        _NO_CLASSES,
    ]
    return Summary(facts={"output": str(output), "model": fingerprint}, lines=lines)


def import_vbx(job: Job, plda: Path, transform: Path, output: Path) -> Summary:
    with job.claim(output, [plda, transform]):
        (plda_mean, rows, psi) = kaldi_objects.read_plda(plda)
        (mean1, lda, mean2) = read_vbx_transform(transform)
        if len(mean2) != len(plda_mean) or not all(
            np.isfinite(a).all() for a in (plda_mean, rows, psi, mean1, lda, mean2)
        ):
            raise ApldaError(f"{transform} does not fit {plda}, or one holds NaN; give the two files of one model")
        # VBx scales to length 1, and LengthNorm to the root of the dimension.
        root_in, root_out = np.sqrt(lda.shape)
        projection = Projection("lda", np.zeros_like(mean1), lda / root_in)
        steps = (OutsideVectors(len(mean1)), LengthNorm(mean1), projection, LengthNorm(mean2))
        classifier = _classifier(plda_mean * root_out, rows / root_out, psi)
        fingerprint = replace_model(job, output, _imported(steps, classifier))
    lines = [f"{output}: takes vectors of {len(mean1)} dimensions, as VBx does"]
    return Summary(facts={"output": str(output), "model": fingerprint}, lines=lines)


def import_encoder(job: Job, choice: Choice, output: Path) -> Summary:
    with job.claim(output, [choice.encoder, choice.segmenter]):
        model = untrained_model(choice)
        fingerprint = replace_model(job, output, model)
    front_end = model.front_end_of_encoder
    lines = [f"{output}: takes audio, and scores by the cosine", f"front end: {front_end}", _NO_CLASSES]
    return Summary(facts={"output": str(output), "model": fingerprint, "front_end": front_end}, lines=lines)


def import_tagger(job: Job, choice: Choice, classes: Path, output: Path) -> Summary:
    with job.claim(output, [choice.encoder, classes]):
        model = tagger_model(choice, read_class_names(classes), str(classes))
        fingerprint = replace_model(job, output, model)
    front_end = model.front_end_of_encoder
    lines = [
        f"{output}: takes audio, and tags it with {counted(len(model.classes), 'classes')}",
        f"front end: {front_end}",
    ]
    facts = {"output": str(output), "model": fingerprint, "front_end": front_end, "classes": len(model.classes)}
    return Summary(facts=facts, lines=lines)
