"""WAV and its variants: RIFX, which is big-endian, and RF64 and Wave64, which have 64-bit sizes."""

import itertools
import math
import struct
from collections.abc import Iterator
from typing import Literal, NamedTuple

from acoustic_plda.audio.containers import mpeg
from acoustic_plda.audio.containers.chunks import Extent, FileChunk, Layout, find_extent, is_empty, leading_chunks
from acoustic_plda.audio.containers.source import SNDFILE, Payload, RawFormat, Source
from acoustic_plda.errors import AudioError

_RIFF = Layout(b"RIFF", "little")
_RIFX = Layout(b"RIFX", "big")
_RF64 = Layout(b"RF64", "little")
_WAVE64 = Layout(b"riff", "little", first_chunk=40, name_bytes=16, size_bytes=8, alignment=8, size_counts_header=True)
_LAYOUTS = {layout.magic: layout for layout in (_RIFF, _RIFX, _RF64, _WAVE64)}

# Format tags
_PCM = 0x01
_FLOAT = 0x03
_ALAW = 0x06
_MULAW = 0x07
_EXTENSIBLE = 0xFFFE
_MPEG_TAGS = (0x50, 0x55)
_SNDFILE_COMPRESSED_TAGS = (0x02, 0x11, 0x31, 0x38, 0x40)  # MS ADPCM, IMA ADPCM, GSM 6.10, NMS ADPCM and G.721
_SUBTYPES = {  # by tag and bytes to a sample
    (_PCM, 1): "PCM_U8",
    (_PCM, 2): "PCM_16",
    (_PCM, 3): "PCM_24",
    (_PCM, 4): "PCM_32",
    (_FLOAT, 4): "FLOAT",
    (_FLOAT, 8): "DOUBLE",
    (_ALAW, 1): "ALAW",
    (_MULAW, 1): "ULAW",
}

# Sizes that a program writes when it cannot seek back to the header. SoX rounds its own down to whole blocks.
_PLACEHOLDERS = (0x7FFF0000, 0x7FFFF000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF)
_LONG_PLACEHOLDER = 2**62  # and above, in a field of 64 bits
_MAX_SNDFILE_COMPRESSED_BYTES = 2**30  # libsndfile counts ADPCM samples, two to a byte, in 31 bits
_MAX_FORMAT_BYTES = 40
PADDED_24_BITS = "24 bits in 4 bytes, and does not say in which; give arecord -f S16_LE, S24_3LE or S32_LE"


class WavFormat(NamedTuple):
    """What the chunk "fmt " says."""

    tag: int
    channels: int
    rate: int
    block_bytes: int
    sample_bits: int
    extensible: bool

    @classmethod
    def of_bare_pcm(cls, rate: int) -> "WavFormat":
        """Describe mono 16-bit samples."""
        return cls(_PCM, channels=1, rate=rate, block_bytes=2, sample_bits=16, extensible=False)

    @property
    def has_padded_24_bits(self) -> bool:
        """Whether it is a header that arecord writes for S24_LE. Decoders hear those as noise, or 48 dB too low."""
        bytes_and_bits = self.block_bytes / self.channels, self.sample_bits
        return self.tag == _PCM and not self.extensible and bytes_and_bits in ((4, 24), (3, 32))

    @property
    def subtype(self) -> str | None:
        """libsndfile's name for the samples, if they can be read with no header."""
        sample_bytes = math.ceil(self.sample_bits / 8)
        return _SUBTYPES.get((self.tag, sample_bytes)) if self.block_bytes == sample_bytes * self.channels else None


