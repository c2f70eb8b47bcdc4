"""Kaldi's text tables: a key, then the rest of the line."""

import re
from pathlib import Path

from acoustic_plda.errors import ApldaError
from acoustic_plda.store.text import read_text

_PAIRS = re.compile(r"(?:\S++ \S++\n)*+")


def read_text_table(path: Path) -> dict[str, str]:
    text = read_text(path)
    if _PAIRS.fullmatch(text):  # the usual table is read whole, many times sooner
        words = text.split()
        if len(table := dict(zip(words[::2], words[1::2], strict=True))) == len(words) // 2:
            return table
    table = {}
    for number, line in enumerate(text.split("\n"), 1):
        cells = line.strip().split(None, 1)
        if len(cells) == 1 or (cells and cells[0] in table):
            raise ApldaError(f"{path}:{number}: the key {cells[0][:40]!r} is repeated or has no value; give it one")
        if cells:
            table[cells[0]] = cells[1]
    return table


def read_script(path: Path) -> dict[str, str]:
    """An scp file. Its commands are never run."""
    table = read_text_table(path)
    for key, value in table.items():
        if value.endswith("|") or value.startswith("|") or value == "-":
            raise ApldaError(
                f"{path}: {key} is a pipe ({value[:60]!r}), which aplda never runs; list the file itself (SPHERE, "
                "FLAC and m4a are read directly), or write the data out first with wav-copy or copy-vector"
            )
    return table
