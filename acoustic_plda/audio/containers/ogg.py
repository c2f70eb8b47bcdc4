"""Ogg files of Vorbis, Opus or FLAC, in one link or in a chain of several."""

import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from acoustic_plda.audio.containers.lossless import flac_length
from acoustic_plda.audio.containers.source import SNDFILE, Payload, Source
from acoustic_plda.audio.containers.tags import check_leftover, skip_filler
from acoustic_plda.errors import AudioError

# These three are the flags in a page's header.
CONTINUED = 1
FIRST_PAGE = 2
LAST_PAGE = 4
FULL_SEGMENT = 255  # a shorter segment ends its packet
_MAGIC = b"OggS"
_HEADER = struct.Struct("<5xBqIIIB")
_CHECKSUM = slice(22, 26)
_REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


_FLAC_MAPPING_BYTES = 9  # before the header of an ordinary FLAC file
_VORBIS_BLOCK_SIZES_OFFSET = 28
# Times that passed through a container that keeps milliseconds are off by a little, or by a packet.
_VORBIS_SLACK_SAMPLES = 2048
_OPUS_HEADER_PACKETS = 2
# At 48 kHz, for each configuration: SILK, hybrid and CELT (RFC 6716, section 3.1).
_OPUS_FRAME_SAMPLES = (480, 960, 1920, 2880) * 3 + (480, 960) * 2 + (120, 240, 480, 960) * 4


class Page(NamedTuple):
    span: range
    flags: int
    granule: int  # the count of samples up to the last packet that ends on this page
    serial: int
    number: int
    segments: bytes  # their sizes
    body: bytes


def read_pages(source: Source, position: int) -> Iterator[Page]:
    while True:
        if not source.has(position, _MAGIC):
            position = skip_filler(source, position)
            marker = source.read(position, len(_MAGIC))
            if not marker or not _MAGIC.startswith(marker):
                break
        page = _page_at(source, position)
        yield page
        position = page.span.stop
    if source.find(_MAGIC, position, source.size) is not None:
        raise AudioError(f"damaged: the pages break off at byte {position}")
    check_leftover(source, position)


def _page_at(source: Source, position: int) -> Page:
    header = _read_all(source, position, _HEADER.size)
    flags, granule, serial, number, checksum, n_segments = _HEADER.unpack(header)
    segments = _read_all(source, position + _HEADER.size, n_segments)
    body_start = position + _HEADER.size + n_segments
    body = _read_all(source, body_start, sum(segments))
    # Both decoders pass over a page with a wrong checksum without a word.
    if checksum != _checksum(header[: _CHECKSUM.start] + bytes(4) + header[_CHECKSUM.stop :] + segments + body):
        raise AudioError(f"damaged or cut short: the page at byte {position} has a wrong checksum")
    return Page(range(position, body_start + len(body)), flags, granule, serial, number, segments, body)


def _read_all(source: Source, position: int, count: int) -> bytes:
    data = source.read(position, count)
    if len(data) < count:
        raise AudioError("cut short: the file ends within a page")
    return data


