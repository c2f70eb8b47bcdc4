"""The workspace: a folder where finished stages and EM iterations wait, so that a rerun resumes."""

import logging
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from acoustic_plda import __version__
from acoustic_plda.arrays import Array, Matrix
from acoustic_plda.errors import ApldaError
from acoustic_plda.models.engine import Engine, Item, Result, State
from acoustic_plda.pipeline.artifacts import load_dataset, record_of, save_record
from acoustic_plda.pipeline.dataset import Dataset
from acoustic_plda.pipeline.workers import Workers
from acoustic_plda.store.container import Writer, digest, read_container
from acoustic_plda.store.outputs import beside, replacing

log = logging.getLogger(__name__)
Value = TypeVar("Value")

# An iteration quicker than this is cheaper to repeat than to save.
CHECKPOINT_SECONDS = 0.25


class Workspace:
    """Entries are named by a fingerprint of their inputs and settings, and checked when read, so need no sync.

    ``seconds`` holds what each entry that was used had cost to make.
    """

    def __init__(self, folder: Path, workers: Workers) -> None:
        self.folder, self.workers = folder, workers
        self.seconds: dict[Path, float] = {}
        folder.mkdir(parents=True, exist_ok=True)

    def _path(self, stage: str, key: Any) -> Path:
        return self.folder / f"{stage}-{digest(__version__, key)}"

    def trained(self, stage: str, key: Any, train: Callable[[Engine], Value]) -> Value:
        """What ``train`` gives, unless an earlier run has left it."""
        path = self._path(stage, key)
        with suppress(ApldaError):
            value, self.seconds[path] = record_of(path, read_container(path))
            log.info("%s: done earlier", stage)
            return value
        started, before = time.perf_counter(), sum(self.seconds.values())
        scratch = path.with_suffix(".unfinished")
        value = train(_Resumable(self.workers, scratch))
        self.seconds[path] = time.perf_counter() - started - (sum(self.seconds.values()) - before)
        save_record(path, "checkpoint", (value, self.seconds[path]), sync=False)
        shutil.rmtree(scratch, ignore_errors=True)
        log.info("%s: trained in %.1f s", stage, self.seconds[path])
        return value

    def extracted(self, stage: str, key: Any, write: Callable[[Path], None]) -> Dataset:
        """The dataset that ``write`` saves, unless an earlier run has left it."""
        path = self._path(stage, key)
        timing = path.with_suffix(".seconds")
        with suppress(ApldaError, OSError, ValueError):
            dataset, self.seconds[path] = load_dataset(path), float(timing.read_text())
            log.info("%s: done earlier", stage)
            return dataset
        started = time.perf_counter()
        write(path)
        dataset = load_dataset(path)
        self.seconds[path] = time.perf_counter() - started
        timing.write_text(str(self.seconds[path]))
        log.info("%s: %d rows extracted in %.1f s", stage, len(dataset.rows), self.seconds[path])
        return dataset


@contextmanager
def workspace_for(output: Path, key: Any, workers: Workers) -> Iterator[Workspace]:
    """A workspace beside an output. It outlives only a run that was interrupted, and only until another differs."""
    root = beside(output, "work")
    folder = root / digest(__version__, key)
    for other in root.iterdir() if root.is_dir() else ():
        if other != folder:
            shutil.rmtree(other, ignore_errors=True)
    try:
        yield Workspace(folder, workers)
    except ApldaError:
        shutil.rmtree(root, ignore_errors=True)
        raise
    shutil.rmtree(root, ignore_errors=True)


class _Resumable(Engine):
    """The workers, with one stage's iterations and bulky rows kept in a folder."""

    def __init__(self, workers: Workers, folder: Path) -> None:
        self._workers, self._folder = workers, folder
        self._loops = self._kept = 0

    @property
    def local(self) -> Engine:
        return self if self._workers.local is self._workers else self._workers.local

    def for_matrices(self, size: int) -> AbstractContextManager[Any]:
        return self._workers.for_matrices(size)

    def map(self, work: Callable[[Item], Result], items: Sequence[Item], label: str = "") -> Iterator[Result]:
        return self._workers.map(work, items, label)

    def iterate(self, label: str, state: State, step: Callable[[State, int], State], count: int) -> State:
        self._loops += 1  # a stage runs its loops in the same order every time
        path, done = self._folder / f"loop{self._loops}", 0
        with suppress(ApldaError):
            done, state = record_of(path, read_container(path))
            log.info("%s: resuming after iteration %d of %d", label, done, count)
        saved = time.perf_counter()
        for iteration in self._workers.track(range(done, count), count - done, label):
            state = step(state, iteration)
            if time.perf_counter() - saved >= CHECKPOINT_SECONDS:
                self._folder.mkdir(exist_ok=True)
                save_record(path, "checkpoint", (iteration + 1, tuple(state)), sync=False)
                saved = time.perf_counter()
        return state

    def keep(self, name: str, parts: Iterable[Array]) -> Matrix:
        self._folder.mkdir(exist_ok=True)
        for earlier in self._folder.glob(f"{name}-*"):
            earlier.unlink()
        self._kept += 1  # a new name each time, since a network file system may serve an old file's pages
        path = self._folder / f"{name}-{self._kept}"
        with replacing(path, sync=False) as file:
            writer = Writer(file)
            writer.add("data", parts)
            writer.finish("checkpoint", None, {})
        return read_container(path).arrays["data"]
