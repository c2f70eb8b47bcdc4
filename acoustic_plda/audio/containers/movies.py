"""The other containers that may hold video beside their audio: MP4 and its relatives, AVI, ASF and FLV."""

import re
import struct
from collections.abc import Iterator

from acoustic_plda.audio.containers.source import Payload, Source
from acoustic_plda.audio.containers.tags import check_leftover, skip_filler, skip_tag
from acoustic_plda.errors import AudioError

_BOX_NAME = re.compile(rb"[ -~]{4}")
_NEEDED_BOXES = (b"moov", b"sidx", b"moof", b"mdat")
_BOX_HEADER_BYTES = 8
_BOX_TO_THE_END = 0
_BOX_HAS_LONG_SIZE = 1

_AVI_PLACEHOLDERS = (0, 0xFFFFFFFF)

_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_ASF_SIZE_OFFSET = 40
_ASF_FLAGS_OFFSET = 88
_ASF_BROADCAST = 1  # the size is unknown

_FLV_FILE_SIZE = re.compile(rb"\0\x08filesize\0(.{8})", re.DOTALL)
_FLV_TAG_TYPES = (b"\x08", b"\x09", b"\x12")  # audio, video and metadata
_FLV_HEADER_BYTES = 9
_FLV_TAG_HEADER_BYTES = 11
_FLV_TAG_FOOTER_BYTES = 4


def mp4_parts(source: Source, start: int) -> Iterator[Payload]:
    while True:
        end, names = _walk_boxes(source, start)
        # A file of fragments is whole after any of them, unless an index of segments says how long it should be.
        yield Payload("mp4", [range(start, end)], check_duration=b"sidx" in names)
        start = _skip_to_box(source, end)
        if not source.has(start + 4, b"ftyp"):
            break
    if b"moof" in names and not source.has(end + 4, b"mfra") and skip_filler(source, end) < source.size:
        raise AudioError(f"damaged or cut short: the fragments break off at byte {end}")
    check_leftover(source, end)


def _skip_to_box(source: Source, position: int) -> int:
    """Past any tags. Zeros stay, since a box starts with some."""
    while (after := skip_tag(source, position)) != position:
        position = after
    return position


def _walk_boxes(source: Source, start: int) -> tuple[int, set[bytes]]:
    """Where the boxes of one file end, and the names of those that are needed to read it."""
    position = start
    seen: set[bytes] = set()
    while skip_tag(source, position) == position:
        header = source.read(position, 2 * _BOX_HEADER_BYTES)
        size, name = int.from_bytes(header[:4]), header[4:8]
        if not _BOX_NAME.match(name) or (name == b"ftyp" and b"moov" in seen):
            break
        if size == _BOX_HAS_LONG_SIZE:
            source.require(position, position + 2 * _BOX_HEADER_BYTES)
            size = int.from_bytes(header[_BOX_HEADER_BYTES:])
        if size == _BOX_TO_THE_END:
            size = source.size - position
        if name in _NEEDED_BOXES:
            source.require(position, position + size)
            if name == b"moof":  # each fragment needs data of its own
                seen.discard(b"mdat")
            seen.add(name)
        if size < _BOX_HEADER_BYTES or position + size > source.size:
            break
        position += size
    if not seen >= {b"moov", b"mdat"}:
        raise AudioError(f"cut short: the file ends before its {'audio' if b'moov' in seen else 'index'} does")
    return position, seen


def avi_parts(source: Source, start: int) -> Iterator[Payload]:
    position = start
    while source.has(position, b"RIFF"):  # a long file has several
        if position > start and source.has(position + 8, b"AVI "):
            yield Payload("avi", [range(start, position)])
            start = position
        size = int.from_bytes(source.read(position + 4, 4), "little")
        if size in _AVI_PLACEHOLDERS:
            break
        source.require(position, position + 8 + size)
        position += 8 + size + size % 2
    yield Payload("avi", [range(start, source.size)])


def asf_parts(source: Source, start: int) -> Iterator[Payload]:
    header_end = start + int.from_bytes(source.read(start + 16, 8), "little")
    source.require(start, header_end)
    properties = source.find(_ASF_FILE_PROPERTIES, start, header_end)
    if properties is not None and not int.from_bytes(source.read(properties + _ASF_FLAGS_OFFSET, 1)) & _ASF_BROADCAST:
        end = start + int.from_bytes(source.read(properties + _ASF_SIZE_OFFSET, 8), "little")
        source.require(start, end)
        if source.has(skip_filler(source, max(end, header_end)), source.read(start, 16)):
            raise AudioError("unsupported: several ASF files are joined in one; convert each by itself")
    yield Payload("asf", [range(start, source.size)])


def flv_parts(source: Source, start: int) -> Iterator[Payload]:
    while source.has(start, b"FLV"):
        if stated := _FLV_FILE_SIZE.search(source.read(start, 1024)):
            (size,) = struct.unpack(">d", stated[1])
            if 0 < size < 2**63:
                source.require(start, start + int(size))
        position = start + max(int.from_bytes(source.read(start + 5, 4)), _FLV_HEADER_BYTES) + _FLV_TAG_FOOTER_BYTES
        while source.read(position, 1) in _FLV_TAG_TYPES:
            end = position + _FLV_TAG_HEADER_BYTES + int.from_bytes(source.read(position + 1, 3))
            source.require(position, end)
            position = end + _FLV_TAG_FOOTER_BYTES
        yield Payload("flv", [range(start, min(position, source.size))])
        start = skip_filler(source, position)
    check_leftover(source, start)
