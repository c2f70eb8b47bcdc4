"""FLAC and WavPack files."""

import struct
from collections.abc import Iterator

from acoustic_plda.audio.containers.chunks import refuse_other_format_within
from acoustic_plda.audio.containers.flac_end import check_nothing_follows
from acoustic_plda.audio.containers.source import SNDFILE, Payload, Source
from acoustic_plda.audio.containers.tags import check_leftover, skip_filler, skip_id3v2, strip_tags
from acoustic_plda.errors import AudioError

_FLAC_MAGIC = b"fLaC"
# The header of the block that comes first, with and without the flag that says it is also the last.
_STREAMINFO_HEADERS = (b"\0\0\0\x22", b"\x80\0\0\x22")
_FLAC_LENGTH = slice(21, 26)
_FLAC_LENGTH_BITS = 36

_WAVPACK_MAGIC = b"wvpk"
_WAVPACK_HEADER = struct.Struct("<4xI4xIII")
_WAVPACK_UNKNOWN_LENGTH = 0xFFFFFFFF


def flac_length(head: bytes) -> int:
    """The count of samples that a FLAC file's first bytes claim, or 0 if they do not say."""
    return int.from_bytes(head[_FLAC_LENGTH]) % 2**_FLAC_LENGTH_BITS


def flac_parts(source: Source, start: int) -> Iterator[Payload]:
    while start < source.size:
        end = _next_flac(source, start + len(_FLAC_MAGIC))
        length = flac_length(source.read(start, _FLAC_LENGTH.stop))
        if length:
            check_nothing_follows(source, start, end, length)
        if not length:  # streamed, which libsndfile cannot read
            refuse_other_format_within(source, start, end)
            yield Payload("flac", [range(start, strip_tags(source, start, end))])
        elif end == source.size and start == skip_id3v2(source, 0):
            yield Payload(SNDFILE, source.whole)
        else:
            yield Payload(SNDFILE, [range(start, end)])
        start = end


def _next_flac(source: Source, position: int) -> int:
    """Where the next of several joined files starts, or the end. Frames do not state their size, so it is a search."""
    while (found := source.find(_FLAC_MAGIC, position, source.size)) is not None:
        position = found + len(_FLAC_MAGIC)
        if source.read(position, 4) in _STREAMINFO_HEADERS:
            return found
    return source.size


def wavpack_parts(source: Source, start: int) -> Iterator[Payload]:
    while source.has(start, _WAVPACK_MAGIC):
        position, claimed, present = start, 0, 0
        while source.has(position, _WAVPACK_MAGIC):
            source.require(position, position + _WAVPACK_HEADER.size)
            size, total, first_sample, n_samples = _WAVPACK_HEADER.unpack(source.read(position, _WAVPACK_HEADER.size))
            if n_samples and not first_sample:
                if present > n_samples:  # not another channel of the first block, but another file
                    break
                claimed = 0 if total == _WAVPACK_UNKNOWN_LENGTH else total
            source.require(position, position + 8 + size)
            position += 8 + size
            present = max(present, first_sample + n_samples if n_samples else 0)
        if present < claimed:
            raise AudioError(f"cut short: the header claims {claimed} samples, and {present} are there")
        yield Payload("wv", [range(start, position)])
        start = skip_filler(source, position)
    check_leftover(source, start)
