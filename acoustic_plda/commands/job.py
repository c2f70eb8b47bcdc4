"""What the commands share: the workers, the guard on an output, and the summary."""

import logging
import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from acoustic_plda import __version__
from acoustic_plda.commands.outputs import check_replaceable, locked
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.inputs import Reading
from acoustic_plda.engines.workers import Workers
from acoustic_plda.engines.workspace import Workspace
from acoustic_plda.errors import ApldaError, UsageError, some
from acoustic_plda.store.atomic import beside
from acoustic_plda.store.container import digest, is_artifact
from acoustic_plda.system.artifacts import open_data
from acoustic_plda.system.embed import Options, strict_error
from acoustic_plda.system.model import Model
from acoustic_plda.system.storage import stored_types

log = logging.getLogger(__name__)

MAX_NAMED = 20


@dataclass
class Summary:
    """What a command did: ``lines`` for a person, and ``facts`` for --json.

    Of the ``inputs``, so many have ``failed`` and were left out. ``failures`` names the first few of those.
    """

    inputs: int = 0
    failed: int = 0
    failures: list[dict[str, str]] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)

    def count(self, *manifests: Manifest) -> None:
        for rows in manifests:
            self.inputs += int(rows.originals.sum())
            for row in np.flatnonzero(rows.originals & rows.failed):
                self.fail(rows.id[row], rows.status[row])

    def name_label_sources(self, sources: Collection[str]) -> None:
        if sources:
            self.facts["classes_from"] = sorted(sources)
            self.lines.append(f"the classes are those of {some(sorted(sources))}")

    def fail(self, name: str, status: str) -> None:
        self.failed += 1
        if len(self.failures) < MAX_NAMED:
            self.failures.append({"id": name, "status": status})
            log.warning("%s: %s", name, status)


@dataclass(frozen=True)
class Job:
    """A command's workers, and the options that all commands have.

    ``label_sources`` gathers those of its DATA, and ``folders`` the full paths of the folders among that.
    """

    workers: Workers
    options: Options = field(default_factory=Options)
    force: bool = False
    incremental: bool = False
    retry_failed: bool = False
    print_new: bool = False
    audio_track: int | None = None
    label_sources: set[str] = field(default_factory=set)
    folders: set[str] = field(default_factory=set)

    @contextmanager
    def claim(
        self,
        output: Path | None,
        inputs: Iterable[str | Path | None],
        is_ours: Callable[[Path], bool] = is_artifact,
        *,
        writes_ledger: bool = False,
    ) -> Iterator[None]:
        """Hold an output, unless it is stdout, having checked that it may be replaced.

        It may if it is none of the command's ``inputs``, and ``is_ours`` knows what it holds. Its ledger goes with
        it, unless the run is incremental or ``writes_ledger`` anew.
        """
        if output is None:
            yield
            return
        from acoustic_plda.ledger.storage import is_incremental, remove_ledger  # a run to stdout does without

        check_replaceable(output, filter(None, inputs), is_ours, self.force)
        output.parent.mkdir(parents=True, exist_ok=True)
        with locked(output):
            if not (self.incremental or self.force) and is_incremental(output):
                raise ApldaError(
                    f"{output} holds the history of incremental runs; "
                    "pass --incremental to add to it, or --force to replace it"
                )
            yield
            if not (self.incremental or writes_ledger):
                remove_ledger(output)

    def claim_page(self, page: Path | None, inputs: Iterable[str | Path | None]) -> AbstractContextManager[None]:
        """Hold an output that is to be an HTML page."""
        from acoustic_plda.pages.report import is_report

        if page and page.suffix.lower() not in ("", ".html", ".htm"):
            raise UsageError(f"{page} would hold HTML; call it {page.with_suffix('.html')}, and print it for a PDF")
        return self.claim(page, inputs, is_report)

    def continues(self, output: Path | None) -> bool:
        """Tell whether this run adds to an output that earlier runs have begun, so that its inbox may be empty."""
        if output is None or not self.incremental:
            return False
        from acoustic_plda.ledger.storage import has_ledger

        return has_ledger(output)

    @contextmanager
    def workspace(self, output: Path, data: Dataset) -> Iterator[Workspace]:
        """Open a workspace beside the output. It outlives only an interrupted run, and only until the data differs."""
        root = beside(output, "work")
        folder = root / digest(__version__, data.fingerprint)
        for other in root.iterdir() if root.is_dir() else ():
            if other != folder:
                shutil.rmtree(other, ignore_errors=True)
        try:
            yield Workspace(folder, self.workers, stored_types())
        except ApldaError:  # the same command would only fail again
            shutil.rmtree(root, ignore_errors=True)
            raise
        shutil.rmtree(root, ignore_errors=True)

    def open_data(
        self,
        arguments: Sequence[str],
        *,
        labels: str = "auto",
        model: Model | None = None,
        class_names: Collection[str] | None = None,
        needs_labels: bool = False,
        keeps_empty: bool = False,
        is_multi_label: bool = False,
        allows_empty_folders: bool = False,
    ) -> Dataset:
        """Open DATA, as a ``model`` takes it if there is one. The other arguments are those of Reading."""
        dimension_names = model.dimension_names if model else ()
        reading = Reading(
            labels=labels,
            class_names=class_names,
            dimension_names=dimension_names,
            strict=self.options.strict,
            needs_labels=needs_labels,
            keeps_empty=keeps_empty,
            track=self.audio_track,
            known_spellings=model.classes if model else (),
            is_multi_label=is_multi_label or bool(model and model.is_multi_label),
            allows_empty_folders=allows_empty_folders,
        )
        data = open_data(arguments, reading)
        self.label_sources.update(data.label_sources)
        if self.incremental:
            self.folders.update(os.path.abspath(argument) for argument in arguments if os.path.isdir(argument))
        return data

    def stop_if_strict(self, summary: Summary) -> None:
        """Raise an error for the summary's first failure, if the run is under --strict."""
        if self.options.strict and summary.failures:
            raise strict_error(summary.failures[0]["id"], summary.failures[0]["status"])


def unreadable_error(n_inputs: int) -> ApldaError:
    which = "the input cannot" if n_inputs == 1 else f"none of the {n_inputs} inputs can"
    return ApldaError(f"{which} be read; check the paths, and that their disk is mounted")
