"""The workspace: a folder where finished stages and EM iterations wait, so that a rerun resumes."""

import logging
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from acoustic_plda import __version__
from acoustic_plda.arrays import Array, Matrix
from acoustic_plda.engines.workers import Workers
from acoustic_plda.errors import ApldaError
from acoustic_plda.models.engine import Engine, Item, Result, State
from acoustic_plda.store.atomic import replacing
from acoustic_plda.store.container import Writer, digest, read_container
from acoustic_plda.store.records import Types, record_of, save_record

log = logging.getLogger(__name__)
Value = TypeVar("Value")
Rows = TypeVar("Rows", bound=Sized)

# An iteration quicker than this is cheaper to repeat than to save.
CHECKPOINT_SECONDS = 0.25


class Entry(NamedTuple):
    """A result of the ``stage`` with this name, told from the stage's other results by a ``digest`` of its key."""

    stage: str
    digest: str


class Workspace:
    """Keeps each stage's result under a ``key``, which is JSON that stands for all its inputs and settings.

    Results are made of the ``types``. They are checked when they are read, and so are written without a sync.
    ``seconds`` holds what each entry that has been asked for cost to make, now or in an earlier run.
    """

    def __init__(self, folder: Path, workers: Workers, types: Types) -> None:
        self.folder, self.workers, self._types = folder, workers, types
        self.seconds: dict[Entry, float] = {}
        folder.mkdir(parents=True, exist_ok=True)

    def _locate(self, stage: str, key: object) -> tuple[Entry, Path]:
        entry = Entry(stage, digest(__version__, key))
        return entry, self.folder / f"{entry.stage}-{entry.digest}"

    def trained(self, stage: str, key: object, train: Callable[[Engine], Value]) -> Value:
        """What ``train`` gives, unless an earlier run has left it."""
        entry, path = self._locate(stage, key)
        with suppress(ApldaError):
            value, self.seconds[entry] = record_of(read_container(path), self._types)
            log.info("%s: done earlier", stage)
            return value
        started, counted_before = time.perf_counter(), sum(self.seconds.values())
        scratch = path.with_suffix(".unfinished")
        value = train(_Resumable(self.workers, scratch))
        in_inner_stages = sum(self.seconds.values()) - counted_before
        self.seconds[entry] = time.perf_counter() - started - in_inner_stages
        save_record(path, "checkpoint", (value, self.seconds[entry]), self._types, sync=False)
        shutil.rmtree(scratch, ignore_errors=True)
        log.info("%s: trained in %.1f s", stage, self.seconds[entry])
        return value

    def extracted(
        self,
        stage: str,
        key: object,
        make: Callable[[Path], Rows],
        load: Callable[[Path], Rows],
        count: Callable[[Rows], int] = len,
    ) -> Rows:
        """The rows that ``make`` saves in a file, or else ``load`` of the file that an earlier run has left."""
        entry, path = self._locate(stage, key)
        timing = path.with_suffix(".seconds")
        with suppress(ApldaError, OSError, ValueError):
            rows, self.seconds[entry] = load(path), float(timing.read_text())
            log.info("%s: done earlier", stage)
            return rows
        started = time.perf_counter()
        rows = make(path)
        self.seconds[entry] = time.perf_counter() - started
        timing.write_text(str(self.seconds[entry]))
        log.info("%s: %d rows extracted in %.1f s", stage, count(rows), self.seconds[entry])
        return rows


class _Resumable(Engine):
    """The workers, with one stage's iterations and bulky rows kept in a folder."""

    def __init__(self, workers: Workers, folder: Path) -> None:
        self._workers, self._folder = workers, folder
        self._n_loops = self._n_kept = 0

    @property
    def is_remote(self) -> bool:
        return self._workers.is_remote

    @property
    def local(self) -> Engine:
        return self._workers.local if self.is_remote else self

    def for_matrices(self, size: int) -> AbstractContextManager[Any]:
        return self._workers.for_matrices(size)

    def map(self, work: Callable[[Item], Result], items: Sequence[Item], label: str = "") -> Iterator[Result]:
        return self._workers.map(work, items, label)

    def iterate(self, label: str, state: State, step: Callable[[State, int], State], count: int) -> State:
        self._n_loops += 1  # a stage runs its loops in the same order every time
        path, done = self._folder / f"loop{self._n_loops}", 0
        with suppress(ApldaError):
            done, state = record_of(read_container(path), types={})
            log.info("%s: resuming after iteration %d of %d", label, done, count)
        saved = time.perf_counter()
        for iteration in self._workers.track(range(done, count), count - done, label):
            state = step(state, iteration)
            if time.perf_counter() - saved >= CHECKPOINT_SECONDS:
                self._folder.mkdir(exist_ok=True)
                save_record(path, "checkpoint", (iteration + 1, tuple(state)), types={}, sync=False)
                saved = time.perf_counter()
        return state

    def keep(self, name: str, parts: Iterable[Array]) -> Matrix:
        self._folder.mkdir(exist_ok=True)
        for earlier in self._folder.glob(f"{name}-*"):
            earlier.unlink()
        self._n_kept += 1  # a new name each time, since a network file system may serve an old file's pages
        path = self._folder / f"{name}-{self._n_kept}"
        with replacing(path, sync=False) as file:
            writer = Writer(file)
            writer.add("data", parts)
            writer.finish("checkpoint", None, {})
        return read_container(path).arrays["data"]
