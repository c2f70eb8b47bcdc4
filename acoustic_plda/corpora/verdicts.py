"""The verdicts that review saves, which every reader of a table with that column must respect."""

from acoustic_plda.errors import ApldaError
from acoustic_plda.store.tables import Table

VERDICT = "verdict"


def rejections_in(table: Table) -> list[bool]:
    """Tell for each row of a table of reviewed hits whether it was rejected."""
    verdicts = [cell.strip().lower() for cell in table.columns[VERDICT]]
    for row, verdict in enumerate(verdicts):
        if verdict not in ("accepted", "rejected"):
            raise ApldaError(f"{table.where(row)}: the verdict is {verdict[:40]!r}; write accepted or rejected")
    return [verdict == "rejected" for verdict in verdicts]
