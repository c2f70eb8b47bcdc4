"""The channel that a row of a list asks for."""

import re
import string
from collections.abc import Sequence

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.audio.waveform import ANY_CHANNEL, FIRST_OR_SECOND

_NAMED = {"": ANY_CHANNEL, "mono": ANY_CHANNEL, "mix": ANY_CHANNEL, "left": 0, "l": 0, "right": 1, "r": 1}
_NAMED |= {letter: index for index, letter in enumerate("abcdefgh")}
_MAX_CHANNELS = 1024


def _number(word: str) -> int | None:
    digits = word.removesuffix(".0")  # as pandas saves a column that has gaps
    return int(digits) if digits.isdecimal() and len(digits) < 5 and int(digits) <= _MAX_CHANNELS else None


def _word(cell: str) -> str:
    """``2`` for ``Ch 2``."""
    return re.sub(r"^ch(an|annel)?[ _-]?(?=\d)", "", cell.strip().lower())


def names_a_channel(cell: str) -> bool:
    return bool(cell.strip()) and parse_channels([cell]) is not None


def parse_channels(cells: Sequence[str], *, counts_from_one: bool = False) -> Array | None:
    """Each row's channel, counted from 0; or None if the cells name something else, such as kinds of microphone.

    A channel is a letter from A, ``left`` or ``right``, or a number. Numbers count from 0 if there is a 0, and
    otherwise from 1. A 1 that is the only number could be either, unless the file's format ``counts_from_one``.
    """
    words = {cell: _word(cell) for cell in set(cells)}
    numbers = {word: number for word in words.values() if (number := _number(word)) is not None}
    first = 0 if 0 in numbers.values() else 1
    meanings = _NAMED | {word: number - first for word, number in numbers.items()}
    if set(numbers.values()) == {1} and not counts_from_one:
        meanings |= dict.fromkeys(numbers, FIRST_OR_SECOND)
    if not set(words.values()) <= meanings.keys():
        return None
    return np.array([meanings[words[cell]] for cell in cells], np.int32)


def channel_name(channel: int) -> str:
    """Spell a channel as a list does: ``B`` for the second, and nothing where none is named."""
    if channel < 0:
        return ""
    return string.ascii_uppercase[channel] if channel < len(string.ascii_uppercase) else str(channel + 1)


def id_on_channel(name: str, channel: int) -> str:
    """``call.wav#B`` for the second channel of ``call.wav``."""
    return f"{name}#{channel_name(channel)}"
