"""Run work on a Dask cluster whose workers see the same files under the same paths."""

import logging
import pickle
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import cache
from typing import Any, Self

from threadpoolctl import threadpool_limits

from acoustic_plda import __version__
from acoustic_plda.engines.workers import Track, Workers, in_order
from acoustic_plda.errors import ApldaError
from acoustic_plda.models.engine import Engine, Item, Result

CONNECT_SECONDS = 3
WORKER_SECONDS = 60
POLL_SECONDS = 5


@cache
def _one_blas_thread() -> None:
    threadpool_limits(1)


def _call(work: Callable[[Any], Any], item: bytes) -> Any:
    _one_blas_thread()
    return work(pickle.loads(item))  # here, so that a file that the worker cannot see is an ordinary error


class Cluster(Workers):
    """``map`` runs on the cluster, and ``local`` on this machine's cores."""

    own_process = True

    def __init__(self, address: str, jobs: int | None = None, track: Track | None = None) -> None:
        try:
            import distributed
        except ImportError:
            raise ApldaError(
                "--scheduler needs Dask; install aplda with its extra, as 'acoustic-plda[cluster]'"
            ) from None
        super().__init__(jobs, track)
        self._address, self._local = address, Workers(jobs, track)
        for name in ("distributed", "distributed.client", "tornado", "asyncio"):
            logging.getLogger(name).setLevel(logging.CRITICAL)  # what matters becomes our own error
        warnings.filterwarnings("ignore", module="distributed")
        try:
            self._client: Any = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, TimeoutError) as error:
            raise ApldaError(
                f"no scheduler answers at {address} ({error}); start 'dask scheduler', and give its tcp://HOST:PORT"
            ) from None

    def __enter__(self) -> Self:
        self._local.__enter__()
        return super().__enter__()

    def __exit__(self, failure: object, *details: object) -> None:
        with suppress(OSError, TimeoutError):
            self._client.close(timeout=CONNECT_SECONDS)
        super().__exit__(failure, *details)
        self._local.__exit__(failure, *details)

    @property
    def is_remote(self) -> bool:
        return True

    @property
    def local(self) -> Engine:
        return self._local

    def _lost(self, cause: BaseException) -> ConnectionError:
        """No ApldaError, since the work so far is worth keeping for the next run."""
        return ConnectionError(f"the cluster at {self._address} lost a task or its scheduler ({type(cause).__name__})")

    def _ask(self, request: Callable[[], Result]) -> Result:
        """Dask raises many kinds of error for a scheduler that has gone."""
        try:
            return request()
        except Exception as error:
            raise self._lost(error) from None

    def _count_threads(self) -> int:
        return sum(self._ask(self._client.nthreads).values())

    def _submit(self, function: Callable[..., Any], *arguments: object) -> Any:
        return self._ask(lambda: self._client.submit(function, *arguments, pure=False))

    def _wait_for_workers(self) -> int:
        """Wait until there is a worker, and return the number of threads that all of them have."""
        deadline = time.monotonic() + WORKER_SECONDS
        while not (threads := self._count_threads()):
            if time.monotonic() > deadline:
                raise ApldaError(
                    f"{self._address} has had no worker for {WORKER_SECONDS} s; start 'dask worker {self._address}'"
                )
            time.sleep(0.2)
        return threads

    def _result(self, future: Any) -> Any:
        while not future.done():
            with suppress(TimeoutError):  # of the waiting; one that the task itself raises comes from result()
                future.exception(timeout=POLL_SECONDS)
                break
            self._wait_for_workers()
        return future.result()

    def map(self, work: Callable[[Item], Result], items: Sequence[Item], label: str = "") -> Iterator[Result]:
        import cloudpickle
        from distributed import KilledWorker
        from distributed.comm import CommClosedError

        version, payload = __version__, cloudpickle.dumps(work)

        def unpack(payload: bytes) -> Any:
            from acoustic_plda import __version__ as theirs

            if theirs != version:
                raise ImportError(f"it has aplda {theirs}")
            return pickle.loads(payload)

        try:
            # The model is sent once, as a task, so that the scheduler can make it again if its worker dies.
            shared = self._submit(unpack, payload)

            def submit(item: Item) -> Any:
                return self._submit(_call, shared, cloudpickle.dumps(item))

            threads = self._wait_for_workers()
            self._result(self._submit(bool, shared))
            yield from self.track(in_order(submit, items, 3 * threads, self._result), len(items), label)
        except ImportError as error:
            raise ApldaError(
                f"a worker cannot run aplda {version} ({error}); install the same version on each"
            ) from None
        except FileNotFoundError as error:
            raise ApldaError(
                f"a worker cannot see {error.filename}; keep DATA and the output on a shared file system"
            ) from None
        except (KilledWorker, CancelledError, CommClosedError) as error:
            raise self._lost(error) from None
