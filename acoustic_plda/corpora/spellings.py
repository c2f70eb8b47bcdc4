"""Tell when two spellings name one class, as Dog and dog do."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping

from acoustic_plda.errors import some

# Shorter names are symbols, such as a bird's syllables or SAMPA's phones, and there a and A are two things.
_MIN_WORD_LETTERS = 3


def is_in_words(name: str) -> bool:
    """Tell a name that a person has typed, such as Tree frog, from a symbol, or from an identifier such as aB3x."""
    words = re.findall(r"[^\W_]+", name)
    has_usual_case = all(word in (word.lower(), word.upper(), word.capitalize()) for word in words)
    return has_usual_case and sum(map(str.isalpha, name)) >= _MIN_WORD_LETTERS


def class_key(name: str) -> str:
    """Give what all spellings of a class's name share."""
    name = unicodedata.normalize("NFC", name)
    return name.casefold() if is_in_words(name) else name


def respellings(counts: Mapping[str, int], known: Collection[str] = ()) -> dict[str, str]:
    """Give the usual spelling of each name that has another: a model's ``known`` one, or else the commonest."""
    commonest_first = [name for name, _ in Counter(dict(sorted(counts.items()))).most_common()]
    usual: dict[str, str] = {}
    for name in [*known, *commonest_first]:
        usual.setdefault(class_key(name), name)
    return {name: usual[class_key(name)] for name in counts if name not in known and name != usual[class_key(name)]}


def describe_respellings(new_names: Mapping[str, str], source: str) -> list[str]:
    """Give a warning, if any name was respelt."""
    if not new_names:
        return []
    pairs = [f"{name} as {usual}" for name, usual in sorted(new_names.items())]
    return [f"{source} has names that differ only in letter case, and each pair is one class: {some(pairs)}"]
