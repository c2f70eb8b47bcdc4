"""Divide a manifest of audio into tasks, and turn one task's rows into a batch."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from acoustic_plda.arrays import Array, Matrix, column, pack, part_of
from acoustic_plda.corpora.manifest import OK, SILENT_WINDOW, Manifest
from acoustic_plda.frontend.augment import Augmentation
from acoustic_plda.frontend.mfcc import Mfcc, silence_level
from acoustic_plda.frontend.segments import Segment, extract_segments
from acoustic_plda.pipeline.chain import Step, apply_steps
from acoustic_plda.pipeline.dataset import Dataset
from acoustic_plda.pipeline.inputs import signature
from acoustic_plda.pipeline.timeline import Windows

_PART_BYTES = 2**22
_PART_ROWS = 256
_MIN_PARTS = 16  # so that a small corpus still keeps every core busy
_BATCH_FRAMES = 2**16  # a file's many segments pass through the steps this many frames at a time


def _by_file(paths: Array) -> dict[str, list[int]]:
    files: dict[str, list[int]] = {}
    for row, path in enumerate(paths):
        files.setdefault(path, []).append(row)
    return files


def audio_parts(dataset: Dataset, only: Array | None) -> list[Dataset]:
    """A file's segments stay together, so that it is decoded once.

    The rows are cut before ``only`` thins them, so that a resumed run has the same batches, and the same rounding.
    """
    files = _by_file(dataset.rows.path)
    sizes = np.array([max(signature(path)[0], 1) for path in files], np.int64)
    members = list(files.values())
    cuts = pack(sizes, min(_PART_BYTES, int(sizes.sum()) // _MIN_PARTS), _PART_ROWS)
    groups = (np.concatenate(members[cut]) for cut in cuts)
    return [dataset[rows] for group in groups if len(rows := group if only is None else group[only[group]])]


def _with_copies(rows: Manifest, copies: int) -> Manifest:
    counts = np.where(rows.label != "", 1 + copies, 1)
    return replace(
        rows[np.repeat(np.arange(len(rows)), counts)],
        copy=np.concatenate([np.arange(n, dtype=np.int32) for n in counts]),
    )


def decode(
    rows: Manifest, mfcc: Mfcc, augmentation: Augmentation | None, windows: Windows | None
) -> tuple[Manifest, list[Matrix], list[int]]:
    """The rows with their times and statuses filled in, the good rows' frames, and the files' sample rates."""
    rows = _with_copies(rows, augmentation.copies) if augmentation else rows
    start, end, status = np.nan_to_num(rows.start), rows.end.copy(), rows.status.copy()

    def segment(row: int) -> Segment:
        plain = Segment(float(start[row]), float(end[row]))
        if not augmentation or not rows.copy[row]:
            return plain
        return replace(
            plain, corrupt=augmentation.corrupter(f"{rows.id[row]} {start[row]} {rows.copy[row]}", mfcc.sample_rate)
        )

    batch: dict[int, Matrix] = {}
    rates = []
    for path, members in _by_file(rows.path).items():
        decoded = extract_segments(mfcc, path, [segment(row) for row in members])
        rates.append(decoded.rate)
        for row, frames in zip(members, decoded.frames, strict=True):
            if isinstance(frames, str):
                status[row] = frames
            else:
                batch[row] = frames
                end[row] = decoded.seconds if np.isnan(end[row]) else end[row]
    rows = replace(rows, start=start, end=end, status=status)
    if windows:
        return *_windowed(rows, batch, mfcc, windows), rates
    return rows, [batch[row] for row in sorted(batch)], rates


def _windowed(rows: Manifest, batch: dict[int, Matrix], mfcc: Mfcc, windows: Windows) -> tuple[Manifest, list[Matrix]]:
    found: list[tuple[int, float, float, str]] = []
    views = []
    for row, (start, end) in enumerate(zip(rows.start, rows.end, strict=True)):
        if row not in batch:
            found.append((row, start, end, rows.status[row]))
            continue
        level = column(batch[row], 0)
        for frames, begins, ends in windows.over(mfcc, len(batch[row]), end - start):
            silent = level[frames].max() < silence_level(len(mfcc.bank))
            found.append((row, start + begins, start + ends, SILENT_WINDOW if silent else OK))
            views += [] if silent else [part_of(batch[row], frames)]
    owners, starts, stops, statuses = zip(*found, strict=True)
    return replace(
        rows[np.array(owners)], start=np.array(starts), end=np.array(stops), status=np.array(statuses, object)
    ), views


def through(steps: Sequence[Step], rows: Manifest, batch: list[Matrix], mfcc: Mfcc) -> tuple[Manifest, Any]:
    """Decoded audio through the other steps, a bounded number of frames at a time."""
    lengths = np.zeros(len(rows), np.int64)
    lengths[rows.ok] = [len(frames) for frames in batch]
    before = np.concatenate([[0], np.cumsum(rows.ok)])
    done = [
        apply_steps(steps, rows[cut], mfcc.batch(batch[before[cut.start] : before[cut.stop]]))
        for cut in pack(lengths, _BATCH_FRAMES, 2 * _PART_ROWS)
    ]
    batches = [batch for _, batch in done if len(batch)]
    vectors = batches and not isinstance(batches[0], list)
    joined = np.concatenate(batches) if vectors else [frames for batch in batches for frames in batch]
    return Manifest.join([rows for rows, _ in done]), joined
