"""Pass a dataset through steps, a part at a time, on the workers."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.corpora.manifest import OK, Manifest
from acoustic_plda.errors import ApldaError
from acoustic_plda.frontend.mfcc import Mfcc
from acoustic_plda.frontend.segments import Segment, extract_segments
from acoustic_plda.models.engine import Engine
from acoustic_plda.pipeline.artifacts import save_dataset
from acoustic_plda.pipeline.chain import Model, Step, apply_steps
from acoustic_plda.pipeline.dataset import Dataset
from acoustic_plda.pipeline.inputs import signature

log = logging.getLogger(__name__)
Output = TypeVar("Output")

_PART_BYTES = 2**23
_PART_ROWS = 256
_MIN_PARTS = 16  # so that a small corpus still keeps every core busy


@dataclass(frozen=True)
class Options:
    """``strict`` stops at the first bad input."""

    strict: bool = False


def _by_file(paths: Array) -> dict[str, list[int]]:
    files: dict[str, list[int]] = {}
    for row, path in enumerate(paths):
        files.setdefault(path, []).append(row)
    return files


def _audio_parts(dataset: Dataset) -> list[Dataset]:
    """A file's segments stay together, so that it is decoded once."""
    files = _by_file(dataset.rows.path)
    sizes = [max(signature(path)[0], 1) for path in files]
    limit = min(_PART_BYTES, sum(sizes) / _MIN_PARTS)
    groups: list[list[int]] = []
    filled = 0
    for rows, size in zip(files.values(), sizes, strict=True):
        if not groups or filled + size > limit or len(groups[-1]) >= _PART_ROWS:
            groups.append([])
            filled = 0
        groups[-1] += rows
        filled += size
    return [dataset[np.array(rows)] for rows in groups]


def _decode(rows: Manifest, mfcc: Mfcc, options: Options) -> tuple[Manifest, Any, list[int]]:
    """The rows with their times and statuses filled in, the good rows' frames, and the files' sample rates."""
    start, end, status = np.nan_to_num(rows.start), rows.end.copy(), rows.status.copy()
    batch: dict[int, Array] = {}
    rates = []
    for path, members in _by_file(rows.path).items():
        decoded = extract_segments(mfcc, path, [Segment(float(start[row]), float(end[row])) for row in members])
        rates.append(decoded.rate)
        for row, frames in zip(members, decoded.frames, strict=True):
            if isinstance(frames, str):
                status[row] = frames
            else:
                batch[row] = frames
                end[row] = decoded.seconds if np.isnan(end[row]) else end[row]
    return replace(rows, start=start, end=end, status=status), mfcc.batch([batch[row] for row in sorted(batch)]), rates


def process(
    dataset: Dataset,
    steps: Sequence[Step],
    finish: Callable[[Manifest, Any], Output],
    engine: Engine,
    options: Options,
    *,
    label: str,
    most_rows: int = 4096,
) -> Iterator[tuple[Manifest, Output]]:
    """For each part in order: its rows, and what ``finish`` makes of them and the batch that the steps give."""
    mfcc = steps[0] if steps and isinstance(steps[0], Mfcc) else None

    def work(part: Dataset) -> tuple[Manifest, Output, list[int]]:
        rows, batch, rates = _decode(part.rows, mfcc, options) if mfcc else (part.rows, part.load(), [])
        rows, batch = apply_steps(steps[1:] if mfcc else steps, rows, batch)
        return rows, finish(rows, batch), rates

    narrow: Counter[int] = Counter()
    for rows, output, rates in engine.map(work, _audio_parts(dataset) if mfcc else dataset.parts(most_rows), label):
        if options.strict:
            stop_at_failure(rows)
        narrow.update(rate for rate in rates if mfcc and rate < mfcc.sample_rate)
        yield rows, output
    if mfcc and narrow:
        log.warning(
            "%d files are sampled as low as %d Hz, and lack the bandwidth of the model's %d Hz; "
            "if all your audio is like them, train with --set mfcc.sample_rate=%d",
            narrow.total(), min(narrow), mfcc.sample_rate, min(narrow),
        )  # fmt: skip


def stop_at_failure(rows: Manifest) -> None:
    for row in np.flatnonzero(rows.status != OK)[:1]:
        raise ApldaError(f"{rows.id[row]}: {rows.status[row]}; mend or remove it, or leave out --strict")


def extract(dataset: Dataset, chain: Model, path: Path, engine: Engine, options: Options, *, sync: bool) -> None:
    """Save the dataset as it is after the chain's steps, of which it has already passed the first."""
    steps = chain.steps[len(dataset.steps) :]
    parts = process(dataset, steps, lambda _, batch: batch, engine, options, label=chain.steps[-1].name)
    save_dataset(path, chain, parts, sync=sync)
