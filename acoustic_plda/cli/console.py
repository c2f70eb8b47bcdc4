"""Logs and progress, on stderr."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from acoustic_plda.errors import URGENT

log = logging.getLogger("acoustic_plda")

_BAR_AFTER = 0.5  # seconds
_LINE_EVERY = 15  # seconds


def harmless(text: str) -> str:
    """File names and labels must not steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


class _Console(logging.Handler):
    """Holds messages back under --quiet, until the run turns out not to be a success. Urgent ones are not held."""

    def __init__(self, quiet: bool) -> None:
        super().__init__()
        self.quiet = quiet
        self.held: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        notable = record.levelno >= logging.WARNING
        text = harmless(record.getMessage())
        line = f"{record.levelname.lower()}: {text}" if notable else text
        if not self.quiet or getattr(record, "urgent", False):
            print(line, file=sys.stderr)
        elif notable:
            self.held.append(line)

    def release_held(self) -> None:
        for line in self.held:
            print(line, file=sys.stderr)


class _Warnings(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno == logging.WARNING:
            self.messages.append(record.getMessage())


@contextmanager
def logging_to(quiet: bool) -> Iterator[tuple[_Console, list[str]]]:
    """The console, and the list to which warnings are added."""
    console, warnings = _Console(quiet), _Warnings()
    console.setLevel(logging.INFO)
    log.setLevel(logging.DEBUG)
    log.handlers = [console, warnings]
    try:
        yield console, warnings.messages
    finally:
        for handler in log.handlers:
            handler.close()
        log.handlers = []


class _LogFile(logging.FileHandler):
    """A log that cannot be written, as on a full disk, costs one warning, and the run goes on without it."""

    def handleError(self, record: logging.LogRecord) -> None:
        error = sys.exception()
        log.removeHandler(self)
        with suppress(OSError):
            self.close()
        reason = error.strerror if isinstance(error, OSError) else error
        message = (
            f"the log {self.baseFilename} cannot be written ({reason}); free some space, or give another --log-file"
        )
        log.warning("%s", message, extra=URGENT)


def add_log_file(path: Path) -> None:
    handler = _LogFile(path, encoding="utf-8", errors="backslashreplace")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S%z"))
    log.addHandler(handler)


class Tracker:
    """Shows the outermost task that takes a while: as a bar on a terminal, and otherwise as a line now and then."""

    def __init__(self, bars: bool) -> None:
        self._bars, self._busy = bars, False

    def __call__(self, items: Iterable[Any], total: int, label: str) -> Iterator[Any]:
        if self._busy:
            yield from items
            return
        self._busy, bar, shown = True, None, time.monotonic()
        try:
            for done, item in enumerate(items):
                waited = time.monotonic() - shown
                if bar:
                    bar.update(bar.task_ids[0], completed=done)
                elif self._bars and waited > _BAR_AFTER:
                    bar = _start_bar(label, done, total)
                elif waited > _LINE_EVERY:
                    log.info("%s: %d of %d", label, done, total)
                    shown = time.monotonic()
                yield item
        finally:
            self._busy = False
            if bar:
                bar.stop()


def _start_bar(label: str, done: int, total: int) -> Any:
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    bar.add_task(label, completed=done, total=total)
    bar.start()
    return bar
