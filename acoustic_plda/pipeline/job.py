"""What the commands share: the workers, the guard on the output, and the summary."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.errors import ApldaError
from acoustic_plda.pipeline.extraction import Options
from acoustic_plda.pipeline.workers import Workers
from acoustic_plda.store.container import is_artifact
from acoustic_plda.store.outputs import beside, check_replaceable, locked, replacing
from acoustic_plda.store.tables import has_columns

log = logging.getLogger(__name__)

MAX_NAMED = 20


@dataclass
class Summary:
    """What a command did. ``failures`` names the first few of the ``failed`` inputs that were left out."""

    inputs: int = 0
    failed: int = 0
    failures: list[dict[str, str]] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)

    def count(self, *manifests: Manifest) -> None:
        for rows in manifests:
            original = rows.copy == 0
            self.inputs += int(original.sum())
            for row in np.flatnonzero(original & rows.failed):
                self.fail(rows.id[row], rows.status[row])

    def fail(self, name: str, status: str) -> None:
        self.failed += 1
        if len(self.failures) < MAX_NAMED:
            self.failures.append({"id": name, "status": status})
            log.warning("%s: %s", name, status)


@dataclass(frozen=True)
class Job:
    workers: Workers
    options: Options = field(default_factory=Options)
    force: bool = False
    incremental: bool = False
    retry_failed: bool = False

    @contextmanager
    def claim(
        self, output: Path | None, inputs: Iterable[str | Path], ours: Callable[[Path], bool] = is_artifact
    ) -> Iterator[None]:
        """Hold an output, unless it is stdout, having checked that it may be replaced."""
        if output is None:
            yield
            return
        check_replaceable(output, inputs, ours, self.force)
        output.parent.mkdir(parents=True, exist_ok=True)
        with locked(output):
            history = beside(output, "history")
            if history.exists() and output.exists() and not (self.incremental or self.force):
                raise ApldaError(
                    f"{output} holds the history of incremental runs; "
                    "pass --incremental to add to it, or --force to replace it"
                )
            yield
            if not self.incremental:
                history.unlink(missing_ok=True)


def table_of(columns: Sequence[str]) -> Callable[[Path], bool]:
    return lambda path: has_columns(path, columns)


@contextmanager
def writing(output: Path | None) -> Iterator[BinaryIO]:
    """The output file, or stdout."""
    if output is None:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    else:
        with replacing(output) as file:
            yield file
