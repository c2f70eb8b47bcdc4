"""The verdicts that review saves, which every reader of a table with that column must respect."""

from acoustic_plda.errors import ApldaError
from acoustic_plda.store.tables import Table

VERDICT = "verdict"
# A sample's list also says which event each row is, and among how many of its class it was drawn.
DETECTED_IN = "detected_in"
DETECTED_AS = "detected_as"
DRAWN_FROM = "drawn_from"
OF_SAMPLES = (DETECTED_IN, DETECTED_AS, DRAWN_FROM)

_MEANINGS = dict.fromkeys(("accepted", "accept", "yes", "y", "true", "1"), "accepted")
_MEANINGS |= dict.fromkeys(("rejected", "reject", "no", "n", "false", "0"), "rejected")


def verdicts_in(table: Table, *, allows_empty: bool = False) -> list[str]:
    """Give each row's verdict as accepted or rejected, or as it is if it is empty and that is allowed."""
    cells = [cell.strip().lower() for cell in table.columns[VERDICT]]
    for row, cell in enumerate(cells):
        if cell not in _MEANINGS and (cell or not allows_empty):
            raise ApldaError(f"{table.where(row)}: the verdict is {cell[:40]!r}; write accepted or rejected")
    return [_MEANINGS.get(cell, "") for cell in cells]


def rejections_in(table: Table) -> list[bool]:
    """Tell for each row of a table of reviewed hits whether it was rejected."""
    return [verdict == "rejected" for verdict in verdicts_in(table)]
