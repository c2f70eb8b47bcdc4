"""Read text, and numbers within it, as people save them."""

import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.errors import ApldaError

_GROUPED = re.compile(r"-?[1-9]\d{0,2},\d{3}")
_UNUSUAL = re.compile(r"[^-+.0-9eE]")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)


def decoded(path: Path, content: bytes) -> str:
    """Give the text of a file's bytes, which are UTF-8 with or without a byte order mark."""
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ApldaError(f"{path} is not UTF-8 text (byte {error.start}); save it as UTF-8") from None
    if "\0" in text:
        raise ApldaError(f"{path} is not UTF-8 text (it has zero bytes); save it as UTF-8")
    return text


def read_text(path: Path) -> str:
    """Give a file's text, with every line ending as a line feed."""
    return decoded(path, path.read_bytes()).replace("\r\n", "\n").replace("\r", "\n")


def parse_numbers(cells: Sequence[str], where: Callable[[int], str], *, decimal_comma: bool) -> Array:
    """Finite numbers, with NaN for an empty cell. ``where`` names a cell's place for a message.

    A comma is a decimal mark unless it may as well part thousands. ``decimal_comma`` says that the file's
    separator is one that goes with decimal commas.
    """
    if not _UNUSUAL.search("".join(cells)):  # millions of plain numbers must not go one by one
        with suppress(ValueError):
            if np.isfinite(plain := np.fromiter(map(float, cells), float, len(cells))).all():
                return plain
    values = np.full(len(cells), math.nan)
    commas, points, unsure = [], [], []
    for index, cell in enumerate(cells):
        if not cell:
            continue
        text = cell.replace("\N{MINUS SIGN}", "-")
        if not _NUMBER.fullmatch(text) or not math.isfinite(value := float(text.replace(",", "."))):
            raise ApldaError(f"{where(index)}: {cell[:40]!r} is not a plain, finite number; write it like 1234.5")
        values[index] = value
        if "," in text:
            commas.append(index)
            if _GROUPED.fullmatch(text):
                unsure.append(index)
        elif "." in text:
            points.append(index)
    if commas and (points or (len(unsure) == len(commas) and not decimal_comma)):
        raise ApldaError(
            f"{where(commas[0])}: the comma in {cells[commas[0]]!r} may be a decimal mark or part thousands; "
            "write every number like 1234.5"
        )
    return values
