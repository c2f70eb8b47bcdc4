"""The one way from audio to what a classifier takes. Training, every task and a stream all come through ``embed``."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, TypeVar, cast

import numpy as np

from acoustic_plda.arrays import Array, pack
from acoustic_plda.audio.meter import Measurements
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.data.audio import Audio, AudioFiles, ChunkFrames, Decoded, Part, audio_parts, file_warnings
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.files import signature, with_a_row_for_each_channel
from acoustic_plda.data.steps import Chain, apply_steps, as_vectors, audio_format_of, framing_front_end, waveform_steps
from acoustic_plda.errors import ApldaError, Outcome, SomeFailed, UsageError
from acoustic_plda.features.augment import Augmentation
from acoustic_plda.features.front_end import FrontEnd
from acoustic_plda.features.quality import conditions_of, measure_quality
from acoustic_plda.features.windows import Windows
from acoustic_plda.levels import BranchVectors, Frames, Level, Scorable, join_batches
from acoustic_plda.models.engine import SERIAL, Engine, lending
from acoustic_plda.system.branches import TELEPHONE
from acoustic_plda.system.model import Model
from acoustic_plda.system.profile import Measure

if TYPE_CHECKING:
    from acoustic_plda.features.multi_scale import MultiScaleFeatures

Output = TypeVar("Output")

# A file's many segments pass through the later steps in batches of at most so many frames and rows.
_BATCH_FRAMES = 2**16
_BATCH_ROWS = 512
# Less audio than this, or fewer frames, are done before processes would have started.
_MIN_BYTES_FOR_PROCESSES = 2**23
_MIN_FRAMES_FOR_PROCESSES = 2**16


class Embedded(NamedTuple):
    """Some segments' ``rows``, each with its status and quality; and for those that are ok, the classifier's ``batch``.

    The batch of a fusion has each branch's vectors by name. ``measures`` say how each item compares with the training
    data, and are NaN without a profile. ``files`` are any that were decoded.
    """

    rows: Manifest
    batch: Scorable
    measures: Array
    files: Sequence[Decoded] = ()

    @classmethod
    def join(cls, parts: Sequence["Embedded"]) -> "Embedded":
        rows, batch = Manifest.join([part.rows for part in parts]), join_batches(part.batch for part in parts)
        return cls(rows, batch, np.vstack([part.measures for part in parts]))


def embed(model: Model, audio: Audio, segments: Manifest, engine: Engine = SERIAL) -> Embedded:
    """Pass segments of audio through a model's whole chain. A clip is one segment, and so is a window or a turn."""
    rows, batch, files = audio.read(segments)
    n_frames = np.zeros(len(rows), np.int64)
    n_frames[rows.ok] = batch.count if isinstance(batch, Frames) else 1
    n_ok_before, n_passed = np.append(0, np.cumsum(rows.ok)), len(waveform_steps(model.steps))

    def embed_run(run: slice) -> Embedded:
        return _embed_rest(model, n_passed, Part(rows[run], batch[n_ok_before[run.start] : n_ok_before[run.stop]]))

    runs = list(pack(n_frames, _BATCH_FRAMES, _BATCH_ROWS)) or [slice(0, 0)]
    return Embedded.join(list(engine.map(embed_run, runs)))._replace(files=files)


def embed_stored(model: Model, data: Dataset) -> Embedded:
    """The same for features or vectors that the start of the model's chain has made."""
    return _embed_rest(model, len(data.steps), Part(data.rows, data.load()))


def _embed_rest(model: Model, n_passed: int, part: Part) -> Embedded:
    """From where ``part`` stands, having passed so many of the steps."""
    front_end, profile = framing_front_end(model.steps), model.profile
    if front_end and n_passed == 1:
        part = with_quality(part, front_end, needs_bandwidth=TELEPHONE in model.branches)
    n_embedding = max(profile.n_steps, n_passed) if profile else len(model.steps)
    rows, batch, _ = _apply_to_part(model.steps[n_passed:n_embedding], part)
    measures, quality = np.full((len(batch), len(Measure)), np.nan), rows.quality[rows.ok]
    if not len(batch):
        return Embedded(rows, batch, measures)
    vectors: Scorable = batch
    if model.classifier and model.fused_branches:
        vectors = BranchVectors(model.fused_branches.split(as_vectors(batch)), conditions_of(quality))
    if profile:
        measures = profile.measures(quality, vectors if n_passed <= profile.n_steps else None)
    if later := model.steps[n_embedding:]:
        vectors = apply_steps(later, batch)
    return Embedded(rows, vectors, measures)


def with_quality(part: Part, front_end: FrontEnd, *, needs_bandwidth: bool) -> Part:
    """For MFCCs: with the measures that the front end takes, or just the bandwidth. Clipping needed the waveform."""
    quality, ok = part.rows.quality.copy(), part.rows.ok
    if not (front_end.measured or needs_bandwidth) or not np.isnan(quality["bandwidth_hz"][ok]).any():
        return part
    measured = measure_quality(front_end.bands, cast(Frames, part.batch), quality["clipped"][ok])
    if front_end.measured:
        quality[ok] = measured
    else:
        quality["bandwidth_hz"][ok] = measured["bandwidth_hz"]
    return part._replace(rows=replace(part.rows, quality=quality))


def _apply_to_part(steps: Chain, part: Part) -> Part:
    """A row that a step cannot use fails, and the others go on."""
    rows, batch, _ = part
    while len(batch):
        try:
            return Part(rows, apply_steps(steps, batch))
        except SomeFailed as error:
            failed = list(error.reasons)
            rows = rows.failing(np.flatnonzero(rows.ok)[failed], list(error.reasons.values()))
            batch = batch[np.delete(np.arange(len(batch)), failed)]
    return Part(rows, batch)


