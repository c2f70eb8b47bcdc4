"""Find what follows a FLAC file's last frame. Decoders stop at the stated length, and would pass over it."""

from functools import cache

from acoustic_plda.audio.containers.chunks import refuse_other_format
from acoustic_plda.audio.containers.source import Source
from acoustic_plda.audio.containers.tags import check_leftover, skip_filler, strip_tags

_SYNC = b"\xff\xf8"  # of a stream whose frames all have one number of samples, as encoders write it
_BLOCK_SAMPLES = slice(10, 12)  # these fields count from the file's magic
_MAX_FRAME_BYTES = slice(15, 18)
_LARGEST_FRAME_BYTES = 2**21  # 65,535 samples of 32 bits on 8 channels, for a file that does not say
_MAX_HEADER_BYTES = 16


@cache
def _crc_table(polynomial: int, bits: int) -> list[int]:
    table = []
    for byte in range(256):
        value = byte << (bits - 8)
        for _ in range(8):
            value = (value << 1) ^ polynomial if value >> (bits - 1) else value << 1
            value %= 2**bits
        table.append(value)
    return table


def _crc8(content: bytes) -> int:
    table, value = _crc_table(0x07, 8), 0
    for byte in content:
        value = table[value ^ byte]
    return value


def _lengths_that_check(content: bytes) -> list[int]:
    """List the lengths at which a frame that starts with these bytes has just had its right CRC-16."""
    table, value, lengths = _crc_table(0x8005, 16), 0, []
    for length, byte in enumerate(content, 1):
        was_zero = not value
        value = table[value >> 8 ^ byte] ^ (value & 0xFF) << 8
        if not value and not was_zero:
            lengths.append(length)
    return lengths


def _is_header_of(frame_number: int, header: bytes) -> bool:
    """Whether these bytes start the frame with this number, which is coded as UTF-8 codes a character."""
    number = chr(frame_number).encode(errors="surrogatepass")
    if header[4 : 4 + len(number)] != number:
        return False
    size_bytes = {6: 1, 7: 2}.get(header[2] >> 4, 0)
    rate_bytes = {12: 1, 13: 2, 14: 2}.get(header[2] & 0xF, 0)
    return _crc8(header[: 5 + len(number) + size_bytes + rate_bytes]) == 0


def _find_frame(source: Source, frame_number: int, start: int, end: int) -> int | None:
    while (found := source.find(_SYNC, start, end)) is not None:
        if _is_header_of(frame_number, source.read(found, _MAX_HEADER_BYTES)):
            return found
        start = found + 1
    return None


def check_nothing_follows(source: Source, start: int, end: int, n_samples: int) -> None:
    """Raise AudioError if other audio follows the FLAC file of so many samples that lies from ``start`` to ``end``."""
    head = source.read(start, _MAX_FRAME_BYTES.stop)
    last_number = (n_samples - 1) // max(int.from_bytes(head[_BLOCK_SAMPLES]), 1)
    if last_number > 0x10FFFF:  # over three days at 16 kHz, and more than Python can code as a character
        return
    frame_bytes = int.from_bytes(head[_MAX_FRAME_BYTES]) or _LARGEST_FRAME_BYTES
    end = strip_tags(source, start, end)
    last = _find_frame(source, last_number, max(start, end - frame_bytes), end)
    if last is None:
        last = _find_frame(source, last_number, start, end)
    if last is None:  # it is cut short, which the decoder finds
        return
    lengths = _lengths_that_check(source.read(last, min(frame_bytes, end - last)))
    followers = [skip_filler(source, last + length) for length in lengths]  # more than one checks by chance
    if not followers or max(followers) >= end:
        return
    for position in followers:
        refuse_other_format(source, position)
    check_leftover(source, max(followers), end)
