"""Pass a dataset through steps, a part at a time, on the workers."""

import logging
import os
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.errors import ApldaError, UsageError
from acoustic_plda.frontend.augment import Augmentation
from acoustic_plda.frontend.mfcc import Mfcc
from acoustic_plda.models.engine import Engine
from acoustic_plda.pipeline import audio
from acoustic_plda.pipeline.artifacts import load_dataset, save_dataset
from acoustic_plda.pipeline.chain import Model, Step, apply_steps
from acoustic_plda.pipeline.dataset import Dataset
from acoustic_plda.pipeline.timeline import Windows
from acoustic_plda.store.outputs import beside

log = logging.getLogger(__name__)
Output = TypeVar("Output")


@dataclass(frozen=True)
class Options:
    """``strict`` stops at the first bad input. The others act on audio: ``augmentation`` adds copies of labelled
    rows, ``windows`` turns each row into a series, and ``only`` is a mask of the rows to do."""

    strict: bool = False
    augmentation: Augmentation | None = None
    windows: Windows | None = None
    only: Array | None = None


def process(
    dataset: Dataset,
    steps: Sequence[Step],
    finish: Callable[[Manifest, Any], Output],
    engine: Engine,
    options: Options,
    *,
    label: str,
    most_rows: int = 1024,
) -> Iterator[tuple[Manifest, Output]]:
    """For each part in order: its rows, and what ``finish`` makes of them and the batch that the steps give."""
    mfcc = steps[0] if steps and isinstance(steps[0], Mfcc) else None
    if options.windows:
        if not mfcc or mfcc.centred_frames:
            raise UsageError(
                f"--window needs audio, and a model that takes frames; {dataset.source} is {dataset.level}"
            )
        options.windows.check(mfcc)
    parts = audio.audio_parts(dataset, options.only) if mfcc else dataset.parts(most_rows)
    options = replace(options, only=None)  # the workers have no use for it

    def work(part: Dataset) -> tuple[Manifest, Output, list[int]]:
        if mfcc:
            rows, frames, rates = audio.decode(part.rows, mfcc, options.augmentation, options.windows)
            rows, batch = audio.through(steps[1:], rows, frames, mfcc)
        else:
            (rows, batch), rates = apply_steps(steps, part.rows, part.load()), []
        return rows, finish(rows, batch), rates

    def results() -> Iterator[tuple[Manifest, Output]]:
        narrow: Counter[int] = Counter()
        for rows, output, rates in dataset.engine(engine).map(work, parts, label):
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

    return results()


def stop_at_failure(rows: Manifest) -> None:
    for row in np.flatnonzero(rows.failed)[:1]:
        raise ApldaError(f"{rows.id[row]}: {rows.status[row]}; mend or remove it, or leave out --strict")


def extracted_parts(
    dataset: Dataset, chain: Model, path: Path, engine: Engine, options: Options
) -> Iterator[tuple[Manifest, Any]]:
    """The dataset after the chain's steps, of which it has already passed the first, on its way to ``path``."""
    steps, label, folder = chain.steps[len(dataset.steps) :], chain.steps[-1].name, beside(path, "parts")
    shutil.rmtree(folder, ignore_errors=True)
    if engine.local is engine:
        yield from process(dataset, steps, lambda _, batch: batch, engine, options, label=label)
        return
    bare = Model(chain.steps[:1], {})

    def leave(rows: Manifest, batch: Any) -> Path:
        """A cluster's worker leaves its part in a file, so that no frames cross the network as messages."""
        part = folder / os.urandom(8).hex()
        save_dataset(part, bare, [(rows, batch)], allow_empty=True)
        return part

    folder.mkdir()
    try:
        for rows, part in process(dataset, steps, leave, engine, options, label=label):
            yield rows, replace(load_dataset(part), steps=chain.steps).load()
            part.unlink()
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def extract(dataset: Dataset, chain: Model, path: Path, engine: Engine, options: Options, *, sync: bool) -> None:
    save_dataset(path, chain, extracted_parts(dataset, chain, path, engine, options), sync=sync)
