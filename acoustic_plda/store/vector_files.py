"""Vectors from other tools: NumPy, MATLAB and tables. Nothing is ever unpickled."""

import logging
import math
import re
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
from acoustic_plda.store.container import Mapped
from acoustic_plda.store.kaldi_tables import read_text_table
from acoustic_plda.store.tables import Table, column_name, find_header, find_separator, read_table, split_rows
from acoustic_plda.store.text import parse_numbers, read_text

log = logging.getLogger(__name__)

# What a vector may have besides its values, under the names that files give it.
COLUMNS = ("id", "label", "session", "fold")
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
    old = np.lib.format.read_magic(file) == (1, 0)
    shape, fortran, dtype = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(file)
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
    if values.size != count or (values.ndim and max(values.shape) != count):
        raise ApldaError(f"{path}: {name} has shape {values.shape} for {count} vectors; give one entry for each")
    values = values.ravel()
    if values.dtype == object:  # a MATLAB cell array
        values = np.array(["".join(map(str, np.ravel(cell))) for cell in values])
    if values.dtype.kind == "f" and (values == np.round(values)).all() and np.abs(values).max() < 2**53:
        values = values.astype(np.int64)  # MATLAB keeps class numbers as doubles
    if values.dtype.kind == "S":
        values = np.char.decode(values, "utf-8", "backslashreplace")
    distinct, places = np.unique(values, return_inverse=True)
    texts = ["" if value != value else str(value).strip() for value in distinct.tolist()]
    return [texts[place] for place in places.tolist()]


def _matrix(path: Path, array: Any) -> Any:
    if len(array.shape) != 2 or not all(array.shape) or array[:1].dtype.kind not in "fiub":
        raise ApldaError(f"{path}: the vectors have shape {array.shape}; give real numbers, with a row for each vector")
    return array


def read_npy(path: Path) -> VectorFile:
    return VectorFile(_matrix(path, _open_npy(path)))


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
                        raw.seek(member.header_offset + 26)
                        start = member.header_offset + 30 + sum(struct.unpack("<HH", raw.read(4)))
                    arrays[name] = _read_npy(path, member.filename, file, member.file_size, start)
            if "vectors" not in arrays:
                raise ApldaError(f"{path} holds {some(archive.namelist())}; name the arrays vectors, labels and ids")
    except _BROKEN as error:
        raise ApldaError(f"{path} is not a whole .npz file ({error}); save it again with numpy.savez") from None
    data = _matrix(path, arrays.pop("vectors"))
    return VectorFile(data, {name: _texts(path, f"{name}s", values, len(data)) for name, values in arrays.items()})


def read_mat(path: Path) -> VectorFile:
    import scipy.io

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
    data = _matrix(path, data.toarray() if hasattr(data, "toarray") else data)
    if classes not in names:
        return VectorFile(data)
    labels = loaded[names[classes]]
    if values == "x" and data.shape[0] == data.shape[1]:
        raise ApldaError(f"{path}: X is square, so its samples may be rows or columns; save them as the rows of fea")
    data = data.T if len(data) != labels.size == data.shape[1] else data
    return VectorFile(data, {"label": _texts(path, names[classes], labels, len(data))})


def _named_table(path: Path) -> Table | None:
    text = read_text(path)
    key = next((name for name in ("label", "id") if find_header(text, [name], _ALIASES)), None)
    return read_table(path, [key], aliases=_ALIASES) if key else None


def _dimensions(table: Table) -> tuple[list[str], tuple[str, ...]]:
    """The columns of values. Numbered ones go in order of number; other names are kept, for a model to check."""
    names = [name for name in table.columns if name not in (*COLUMNS, "unnamed_0", "index")]
    if notes := [name for name in names if not re.search(r"\d|nan", " ".join(table.columns[name]), re.IGNORECASE)]:
        log.info("%s: not using the columns %s, which hold no numbers", table.path, some(notes))
        names = [name for name in names if name not in notes]
    stems = [name.rstrip("0123456789") for name in names]
    if len(set(stems)) == 1 and stems[0] not in names:
        return sorted(names, key=lambda name: (len(name), name)), ()
    return names, tuple(names)


