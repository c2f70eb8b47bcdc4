"""What a file's first bytes say it is, and whether it is as long as its header claims.

libsndfile returns short audio without an error for several kinds of damage, so these checks come first.
"""

import os
import re
import struct
from typing import BinaryIO

from acoustic_plda.errors import AudioError

SNDFILE = "sndfile"
MP3_UNCOUNTED = "mp3"
RAW = "raw"

_SNDFILE_MAGIC = (b"fLaC", b"OggS", b"FORM", b".snd", b"riff", b"RIFX", b"caff")
# The demuxer is always named, so that FFmpeg never follows a playlist to another file or address.
_DEMUXERS = {b"\x1aE\xdf\xa3": "matroska", b"0&\xb2u": "asf", b"#!AM": "amr", b"wvpk": "wv", b"FLV\x01": "flv"}
# Sizes that a program writes when it cannot seek back to the header.
_STREAMED_SIZES = (0xFFFFFFFF, 0x7FFFFFFF, 0x7FFFF000, 0x80000000)
_MAX_CHUNKS = 1000


def identify(file: BinaryIO, *, allow_raw: bool) -> str:
    """Name the reader for a file: SNDFILE, RAW or an FFmpeg demuxer. Raises AudioError on a damaged file."""
    head = file.read(1024)
    size = os.fstat(file.fileno()).st_size
    if not head:
        raise AudioError("empty: the file has no bytes")
    if head[:4] in (b"RIFF", b"RF64"):
        return "avi" if head[8:12] == b"AVI " else _check_wav(file, size)
    if head.startswith(b"NIST_1A"):
        return _check_sphere(head, size)
    if head.startswith(b"fLaC") and not int.from_bytes(head[21:26]) % 2**36:
        return "flac"  # streamed, with no length: libsndfile cannot read it
    if head[:4] in _SNDFILE_MAGIC:
        return SNDFILE
    if head[4:8] == b"ftyp":
        return _check_mp4(file, size)
    if head[:4] in _DEMUXERS:
        return _DEMUXERS[head[:4]]
    if head.startswith(b"ID3"):
        file.seek(10 + sum((byte & 0x7F) << 7 * place for place, byte in enumerate(reversed(head[6:10]))))
        head = file.read(1024)
        return SNDFILE if head.startswith(b"fLaC") else _mpeg_reader(head) or MP3_UNCOUNTED
    if allow_raw:
        return RAW
    if reader := _mpeg_reader(head):
        return reader
    raise AudioError("not audio: no known header; for headerless 16-bit PCM, set mfcc.raw_rate")


def _mpeg_reader(head: bytes) -> str | None:
    sync = int.from_bytes(head[:2])
    if sync & 0xFFF6 == 0xFFF0:
        return "aac"
    if sync & 0xFFE6 == 0xFFE2:
        # Only a Xing header gives the true length, which libsndfile then reports.
        return SNDFILE if b"Xing" in head[:64] or b"Info" in head[:64] else MP3_UNCOUNTED
    return None


def _check_wav(file: BinaryIO, size: int) -> str:
    position, long_size = 12, None
    for _ in range(_MAX_CHUNKS):
        file.seek(position)
        chunk = file.read(24)
        if len(chunk) < 8:
            break
        name, claimed = struct.unpack_from("<4sI", chunk)
        position += 8
        if name == b"ds64":
            long_size = int.from_bytes(chunk[16:24], "little")
        if name == b"data":
            if long_size is not None:
                claimed = long_size
            elif claimed in _STREAMED_SIZES:
                return SNDFILE
            present = size - position
            if claimed > present:
                raise AudioError(f"cut short: the header claims {claimed} bytes of audio, and {present} are there")
            if present - claimed < 8:
                return SNDFILE
            file.seek(position + claimed)
            if re.match(rb"\0?(TAG|ID3|[\w ]{4})", file.read(5)):  # more chunks or a tag follow
                return SNDFILE
            if claimed == 0:
                return "wav"  # a streamed header that libsndfile reads as no audio
            raise AudioError(f"damaged: the header claims {claimed} bytes of audio, and {present} are there")
        position += claimed + claimed % 2
    raise AudioError("cut short: the WAV file ends before its audio starts")


def _check_sphere(head: bytes, size: int) -> str:
    if b"shorten" in head:
        raise AudioError("unsupported: SPHERE with shorten compression; convert it with sph2pipe")
    fields = {name: int(value) for name, value in re.findall(rb"(\w+) -i (\d{1,18})", head)}
    claimed = fields.get(b"sample_count", 0) * fields.get(b"channel_count", 1) * fields.get(b"sample_n_bytes", 1)
    if claimed > size - 1024:
        raise AudioError(f"cut short: the header claims {claimed} bytes of audio, and {max(size - 1024, 0)} are there")
    return SNDFILE


def _check_mp4(file: BinaryIO, size: int) -> str:
    position = 0
    for _ in range(_MAX_CHUNKS):
        file.seek(position)
        box = file.read(16)
        claimed = int.from_bytes(box[8:] if box[:4] == b"\0\0\0\1" else box[:4])
        if len(box) < 8 or claimed < 8:
            break
        position += claimed
        if position > size:
            raise AudioError(f"cut short: the header claims {position} bytes, and {size} are there")
    return "mp4"
