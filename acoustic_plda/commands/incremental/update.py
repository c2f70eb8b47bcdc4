"""One run over an output with a ledger: which recordings it must analyse, and what becomes of their results."""

import logging
import os
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.audio.decode import UNREADABLE, may_be_half_written
from acoustic_plda.audio.meter import Measurements, measure
from acoustic_plda.commands.job import Job, Summary
from acoustic_plda.corpora.manifest import OK, Manifest, group_rows
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.files import is_being_written, signature
from acoustic_plda.errors import URGENT, ApldaError, AudioError, DamagedError, UsageError, counted, some
from acoustic_plda.ledger.contents import Contents, earlier_states, follow_table
from acoustic_plda.ledger.listing import with_start
from acoustic_plda.ledger.moves import find_deleted_copies, find_displaced, find_moves, find_new_ids, may_begin_together
from acoustic_plda.ledger.notices import notices_of_run
from acoustic_plda.ledger.record import ROWS_LOST, Entry, Ledger
from acoustic_plda.ledger.storage import ledger_path, read_ledger, recover
from acoustic_plda.system.embed import strict_error

log = logging.getLogger(__name__)
Item = TypeVar("Item")

# Finished work is saved this often, or less often if saving would take over a tenth of the time.
COMMIT_SECONDS = 2.0

# The reasons for which rows are replaced.
DELETED_COPY = "the file was deleted, and its copy has another answer"
OTHER_AUDIO = "the file now holds other audio"
OTHER_MODEL = "the model or the options changed"
OTHER_LISTING = "the file is listed differently"
DONE_AGAIN = "the file was analysed again"


class Method(NamedTuple):
    """How a run analyses its recordings.

    ``maker`` is a fingerprint of the ``model`` together with the options that matter. Releases up to 0.2.0 worked
    out another for the same run, the ``former_maker``. ``classes`` are all that the model can find, if that is known.
    """

    maker: str
    model: str
    raw_rate: int | None
    former_maker: str = ""
    classes: Sequence[str] = ()


class Output(Protocol):
    """What holds the rows of a ledger's recordings."""

    def rename(self, new_ids: Mapping[str, str]) -> None:
        """Give rows their new ids, all at once. The ledger's entries already have them."""

    def drop(self, name: str, reason: str, copy: str = "") -> None:
        """Give up a recording's rows. With a ``reason``, those that its ``copy`` lacks are kept as replaced."""

    def commit(self) -> None:
        """Save the rows and the ledger."""


def require_audio(data: Dataset) -> None:
    if not data.is_audio:
        raise UsageError(f"--incremental follows audio files, and {data.source} holds {data.level}; leave it out")


def open_ledger(job: Job, output: Path | None) -> Ledger:
    """Give the ledger that an incremental run goes on with. Any other run, or a deleted output, starts a new one."""
    if output is None or not job.incremental:
        return Ledger()
    try:
        recover(output)
        ledger = read_ledger(output) or Ledger()
    except DamagedError:
        log.warning(f"the ledger of {output} is damaged, so every input is done again", extra=URGENT)
        ledger = Ledger()
    follow_table(ledger, str(ledger_path(output).parent))
    ledger.is_incremental = True
    return ledger


def with_rows_counted(entry: Entry, n_rows: int) -> Entry:
    """Mark an entry to be done again, unless the output has just the rows that were written for it."""
    if n_rows == entry.n_rows:
        return entry
    status = ROWS_LOST if n_rows < entry.n_rows and entry.status == OK else entry.status
    return entry._replace(n_rows=n_rows, maker="", status=status)


def _mount_point(folder: str) -> str:
    path = Path(folder).resolve()
    return str(next(parent for parent in (path, *path.parents) if parent.is_mount()))


