"""Carry a text from one transcript format to another. Its markup is converted or dropped, and the rest stays text."""

import html
import re

JSON = ".json"
SRT = ".srt"
VTT = ".vtt"

_TAGS = {
    JSON: re.compile(r"(?!)()"),  # it has none
    SRT: re.compile(r"(</?(?:[ibus]|font(?:\s[^<>]*)?)>|\{\\[^{}]*\})", re.IGNORECASE),
    VTT: re.compile(r"(</?(?:[ibucv]|ruby|rt|lang|font)(?:[.\s][^<>]*)?>|<[\d:.]+>)", re.IGNORECASE),
}
_SHARED_STYLE = re.compile(r"(</?[ibu])[.\s>]", re.IGNORECASE)  # italics, bold and underlining
# SRT has no way to escape anything. This invisible character, after a tag's first, makes text of it.
WORD_JOINER = "\N{WORD JOINER}"


def _unescaped(text: str, suffix: str) -> str:
    if suffix == VTT:
        return html.unescape(text)
    return text.replace(WORD_JOINER, "") if suffix == SRT else text


def escaped(text: str, suffix: str) -> str:
    """Write plain text so that the format with this suffix shows it as it is."""
    if suffix == VTT:
        return html.escape(text, quote=False)
    return _TAGS[suffix].sub(lambda tag: tag[0][0] + WORD_JOINER + tag[0][1:], text)


def converted(text: str, source: str, target: str) -> str:
    """Convert a text between the formats with these suffixes."""
    if source == target:
        return text
    result, plain_text = "", ""
    for index, piece in enumerate(_TAGS[source].split(text)):
        is_tag = index % 2 == 1
        if not is_tag:
            plain_text += _unescaped(piece, source)
        elif target != JSON and (style := _SHARED_STYLE.match(piece)):
            result += escaped(plain_text, target) + style[1].lower() + ">"
            plain_text = ""
    return result + escaped(plain_text, target)
