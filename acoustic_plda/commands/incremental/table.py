"""A table with a ledger. Every decision that leaves it goes to the table of replaced rows."""

import re
import sys
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Generic

from acoustic_plda.commands.incremental.rows import Row, RowFormat
from acoustic_plda.commands.incremental.update import with_rows_counted
from acoustic_plda.commands.job import Job
from acoustic_plda.corpora.manifest import UNKNOWN
from acoustic_plda.errors import ApldaError, counted
from acoustic_plda.ledger.record import Entry, Ledger
from acoustic_plda.ledger.storage import ReplacedRows, begin_commit, checksum_of, finish_commit, save_ledger
from acoustic_plda.store.table_writer import Cell, TableWriter
from acoustic_plda.store.timeline_files import rttm_word

_FINGERPRINT_DIGITS = 16


def _decision(row: Row) -> Hashable:
    """Give what a row says, leaving out how surely and by which model."""
    rule = getattr(row, "criterion", ""), getattr(row, "rank", 1)
    return repr(float(row.start)), repr(float(row.end)), rule, row.predicted, row.status


def _with_cells(rows: Iterable[Sequence[Cell]], *cells: str) -> list[list[Cell]]:
    return [[*row, *cells] for row in rows]


def _is_mostly_unknown(rows: Sequence[Row]) -> bool:
    """Judge by the first criterion, since only that can be calibrated."""
    criterion = getattr(rows[0], "criterion", "") if rows else ""
    statuses = [row.status for row in rows if getattr(row, "criterion", "") == criterion]
    return 2 * statuses.count(UNKNOWN) > len(statuses)


