"""The headers of single frames of MPEG audio (MP2 and MP3) and of AAC in ADTS."""

import functools
from typing import NamedTuple

from acoustic_plda.audio.containers.source import Source

_MPEG_1 = 3  # in the version field
_RATES = {_MPEG_1: (44100, 48000, 32000), 2: (22050, 24000, 16000), 0: (11025, 12000, 8000)}
_LOW_KBPS = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
_KBPS = {  # by whether the version is MPEG-1, and the layer
    (True, 1): (0, 32, 64, 96, 128, 160, 192, 224, 256, 288, 320, 352, 384, 416, 448),
    (True, 2): (0, 32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384),
    (True, 3): (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320),
    (False, 1): (0, 32, 48, 56, 64, 80, 96, 112, 128, 144, 160, 176, 192, 224, 256),
    (False, 2): _LOW_KBPS,
    (False, 3): _LOW_KBPS,
}
_MONO_MODE = 3
_ADTS_RATES = (96000, 88200, 64000, 48000, 44100, 32000, 24000, 22050, 16000, 12000, 11025, 8000, 7350)
ADTS = 0  # in place of a layer, as in the header itself
_HEADER_BYTES = 4
_ADTS_HEADER_BYTES = 7
_CRC_BYTES = 2
_VBRI_OFFSET = 36
_XING_HAS_FRAMES = 1
_XING_HAS_BYTES = 2
_SYNC = b"\xff"
_FRAMES_AS_PROOF = 4


class Encoding(NamedTuple):
    """What stays the same through a stream."""

    layer: int
    rate: int
    channels: int


class Frame(NamedTuple):
    encoding: Encoding
    size: int  # 0 in free format, whose headers do not say
    is_mpeg_1: bool = False
    has_crc: bool = False


class Summary(NamedTuple):
    """What an encoder wrote about a stream in a first frame that holds no audio. A count of 0 is unknown."""

    n_frames: int
    n_bytes: int
    is_xing: bool  # or else VBRI


def frame_at(source: Source, position: int) -> Frame | None:
    header = source.read(position, _ADTS_HEADER_BYTES)
    if len(header) < _HEADER_BYTES or header[0] != 0xFF:
        return None
    if header[1] & 0xF6 == 0xF0:
        return _adts_frame(header)
    return _mpeg_frame(header[:_HEADER_BYTES])


@functools.lru_cache(maxsize=1024)
def _mpeg_frame(header: bytes) -> Frame | None:
    sync, version, layer = header[1] >> 5, header[1] >> 3 & 3, 4 - (header[1] >> 1 & 3)
    bitrate_index, rate_index, padding = header[2] >> 4, header[2] >> 2 & 3, header[2] >> 1 & 1
    if sync != 7 or version not in _RATES or layer == 4 or bitrate_index == 15 or rate_index == 3:
        return None
    is_mpeg_1 = version == _MPEG_1
    rate, bitrate = _RATES[version][rate_index], 1000 * _KBPS[is_mpeg_1, layer][bitrate_index]
    if not bitrate:
        size = 0
    elif layer == 1:  # 384 samples, in slots of four bytes
        size = 4 * (384 * bitrate // (32 * rate) + padding)
    else:
        samples = 1152 if is_mpeg_1 or layer == 2 else 576
        size = samples * bitrate // (8 * rate) + padding
    channels = 1 if header[3] >> 6 == _MONO_MODE else 2
    return Frame(Encoding(layer, rate, channels), size, is_mpeg_1, has_crc=not header[1] & 1)


def _adts_frame(header: bytes) -> Frame | None:
    rate_index, channels = header[2] >> 2 & 15, int.from_bytes(header[2:4]) >> 6 & 7
    size = int.from_bytes(header[3:6]) >> 5 & 0x1FFF
    if len(header) < _ADTS_HEADER_BYTES or rate_index >= len(_ADTS_RATES) or size < _ADTS_HEADER_BYTES:
        return None
    return Frame(Encoding(ADTS, _ADTS_RATES[rate_index], channels), size)


def summary_at(source: Source, position: int, frame: Frame) -> Summary | None:
    """The Xing, Info or VBRI header that a frame holds, if it does."""
    if frame.encoding.layer != 3:
        return None
    data = source.read(position, 64)
    if b"Xing" not in data and b"Info" not in data and b"VBRI" not in data:
        return None
    if data.startswith(b"VBRI", _VBRI_OFFSET):
        fields = data[_VBRI_OFFSET:]
        return Summary(n_frames=int.from_bytes(fields[14:18]), n_bytes=int.from_bytes(fields[10:14]), is_xing=False)
    mono_bytes, stereo_bytes = (17, 32) if frame.is_mpeg_1 else (9, 17)
    after_side_information = _HEADER_BYTES + (mono_bytes if frame.encoding.channels == 1 else stereo_bytes)
    for offset in (after_side_information, after_side_information + _CRC_BYTES):
        if data.startswith((b"Xing", b"Info"), offset):
            flags, n_frames, n_bytes = (int.from_bytes(data[offset + at : offset + at + 4]) for at in (4, 8, 12))
            if not flags & _XING_HAS_FRAMES:
                return Summary(n_frames=0, n_bytes=0, is_xing=True)
            return Summary(n_frames, n_bytes if flags & _XING_HAS_BYTES else 0, is_xing=True)
    return None


def needs_earlier_frames(source: Source, position: int, frame: Frame) -> bool:
    """Whether an MP3 frame's data begins in the frames before it, which that of a stream's first frame never does."""
    if frame.encoding.layer != 3:
        return False
    side_information = int.from_bytes(source.read(position + _HEADER_BYTES + _CRC_BYTES * frame.has_crc, 2))
    main_data_begin = side_information >> (7 if frame.is_mpeg_1 else 8)
    return main_data_begin > 0


def starts_run(source: Source, position: int, end: int) -> bool:
    """Whether several frames of one stream follow each other from here. A single header turns up by chance."""
    encodings = set()
    for count in range(_FRAMES_AS_PROOF):
        if position == end and count > 1:
            break
        frame = frame_at(source, position)
        if not frame or not frame.size or frame.encoding.layer == 1:  # quiet PCM passes for layer 1
            return False
        encodings.add(frame.encoding)
        position += frame.size
    return len(encodings) == 1


def find_run(source: Source, start: int, stop: int, end: int) -> int | None:
    """The first position in ``range(start, stop)`` where a run of frames starts. The stream ends at ``end``."""
    for block_start in range(start, stop, 4096):
        block = source.read(block_start, min(4096, stop - block_start))
        offset = -1
        while (offset := block.find(_SYNC, offset + 1)) >= 0:
            if starts_run(source, block_start + offset, end):
                return block_start + offset
    return None
