"""A transcript's segments, and how one is cut between its words without changing a character of its text."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, TypeAlias

Json: TypeAlias = dict[str, Any]

_MAX_SECONDS = 1e9
_MAX_SKIPPED_CHARACTERS = 12  # of punctuation and spaces between two words
_LAST_SPACE = re.compile(r"\s\S*\Z")


class Transcript(NamedTuple):
    """In Whisper's shape, each of the ``segments`` has a start, an end and a text, and perhaps words and a speaker.

    The texts have the markup of the format with this ``suffix``. The ``original`` is the file as its library read it.
    """

    segments: list[Json]
    suffix: str
    original: Any


def has_times(item: Json) -> bool:
    """Tell whether a segment or a word has a start and an end."""
    times = item.get("start"), item.get("end")
    return all(isinstance(time, int | float) and 0 <= time < _MAX_SECONDS for time in times)


def text_of_word(word: Json) -> str:
    """Give a word's text, which whisper-timestamped calls "text" and all others "word"."""
    text = word["word"] if "word" in word else word["text"]
    if not isinstance(text, str):
        raise ValueError("a word lacks its text")
    return text


def _find_word(text: str, word: str, position: int, reach: int) -> range | None:
    """Find a word within ``reach`` characters of a position, as a word of its own if it stands so anywhere there."""
    nearby = text[position : position + reach + len(word)]
    if nearby.lstrip().startswith(word):  # as nearly always, which spares compiling a pattern
        start = position + nearby.index(word)
        return range(start, start + len(word))
    for pattern in (rf"(?<!\w){re.escape(word)}", re.escape(word)):
        if found := re.search(pattern, nearby, re.IGNORECASE):
            return range(position + found.start(), position + found.end())
    return None


def _opens_a_phrase(character: str) -> bool:
    return character.isspace() or character in "¿¡" or unicodedata.category(character) in ("Ps", "Pi")


def cut_positions(text: str, words: Sequence[Json]) -> list[int | None]:
    """Give the position at which the text can be cut before each word, or None for a word that it does not have.

    The space and any opening marks before a word go with that word, and other punctuation stays with the one before.
    """
    positions: list[int | None] = []
    previous_end, reach = 0, _MAX_SKIPPED_CHARACTERS
    for word in words:
        spelling = text_of_word(word).strip()
        found = _find_word(text, spelling, previous_end, reach) if spelling else None
        if found is None:
            positions.append(None)
            reach += 2 * (len(spelling) + 1)  # so that it overtakes a stretch of text that has no words
            continue
        last_space = _LAST_SPACE.search(text, previous_end, found.start)
        position = last_space.start() if last_space else found.start
        while position > previous_end and _opens_a_phrase(text[position - 1]):
            position -= 1
        positions.append(position)
        previous_end, reach = found.stop, _MAX_SKIPPED_CHARACTERS
    return positions


def cut_before(segment: Json, word_indices: Collection[int]) -> list[Json]:
    """Cut a segment before these of its words. The texts of the parts, end to end, are the segment's text."""
    if not word_indices:
        return [segment]
    text, words = segment["text"], segment["words"]
    cuts, is_cut_due = [(0, 0)], False  # each is a word's index, and its position in the text
    for index, position in enumerate(cut_positions(text, words)):
        is_cut_due = is_cut_due or index in word_indices
        if is_cut_due and index and position:
            cuts.append((index, position))
            is_cut_due = False
    if len(cuts) == 1:
        return [segment]
    shared = {key: value for key, value in segment.items() if key != "tokens"}
    parts = []
    for (first, start), (stop, end) in zip(cuts, [*cuts[1:], (len(words), len(text))], strict=True):
        timed = list(filter(has_times, words[first:stop])) or [segment]
        times = {"start": timed[0]["start"], "end": timed[-1]["end"]}
        parts.append(shared | times | {"text": text[start:end], "words": words[first:stop]})
    return parts
