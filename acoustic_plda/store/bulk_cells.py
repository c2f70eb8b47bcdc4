"""Format millions of cells as arrays of bytes, without making a Python string of each.

A column is a uint8 array of shape (rows, width). Shorter cells are padded, and the padding goes when lines are joined.
"""

from collections.abc import Sequence

import numpy as np

from acoustic_plda.arrays import Array

_PADDING = b"\xff"  # which UTF-8 never uses
_LARGEST_EXACT = 2.0**52


def text_column(texts: Sequence[str]) -> Array:
    encoded = [text.encode() for text in texts]
    width = max(map(len, encoded), default=0)
    padded = b"".join(cell.ljust(width, _PADDING) for cell in encoded)
    return np.frombuffer(padded, np.uint8).reshape(len(texts), width)


def decimal_column(numbers: Array, *, places: int, empty: str) -> Array:
    """The (rows,) numbers with a fixed number of places. NaN is written as ``empty``."""
    scaled = np.rint(np.abs(numbers, dtype=np.float64) * 10**places)
    if not (scaled < _LARGEST_EXACT).all():
        return text_column([empty if number != number else f"{number:.{places}f}" for number in numbers.tolist()])
    remaining = scaled.astype(np.int64)
    last_to_first: list[Array] = []
    while len(last_to_first) <= places or remaining.any():
        higher = remaining // 10
        digit = (remaining - 10 * higher + ord("0")).astype(np.uint8)
        if len(last_to_first) > places:
            digit[remaining == 0] = ord(_PADDING)  # a leading zero
        last_to_first.append(digit)
        remaining = higher
    last_to_first.insert(places, np.full(len(numbers), ord("."), np.uint8))
    sign = np.where(np.signbit(numbers), np.uint8(ord("-")), np.uint8(ord(_PADDING)))
    return np.stack([sign, *reversed(last_to_first)], axis=1)


def joined(between: Sequence[str], columns: Sequence[Array]) -> bytes:
    """Lines of the columns' cells. ``between`` has the text before each column, and then that which ends a line."""
    fixed = [text_column([text]) for text in between]
    parts = [part for pair in zip(fixed, columns, strict=False) for part in pair] + fixed[-1:]
    grid = np.concatenate([np.broadcast_to(part, (len(columns[0]), part.shape[1])) for part in parts], axis=1)
    return grid.tobytes().translate(None, _PADDING)