class Update:
    """The steps of a run, whose data the ``listed`` entries describe.

    It calls ``follow_files`` and ``due_rows``, walks the results through ``commits`` to ``accept`` each, and ends with
    ``finish``.
    """

    def __init__(
        self, job: Job, ledger: Ledger, output: Output, method: Method, listed: Mapping[str, Entry], summary: Summary
    ) -> None:
        self._job = job
        self._ledger = ledger
        self._output = output
        self._method = method
        self._listed = listed
        self._summary = summary
        self._contents = Contents()
        self._began = time.time()
        self._unchanged_bytes: set[str] = set()  # the listed ids whose files hold what the ledger knows
        self._known_failures: dict[str, str] = {}  # of the inputs that are tried again without being asked
        self._waiting: dict[str, list[int]] = {}
        self._n_unchanged = 0
        self._n_remade = 0  # inputs that are done again because the maker has changed
        self._n_moved = 0
        ledger.raw_rate = method.raw_rate
        if method.classes:
            ledger.classes[method.model] = list(method.classes)

    def due_rows(self, data: Dataset, also_due: Collection[str] = ()) -> Array:
        """Give a mask of the data's rows that must be analysed."""
        due = set(filter(self._is_due, self._listed)) | self._unchanged_bytes.intersection(also_due)
        self._n_unchanged = len(self._unchanged_bytes - due)
        return np.array([name in due for name in data.rows.id.tolist()], bool)

    def has_same_bytes(self, name: str) -> bool:
        """Tell whether a listed file is known to hold just what its rows in the output were made from."""
        return name in self._unchanged_bytes

    def _check_mounted(self, source: str) -> None:
        """Tell a disk that has gone from an inbox that was emptied."""
        if self._listed and not any(file.signature.exists for file in self._listed.values()):
            raise ApldaError(f"no file of {source} exists; check the paths, and that their disk is mounted")
        for folder in self._job.folders:
            mount_point = _mount_point(folder)
            if any(file.path.startswith(os.path.join(folder, "")) for file in self._listed.values()):
                self._ledger.mount_points[folder] = mount_point
            elif (former := self._ledger.mount_points.get(folder, mount_point)) != mount_point:
                raise ApldaError(f"{folder} holds no audio files, and its disk is no longer mounted at {former}")

    def _report_failures_of_a_killed_run(self) -> None:
        for name in self._ledger.history.unjudged:
            entry = self._ledger.entries.get(name)
            if entry and entry.status not in (OK, ROWS_LOST):
                self._summary.inputs += 1
                self._summary.fail(name, entry.status)

    def follow_files(self, source: str) -> None:
        """Let the rows of moved files follow them, and give up those that something else now stands for."""
        if self._job.incremental:
            self._check_mounted(source)
            self._report_failures_of_a_killed_run()
        known = self._ledger.entries
        listed = self._listed
        self._unchanged_bytes = {
            name for name, file in listed.items() if name in known and self._contents.are_same(known[name], file)
        }
        lost = {name: entry for name, entry in known.items() if name not in self._unchanged_bytes}
        files = {
            name: file for name, file in listed.items() if name not in self._unchanged_bytes and file.signature.exists
        }
        # A recording that has moved is known by its content.
        moves = find_moves(lost, files, self._contents)
        arrived_at = set(moves.values())
        unmoved = {name: entry for name, entry in lost.items() if name not in moves}
        # One whose content has changed, and that the data now calls otherwise, is known by its path.
        unlisted = {name: entry for name, entry in unmoved.items() if name not in listed}
        unknown_files = {name: file for name, file in files.items() if name not in arrived_at and name not in known}
        new_ids = find_new_ids(unlisted, unknown_files)
        displaced = find_displaced(unmoved, files, taken=known.keys() | listed.keys())
        self._rename(moves | new_ids | displaced)
        self._unchanged_bytes |= arrived_at
        self._drop_leftovers({name: entry for name, entry in unlisted.items() if name not in new_ids})

    def _rename(self, new_ids: Mapping[str, str]) -> None:
        """Move entries and their rows to other ids. A recording that had such an id, and has not moved, is gone."""
        entries = self._ledger.entries
        for name in new_ids.values():
            if name in entries and name not in new_ids:
                self._drop(name, OTHER_AUDIO)
        moved = {new: entries.pop(old) for old, new in new_ids.items()}
        for name, entry in moved.items():
            path = self._listed.get(name, entry).path
            entries[name] = entry if path == entry.path else with_start(entry._replace(path=path))
        self._ledger.history.unjudged = [new_ids.get(name, name) for name in self._ledger.history.unjudged]
        self._output.rename(new_ids)
        self._n_moved += len(new_ids)

    def _drop(self, name: str, reason: str, copy: str = "") -> None:
        self._output.drop(name, reason, copy)
        del self._ledger.entries[name]

    def _drop_leftovers(self, unlisted: Mapping[str, Entry]) -> None:
        """Drop the recordings that the data no longer lists, if something else now stands for them."""
        if not unlisted:
            return
        files_by_path = {file.path: file for file in self._listed.values() if file.signature.exists}
        for name, entry in unlisted.items():
            file = files_by_path.get(entry.path)
            if file and not self._contents.are_same(entry, file):
                self._drop(name, OTHER_AUDIO)
            elif file and (entry.channel < 0) != (file.channel < 0):  # its channels are now mixed, or now apart
                self._drop(name, OTHER_LISTING)
            elif may_be_half_written(entry.status) and not os.path.exists(entry.path):
                self._drop(name, reason="")
        entries = self._ledger.entries
        still_unlisted = unlisted.keys() & entries.keys()
        lasting = {name: entries[name] for name in entries if name in still_unlisted or name in self._unchanged_bytes}
        for name, copy in find_deleted_copies(lasting, still_unlisted).items():
            self._drop(name, DELETED_COPY, copy)

    def _is_due(self, name: str) -> bool:
        """Decide whether a listed id must be analysed. If not, its entry takes the file's present path and times."""
        file = self._listed[name]
        entry = self._ledger.entries.get(name)
        if entry is None:
            return True
        if name not in self._unchanged_bytes:
            if entry.path not in ("", file.path) and os.path.exists(entry.path):
                raise ApldaError(
                    f"the id {name!r} is {entry.path} in the output, and now {file.path}; "
                    "give each folder its own output"
                )
            return file.signature.exists  # a file that is still listed, but has been removed, keeps its rows
        if entry.maker and entry.maker == self._method.former_maker:
            entry = entry._replace(
                maker=self._method.maker, regions=file.regions, regions_checksum=file.regions_checksum
            )
        if (entry.path, entry.signature, entry.channel) != (file.path, file.signature, file.channel):
            entry = entry._replace(path=file.path, signature=file.signature, channel=file.channel)
        self._ledger.entries[name] = entry
        if self._what_has_changed(entry, file) or not entry.maker:
            return True
        if entry.status.startswith(UNREADABLE) and not self._job.retry_failed:
            self._known_failures[name] = entry.status
            return True
        return self._job.retry_failed and entry.status != OK

    def _what_has_changed(self, entry: Entry, file: Entry) -> str:
        """Give the reason to redo a recording whose audio is as it was, which is empty if there is none."""
        if entry.maker not in ("", self._method.maker, self._method.former_maker):
            return OTHER_MODEL
        is_listed_alike = (entry.listing_checksum, entry.regions_checksum) == (
            file.listing_checksum,
            file.regions_checksum,
        )
        return "" if is_listed_alike or not entry.maker else OTHER_LISTING

    def accept(self, rows: Manifest, measurements: Measurements | None) -> str | None:
        """Enter one analysed id, whose ``rows`` have their statuses, in the ledger.

        Returns None if its result is to be thrown away. Otherwise the caller puts the result in the output, and this
        returns the reason under which any decisions that it changes are kept, which is empty if they need not be.
        """
        name = rows.id[0]
        file = self._listed[name]
        earlier = self._ledger.entries.get(name)
        status = next(iter(rows.status[rows.failed]), OK)
        is_steady = not file.path or signature(file.path) == file.signature
        if status != OK and self._should_wait(name, status, is_steady=is_steady):
            self._waiting[name] = list(file.signature)
            return None
        if status != OK and self._job.options.strict:
            raise strict_error(name, status)
        if status != self._known_failures.get(name):  # the same failure as last time is no news
            self._summary.count(rows)
        if status.startswith(UNREADABLE) and earlier and earlier.status in (OK, ROWS_LOST):
            return None  # a result is worth more than an error that may go away; the next run tries again
        entry = with_start(file)._replace(
            content_hash=self._contents.hash_of(file.path) if is_steady else "",
            maker=self._method.maker,
            model=self._method.model,
            status=status,
            analysed_at=self._began,
            arrived_at=earlier.arrived_at if earlier and name in self._unchanged_bytes else self._began,
            measurements=measurements,
        )
        reason = self._take_over_from_earlier(name, entry, rows.path[0])
        self._n_remade += reason == OTHER_MODEL
        self._ledger.entries[name] = entry
        return reason

    def accept_each(
        self, inputs: Manifest, measured: Mapping[tuple[str, int], Measurements]
    ) -> Iterator[tuple[str, str | None]]:
        """Give each id among the ``inputs`` with what ``accept`` says of it. ``measured`` is by path and channel."""
        for name, members in group_rows(inputs.id).items():
            rows = inputs[np.array(members)]
            yield name, self.accept(rows, measured.get((rows.path[0], rows.channel[0])))

    def _should_wait(self, name: str, status: str, *, is_steady: bool) -> bool:
        """Tell whether a file that has failed may yet be finished. It is given up once it stops changing."""
        if not self._job.incremental:
            return False
        file = self._listed[name]
        was_seen_so = name in self._unchanged_bytes or self._ledger.waiting.get(name) == list(file.signature)
        return not is_steady or (is_being_written(status, file.signature) and not was_seen_so)

    def _take_over_from_earlier(self, name: str, entry: Entry, path: str) -> str:
        """Give this id the entry that its new result follows on from, or drop the one that it had.

        Returns the reason under which the decisions that it changes are kept, which is empty for a new or grown file.
        """
        earlier = self._ledger.entries.get(name)
        if earlier and name in self._unchanged_bytes:
            return self._what_has_changed(earlier, entry) or DONE_AGAIN
        self._ledger.history.unjudged.append(name)
        if earlier and not earlier.measurements:  # nothing tells whether it has grown, or is another recording
            return OTHER_AUDIO if earlier.content_hash else DONE_AGAIN
        former_name = self._former_name(name, entry, path)
        if former_name is None:
            if earlier:
                self._drop(name, OTHER_AUDIO)
            return ""
        if former_name != name:
            self._rename({former_name: name})
        return self._what_has_changed(self._ledger.entries[name], entry)

    def _former_name(self, name: str, entry: Entry, path: str) -> str | None:
        """Find the id under which the ledger has the beginning of this audio, as it has of a file that has grown."""
        if entry.measurements is None:
            return None
        entries = self._ledger.entries
        candidates = {name: entries[name]} if name in entries else {}
        for other in self._unlisted_by_opening.get((entry.measurements.opening_checksum, entry.spans_checksum), ()):
            is_gone = other in entries and not os.path.exists(entries[other].path)
            if is_gone and may_begin_together(entries[other], entry):
                candidates[other] = entries[other]
        found = earlier_states(path, entry.measurements, list(candidates.values()), self._method.raw_rate)
        return next((other for other, candidate in candidates.items() if candidate in found), None)

    @cached_property
    def _unlisted_by_opening(self) -> dict[tuple[int, int], list[str]]:
        names: dict[tuple[int, int], list[str]] = {}
        for name, entry in self._ledger.entries.items():
            if name not in self._listed and entry.measurements and entry.has_sound:
                names.setdefault((entry.measurements.opening_checksum, entry.spans_checksum), []).append(name)
        return names

    def commits(self, results: Iterator[Item]) -> Iterator[Iterator[Item]]:
        """Give the results in groups that take a few seconds, and commit the output after each group."""
        work_seconds = COMMIT_SECONDS
        work_ended = 0.0

        def group_from(first: Item) -> Iterator[Item]:
            nonlocal work_ended
            deadline = time.monotonic() + work_seconds
            yield first
            while time.monotonic() < deadline and (result := next(results, None)) is not None:
                yield result
            work_ended = time.monotonic()

        for first in results:
            yield group_from(first)
            self._output.commit()
            saving_seconds = time.monotonic() - work_ended
            work_seconds = max(COMMIT_SECONDS, 10 * saving_seconds)

    def measure_earlier_recordings(self, *, latest: int | None = None) -> None:
        """Decode the files that an earlier release analysed and did not measure, or only the ``latest`` so many."""
        entries = self._ledger.entries
        names = [name for name in self._unchanged_bytes if name in entries and not entries[name].analysed_at]
        names.sort(key=lambda name: (entries[name].signature.modified_ns, name), reverse=True)
        names = [name for name in names[:latest] if entries[name].status == OK and not entries[name].measurements]

        def measured(name: str) -> tuple[str, Entry]:
            entry = entries[name]
            with suppress(AudioError):
                entry = entry._replace(measurements=measure(entry.path, entry.channel, self._method.raw_rate))
            return name, with_start(entry)

        for group in self.commits(iter(self._job.workers.local.map(measured, names, "measuring"))):
            entries.update(group)

    def finish(self) -> None:
        """Tell what must be told, and commit. A kill between the two makes the next run tell it again."""
        entries = self._ledger.entries
        notices = self._notices_of_the_model() + notices_of_run(self._ledger, self._began)
        lost = [name for name, entry in entries.items() if entry.status == ROWS_LOST]
        told_before = set(self._ledger.history.lost_rows)
        self._ledger.history.lost_rows = lost
        if untold := [name for name in lost if name not in told_before]:
            notices.append(
                f"the output has lost rows of {some(untold, 3)}, whose audio is gone, so count takes that for not "
                "analysed; to have it done again, put the audio back"
            )
        for notice in notices:
            log.warning("%s", notice, extra=URGENT)
        waiting = self._ledger.waiting = self._waiting
        if waiting:
            log.info("%s the next run: %s", counted(len(waiting), "half-written files are left for"), some(waiting, 3))
        self._output.commit()
        self._summary.facts |= {
            "unchanged": self._n_unchanged,
            "remade": self._n_remade,
            "moved": self._n_moved,
            "waiting": len(waiting),
            "failed_in_output": sum(entry.status != OK for entry in entries.values()),
        }

    def _notices_of_the_model(self) -> list[str]:
        history = self._ledger.history
        has_changed = history.maker != self._method.maker if history.maker else self._n_remade > 0
        history.maker = self._method.maker
        if not has_changed:
            return []
        notice = f"the model or the options have changed, so {counted(self._n_remade, 'inputs were')} done again"
        current_makers = (self._method.maker, self._method.former_maker)
        if n_older := sum(entry.maker not in current_makers for entry in self._ledger.entries.values()):
            notice += f"; {counted(n_older, 'removed inputs keep the rows of an earlier model')}"
        return [notice]
