"""Run work in forked copies of this process, where threads would mostly wait for the interpreter lock.

A fork starts in milliseconds, and already has the model, the data and the imports. Only results are pickled.
Forking is safe for a program that knows all its threads, so the command line does it and the Python API does not.
"""

import ctypes
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from typing import Any

from acoustic_plda.models.engine import Engine, Item, Result
from acoustic_plda.pipeline.engines.workers import Workers, in_order

_PR_SET_PDEATHSIG = 1
_work_on_item: Callable[[int], Any]  # set in each child


def _start_child(parent: int, work_on_item: Callable[[int], Any]) -> None:
    global _work_on_item
    _work_on_item = work_on_item
    # The parent handles signals and the terminal. Its children end with it, even if it is killed.
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    sys.stdout = sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)


def _run_in_child(index: int) -> Any:
    return _work_on_item(index)


@contextmanager
def _while_forking() -> Iterator[None]:
    """Signals wait, since their handlers would raise in a child that is not yet set up."""
    arrived: list[int] = []
    handlers = {
        number: signal.signal(number, lambda number, _: arrived.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        # Python warns of other threads. Ours are idle, or draw the progress bar, which no child touches.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if arrived:
            signal.raise_signal(arrived[0])


class _Forks(Engine):
    """Each ``map`` has its own children, as many as the ``workers`` have threads."""

    def __init__(self, workers: Workers) -> None:
        self._workers = workers

    @property
    def is_remote(self) -> bool:
        return True

    def map(self, work: Callable[[Item], Result], items: Sequence[Item], label: str = "") -> Iterator[Result]:
        if len(items) <= 1:
            return self._workers.map(work, items, label)
        return iter(self._workers.track(self._results(work, items), len(items), label))

    def _results(self, work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        from concurrent.futures import ProcessPoolExecutor
        from multiprocessing import get_context

        n_children = min(self._workers.jobs, len(items))
        pool = ProcessPoolExecutor(
            n_children, get_context("fork"), _start_child, initargs=(os.getpid(), lambda index: work(items[index]))
        )

        is_done = False
        try:
            with _while_forking():
                pool.submit(int)  # the first task starts all the children
            yield from in_order(lambda index: pool.submit(_run_in_child, index), range(len(items)), 2 * n_children)
            is_done = True
        except BrokenExecutor:
            raise MemoryError("a worker process was killed") from None
        finally:
            pool.shutdown(wait=is_done, cancel_futures=True)


class Forking(Workers):
    """Workers that give the work of ``in_processes`` to forks, on Linux."""

    @property
    def in_processes(self) -> Engine:
        can_fork = sys.platform == "linux" and threading.current_thread() is threading.main_thread()
        return _Forks(self) if can_fork and self.jobs > 1 else self
