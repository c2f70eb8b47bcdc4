"""Errors and warnings. A message names the file, the value and a remedy."""

import logging
import os
import re
import sys
import textwrap
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Generic, NamedTuple, TypeVar

from acoustic_plda.public import public

log = logging.getLogger(__name__)
Value = TypeVar("Value")

URGENT = {"urgent": True}  # the ``extra`` of a warning that is shown even under --quiet


@public
class ApldaError(Exception):
    """A failure that the user can act on."""

    exit_code = 1


@public
class ApldaWarning(UserWarning):
    """In Python, what the command line would print as a warning."""


class UsageError(ApldaError, ValueError):
    """A wrong argument or setting."""

    exit_code = 2


class DataError(ApldaError, ValueError):
    """The data, or the memory, cannot support what was asked of it."""


class DamagedError(ApldaError):
    """A file that aplda wrote no longer holds what was written."""


class BusyError(ApldaError):
    """Another run holds the output."""

    exit_code = 75


class AudioError(ApldaError):
    """One recording cannot be used. The message becomes its row's status."""


class SegmentError(AudioError):
    """One segment cannot be used, though the others of its file may be."""


class SomeFailed(SegmentError):
    """A step cannot use some recordings of a batch. ``reasons`` has the status of each, by its index."""

    def __init__(self, reasons: dict[int, str]) -> None:
        super().__init__(next(iter(reasons.values())))
        self.reasons = reasons


class Outcome(NamedTuple, Generic[Value]):
    """What a task gives: its rows or its model, and ``warnings``, which the shell prints and Python raises.

    Where the rows are made as they are taken, the warnings are complete once the last has been.
    """

    value: Value
    warnings: list[str]


def warn(warnings: Iterable[str]) -> None:
    for message in warnings:
        log.warning("%s", message)


def discard_stdout() -> None:
    """Send what is left for standard output nowhere, once its reader has gone, so that Python can exit quietly."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def warn_or_refuse(message: str, *, remedy: str, strict: bool) -> None:
    """For a part of an input that is left out."""
    if strict:
        raise ApldaError(f"{message}; {remedy}, or leave out --strict")
    log.warning("%s", message)


_MAX_CHOICES = 50  # that a message lists; a tagger has hundreds of classes


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown word: the nearest choice, or a list of them."""
    import difflib

    by_lower = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.lower(), by_lower, n=1)
    return (
        f"did you mean {by_lower[nearest[0]]}?" if nearest else f"choose from {some(by_lower.values(), _MAX_CHOICES)}"
    )


def match_word(word: str, choices: Collection[str]) -> str:
    """The choice that a word stands for, in any letter case and with - or _. Raises ValueError with a suggestion."""
    for choice in choices:
        if word.lower().replace("_", "-") == choice.lower().replace("_", "-"):
            return choice
    raise ValueError(suggest(word, choices))


def some(names: Iterable[object], limit: int = 5) -> str:
    """The first few names, for a message."""
    items = [str(name) for name in names]
    return ", ".join(items[:limit]) + (f" and {len(items) - limit} more" if len(items) > limit else "")


_SINGULAR_VERBS = {"are": "is", "were": "was", "have": "has", "keep": "keeps", "lack": "lacks", "lie": "lies"}


def counted(count: int, plural: str) -> str:
    """``2 inputs were left out``, or ``1 input was left out``. The noun is the first word that ends in s."""
    if count != 1:
        return f"{count} {plural}"
    singular = re.sub(r"(?<=ss)es\b|(?<!s)s\b", "", plural, count=1)
    return "1 " + " ".join(_SINGULAR_VERBS.get(word, word) for word in singular.split(" "))


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Those that are logged meanwhile. They are shown as usual too."""
    messages: list[str] = []
    handler = logging.Handler(logging.WARNING)
    handler.emit = lambda record: messages.append(record.getMessage())  # type: ignore[method-assign]
    logging.getLogger("acoustic_plda").addHandler(handler)
    try:
        yield messages
    finally:
        logging.getLogger("acoustic_plda").removeHandler(handler)


def first_sentence(error: BaseException) -> str:
    """Give the start of a library's message, which may fill a page, without cutting a word."""
    first_line = (str(error).strip().splitlines() or [type(error).__name__])[0]
    return textwrap.shorten(first_line.partition(". ")[0].rstrip("."), 300, placeholder=" ...")