class LedgerTable(Generic[Row]):
    """The Output of score, detect and diarize. It holds each recording's lines as the file has them, and reads only
    those that change, so that a night's work does not grow with the rows of earlier nights.

    Without a ``path`` it is never saved. ``rttm_name_of`` takes an id and its entry, if the file is RTTM.
    """

    def __init__(
        self,
        job: Job,
        path: Path | None,
        row_format: RowFormat[Row],
        ledger: Ledger,
        rttm_name_of: Callable[[str, Entry], str] = lambda *_: "",
    ) -> None:
        self._job = job
        self._path = path
        self._ledger = ledger
        self._rttm_name_of = rttm_name_of
        self._format: RowFormat[Row] = row_format
        self._replaced_writer = TableWriter(".csv", [*row_format.columns, "replaced_at", "reason"])
        # The lines that have been replaced, and those that are new, since the last commit.
        self._replaced_lines: list[bytes] = []
        self._new_lines: list[bytes] = []
        self._has_changed = True
        self.lines: dict[str, bytes] = {}
        self.n_replaced = 0
        if path and job.incremental and path.exists():
            self._read(path.read_bytes())

    def _read(self, content: bytes) -> None:
        entries: dict[str, Entry] = self._ledger.entries
        if checksum_of(content) == self._ledger.table_checksum:
            body = self._format.body_of(content)
            position = 0
            for name, entry in entries.items():
                self.lines[name] = body[position : position + entry.n_bytes]
                position += entry.n_bytes
            self._has_changed = False
            return
        rows_by_id: dict[str, list[Row]] = self._format.read_edited(content, force=self._job.force)
        for name in dict.fromkeys([*entries, *rows_by_id]):
            rows = rows_by_id.get(name, [])
            entry = with_rows_counted(entries.get(name, Entry()), len(rows))
            if any(len(row.model) not in (0, _FINGERPRINT_DIGITS) for row in rows):
                entry = entry._replace(maker="")  # a spreadsheet has taken the fingerprint for a number
            entries[name] = entry._replace(model=entry.model or (rows[0].model if rows else ""))
            self._store(name, rows)
        if rows_by_id and not content.endswith(b"\n"):  # its last cell may have been cut, which no parser can see
            last = next(reversed(rows_by_id))
            entries[last] = entries[last]._replace(maker="")

    def rows_of(self, name: str) -> list[Row]:
        return self._format.rows_in(name, self.lines.get(name, b""))

    def content(self) -> bytes:
        return self._format.content_of([self.lines.get(name, b"") for name in self._ledger.entries])

    def _store(self, name: str, rows: Sequence[Row]) -> None:
        entry = self._ledger.entries[name]
        entry = entry._replace(rttm_name=self._rttm_name_of(name, entry))
        lines = self.lines[name] = self._format.lines_of(rows, entry)
        n_rows = lines.count(b"\n") if entry.rttm_name else len(rows)
        self._ledger.entries[name] = entry._replace(
            n_rows=n_rows, n_bytes=len(lines), is_unknown=_is_mostly_unknown(rows)
        )
        self._has_changed = True

    def put(self, name: str, rows: Sequence[Row], reason: str) -> None:
        """Make these a recording's rows. Its earlier decisions that they change are kept if there is a ``reason``."""
        earlier = self.rows_of(name)
        self._store(name, rows)
        if not earlier and not self._job.print_new:
            return
        stored = self.rows_of(name)  # rounded as the earlier ones were
        decisions = set(map(_decision, stored))
        earlier_decisions = set(map(_decision, earlier))
        self._keep_replaced([row for row in earlier if _decision(row) not in decisions], reason)
        if self._job.print_new:
            new_rows = [row for row in stored if _decision(row) not in earlier_decisions]
            self._new_lines.append(self._format.lines_of(new_rows, self._ledger.entries[name]))

    def drop(self, name: str, reason: str, copy: str = "") -> None:
        lasting = set(map(_decision, self.rows_of(copy)))
        self._keep_replaced([row for row in self.rows_of(name) if _decision(row) not in lasting], reason)
        self.lines.pop(name, None)
        self._has_changed = True

    def rename(self, new_ids: Mapping[str, str]) -> None:
        moved: dict[str, list[Row]] = {}
        for old, new in new_ids.items():
            moved[new] = self._format.rows_in(old, self.lines.pop(old, b""))
        for name, rows in moved.items():
            self._store(name, [row._replace(id=name) for row in rows])

    def ids_that_may_hold(self, words: Iterable[str]) -> list[str]:
        """List the recordings whose lines may have any of these labels, which takes no parsing."""
        # Formats quote or escape the other characters of a label, each in its own way.
        encoded = [max(re.split("[^A-Za-z0-9]", word), key=len).encode() for word in words]
        return [name for name, lines in self.lines.items() if any(word in lines for word in encoded)]

    def relabel(self, new_labels: Mapping[str, str]) -> None:
        """Change the predicted label of every row that has one of the keys, whether or not its audio is still there."""
        if self._path and self._path.suffix.lower() == ".rttm":
            new_labels = {rttm_word(label): name for label, name in new_labels.items()}
        for name in self.ids_that_may_hold(new_labels):
            rows: list[Row] = self.rows_of(name)
            for index, row in enumerate(rows):
                if row.predicted in new_labels:
                    self._keep_replaced([row], f"{row.predicted} is now called {new_labels[row.predicted]}")
                    rows[index] = row._replace(predicted=new_labels[row.predicted])
            self._store(name, rows)

    def _keep_replaced(self, rows: Sequence[Row], reason: str) -> None:
        decided = [row for row in rows if row.predicted]  # a failure is no decision
        if reason and decided:
            now = datetime.now().astimezone().isoformat(timespec="seconds")
            self._replaced_lines.append(self._replaced_writer.rows(_with_cells(decided, now, reason)))
            self.n_replaced += len(decided)

    def _can_append_to(self, path: Path) -> bool:
        """Tell whether a file is yet to be made, or has the columns of this table's replaced rows."""
        if not path.exists():
            return True
        header = self._replaced_writer.header()
        with path.open("rb") as file:
            first_line = file.readline(2 * len(header))
        return first_line.decode("utf-8-sig", "replace").strip() in ("", header.decode().strip())

    def _replaced_path(self, table: Path) -> Path:
        """Choose the table of replaced rows. The usual name may have gone to another table with the same stem."""
        usual, longer = (table.with_name(f"{name}.replaced.csv") for name in (table.stem, table.name))
        chosen = usual if self._can_append_to(usual) and not longer.exists() else longer
        if not self._can_append_to(chosen):
            raise ApldaError(f"{chosen} has other columns than the rows that are to be added to it; move it away")
        return chosen

    def _replaced_rows(self, table: Path) -> ReplacedRows | None:
        """Give what the table of replaced rows is to gain, if anything."""
        lines = b"".join(self._replaced_lines)
        if not lines:
            return None
        path = self._replaced_path(table)
        if not path.exists() or not path.stat().st_size:
            return ReplacedRows(path, self._replaced_writer.header() + lines)
        with path.open("rb") as file:
            file.seek(-1, 2)
            ends_its_line = file.read() == b"\n"
        return ReplacedRows(path, lines if ends_its_line else b"\n" + lines)

    def commit(self) -> None:
        """Save the table, its ledger and its replaced rows, so that a kill at any moment leaves them in agreement."""
        if self._path is None:
            return
        replaced = self._replaced_rows(self._path)  # this may refuse, so it comes before anything is written
        # The rows of --print-new go out before they are saved, since after a kill a row twice is better than none.
        if any(self._new_lines):
            sys.stdout.buffer.writelines(self._new_lines)
            sys.stdout.buffer.flush()
        if self._has_changed:
            self._save_with_ledger(self._path, replaced)
        else:
            save_ledger(self._path, self._ledger)
        self._replaced_lines = []
        self._new_lines = []
        self._has_changed = False

    def _save_with_ledger(self, path: Path, replaced: ReplacedRows | None) -> None:
        """Replace the table's file between the two halves of the ledger's commit."""
        if self._job.incremental:
            self._sort(self._ledger.entries)
        content = self.content()
        begin_commit(path, self._ledger, content, replaced)  # sets the next ledger and the replaced rows aside
        self._format.write(content)
        finish_commit(path, self._ledger.replaced_file, self._ledger.replaced_offset)  # puts those in place

    @staticmethod
    def _sort(entries: dict[str, Entry]) -> None:
        """Sort in place, since the run holds the same dictionary."""
        ordered = sorted(entries.items(), key=lambda item: item[1].rttm_name or item[0])
        entries.clear()
        entries.update(ordered)

    def describe_replaced(self) -> list[str]:
        """Give a line for the summary, if this run has replaced any decisions."""
        if not (self._path and self.n_replaced):
            return []
        replaced_path = self._path.with_name(self._ledger.replaced_file)
        return [f"{replaced_path}: {counted(self.n_replaced, 'earlier rows were')} put here"]
