"""Run work on this machine's cores.

Workers are threads: NumPy and the decoders release the interpreter lock, threads start at no cost, and none can
outlive a killed run.
"""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any, Self

from threadpoolctl import ThreadpoolController

from acoustic_plda.models.engine import Engine, Item, Result

_LARGE_MATRIX = 768

# Passes the items through, showing how far they have come under a label.
Track = Callable[[Iterable[Any], int, str], Iterable[Any]]


def usable_cpus() -> int:
    """The CPUs that this process may use, by its affinity and its container's quota."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        cpus = min(cpus, math.ceil(int(quota) / int(period)))
    return cpus


def in_order(
    submit: Callable[[Item], Future[Result]],
    items: Sequence[Item],
    ahead: int,
    wait: Callable[[Future[Result]], Result] = Future.result,
) -> Iterator[Result]:
    """Results in order, with a bounded number of them waiting in memory."""
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(submit(item))
            if len(pending) > ahead:
                yield wait(pending.popleft())
        while pending:
            yield wait(pending.popleft())
    finally:
        for future in pending:
            future.cancel()


class Workers(Engine):
    """Use as a context. BLAS has one thread, except for serial work on large matrices."""

    def __init__(self, jobs: int | None = None, track: Track | None = None) -> None:
        self.jobs = min(jobs or usable_cpus(), usable_cpus())
        self._track = track
        self._pool = ThreadPoolExecutor(self.jobs)
        self._blas = ThreadpoolController()

    def __enter__(self) -> Self:
        self._limit = self._blas.limit(limits=1)
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._pool.shutdown(wait=failure is None, cancel_futures=True)
        if failure is None:
            self._limit.restore_original_limits()

    def for_matrices(self, size: int) -> AbstractContextManager[Any]:
        # On smaller ones BLAS threads gain little, and on a busy machine they spend their time waiting.
        return self._blas.limit(limits=self.jobs if size >= _LARGE_MATRIX else 1)

    def track(self, items: Iterable[Item], total: int, label: str) -> Iterable[Item]:
        return self._track(items, total, label) if self._track and label else items

    def map(self, work: Callable[[Item], Result], items: Sequence[Item], label: str = "") -> Iterator[Result]:
        if self.jobs == 1 or len(items) == 1:
            yield from self.track(map(work, items), len(items), label)
            return
        with self._blas.limit(limits=1):
            results = in_order(lambda item: self._pool.submit(work, item), items, 2 * self.jobs)
            yield from self.track(results, len(items), label)
