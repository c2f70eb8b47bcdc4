"""Turn what a Python program gives, be it paths, arrays, bytes or open files, into a dataset."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from acoustic_plda.arrays import Array
from acoustic_plda.audio.decode import MAX_RATE, MIN_RATE, InMemoryAudio
from acoustic_plda.corpora.folders import printable
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.inputs import Reading, vector_dataset, with_meant_labels
from acoustic_plda.errors import UsageError
from acoustic_plda.store.vector_files import VectorFile
from acoustic_plda.system.artifacts import open_as_typed

PathLike: TypeAlias = str | os.PathLike[str]
Input: TypeAlias = PathLike | bytes | IO[bytes] | ArrayLike
Inputs: TypeAlias = Input | Iterable[Input]
# One for each input; or, as a single text, what --labels takes.
Labels: TypeAlias = Iterable[object] | PathLike | None

_MAX_CHANNELS = 64
_BYTES = bytes | bytearray | memoryview


def _is_path(item: object) -> bool:
    return isinstance(item, str | os.PathLike)


def _is_file(item: object) -> bool:
    return _is_path(item) or isinstance(item, _BYTES) or hasattr(item, "read")


def check_rate(rate: float) -> int:
    if not (isinstance(rate, int | float | np.number) and MIN_RATE <= rate <= MAX_RATE and rate == int(rate)):
        raise UsageError(f"sample_rate is {rate!r}; give it in whole Hz, from {MIN_RATE} to {MAX_RATE}")
    return int(rate)


def as_samples(signal: object, name: str) -> Array:
    """(samples, channels)."""
    samples = np.asarray(signal)
    if samples.ndim not in (1, 2) or (samples.ndim == 2 and not 0 < samples.shape[1] <= _MAX_CHANNELS):
        raise UsageError(
            f"{name} has shape {samples.shape}; give (samples,) or (samples, channels), and several signals as a list"
        )
    if samples.dtype.kind != "f" and samples.dtype != np.int16:
        raise UsageError(f"{name} has type {samples.dtype}; give floats from -1 to 1, or int16")
    return samples if samples.ndim == 2 else samples[:, None]


def bytes_of(item: Any) -> bytes:
    """Of bytes, or of an open file from where it stands."""
    if not isinstance(item, _BYTES) and hasattr(item, "encoding"):
        raise UsageError(f"{getattr(item, 'name', 'a file')} is open as text; open it with 'rb'")
    return bytes(item if isinstance(item, _BYTES) else item.read())


def _as_path(item: Any, name: str, rate: int | None) -> str:
    if _is_path(item):
        return os.path.abspath(item)
    if _is_file(item):
        return InMemoryAudio(f"input {name}", bytes_of(item))
    if rate is None:
        raise UsageError(f"input {name} is an array among audio files; give its sample_rate")
    return InMemoryAudio(f"input {name}", as_samples(item, f"signal {name}"), check_rate(rate))


def _items(inputs: Any, sample_rate: int | None, n_labels: int | None) -> Sequence[Any]:
    """An array of numbers is one signal, unless it has a row for each of the labels."""
    if _is_file(inputs):
        return [inputs]
    if not isinstance(inputs, Iterable):
        raise UsageError(f"the inputs are of type {type(inputs).__name__}; give paths, arrays, bytes or open files")
    items: Any = np.asarray(inputs) if hasattr(inputs, "__array__") else list(inputs)
    if not len(items):
        raise UsageError("there are no inputs; give at least one")
    if sample_rate is None:
        return items
    is_numbers = items.dtype.kind in "fiu" if isinstance(items, np.ndarray) else isinstance(items[0], float)
    has_rows = is_numbers and np.ndim(items) > 1 and n_labels == len(items)
    return [items] if is_numbers and not has_rows else items


def _texts(values: Iterable[object], what: str) -> list[str]:
    """None and NaN are no label, and a list is several."""
    if _is_path(values):
        raise UsageError(f"{what} is the one text {values!r}; give a list with one for each input")
    texts = (";".join(map(str, value)) if isinstance(value, list | set | tuple) else value for value in values)
    return ["" if text is None or text != text else str(text).strip() for text in texts]


def _vectors(items: Sequence[Any]) -> Dataset:
    try:
        vectors = np.atleast_2d(np.asarray(items, float))
    except (ValueError, TypeError):
        vectors = np.empty(0)
    if vectors.ndim != 2 or not vectors.size:
        raise UsageError("the inputs are not a matrix of vectors; if they are signals, give their sample_rate")
    return vector_dataset(VectorFile(vectors), "the array")


def open_inputs(
    inputs: Inputs,
    reading: Reading,
    *,
    sample_rate: int | None = None,
    labels: Labels = None,
    sessions: Iterable[object] | None = None,
) -> Dataset:
    """Inputs that are held in memory have their place in the list as their id."""
    if isinstance(labels, str) and Reading(labels=labels).label_file and not os.path.exists(labels):
        raise UsageError(
            f"labels is the one text {labels!r}, which is no file; give a list with a label for each input"
        )
    if isinstance(labels, str | os.PathLike):
        reading, labels = replace(reading, labels=os.fspath(labels)), None
    given = {"label": labels, "session": sessions}
    columns = {name: _texts(values, f"{name}s") for name, values in given.items() if values is not None}
    items = _items(inputs, sample_rate, len(columns["label"]) if "label" in columns else None)
    if not _is_file(items[0]) and sample_rate is None:
        data = _vectors(items)
    elif all(map(_is_path, items)) and len(set(map(os.fspath, items))) == len(items):
        data = open_as_typed([os.fspath(item) for item in items], reading)
    else:
        names = [printable(os.fspath(item)) if _is_path(item) else str(place) for place, item in enumerate(items)]
        names = names if len(set(names)) == len(names) else [str(place) for place in range(len(items))]
        paths = np.empty(len(items), object)  # filled by hand, since NumPy would make plain text of what is held
        for place, item in enumerate(items):
            paths[place] = _as_path(item, names[place], sample_rate)
        data = Dataset(Manifest.of(names, path=paths), "the inputs")
    for name, values in columns.items():
        if len(values) != len(data):
            raise UsageError(f"there are {len(values)} {name}s for {len(data)} inputs; give one for each, in order")
        named = Manifest.of(data.rows.id, **{name: values})
        data = replace(data, rows=replace(data.rows, **{name: getattr(named, name)}))
    return with_meant_labels(data, reading)


def as_named_file(source: PathLike | bytes | IO[bytes], folder: str) -> Path:
    """The path itself, or a copy in the ``folder``."""
    if isinstance(source, str | os.PathLike):
        return Path(source)
    path = Path(folder, "the model")
    path.write_bytes(bytes_of(source))
    return path
