"""Write vectors in the formats of other tools. The readers take each of them back."""

import shutil
import zipfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, BinaryIO

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.store.container import NPZ_MEMBER
from acoustic_plda.store.kaldi_objects import write_ark
from acoustic_plda.store.table_writer import TableWriter


@dataclass(frozen=True, kw_only=True)
class Contents:
    """``blocks`` (rows, width) join up to a matrix of this ``shape``, and can be walked once.

    ``columns`` has ``id``, and any of ``label``, ``session``, ``fold`` and ``split``. ``names`` are the dimensions'.
    Only an .npz can hold the last two: the ``frame_counts`` of the recordings, if the rows are frames; and a whole
    ``artifact``, which gives aplda the chain that made them.
    """

    blocks: Iterable[Array]
    shape: tuple[int, int]
    dtype: np.dtype
    columns: Mapping[str, Sequence[str]]
    names: Sequence[str] = ()
    frame_counts: Array | None = None
    artifact: Path | None = None


def _write_npy(file: IO[bytes], contents: Contents) -> None:
    header = {"descr": contents.dtype.str, "fortran_order": False, "shape": contents.shape}
    np.lib.format.write_array_header_1_0(file, header)
    for block in contents.blocks:
        file.write(block.astype(contents.dtype, copy=False).tobytes())


def _write_npz(file: BinaryIO, contents: Contents) -> None:
    arrays: dict[str, Array] = {f"{name}s": np.array(cells, str) for name, cells in contents.columns.items()}
    if contents.frame_counts is not None:
        arrays["counts"] = contents.frame_counts
    with zipfile.ZipFile(file, "w") as archive:

        def member(name: str) -> IO[bytes]:
            return archive.open(zipfile.ZipInfo(name), "w", force_zip64=True)  # with a fixed date

        with member("vectors.npy" if contents.frame_counts is None else "frames.npy") as matrix:
            _write_npy(matrix, contents)
        for name, array in arrays.items():
            with member(f"{name}.npy") as target:
                np.save(target, array)
        if contents.artifact:
            with contents.artifact.open("rb") as source, member(NPZ_MEMBER) as target:
                shutil.copyfileobj(source, target)


def _write_table(suffix: str, file: BinaryIO, contents: Contents) -> None:
    names = contents.names or [f"d{number + 1}" for number in range(contents.shape[1])]
    writer = TableWriter(suffix, [*contents.columns, *names])
    texts = {name: writer.formatted(cells) for name, cells in contents.columns.items()}
    file.write(writer.header())
    start = 0
    for block in contents.blocks:
        cells = {name: column[start : start + len(block)] for name, column in texts.items()}
        # NumPy's text for a number is the shortest that gives it back exactly.
        file.write(writer.lines(cells | dict(zip(names, block.astype(str).astype(object).T, strict=True))))
        start += len(block)


def _write_mat(file: BinaryIO, contents: Contents) -> None:
    import scipy.io

    variables = {"fea": np.concatenate(list(contents.blocks)), "ids": np.array(contents.columns["id"], object)}
    if "label" in contents.columns:
        variables["gnd"] = np.array(contents.columns["label"], object)
    scipy.io.savemat(file, variables, oned_as="column")


def _write_ark(file: BinaryIO, contents: Contents) -> None:
    vectors = (vector for block in contents.blocks for vector in block)
    write_ark(file, zip(contents.columns["id"], vectors, strict=True), text=False)


WRITERS: dict[str, Callable[[BinaryIO, Contents], None]] = {
    ".npz": _write_npz,
    ".npy": _write_npy,
    ".csv": partial(_write_table, ".csv"),
    ".tsv": partial(_write_table, ".tsv"),
    ".jsonl": partial(_write_table, ".jsonl"),
    ".mat": _write_mat,
    ".ark": _write_ark,
}