def _checksum(page: bytes) -> int:
    """Ogg's CRC is zlib's with the bits in the other order, and with no inversion at the start or the end."""
    reflected = zlib.crc32(page.translate(_REVERSED_BITS), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return int.from_bytes(reflected.to_bytes(4, "little").translate(_REVERSED_BITS))


def parts(source: Source, start: int) -> Iterator[Payload]:
    """A part for each link, since libsndfile reads only the first and FFmpeg does not trim the others."""
    link = None
    for page in read_pages(source, start):
        if link is None or (page.flags & FIRST_PAGE and not link.last.flags & FIRST_PAGE):
            if link:
                yield link.part()
            link = _Link(page)
        link.add(page)
    if link:
        yield link.part()


class _Link:
    """Streams that start together. Most files are one link of one stream."""

    def __init__(self, first: Page) -> None:
        self.first = self.last = first
        self._end = first.span.stop
        self._granule = 0
        self._next_numbers: dict[int, int] = {}  # by serial
        self._clock: _OpusClock | _VorbisClock | None = None
        if first.body.startswith(b"OpusHead"):
            self._clock = _OpusClock()
        elif first.body.startswith(b"\1vorbis"):
            self._clock = _VorbisClock(first)

    def add(self, page: Page) -> None:
        # A recording of a broadcast joins it late, so the numbers may jump between the headers and the first audio.
        if self._granule and self._next_numbers.get(page.serial) != page.number:
            raise AudioError(f"damaged: a page is missing before byte {page.span.start}")
        self._next_numbers[page.serial] = page.number + 1
        self._granule = max(self._granule, page.granule)
        self.last = page
        if page.body or page.flags & CONTINUED:  # an empty page at the end may have any time, so it is left out
            self._end = page.span.stop
            if self._clock:
                self._clock.add(page)

    def part(self) -> Payload:
        if not self.last.flags & LAST_PAGE:
            self._check_unmarked_end()
        pieces = [range(self.first.span.start, self._end)]
        # libsndfile takes a stream's length from its times, and fails if the packets do not add up to that.
        if len(self._next_numbers) == 1 and self._clock and self._clock.is_regular:
            return Payload(SNDFILE, pieces, fallback="ogg", slack_samples=self._clock.slack_samples)
        return Payload("ogg", pieces)

    def _check_unmarked_end(self) -> None:
        """Android never marks the last page, so it takes more than a missing mark to show that audio was lost."""
        if self.last.segments.endswith(bytes([FULL_SEGMENT])):
            raise AudioError("cut short: the file ends within a packet")
        if not self._granule:
            raise AudioError("cut short: the file ends before its audio starts")
        claimed = flac_length(self.first.body[_FLAC_MAPPING_BYTES:]) if self.first.body.startswith(b"\x7fFLAC") else 0
        if self._granule < claimed:
            raise AudioError(f"cut short: the header claims {claimed} samples, and {self._granule} are there")


class _VorbisClock:
    """Looks for a page whose time has moved on by more than its packets could hold."""

    slack_samples = _VORBIS_SLACK_SAMPLES

    def __init__(self, first: Page) -> None:
        long_block_exponent = int.from_bytes(first.body[_VORBIS_BLOCK_SIZES_OFFSET:][:1]) >> 4
        self._max_packet_samples = 2**long_block_exponent // 2
        self._granule = 0
        self.is_regular = True

    def add(self, page: Page) -> None:
        n_packets = len(page.segments) - page.segments.count(FULL_SEGMENT)
        if self._granule and page.granule > self._granule + n_packets * self._max_packet_samples + self.slack_samples:
            self.is_regular = False
        self._granule = max(self._granule, page.granule)


class _OpusClock:
    """Compares the pages' times with the lengths of their packets (RFC 7845, section 4)."""

    slack_samples = 0

    def __init__(self) -> None:
        self._n_packets = 0
        self._samples = 0  # in the packets that have ended
        self._packet_samples = 0  # in the latest packet, which may go on in the next page
        self._start: int | None = None
        self.is_regular = True

    def add(self, page: Page) -> None:
        before = self._samples
        self._count_packets(page)
        if self._samples == before:
            return
        if self._start is None:
            self._start = max(page.granule - self._samples, 0)
        earliest = before if page.flags & LAST_PAGE else self._samples  # the last page may trim its own packets
        if not earliest <= page.granule - self._start <= self._samples:
            self.is_regular = False

    def _count_packets(self, page: Page) -> None:
        offset, between_packets = 0, not page.flags & CONTINUED
        for size in page.segments:
            if between_packets:
                is_audio = size and self._n_packets >= _OPUS_HEADER_PACKETS
                self._packet_samples = _opus_packet_samples(page.body, offset) if is_audio else 0
            offset += size
            between_packets = size < FULL_SEGMENT
            if between_packets:
                self._samples += self._packet_samples
                self._n_packets += 1


def _opus_packet_samples(body: bytes, offset: int) -> int:
    configuration, count_code = body[offset] >> 3, body[offset] & 3
    n_frames = (1, 2, 2)[count_code] if count_code < 3 else int.from_bytes(body[offset + 1 : offset + 2]) & 0x3F
    return n_frames * _OPUS_FRAME_SAMPLES[configuration]