def read_vector_table(path: Path) -> VectorFile:
    """Columns of numbers, beside any of COLUMNS; or numbers alone, with no header."""
    if table := _named_table(path):
        columns = {name: cells for name, cells in table.columns.items() if name in COLUMNS}
        names, words = _dimensions(table)
        lines, separator = table.lines, table.separator
        cells = [cell for row in zip(*(table.columns[name] for name in names), strict=True) for cell in row]
    else:
        text = read_text(path)
        first = text.lstrip().partition("\n")[0]
        separator = find_separator([first.strip()]) or " "
        rows = dict(split_rows(path, "\n".join(line.strip(" ") for line in text.split("\n")), separator))
        if not re.match(r'"?[-+.]?\d', first) or len({len(row) for row in rows.values()}) > 1:
            raise ApldaError(
                f"{path} has no header with a path column, as a list has, nor with a label or id column, as vectors "
                "have, and is not just equal rows of numbers; add a header"
            )
        words, columns, lines, cells = (), {}, list(rows), [cell.strip() for row in rows.values() for cell in row]
        names = [f"column {place + 1}" for place in range(len(cells) // len(lines))]
    if not cells:
        raise ApldaError(f"{path} has neither a path column nor rows of numbers; give a list, or a table of vectors")

    def where(index: int) -> str:
        return (
            f"{path}:{lines[index // len(names)]}, {names[index % len(names)]} (read as vectors, having no path column)"
        )

    if "" in cells:
        raise ApldaError(f"{where(cells.index(''))}: the cell is empty; fill it in, or remove the row")
    values = parse_numbers(cells, where, decimal_comma=separator == ";")
    return VectorFile(values.reshape(len(lines), -1), columns, words)


def _joined_by_id(ids: list[str], columns: dict[str, list[str]]) -> dict[str, list[str]]:
    """A vector that the list leaves out has no label."""
    if (listed := columns.pop("id")) == ids:
        return columns
    places = {name: place for place, name in enumerate(listed)}
    return {key: [cells[places[name]] if name in places else "" for name in ids] for key, cells in columns.items()}


def read_labels(path: Path, vectors: VectorFile) -> dict[str, list[str]]:
    """In order: one on each line, a table with a ``label`` column, or a .npy file. By id: that table, or utt2spk."""
    count, ids = len(vectors.data), vectors.columns.get("id")
    if path.suffix.lower() == ".npy":
        return {"label": _texts(path, "the array", _open_npy(path)[...], count)}
    text = read_text(path)
    header = find_header(text, ["label"], _ALIASES)
    if header and len(header.names) > 1:
        table = read_table(path, ["label"], aliases=_ALIASES)
        columns = {name: cells for name, cells in table.columns.items() if name in COLUMNS}
    elif (
        ids and len(first := text.lstrip().partition("\n")[0].split()) == 2 and ("utt2" in path.name or first[0] in ids)
    ):
        speakers = read_text_table(path)
        columns = {"id": list(speakers), "label": list(speakers.values())}
    else:
        spellings: dict[str, str] = {}  # one object for each name, however many vectors there are
        found = (line[0].strip().strip('"') for line in re.finditer(r"\S.*", text))
        labels = [spellings.setdefault(label, label) for label in found]
        titled = header and len(labels) > count and column_name(labels[-count - 1]) in ("label", *_ALIASES)
        columns = {"label": labels[-count:] if titled else labels}
    if ids and "id" in columns:
        return _joined_by_id(ids, columns)
    if len(columns["label"]) != count:
        raise ApldaError(f"{path} has {len(columns['label'])} labels for {count} vectors; give one for each, in order")
    return columns
