"""Tags and padding, which programs put before, after and between files of any format."""

import re

from acoustic_plda.audio.containers.source import Source
from acoustic_plda.errors import AudioError

_ID3V2_HEADER = re.compile(rb"ID3[\2-\4].(?P<flags>.)(?P<size>[\0-\x7f]{4})", re.DOTALL)
_ID3V2_HEADER_BYTES = 10
_ID3V2_HAS_FOOTER = 0x10
# Three letters turn up in audio by chance, so the year after the title, the artist and the album must be one too.
_ID3V1 = re.compile(rb"TAG.{90}[\d \0]{4}.{31}", re.DOTALL)
_ID3V1_BYTES = 128
_ID3V1_EXTENSION_BYTES = 227
_APE_MARKER = b"APETAGEX"
_APE_HEADER_BYTES = 32
_APE_HAS_HEADER = 1 << 31
_APE_IS_HEADER = 1 << 29
# Recorders append notes in formats of their own. More than this is likely to be audio that would be lost.
_MAX_LEFTOVER_BYTES = 2**14


def skip_id3v2(source: Source, position: int) -> int:
    """The position after the ID3v2 tag that starts here, if one does."""
    header = _ID3V2_HEADER.match(source.read(position, _ID3V2_HEADER_BYTES))
    if not header:
        return position
    size = 0
    for byte in header["size"]:  # seven bits to a byte
        size = size << 7 | byte
    footer = _ID3V2_HEADER_BYTES if header["flags"][0] & _ID3V2_HAS_FOOTER else 0
    return position + _ID3V2_HEADER_BYTES + size + footer


def _ape_size_and_flags(source: Source, position: int) -> tuple[int, int]:
    """From a tag's header or footer. The size counts the items and the footer."""
    header = source.read(position, _APE_HEADER_BYTES)
    return int.from_bytes(header[12:16], "little"), int.from_bytes(header[20:24], "little")


def skip_tag(source: Source, position: int) -> int:
    """The position after the tag that starts here, if one does. If the tag is cut short, that is past the end."""
    if source.has(position, b"TAG+") and source.has(position + _ID3V1_EXTENSION_BYTES, b"TAG"):
        return position + _ID3V1_EXTENSION_BYTES
    if source.has(position, b"TAG"):
        is_last = position + _ID3V1_BYTES == source.size
        if is_last or _ID3V1.match(source.read(position, _ID3V1_BYTES)):
            return position + _ID3V1_BYTES
    if source.has(position, _APE_MARKER):
        size, flags = _ape_size_and_flags(source, position)
        return position + _APE_HEADER_BYTES + (size if flags & _APE_IS_HEADER else 0)
    return skip_id3v2(source, position)


def skip_filler(source: Source, position: int) -> int:
    """The position after any run of tags and zeros."""
    while (after := skip_tag(source, source.skip_zeros(position))) != position:
        position = after
    return position


def strip_tags(source: Source, start: int, end: int) -> int:
    """Where the bytes from ``start`` to ``end`` stop, without the APE and ID3v1 tags at their end."""
    if end - start >= _ID3V1_BYTES and _ID3V1.match(source.read(end - _ID3V1_BYTES, _ID3V1_BYTES)):
        end -= _ID3V1_BYTES
    if source.has(end - _APE_HEADER_BYTES, _APE_MARKER):
        size, flags = _ape_size_and_flags(source, end - _APE_HEADER_BYTES)
        end -= size + (_APE_HEADER_BYTES if flags & _APE_HAS_HEADER else 0)
    return max(end, start)


def check_leftover(source: Source, position: int, end: int | None = None) -> None:
    """Raise if so much follows the audio, other than tags and zeros, that it may be audio too."""
    position = skip_filler(source, position)
    end = source.size if end is None else end
    if position >= end:
        return
    if source.skip_zeros(position + _MAX_LEFTOVER_BYTES) < strip_tags(source, position, end):
        raise AudioError(f"damaged: the {end - position} bytes from byte {position} on cannot be read as audio")
