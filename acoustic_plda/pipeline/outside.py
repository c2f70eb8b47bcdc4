"""Vectors from other tools as a dataset."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.dtypes import StringDType

from acoustic_plda.arrays import slices
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.pipeline.chain import OutsideVectors
from acoustic_plda.pipeline.dataset import Dataset
from acoustic_plda.store import kaldi_objects, vector_files
from acoustic_plda.store.vector_files import Vectors

READERS: dict[str, Callable[[Path], Vectors]] = {
    ".npz": vector_files.read_npz,
    ".npy": vector_files.read_npy,
    ".mat": vector_files.read_mat,
    ".ark": kaldi_objects.read_ark,
    ".scp": kaldi_objects.read_scp,
}
_MAX_VALUE = 1e100  # squares and their sums must stay finite


def vector_dataset(vectors: Vectors, source: str) -> Dataset:
    """Vectors without ids are numbered from 0."""
    count, width = vectors.data.shape
    columns = dict(vectors.columns)
    ids = columns.pop("id", None)
    rows = Manifest.of(ids or np.arange(count).astype(StringDType()), **columns)
    if ids:
        rows.check_unique(source)
    good = np.empty(count, bool)
    for part in slices(count, max(1, 2**20 // width)):
        values = vectors.data[part]
        good[part] = (
            np.isfinite(values).all(axis=1) if values.itemsize < 8 else (np.abs(values) < _MAX_VALUE).all(axis=1)
        )
    if not good.all():
        rows = rows.failing(~good, "not finite: a value is NaN, infinite or out of all range")
    steps = (OutsideVectors(width, vectors.names),)
    return Dataset(rows, source, "", steps, {}, vectors.data, np.arange(count), good.view(np.int8), numbered=not ids)
