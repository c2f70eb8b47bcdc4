"""Files made of named chunks, and where their audio really ends when its size field cannot be believed."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from acoustic_plda.audio.containers.mpeg_frames import starts_run
from acoustic_plda.audio.containers.source import Piece, Source
from acoustic_plda.audio.containers.tags import check_leftover, skip_filler, skip_id3v2, strip_tags
from acoustic_plda.errors import AudioError

_NAME = re.compile(rb"[ -~]{4}")
METADATA_NAME = re.compile(
    b"LIST|id3 |ID3 |cue |smpl|inst|acid|bext|cart|iXML|_PMX|DISP|JUNK|PAD |PEAK|fact|fmt "
    b"|COMM|COMT|MARK|INST|NAME|AUTH|ANNO|APPL|pakt|info"
)
# How a file of each format starts, by a mark to look for within audio. MP4 has its mark after four bytes.
_FILE_STARTS = {
    b"RIF": rb"RIF[FX]....WAVE",
    b"RF64": rb"RF64....WAVE",
    b"riff": rb"riff\x2e\x91\xcf\x11",
    b"FORM": rb"FORM....AIF[FC]",
    b"fLaC": rb"fLaC[\0\x80]\0\0",
    b"OggS": rb"OggS\0\x02",
    b"caff": rb"caff\0\x01\0\0",
    b".snd": rb"\.snd\0\0\0",
    b"wvpk": rb"wvpk...\0.\x04",
    b"#!AMR": rb"#!AMR[-\n]",
    b"\x1aE\xdf\xa3": rb"\x1aE\xdf\xa3.B\x86",
    b"ftyp": rb"\0\0\0.ftyp",
}
OTHER_FILE = re.compile(b"|".join(_FILE_STARTS.values()), re.DOTALL)
_JOINED_FORMATS = "unsupported: files of different formats are joined in one"
_AUDIO_NAMES = (b"data", b"SSND")
_MAX_METADATA_BYTES = 2**24
# How far from the end the closing metadata is looked for. A stream closes with a few lines of text at most.
_STREAMED_TAIL_BYTES = 2**12
_TAIL_BYTES = 2**20
_MAX_CHUNKS = 1000
_MAX_JOINED_BYTES = 2**26  # how far into audio of unknown size another file is looked for, so that opening stays quick


class FileChunk(NamedTuple):
    name: bytes
    start: int  # of its contents
    size: int

    @property
    def end(self) -> int:
        return self.start + self.size


class Layout(NamedTuple):
    """How a format writes its chunks."""

    magic: bytes
    byte_order: Literal["little", "big"]
    first_chunk: int = 12
    name_bytes: int = 4
    size_bytes: int = 4
    alignment: int = 2
    size_counts_header: bool = False

    @property
    def header_bytes(self) -> int:
        return self.name_bytes + self.size_bytes

    def chunk_at(self, source: Source, position: int) -> FileChunk | None:
        header = source.read(position, self.header_bytes)
        if len(header) < self.header_bytes:
            return None
        size = int.from_bytes(header[self.name_bytes :], self.byte_order)
        if self.size_counts_header:
            size = max(size - self.header_bytes, 0)
        return FileChunk(header[:4], position + self.header_bytes, size)

    def after(self, source: Source, chunk: FileChunk) -> int:
        """The position after a chunk and its padding, which some programs leave out."""
        padded = chunk.end + -chunk.size % self.alignment
        if padded == chunk.end:
            return padded
        name = source.read(chunk.end, 4)
        if METADATA_NAME.match(name) or name in (*_AUDIO_NAMES, self.magic) or name.startswith((b"TAG", b"ID3")):
            return chunk.end
        return chunk.end if self._has_chunk(source, chunk.end) and not self._has_chunk(source, padded) else padded

    def _has_chunk(self, source: Source, position: int) -> bool:
        chunk = self.chunk_at(source, position)
        return bool(chunk and _NAME.match(chunk.name) and chunk.end <= source.size)

    def resized(self, file_start: int, audio: FileChunk, file_end: int) -> list[Piece]:
        """A file with the size field of its audio chunk put right."""
        size = audio.size + (self.header_bytes if self.size_counts_header else 0)
        field = min(size, 256**self.size_bytes - 1).to_bytes(self.size_bytes, self.byte_order)
        return [range(file_start, audio.start - self.size_bytes), field, range(audio.start, file_end)]


class Extent(NamedTuple):
    audio: FileChunk  # with its true size
    file_end: int  # where the next file starts, if several were joined


def leading_chunks(source: Source, layout: Layout, start: int) -> Iterator[FileChunk]:
    """The chunks up to the one that holds the audio, which is the last."""
    position = start + layout.first_chunk
    for _ in range(_MAX_CHUNKS):
        chunk = layout.chunk_at(source, source.skip_zeros(position))
        if chunk is None:
            raise AudioError("cut short: the file ends before its audio starts")
        yield chunk
        if chunk.name in _AUDIO_NAMES:
            return
        position = layout.after(source, chunk)
    raise AudioError(f"damaged: none of the first {_MAX_CHUNKS} chunks holds audio")


def find_extent(source: Source, layout: Layout, start: int, audio: FileChunk, *, streamed: bool) -> Extent:
    """Measure the audio. Its size is believed if what follows it is anything but more audio.

    ``streamed`` says that the size is a placeholder, from a program that could not seek back to the header.
    """
    if audio.end == source.size:  # the usual case
        return Extent(audio, source.size)
    if not streamed:
        source.require(audio.start, audio.end)
        # A size that did not fit its field has lost its high bits.
        modulus = 256**layout.size_bytes
        wraps = (source.size - audio.end) // modulus
        outer = layout.chunk_at(source, start)
        for lost in sorted({wraps * modulus, 0}, reverse=True):
            candidate = audio._replace(size=audio.size + lost)
            file_end = _end_of_trailer(source, layout, start, candidate, outer.end + lost if outer else 0)
            if file_end is not None:
                return Extent(candidate, file_end)
    file_end = _next_file(source, layout, start, audio.start)
    refuse_other_format_within(source, audio.start, min(file_end, audio.start + _MAX_JOINED_BYTES))
    if not streamed and file_end < audio.end:
        raise AudioError(f"cut short: the header claims {audio.size} bytes, and {file_end - audio.start} are there")
    end = _start_of_trailer(source, layout, audio.start, file_end, _STREAMED_TAIL_BYTES if streamed else _TAIL_BYTES)
    return Extent(audio._replace(size=end - audio.start), file_end)


def refuse_other_format(source: Source, position: int) -> None:
    """Raise AudioError if a file of some format starts here, where the audio of another has ended."""
    if OTHER_FILE.match(source.read(position, 12)) or starts_run(source, position, source.size):
        raise AudioError(_JOINED_FORMATS)


def refuse_other_format_within(source: Source, start: int, end: int) -> None:
    """Raise AudioError if a file starts within what would otherwise be read as samples."""
    for mark in [*_FILE_STARTS, b"ID3"]:
        distance = 4 if mark == b"ftyp" else 0
        position = start + distance + 1  # the audio itself may be MPEG with a tag
        while (found := source.find(mark, position, end)) is not None:
            after_tag = skip_id3v2(source, found)
            if after_tag > found or OTHER_FILE.match(source.read(found - distance, 12)):
                refuse_other_format(source, after_tag - distance)
            position = found + 1


def is_empty(source: Source, layout: Layout, audio: FileChunk) -> bool:
    """Whether metadata or another file comes straight after the header of the audio, so that a size of 0 is true."""
    name = source.read(audio.end, 4)
    return name == layout.magic or bool(METADATA_NAME.match(name))


def _end_of_trailer(source: Source, layout: Layout, start: int, audio: FileChunk, claimed_file_end: int) -> int | None:
    """Where the chunks, tags and zeros after the audio end; or None if those bytes are more audio.

    Quiet A-law and mu-law audio reads as letters, so a name proves nothing unless the size after it fits too.
    """
    position = layout.after(source, audio)
    certain = False  # that the audio has ended
    for _ in range(_MAX_CHUNKS):
        if source.size - position < layout.header_bytes:
            return source.size
        after_zeros = source.skip_zeros(position)
        position = skip_filler(source, after_zeros)
        certain = certain or position > after_zeros  # a tag
        if position >= source.size or _starts_same_format(source, layout, start, position):
            return min(position, source.size)
        # MPEG frames are more of the same audio if that is MPEG too.
        is_mpeg_file = starts_run(source, position, source.size) and not starts_run(source, audio.start, source.size)
        if is_mpeg_file or OTHER_FILE.match(source.read(position, 12)):
            raise AudioError(_JOINED_FORMATS)
        chunk = layout.chunk_at(source, position)
        if chunk is None or not _NAME.match(chunk.name):
            break
        following = layout.after(source, chunk)
        is_metadata = METADATA_NAME.match(chunk.name) and chunk.size < _MAX_METADATA_BYTES
        if is_metadata or claimed_file_end in (chunk.end, following):
            certain = True  # even if the file ends within this chunk, its audio is whole
        elif chunk.end > source.size:
            break
        if chunk.name in _AUDIO_NAMES and chunk.size:
            raise AudioError("unsupported: the file has more than one chunk of audio")
        position = following
    if not certain:
        return None
    check_leftover(source, position)
    return source.size


def _starts_same_format(source: Source, layout: Layout, start: int, position: int) -> bool:
    """Whether a file like the one at ``start`` is joined on here. Four letters alone turn up in audio by chance."""
    form = source.read(position + 8, 3)  # of WAVE, or of AIFF and AIFC alike
    return source.has(position, layout.magic) and source.has(start + 8, form)


def _next_file(source: Source, layout: Layout, start: int, position: int) -> int:
    """Where a file that is joined to audio of unknown size starts, or else the end."""
    stop = min(position + _MAX_JOINED_BYTES, source.size)
    while (found := source.find(layout.magic, position, stop)) is not None:
        if _starts_same_format(source, layout, start, found):
            return found
        position = found + 1
    return source.size


def _start_of_trailer(source: Source, layout: Layout, audio_start: int, file_end: int, tail_bytes: int) -> int:
    """Where audio of unknown size stops: at the metadata that closes the file, or else at the file's end."""
    end = strip_tags(source, audio_start, file_end)
    tail_start = max(audio_start, end - tail_bytes)
    names = list(METADATA_NAME.finditer(source.read(tail_start, end - tail_start)))
    for name in reversed(names):
        chunk = layout.chunk_at(source, tail_start + name.start())
        if chunk and end in (chunk.end, layout.after(source, chunk)):
            end = tail_start + name.start()
    return end
