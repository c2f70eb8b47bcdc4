"""What a table's ledger tells the commands that read the table."""

from pathlib import Path
from typing import NamedTuple

from acoustic_plda.corpora.recording_places import rttm_name_of
from acoustic_plda.errors import ApldaError, DamagedError
from acoustic_plda.ledger.contents import follow_table
from acoustic_plda.ledger.record import Entry, Ledger
from acoustic_plda.ledger.storage import ledger_path, read_ledger


class Analysed(NamedTuple):
    """A table's ``ledger``, whose paths are where the audio now is, and the ``ids`` by their names in the table."""

    ledger: Ledger
    ids: dict[str, str]

    @property
    def class_names(self) -> set[str]:
        """Those that any of the table's models could find."""
        return {name for names in self.ledger.classes.values() for name in names}

    def entry_named(self, name: str) -> Entry | None:
        return self.ledger.entries[self.ids[name]] if name in self.ids else None


def analysed_for(table: Path) -> Analysed | None:
    """Say which recordings a table is about, including those without a row, or give None if it has no ledger."""
    try:
        ledger = read_ledger(table)
    except DamagedError as error:
        raise ApldaError(
            f"the ledger of {table} is damaged, so nothing says which audio was analysed; "
            "run the command that wrote the table again"
        ) from error
    if ledger is None:
        return None
    follow_table(ledger, str(ledger_path(table).parent))
    if table.suffix.lower() != ".rttm":
        return Analysed(ledger, {name: name for name in ledger.entries})
    ids = {entry.rttm_name or rttm_name_of(name, entry.path): name for name, entry in ledger.entries.items()}
    return Analysed(ledger, ids)
