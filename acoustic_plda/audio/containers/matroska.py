"""Matroska and WebM files: nested elements, each with an id and a size (RFC 8794 and RFC 9559)."""

from collections.abc import Iterator
from typing import NamedTuple

from acoustic_plda.audio.containers.source import Payload, Source
from acoustic_plda.audio.containers.tags import check_leftover, skip_filler
from acoustic_plda.errors import AudioError

MAGIC = b"\x1aE\xdf\xa3"
_SEGMENT = b"\x18S\x80g"
_INFO = b"\x15I\xa9f"
_CLUSTER = b"\x1fC\xb6u"
_DURATION = b"D\x89"
# Void, CRC-32, Timestamp, SilentTracks, Position, PrevSize, SimpleBlock, BlockGroup and EncryptedBlock
_IN_CLUSTER = frozenset([b"\xec", b"\xbf", b"\xe7", b"XT", b"\xa7", b"\xab", b"\xa3", b"\xa0", b"\xaf"])
_TOP_LEVEL_ID_BYTES = 4
_MAX_SIZE_BYTES = 8


class _Element(NamedTuple):
    id: bytes
    start: int  # of its contents
    end: int | None  # a live recording does not state the sizes of its segment and clusters


def parts(source: Source, start: int) -> Iterator[Payload]:
    while source.has(start, MAGIC):
        segment = _element_at(source, start)
        while segment and segment.id != _SEGMENT and segment.end is not None:
            segment = _element_at(source, segment.end)
        if not segment or segment.id != _SEGMENT:
            raise AudioError("damaged or cut short: the file has no segment")
        end, states_duration = _walk_segment(source, segment)
        yield Payload("matroska", [range(start, end)], check_duration=states_duration and segment.end is None)
        start = skip_filler(source, end)
    check_leftover(source, start)


def _walk_segment(source: Source, segment: _Element) -> tuple[int, bool]:
    """Where a segment ends, and whether it states its duration.

    Every block is visited, because FFmpeg passes over a damaged cluster, which would then look like a pause.
    """
    position, limit = segment.start, source.size if segment.end is None else segment.end
    info_end, states_duration = 0, False
    while position < limit:
        element = _element_at(source, position, allow_any=position < info_end)
        if element is None or element.id == MAGIC:
            following = skip_filler(source, position)
            if following >= source.size and segment.end is not None:
                raise AudioError(f"cut short: the file holds no audio after byte {position}")
            if segment.end is None and (following >= source.size or source.has(following, MAGIC)):
                break
            raise AudioError(f"damaged: the blocks break off at byte {position}")
        if element.id == _INFO:
            info_end = element.end or 0
        states_duration = states_duration or element.id == _DURATION
        position = element.start if element.id in (_CLUSTER, _INFO) or element.end is None else element.end
    return position, states_duration


def _element_at(source: Source, position: int, *, allow_any: bool = False) -> _Element | None:
    """The element that starts here, if it is one that belongs in a file, a segment or a cluster."""
    header = source.read(position, _TOP_LEVEL_ID_BYTES + _MAX_SIZE_BYTES)
    if not header:
        return None
    id_bytes = 9 - header[0].bit_length()  # the leading zeros of a number tell its width
    element_id = header[:id_bytes]
    if id_bytes != _TOP_LEVEL_ID_BYTES and element_id not in _IN_CLUSTER and not allow_any:
        return None
    size_bytes = 9 - header[id_bytes].bit_length() if id_bytes < len(header) else 1
    if size_bytes > _MAX_SIZE_BYTES:
        return None
    start = position + id_bytes + size_bytes
    unknown = (1 << 7 * size_bytes) - 1
    size = int.from_bytes(header[id_bytes : id_bytes + size_bytes]) & unknown
    end = None if size == unknown else start + size
    source.require(position, end or start)
    return _Element(element_id, start, end)
