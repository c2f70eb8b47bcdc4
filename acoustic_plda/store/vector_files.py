"""Vectors from other tools: NumPy and MATLAB. Nothing is ever unpickled."""

import math
import struct
import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np

from acoustic_plda.arrays import Array, Matrix
from acoustic_plda.errors import ApldaError, some
from acoustic_plda.store.container import Mapped, start_of_member

# What a vector may have besides its values, under the names that files give it.
COLUMNS = ("id", "label", "session", "fold", "split")
_ALIASES = {f"{name}s": name for name in COLUMNS} | dict.fromkeys(("class", "speaker", "target"), "label")
MAX_UNPACKED_BYTES = 2**32
_BROKEN = (
    OSError,
    ValueError,
    EOFError,
    SyntaxError,
    TokenError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
)


@dataclass(frozen=True)
class VectorFile:
    """``names`` are those of the dimensions, where a table has words for them."""

    data: Matrix
    columns: dict[str, list[str]] = field(default_factory=dict)
    names: tuple[str, ...] = ()


def _read_npy(path: Path, name: str, file: IO[bytes], size: int, start: int | None) -> Any:
    """Mapped if its bytes lie in ``path`` from ``start``, and otherwise unpacked."""
    is_version_1 = np.lib.format.read_magic(file) == (1, 0)
    read_header = np.lib.format.read_array_header_1_0 if is_version_1 else np.lib.format.read_array_header_2_0
    shape, fortran, dtype = read_header(file)
    if dtype.hasobject:
        raise ApldaError(f"{path}: {name} holds pickled objects, which are never loaded; save it with .astype(str)")
    claimed, order = math.prod(shape) * dtype.itemsize, "F" if fortran else "C"
    if claimed > size - file.tell() or not dtype.itemsize:
        raise ApldaError(f"{path}: {name} claims shape {shape}, which its {size} bytes cannot hold; copy it again")
    if start is not None:
        return Mapped(path, start + file.tell(), dtype.str, shape, order)
    if claimed > MAX_UNPACKED_BYTES:
        raise ApldaError(f"{path}: {name} unpacks to {claimed} bytes, over {MAX_UNPACKED_BYTES}; save it uncompressed")
    return np.frombuffer(file.read(claimed), dtype).reshape(shape, order=order)  # type: ignore[call-overload]


def _open_npy(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            return _read_npy(path, "the array", file, path.stat().st_size, 0)
    except _BROKEN as error:
        raise ApldaError(f"{path} is not a whole .npy file ({error}); save it again with numpy.save") from None


def _texts(path: Path, name: str, values: Array, count: int) -> list[str]:
    """The array called ``name``, of any type, as a text for each of ``count`` vectors."""
    if values.size != count or (values.ndim and max(values.shape) != count):
        raise ApldaError(f"{path}: {name} has shape {values.shape} for {count} vectors; give one entry for each")
    values = values.ravel()
    if values.dtype == object:  # a MATLAB cell array
        values = np.array(["".join(map(str, np.ravel(cell))) for cell in values])
    if values.dtype.kind == "f" and (values == np.round(values)).all() and np.abs(values).max() < 2**53:
        values = values.astype(np.int64)  # MATLAB keeps class numbers as doubles
    if values.dtype.kind == "S":
        values = np.char.decode(values, "utf-8", "backslashreplace")
    distinct = np.unique(values)
    texts = ["" if value != value else str(value).strip() for value in distinct.tolist()]
    return np.array(texts, object)[np.searchsorted(distinct, values)].tolist()


def _matrix(path: Path, array: Any) -> Any:
    if len(array.shape) != 2 or not all(array.shape) or array[:1].dtype.kind not in "fiub":
        raise ApldaError(f"{path}: the vectors have shape {array.shape}; give real numbers, with a row for each vector")
    return array


def read_npy(path: Path) -> VectorFile:
    return VectorFile(_matrix(path, _open_npy(path)))


def read_npy_texts(path: Path, count: int) -> list[str]:
    """An array of so many labels."""
    return _texts(path, "the array", _open_npy(path)[...], count)


def read_npz(path: Path) -> VectorFile:
    arrays = {}
    try:
        with zipfile.ZipFile(path) as archive, path.open("rb") as raw:
            for member in archive.infolist():
                name = member.filename.removesuffix(".npy").lower()
                name = _ALIASES.get(name, name)
                if name not in ("vectors", *COLUMNS):
                    continue
                start = None
                with archive.open(member) as file:
                    if name == "vectors" and member.compress_type == zipfile.ZIP_STORED:
                        while file.read(2**22):  # reading to the end checks the CRC
                            pass
                        file.seek(0)
                        start = start_of_member(raw, member)
                    arrays[name] = _read_npy(path, member.filename, file, member.file_size, start)
            if "vectors" not in arrays:
                raise ApldaError(f"{path} holds {some(archive.namelist())}; name the arrays vectors, labels and ids")
    except _BROKEN as error:
        raise ApldaError(f"{path} is not a whole .npz file ({error}); save it again with numpy.savez") from None
    data = _matrix(path, arrays.pop("vectors"))
    return VectorFile(data, {name: _texts(path, f"{name}s", values, len(data)) for name, values in arrays.items()})


def read_mat(path: Path) -> VectorFile:
    import scipy.io
    import scipy.sparse

    try:
        shapes = {name: shape for name, shape, _ in scipy.io.whosmat(path)}
        names = {name.lower(): name for name in shapes}
        values, classes = ("fea", "gnd") if "fea" in names else ("x", "y")
        if values not in names:
            raise ApldaError(f"{path} holds {some(shapes)}; name the variables fea and gnd, or X and Y")
        if 8 * math.prod(shapes[names[values]]) > MAX_UNPACKED_BYTES:
            raise ApldaError(f"{path}: {names[values]} has shape {shapes[names[values]]}, over 4 GB; save it as .npy")
        loaded = scipy.io.loadmat(path, variable_names=[names[name] for name in (values, classes) if name in names])
    except ApldaError:
        raise
    except Exception as error:  # SciPy's reader raises many kinds on a foreign file
        raise ApldaError(f"{path} cannot be read as a MATLAB file ({error}); save it with save(..., '-v7')") from None
    data = loaded[names[values]]
    data = _matrix(path, data.toarray() if scipy.sparse.issparse(data) else data)
    if classes not in names:
        return VectorFile(data)
    labels = loaded[names[classes]]
    if values == "x" and data.shape[0] == data.shape[1]:
        raise ApldaError(f"{path}: X is square, so its samples may be rows or columns; save them as the rows of fea")
    if len(data) != labels.size and data.shape[1] == labels.size:  # the samples are the columns
        data = data.T
    return VectorFile(data, {"label": _texts(path, names[classes], labels, len(data))})
