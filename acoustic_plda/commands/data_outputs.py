"""Write features or vectors in the format that the output's suffix stands for."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.data.audio import Part
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.steps import OutsideVectors
from acoustic_plda.errors import DamagedError, UsageError
from acoustic_plda.levels import Level, rows_of_batch
from acoustic_plda.store.atomic import beside, replacing
from acoustic_plda.store.container import is_artifact, read_container
from acoustic_plda.store.tables import first_line_names
from acoustic_plda.store.vector_files import COLUMNS
from acoustic_plda.store.vector_writers import WRITERS, Contents
from acoustic_plda.system.artifacts import load_dataset, save_dataset
from acoustic_plda.system.model import Model

log = logging.getLogger(__name__)

_UNWRITTEN_SUFFIXES = ".gz .scp .txt .json .ndjson .h5 .hdf5 .pkl .pt .parquet .xlsx".split()


def keeps_chain(output: Path) -> bool:
    """Tell whether the output will hold an artifact, from which later stages and incremental runs can go on."""
    return output.suffix.lower() == ".npz" or output.suffix.lower() not in WRITERS


def is_extracted(path: Path) -> bool:
    """Tell whether a file is one that extract wrote, as far as its format can show."""
    names = first_line_names(path)
    dimensions = [name for name in names if name not in COLUMNS]
    is_our_table = names[:1] == ["id"] and dimensions == [f"d{number + 1}" for number in range(max(1, len(dimensions)))]
    if is_our_table or not is_artifact(path):
        return is_our_table
    try:
        return read_container(path, check_data=False).kind != "model"
    except DamagedError:
        return True


def check_can_hold(output: Path, level: Level) -> None:
    if level is Level.FRAMES and not keeps_chain(output):
        raise UsageError(f"a {output.suffix} file cannot hold frames; name the output NAME.npz, or NAME.features")
    if output.suffix.lower() in _UNWRITTEN_SUFFIXES:
        log.warning(
            f"{output} will be an aplda artifact, whatever its suffix says; for other tools, use {', '.join(WRITERS)}"
        )


def write_for_other_tools(output: Path, data: Dataset, artifact: Path | None = None) -> None:
    """Write the usable inputs in the format of the output's suffix, without their augmented copies."""
    data = data.originals()
    ids = np.array(data.rows.distinct_ids(), object)[data.rows.ok]
    data = data[data.rows.ok]

    def blocks() -> Iterator[Array]:
        for part in data.parts() if len(data) else ():
            yield from rows_of_batch(part.load())

    columns = {name: getattr(data.rows, name).tolist() for name in COLUMNS} | {"id": ids.tolist()}
    last_step = data.steps[-1]
    contents = Contents(
        blocks=blocks(),
        shape=(data.n_items, data.width),
        dtype=np.result_type(data.data[:1].dtype, np.float32),
        columns={name: cells for name, cells in columns.items() if any(cells)},
        names=last_step.names if isinstance(last_step, OutsideVectors) else (),
        frame_counts=data.count if data.level is Level.FRAMES else None,
        artifact=artifact,
    )
    with replacing(output) as file:
        WRITERS[output.suffix.lower()](file, contents)


def save_extracted(output: Path, chain: Model, parts: Iterable[Part], *, allow_empty: bool = False) -> Dataset:
    """Save the parts, and give all that was extracted, with the rows that failed and the copies."""
    if output.suffix.lower() not in WRITERS:
        save_dataset(output, chain, parts, allow_empty=allow_empty)
        return load_dataset(output)
    artifact = beside(output, "whole")
    try:
        save_dataset(artifact, chain, parts, sync=False, allow_empty=allow_empty)
        data = load_dataset(artifact)
        write_for_other_tools(output, data, artifact)
        return data
    finally:
        artifact.unlink(missing_ok=True)
