"""Store and open datasets. Our artifacts hold features or vectors, with the chain that made them."""

import os
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.corpora.manifest import NAMED_COLUMNS, Manifest, index_names
from acoustic_plda.corpora.paths import as_on_disk
from acoustic_plda.data.audio import Part
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.inputs import Reading, holds_vectors, open_recordings, open_vectors, with_meant_labels
from acoustic_plda.errors import ApldaError, UsageError
from acoustic_plda.features.quality import QUALITY
from acoustic_plda.levels import Frames, Level, rows_of_batch
from acoustic_plda.store import records
from acoustic_plda.store.atomic import replacing
from acoustic_plda.store.container import Container, Writer, damaged, is_artifact, read_container
from acoustic_plda.system.model import Model
from acoustic_plda.system.storage import model_in, stored_types

DATA_KINDS = ("features", "vectors", "statistics")
_PLAINLY = Reading()
_NUMBER_COLUMNS = ("start", "end", "copy")


def _pack_text(texts: Iterable[str]) -> Array:
    return np.frombuffer("".join(text + "\0" for text in texts).encode(), np.uint8)


def _unpack_text(packed: Array) -> Array:
    return np.array(packed.tobytes().decode().split("\0")[:-1], object)


def _columns_as_arrays(rows: Manifest, count: Array) -> dict[str, Array]:
    """Paths are left out, so that the artifact is the same wherever the audio was."""
    arrays = {"id": _pack_text(rows.id), "count": count} | {name: getattr(rows, name) for name in _NUMBER_COLUMNS}
    for name in NAMED_COLUMNS:
        distinct, indices = index_names(getattr(rows, name))
        arrays |= {f"{name}_names": _pack_text(distinct), name: indices.astype(np.int32)}
    if not np.isnan(rows.quality["bandwidth_hz"]).all():
        arrays |= {f"quality_{name}": rows.quality[name] for name in QUALITY.names or ()}
    return arrays


def save_dataset(
    path: Path,
    chain: Model,
    parts: Iterable[Part],
    *,
    sync: bool = True,
    allow_empty: bool = False,
) -> None:
    """Write parts as they arrive."""
    manifests: list[Manifest] = []
    counts: list[Array] = []

    def data() -> Iterator[Array]:
        for rows, batch, _ in parts:
            count = np.zeros(len(rows), np.int64)
            count[rows.ok] = batch.count if isinstance(batch, Frames) else 1
            manifests.append(rows)
            counts.append(count)
            yield from rows_of_batch(batch)

    with replacing(path, sync=sync) as file:
        writer = Writer(file)
        writer.add("data", data())
        rows = Manifest.join(manifests or [Manifest.of([])])
        if not rows.ok.any() and not allow_empty:
            raise ApldaError(
                f"none of the {len(rows)} inputs can be used; the first, {rows.id[0]}, is {rows.status[0]}"
            )
        arrays = _columns_as_arrays(rows, np.concatenate(counts or [np.empty(0, np.int64)]))
        kind = "features" if chain.steps[-1].gives is Level.FRAMES else "vectors"
        writer.finish(kind, records.encode(chain, stored_types(), arrays), arrays)


def dataset_in(container: Container) -> Dataset:
    path, arrays = container.path, container.arrays
    if container.kind not in DATA_KINDS:
        raise ApldaError(f"{path} is an artifact of kind {container.kind}, not data; check the order of the arguments")
    chain = model_in(container)
    try:
        named = {name: _unpack_text(arrays[f"{name}_names"])[arrays[name]] for name in NAMED_COLUMNS}
        numbers = {name: arrays[name] for name in _NUMBER_COLUMNS}
        if "quality_seconds" in arrays:
            unmeasured = np.full(len(arrays["count"]), np.nan)  # format 1 has no fall_db
            measures = [arrays.get(f"quality_{name}", unmeasured) for name in QUALITY.names or ()]
            numbers["quality"] = np.rec.fromarrays(measures, QUALITY)
        rows = Manifest.of(_unpack_text(arrays["id"]), **named, **numbers)
        count, data = arrays["count"], arrays["data"]
        if len(count) != len(rows) or count.min(initial=0) < 0 or count.sum() != len(data):
            raise ValueError("its rows and its data do not match")
    except records.MALFORMED as error:
        raise damaged(path, error) from error
    return Dataset(
        rows,
        source=str(path),
        fingerprint=container.fingerprint,
        steps=chain.steps,
        config=chain.config,
        data=data,
        first=np.cumsum(count) - count,
        count=count,
        learned_classes=chain.classes,
    )


def load_dataset(path: Path, *, check_data: bool = True) -> Dataset:
    return dataset_in(read_container(path, check_data=check_data))


def open_data(arguments: Sequence[str], reading: Reading = _PLAINLY) -> Dataset:
    """DATA: audio, outside vectors, or one of our artifacts."""
    return with_meant_labels(open_as_typed(arguments, reading), reading)


def open_as_typed(arguments: Sequence[str], reading: Reading) -> Dataset:
    """Open DATA, and leave its labels as they were typed."""
    arguments = [as_on_disk(argument) for argument in arguments]
    label_file = reading.label_file
    if len(arguments) == 2 and arguments[0].lower().endswith(".npy") and not label_file:
        arguments, label_file = arguments[:1], arguments[1]
    for argument in [*arguments, *filter(None, [label_file])]:
        if not os.path.exists(argument):
            raise ApldaError(f"{argument!r} does not exist; check the path, and that its disk is mounted")
    extracted = next((path for path in map(Path, arguments) if is_artifact(path) or holds_vectors(path)), None)
    if extracted and len(arguments) > 1:
        raise UsageError(f"{extracted} is neither audio nor a list with a path column; give it as the only DATA")
    # The .npz that extract writes holds an artifact too, and may be given other labels like any .npz.
    if extracted and (not is_artifact(extracted) or (label_file and zipfile.is_zipfile(extracted))):
        return open_vectors(extracted, label_file, reading)
    if label_file:
        raise UsageError(f"--labels {label_file} labels outside vectors only; give audio a list with a label column")
    return load_dataset(extracted) if extracted else open_recordings(arguments, reading)
