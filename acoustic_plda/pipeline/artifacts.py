"""Save and load models and datasets."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.corpora.manifest import NAMED_COLUMNS, Manifest, number_names
from acoustic_plda.errors import ApldaError
from acoustic_plda.pipeline.chain import Model
from acoustic_plda.pipeline.dataset import Dataset, data_rows
from acoustic_plda.pipeline.registry import TYPES
from acoustic_plda.store import records
from acoustic_plda.store.container import Container, Writer, damaged, read_container
from acoustic_plda.store.outputs import replacing

DATA_KINDS = {"frames": "features", "vectors": "vectors", "statistics": "statistics"}
_MODEL_KINDS = {"statistics": "ubm", "vectors": "extractor"}
_MALFORMED = (KeyError, TypeError, ValueError, AttributeError, IndexError, RecursionError)


def save_record(path: Path, kind: str, value: Any, *, sync: bool = True) -> str:
    """Write a value made of the registry's types, and return its fingerprint."""
    arrays: dict[str, Array] = {}
    content = records.encode(value, TYPES, arrays)
    with replacing(path, sync=sync) as file:
        return Writer(file).finish(kind, content, arrays)


def record_of(path: Path, container: Container) -> Any:
    try:
        return records.decode(container.content, TYPES, container.arrays)
    except _MALFORMED as error:
        raise damaged(path, f"it holds {error}, which this aplda does not know") from error


def save_model(path: Path, model: Model) -> str:
    return save_record(path, "model" if model.classifier else _MODEL_KINDS[model.steps[-1].gives], model)


def load_model(path: Path, *, classifier: bool = True) -> tuple[Model, str]:
    """The model, wholly in memory, and its fingerprint."""
    container = read_container(path)
    if container.kind not in ("model", *(() if classifier else _MODEL_KINDS.values())):
        raise ApldaError(f"{path} is an artifact of kind {container.kind}; give a model from 'aplda train system'")
    model = record_of(path, container)
    if not isinstance(model, Model):
        raise damaged(path, "it holds no model")
    return model, container.fingerprint


def _pack_text(texts: Iterable[str]) -> Array:
    return np.frombuffer("".join(text + "\0" for text in texts).encode(), np.uint8)


def _unpack_text(packed: Array) -> Array:
    return np.array(packed.tobytes().decode().split("\0")[:-1], object)


def save_dataset(
    path: Path, chain: Model, parts: Iterable[tuple[Manifest, Any]], *, sync: bool = True, allow_empty: bool = False
) -> None:
    """Write batches as they arrive. Paths are left out: the artifact is the same wherever the audio was."""
    manifests: list[Manifest] = []
    counts: list[Array] = []

    def data() -> Iterator[Array]:
        for rows, batch in parts:
            count = np.zeros(len(rows), np.int64)
            count[rows.ok] = [len(frames) for frames in batch] if isinstance(batch, list) else 1
            manifests.append(rows)
            counts.append(count)
            yield from data_rows(batch)

    with replacing(path, sync=sync) as file:
        writer = Writer(file)
        writer.add("data", data())
        rows = Manifest.join(manifests)
        if not rows.ok.any() and not allow_empty:
            raise ApldaError(
                f"none of the {len(rows)} inputs can be used; the first, {rows.id[0]}, is {rows.status[0]}"
            )
        arrays = {"id": _pack_text(rows.id), "count": np.concatenate(counts)}
        arrays |= {"start": rows.start, "end": rows.end, "copy": rows.copy}
        for name in NAMED_COLUMNS:
            names, numbers = number_names(getattr(rows, name))
            arrays |= {f"{name}_names": _pack_text(names), name: numbers.astype(np.int32)}
        writer.finish(DATA_KINDS[chain.steps[-1].gives], records.encode(chain, TYPES, arrays), arrays)


def dataset_of(path: Path, container: Container) -> Dataset:
    if container.kind not in DATA_KINDS.values():
        raise ApldaError(f"{path} is an artifact of kind {container.kind}, not data; check the order of the arguments")
    chain, arrays = record_of(path, container), container.arrays
    try:
        named = {name: _unpack_text(arrays[f"{name}_names"])[arrays[name]] for name in NAMED_COLUMNS}
        rows = Manifest.of(_unpack_text(arrays["id"]), **named, **{n: arrays[n] for n in ("start", "end", "copy")})
        count, data = arrays["count"], arrays["data"]
        if len(count) != len(rows) or count.min() < 0 or count.sum() != len(data):
            raise ValueError("its rows and its data do not match")
        first = np.cumsum(count) - count
        return Dataset(rows, str(path), container.fingerprint, chain.steps, chain.config, data, first, count)
    except _MALFORMED as error:
        raise damaged(path, error) from error


def load_dataset(path: Path) -> Dataset:
    return dataset_of(path, read_container(path))
