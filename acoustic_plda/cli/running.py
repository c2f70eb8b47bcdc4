"""What surrounds every command: the shared options, errors, the summary and the exit code."""

import errno
import functools
import inspect
import json
import sys
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from acoustic_plda.cli.console import Tracker, add_log_file, harmless, log, logging_to
from acoustic_plda.cli.options import Job, Summary
from acoustic_plda.cli.stopping import Stopped, stoppable
from acoustic_plda.errors import ApldaError, UsageError, discard_stdout

PARTIAL = 3  # the exit code of a run that left some inputs out


class _Command(typer.core.TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuse a second value for an option that takes one, where the last would silently win."""
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            if count > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                ctx.fail(f"{option.opts[0]} is given {count} times, and takes one value; leave out all but one")
        return super().parse_args(ctx, args)


@dataclass(frozen=True)
class Shared:
    """The options that commands share. A command that is not offered one gets its default."""

    incremental: Annotated[bool, typer.Option("--incremental", help="Do only new and changed files.")] = False
    retry_failed: Annotated[bool, typer.Option("--retry-failed", help="And those that failed before.")] = False
    print_new: Annotated[bool, typer.Option("--print-new", help="Also print the rows that this run adds.")] = False
    jobs: Annotated[int | None, typer.Option("--jobs", "-j", min=1, help="Cores to use; all by default.")] = None
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Work on this Dask scheduler's cluster.")] = (
        None
    )
    audio_track: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Which audio track of a video to hear; else the first.")
    ] = None
    strict: Annotated[bool, typer.Option("--strict", help="Stop at the first bad input.")] = False
    force: Annotated[bool, typer.Option("--force", help="Replace the output, whatever it holds.")] = False
    as_json: Annotated[bool, typer.Option("--json", help="Print a summary as JSON.")] = False
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Print nothing on success.")] = False
    log_file: Annotated[Path | None, typer.Option(help="Append a log with timestamps to this file.")] = None


_FOR_ALL = ("as_json", "quiet", "log_file")
_FOR_JOBS = ("jobs", "scheduler", "strict", "force")
_FOR_INCREMENTAL = ("incremental", "retry_failed")


def command(
    app: typer.Typer,
    name: str,
    *,
    required: Collection[str] = (),
    without: Collection[str] = (),
    incremental: bool = False,
    prints_rows: bool = False,
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Register a function that returns a summary. If its first parameter is ``job``, it gets workers.

    Where one function serves several commands, each makes some parameters ``required``, and does ``without`` some.
    """

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        own = {key: value for key, value in inspect.signature(function).parameters.items() if key not in without}
        own |= {key: own[key].replace(default=inspect.Parameter.empty) for key in required}
        takes_job = own.pop("job", None) is not None
        offered = (
            *(["audio_track"] if "data" in own and name != "run" else ()),
            *(_FOR_INCREMENTAL if incremental else ()),
            *(["print_new"] if prints_rows else ()),
            *(_FOR_JOBS if takes_job else ()),
            *_FOR_ALL,
        )

        @functools.wraps(function)
        def wrapper(**arguments: Any) -> None:
            shared = Shared(**{key: arguments.pop(key) for key in offered})

            def call() -> Summary:
                if not takes_job:
                    return function(**arguments)
                with _job(shared) as job:
                    summary = function(job, **arguments)
                summary.name_label_sources(job.label_sources)
                return summary

            table_on_stdout = name == "listen" or shared.print_new or arguments.get("output", "") is None
            raise typer.Exit(_run(call, shared, table_on_stdout))

        # Typer reads a command's options from its signature.
        of_shared = inspect.signature(Shared).parameters
        parameters = [*own.values(), *(of_shared[key] for key in offered)]
        parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return app.command(name, cls=_Command)(wrapper)

    return register


@contextmanager
def _job(shared: Shared) -> Iterator[Job]:
    from acoustic_plda.commands.job import Job
    from acoustic_plda.engines.cluster import Cluster
    from acoustic_plda.engines.forks import Forking
    from acoustic_plda.system.embed import Options

    if shared.retry_failed and not shared.incremental:
        raise UsageError("--retry-failed is for incremental runs; give --incremental too")
    if shared.print_new and not shared.incremental:
        raise UsageError("--print-new is for incremental runs; give --incremental too, or leave out -o")
    tracker = Tracker(bars=sys.stderr.isatty() and not shared.quiet)
    engine = Cluster(shared.scheduler, shared.jobs, tracker) if shared.scheduler else Forking(shared.jobs, tracker)
    with engine as workers:
        yield Job(
            workers,
            Options(strict=shared.strict),
            force=shared.force,
            incremental=shared.incremental,
            retry_failed=shared.retry_failed,
            print_new=shared.print_new,
            audio_track=shared.audio_track,
        )


def _explain(error: BaseException) -> tuple[int, str]:
    """The exit code and the message."""
    if isinstance(error, ApldaError):
        return error.exit_code, str(error)
    if isinstance(error, Stopped):
        return error.exit_code, "stopped; earlier outputs are intact, and work that was saved is not done again"
    if isinstance(error, ChildProcessError):
        return 1, f"{error}; earlier outputs are intact, and the same command resumes"
    if isinstance(error, ConnectionError):
        return 1, f"{error}; once it is back, the same command resumes"
    if isinstance(error, OSError):
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "free some space, and the same command resumes" if full else "check the path and its permissions"
        return 1, f"{error.filename or 'input or output'}: {error.strerror or error}; {remedy}"
    return 1, f"out of memory ({error}); use smaller settings or fewer --jobs"


def _run(call: Callable[[], Summary], shared: Shared, table_on_stdout: bool) -> int:
    """Returns the exit code."""
    started = time.perf_counter()
    stream = sys.stderr if table_on_stdout else sys.stdout
    with logging_to(shared.quiet) as (console, warnings):

        def finish(code: int, facts: dict[str, Any]) -> int:
            log.debug("exit code %d", code)
            if code:
                console.release_held()
            if shared.as_json:
                seconds = round(time.perf_counter() - started, 3)
                print(json.dumps(facts | {"warnings": warnings, "seconds": seconds, "exit_code": code}), file=stream)
            return code

        def fail(error: BaseException) -> int:
            code, message = _explain(error)
            log.error("%s", message)
            return finish(code, {"error": message})

        try:
            if shared.log_file:
                add_log_file(shared.log_file)
            with stoppable(report=fail):
                summary = call()
            facts = dict(summary.facts)
            if summary.inputs or shared.incremental:
                facts |= {"inputs": summary.inputs, "failed": summary.failed, "failures": summary.failures}
            if summary.failed:
                log.warning("%d of %d inputs were left out", summary.failed, summary.inputs)
            for line in summary.lines:
                log.debug("%s", line)
                if not shared.quiet and not shared.as_json:
                    print(harmless(line), file=stream)
        except BrokenPipeError:  # as under `| head`
            discard_stdout()
            return 1
        except (ApldaError, OSError, MemoryError, Stopped) as error:
            return fail(error)
        return finish(PARTIAL if summary.failed else 0, facts)