@dataclass(frozen=True)
class Options:
    """``strict`` stops at the first bad input. With ``in_this_process``, no result has to be pickled.

    The others act on audio. ``augmentation`` adds copies of the labelled rows, ``windows`` turns each row into a
    series of rows, and ``only`` is a mask of the rows to do. If ``measured`` is given, each file is measured as it
    is decoded, and its measurements are put there under its path and channel.
    """

    strict: bool = False
    augmentation: Augmentation | None = None
    windows: Windows | None = None
    only: Array | None = None
    in_this_process: bool = False
    measured: dict[tuple[str, int], Measurements] | None = None


def engine_for(dataset: Dataset, steps: Chain, engine: Engine) -> Engine:
    """Audio and frames pass through many small operations. An encoder has threads that a fork would not survive."""
    engine = dataset.suitable_engine(engine)
    if dataset.is_audio:
        last = waveform_steps(steps)[-1]
        n_bytes_so_far = itertools.accumulate(signature(path).size for path in dict.fromkeys(dataset.rows.path))
        is_much = any(n_bytes >= _MIN_BYTES_FOR_PROCESSES for n_bytes in n_bytes_so_far)
        return engine.in_processes if is_much and isinstance(last, FrontEnd) and not last.keeps_samples else engine
    is_much = dataset.level is Level.FRAMES and dataset.n_items >= _MIN_FRAMES_FOR_PROCESSES
    return engine.in_processes if is_much else engine


def embed_dataset(
    model: Model,
    dataset: Dataset,
    finish: Callable[[Embedded], Output],
    engine: Engine,
    options: Options,
    *,
    label: str,
    max_rows: int = 1024,
) -> Outcome[Iterator[tuple[Manifest, Output]]]:
    """``embed`` for data that the model's chain continues, in parts. For each in order: its rows, and ``finish`` of it.

    ``finish`` runs on the worker. ``label`` names the task in a progress display.
    """
    if options.windows:
        if not dataset.is_audio or not (front_end := framing_front_end(model.steps)):
            raise UsageError(
                f"--window needs audio, and a model that takes frames; {dataset.source} is {dataset.level}"
            )
        options.windows.check(front_end)
    if options.only is None:  # or the caller has done this, to make its mask
        dataset = with_a_row_for_each_channel(dataset, model.steps)
    audio = AudioFiles(model.steps, options.augmentation, options.windows, measures=options.measured is not None)
    tasks = audio_parts(dataset, options.only) if dataset.is_audio else dataset.parts(max_rows)
    for_tasks = engine.local if options.in_this_process else engine_for(dataset, model.steps, engine)
    # One long recording is one task, so the cores share its windows or segments instead.
    is_one_file = len(tasks) == 1 and not engine.is_remote and model.steps[-1].gives is Level.VECTORS
    for_batches = for_tasks if is_one_file else SERIAL
    # If it is scored whole, they share its blocks.
    is_one_row = is_one_file and len(tasks[0]) == 1 and not (options.windows or options.augmentation)
    for_blocks = engine if is_one_row else SERIAL  # chosen here, since a cluster cannot be sent to its own workers
    warnings: list[str] = []

    def work(task: Dataset) -> tuple[Manifest, Output, Sequence[Decoded]]:
        with lending(for_blocks):
            embedded = embed(model, audio, task.rows, for_batches) if task.is_audio else embed_stored(model, task)
        return embedded.rows, finish(embedded), embedded.files

    def results() -> Iterator[tuple[Manifest, Output]]:
        files: list[Decoded] = []
        for rows, output, own_files in for_tasks.map(work, tasks, label):
            if options.strict:
                stop_at_failure(rows)
            files += own_files
            for file in own_files:
                if options.measured is not None and file.measurements:
                    options.measured[file.path, file.channel] = file.measurements
            yield rows, output
        if dataset.is_audio:
            warnings.extend(file_warnings(files, audio_format_of(model.steps).sample_rate))

    return Outcome(results(), warnings)


def strict_error(name: str, status: str) -> ApldaError:
    return ApldaError(f"{name}: {status}; mend or remove it, or leave out --strict")


def stop_at_failure(rows: Manifest) -> None:
    if len(failed := rows[rows.failed]):
        raise strict_error(failed.id[0], failed.status[0])


class Steps(NamedTuple):
    """A chunk's (steps, values) ``vectors``, their (steps + 1,) ``bounds`` in time, and it ``whole`` as a segment."""

    vectors: Array
    bounds: Array
    whole: Embedded


def embed_steps(model: Model, frames: ChunkFrames) -> Steps:
    """Embed every step of a chunk, for a chain that ends in multi-scale features."""
    chunk = frames.chunk.whole
    whole = embed(model, frames, Manifest.of([""], start=chunk.start, end=chunk.end))
    if not len(whole.batch):
        return Steps(np.empty((0, 0), np.float32), np.array([chunk.start]), whole)
    (vectors,) = cast(Frames, whole.batch)
    first = frames.times[0] - frames.front_end.shift / frames.front_end.sample_rate / 2
    bounds = first + np.arange(len(vectors) + 1) * cast("MultiScaleFeatures", model.steps[-1]).step_seconds
    bounds[0], bounds[-1] = chunk.start, chunk.end
    return Steps(vectors[:], bounds, whole)
