"""What surrounds every command: the shared options, errors, the summary and the exit code."""

import errno
import functools
import inspect
import json
import os
import signal
import sys
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from acoustic_plda.cli.console import Tracker, add_log_file, harmless, log, logging_to
from acoustic_plda.errors import ApldaError, UsageError

PARTIAL = 3

_SHARED: dict[str, tuple[Any, Any]] = {
    "jobs": (Annotated[int | None, typer.Option("--jobs", "-j", min=1, help="Cores to use; all by default.")], None),
    "scheduler": (
        Annotated[str | None, typer.Option(metavar="ADDRESS", help="Work on this Dask scheduler's cluster.")],
        None,
    ),
    "strict": (Annotated[bool, typer.Option("--strict", help="Stop at the first bad input.")], False),
    "force": (Annotated[bool, typer.Option("--force", help="Replace the output, whatever it holds.")], False),
    "as_json": (Annotated[bool, typer.Option("--json", help="Print a summary as JSON.")], False),
    "quiet": (Annotated[bool, typer.Option("--quiet", "-q", help="Print nothing on success.")], False),
    "log_file": (Annotated[Path | None, typer.Option(help="Append a log with timestamps to this file.")], None),
}
_FOR_JOBS = ("jobs", "scheduler", "strict", "force")
_INCREMENTAL: dict[str, tuple[Any, Any]] = {
    "incremental": (Annotated[bool, typer.Option("--incremental", help="Do only new and changed files.")], False),
    "retry_failed": (Annotated[bool, typer.Option("--retry-failed", help="And those that failed before.")], False),
}


class Stopped(BaseException):
    """SIGTERM or SIGINT arrived."""


def _stop(number: int, _: object) -> None:
    raise Stopped(number)


@contextmanager
def _stoppable() -> Iterator[None]:
    earlier = {number: signal.signal(number, _stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def command(
    app: typer.Typer,
    name: str,
    *,
    required: Collection[str] = (),
    without: Collection[str] = (),
    incremental: bool = False,
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Register a function that returns a summary. If its first parameter is ``job``, it gets workers.

    Where one function serves several commands, each makes some parameters ``required``, and does ``without`` some.
    """

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        own = {key: value for key, value in inspect.signature(function).parameters.items() if key not in without}
        own |= {key: own[key].replace(default=inspect.Parameter.empty) for key in required}
        takes_job = own.pop("job", None) is not None
        shared = {key: option for key, option in _SHARED.items() if takes_job or key not in _FOR_JOBS}
        shared = (_INCREMENTAL if incremental else {}) | shared

        @functools.wraps(function)
        def wrapper(**arguments: Any) -> None:
            options = {key: arguments.pop(key) for key in shared}
            call = functools.partial(function, **arguments)
            table_on_stdout = arguments.get("output", "") is None
            raise typer.Exit(
                _run(functools.partial(_with_job, call, options) if takes_job else call, options, table_on_stdout)
            )

        parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in own.values()] + [
            inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
            for key, (annotation, default) in shared.items()
        ]
        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return app.command(name)(wrapper)

    return register


def _with_job(call: Callable[..., Any], options: dict[str, Any]) -> Any:
    from acoustic_plda.pipeline.cluster import Cluster
    from acoustic_plda.pipeline.extraction import Options
    from acoustic_plda.pipeline.job import Job
    from acoustic_plda.pipeline.workers import Workers

    incremental, retry_failed = (options.get(key, False) for key in _INCREMENTAL)
    if retry_failed and not incremental:
        raise UsageError("--retry-failed is for incremental runs; give --incremental too")
    settings = options["jobs"], Tracker(bars=sys.stderr.isatty() and not options["quiet"])
    with Cluster(options["scheduler"], *settings) if options["scheduler"] else Workers(*settings) as workers:
        return call(Job(workers, Options(strict=options["strict"]), options["force"], incremental, retry_failed))


def _explain(error: BaseException) -> tuple[int, str]:
    if isinstance(error, ApldaError):
        return error.exit_code, str(error)
    if isinstance(error, Stopped):
        return 128 + error.args[0], "stopped; earlier outputs are intact, and the same command resumes"
    if isinstance(error, ConnectionError):
        return 1, f"{error}; once it is back, the same command resumes"
    if isinstance(error, OSError):
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "free some space, and the same command resumes" if full else "check the path and its permissions"
        return 1, f"{error.filename or 'input or output'}: {error.strerror or error}; {remedy}"
    return 1, f"out of memory ({error}); use smaller settings or fewer --jobs"


def _run(call: Callable[[], Any], options: dict[str, Any], table_on_stdout: bool) -> int:
    started = time.perf_counter()
    stream = sys.stderr if table_on_stdout else sys.stdout
    with logging_to(options["quiet"]) as (console, warnings):
        try:
            if options["log_file"]:
                add_log_file(options["log_file"])
            with _stoppable():
                summary = call()
            code, report = PARTIAL if summary.failed else 0, dict(summary.facts)
            if summary.inputs or options.get("incremental"):
                report |= {"inputs": summary.inputs, "failed": summary.failed, "failures": summary.failures}
            if summary.failed:
                log.warning("%d of %d inputs were left out", summary.failed, summary.inputs)
            for line in summary.lines:
                log.debug("%s", line)
                if not options["quiet"] and not options["as_json"]:
                    print(harmless(line), file=stream)
        except BrokenPipeError:  # as under `| head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 1
        except (ApldaError, OSError, MemoryError, Stopped) as error:
            code, message = _explain(error)
            log.error("%s", message)
            report = {"error": message}
        log.debug("exit code %d", code)
        if code:
            console.release_held()
    if options["as_json"]:
        seconds = round(time.perf_counter() - started, 3)
        print(json.dumps(report | {"warnings": warnings, "seconds": seconds, "exit_code": code}), file=stream)
    return code
