"""The one family of errors. A message names the file, the value and a remedy."""

from collections.abc import Iterable


class ApldaError(Exception):
    """A failure that the user can act on."""

    exit_code = 1


class UsageError(ApldaError, ValueError):
    """A wrong argument or setting."""

    exit_code = 2


class DataError(ApldaError, ValueError):
    """The data, or the memory, cannot support what was asked of it."""


class BusyError(ApldaError):
    """Another run holds the output."""

    exit_code = 75


class AudioError(ApldaError):
    """One recording cannot be used. The message becomes its row's status."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown word: the nearest choice, or all of them."""
    import difflib

    by_lower = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(word.lower(), by_lower, n=1)
    return f"did you mean {by_lower[nearest[0]]}?" if nearest else f"choose from {', '.join(by_lower.values())}"


def some(names: Iterable[object], most: int = 5) -> str:
    """The first few names, for a message."""
    items = [str(name) for name in names]
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")