def parts(source: Source, start: int) -> Iterator[Payload]:
    while layout := _LAYOUTS.get(source.read(start, 4)):
        chunks = list(leading_chunks(source, layout, start))
        by_name = {chunk.name: chunk for chunk in chunks}
        claimed = chunks[-1]
        form = _read_format(source, layout, by_name.get(b"fmt "))
        if layout is _RF64 and b"ds64" in by_name:
            claimed = claimed._replace(size=int.from_bytes(source.read(by_name[b"ds64"].start + 8, 8), "little"))
        if form.has_padded_24_bits:
            raise AudioError(f"unsupported: the file has {PADDED_24_BITS}")
        streamed = _is_placeholder(source, layout, start, claimed, form.block_bytes)
        extent = find_extent(source, layout, start, claimed, streamed=streamed)

        # libsndfile reads fastest from the file itself, and needs no help if it would stop at the same byte.
        same_end = extent.audio.end == min(claimed.end, source.size)
        alone = start == 0 and extent.file_end == source.size
        as_it_is = alone and same_end and _is_padded_by_the_book(layout, chunks)
        if layout is _WAVE64:  # there libsndfile ignores the size, and takes extensible floats for integers
            as_it_is = as_it_is and extent.audio.end == source.size and not form.extensible
        # From a placeholder that is odd, libsndfile would count one block of compressed audio too many.
        if layout is _RF64 or form.tag in _SNDFILE_COMPRESSED_TAGS:
            as_it_is = as_it_is and not streamed
        yield from _parts_of_one_file(source, layout, start, form, extent, as_it_is=as_it_is)
        start = extent.file_end


def parse_format(content: bytes, byte_order: Literal["little", "big"]) -> WavFormat:
    """Read the content of the chunk "fmt ". Raises AudioError."""
    fields = struct.Struct(("<" if byte_order == "little" else ">") + "HHI4xHH")
    if len(content) < fields.size:
        raise AudioError("damaged: no format is stated before the audio")
    tag, channels, rate, block_bytes, sample_bits = fields.unpack_from(content)
    if not channels or not 0 < rate < 2**31:
        raise AudioError(f"damaged: the header claims {channels} channels at {rate} Hz")
    extensible = tag == _EXTENSIBLE
    if extensible:  # the true tag is the first field of a GUID
        tag = int.from_bytes(content[24:28], byte_order)
    return WavFormat(tag, channels, rate, block_bytes, sample_bits, extensible)


def _read_format(source: Source, layout: Layout, chunk: FileChunk | None) -> WavFormat:
    content = source.read(chunk.start, min(chunk.size, _MAX_FORMAT_BYTES)) if chunk else b""
    return parse_format(content, layout.byte_order)


def _is_padded_by_the_book(layout: Layout, chunks: list[FileChunk]) -> bool:
    return all(
        following.start - layout.header_bytes == chunk.end + -chunk.size % layout.alignment
        for chunk, following in itertools.pairwise(chunks)
    )


def _is_placeholder(source: Source, layout: Layout, start: int, audio: FileChunk, block_bytes: int) -> bool:
    if audio.size == 0:
        return not is_empty(source, layout, audio)
    if layout in (_RF64, _WAVE64):
        return audio.size >= _LONG_PLACEHOLDER or audio.size == 0xFFFFFFFF
    header_bytes = audio.start - start
    for size in _PLACEHOLDERS:
        # Some programs put the placeholder in the size of the file, or of the RIFF chunk, and work the audio's out.
        if audio.size in (size, size - size % max(block_bytes, 1), size - header_bytes, size - header_bytes + 8):
            return True
    return False


def _parts_of_one_file(
    source: Source, layout: Layout, start: int, form: WavFormat, extent: Extent, *, as_it_is: bool
) -> Iterator[Payload]:
    audio = extent.audio
    uncompressed = form.tag in (_PCM, _FLOAT, _ALAW, _MULAW)
    small_and_known = form.tag in _SNDFILE_COMPRESSED_TAGS and audio.size < _MAX_SNDFILE_COMPRESSED_BYTES
    demuxer = "w64" if layout is _WAVE64 else "wav"
    if form.tag in _MPEG_TAGS:
        yield from mpeg.parts(source, audio.start, audio.end)
    elif as_it_is and uncompressed:
        yield Payload(SNDFILE, source.whole)
    elif as_it_is and small_and_known:
        yield Payload(SNDFILE, source.whole, fallback=demuxer)
    elif form.subtype:  # with no header, there is no limit to the size
        raw = RawFormat(form.rate, form.channels, form.subtype, layout.byte_order.upper())
        yield Payload(SNDFILE, [range(audio.start, audio.end)], raw=raw)
    elif uncompressed or small_and_known:
        yield Payload(SNDFILE, layout.resized(start, audio, audio.end), fallback=demuxer)
    else:
        yield Payload(demuxer, layout.resized(start, audio, audio.end))
