"""Audio from a pipe: WAV, whose sizes mean little there, or bare PCM."""

import io
import itertools
import re
from collections.abc import Iterator

from acoustic_plda.arrays import Array
from acoustic_plda.audio.containers.chunks import METADATA_NAME, OTHER_FILE
from acoustic_plda.audio.containers.wav import PADDED_24_BITS, WavFormat, parse_format
from acoustic_plda.audio.decode import MAX_RATE, MIN_RATE
from acoustic_plda.errors import ApldaError, AudioError, UsageError
from acoustic_plda.levels import Waveform

# With a WAV header, arecord would stop by itself at 2 GiB.
ENDLESS_RECORDER = "arecord -t raw -f S16_LE -r 16000 | aplda listen MODEL --rate 16000"

_BLOCK_SECONDS = 0.25  # at most; whatever has arrived is passed on
_MAX_HEADER_BYTES = 2**20
_MAX_CHANNELS = 64
_WAV_MAGIC = re.compile(rb"(RIFF|RF64)....WAVE", re.DOTALL)
_MAGIC_BYTES = 12
_CHUNK_NAME_BYTES = 4
_OTHER_FORMATS = (b"OggS", b"fLaC", b"ID3", b"FORM")


class _Stream:
    """A pipe, with the bytes that have arrived and are still ``held``."""

    def __init__(self, pipe: io.BufferedReader) -> None:
        self._pipe = pipe
        self.held = b""

    def receive(self, most: int) -> bool:
        """Wait for more bytes, and say whether any came."""
        arrived = self._pipe.read1(most)
        self.held += arrived
        return bool(arrived)

    def peek(self, count: int) -> bytes:
        """Give the next ``count`` bytes, or all that come before the end."""
        while len(self.held) < count and self.receive(count - len(self.held)):
            pass
        return self.held[:count]

    def take(self, count: int) -> bytes:
        """Give the same as ``peek``, and move past it."""
        taken = self.peek(count)
        self.held = self.held[count:]
        return taken


def _read_header(stream: _Stream) -> tuple[WavFormat, int]:
    """Give the format and the size that a WAV header states, and leave the stream at the first sample."""
    stream.take(_MAGIC_BYTES)
    format_chunk, n_read = b"", 0
    while len(header := stream.take(8)) == 8 and header[:4] != b"data":
        size = int.from_bytes(header[4:], "little")
        n_read += size + 8
        if n_read > _MAX_HEADER_BYTES:
            break
        content = stream.take(size + size % 2)
        if header[:4] == b"fmt ":
            format_chunk = content
    try:
        form = parse_format(format_chunk if header[:4] == b"data" else b"", "little")
    except AudioError:
        raise ApldaError(
            "standard input has a WAV header that is damaged or cut short; check the program that writes it"
        ) from None
    if form.has_padded_24_bits:
        raise ApldaError(f"standard input has {PADDED_24_BITS}")
    if not form.subtype or form.channels > _MAX_CHANNELS:
        raise ApldaError(
            f"standard input is WAV of type {form.tag}, with {form.sample_bits} bits and {form.channels} channels; "
            "give 16-bit PCM"
        )
    return form, int.from_bytes(header[4:], "little")


def _bytes_before_header(stream: _Stream, block_bytes: int) -> Iterator[bytes]:
    """Give the bytes as they arrive, up to the end or to the header of a recorder that has started again."""
    while not (header := OTHER_FILE.search(stream.held)):
        if len(stream.held) >= _MAGIC_BYTES:  # the last few may be the start of a header
            yield stream.take(len(stream.held) - _MAGIC_BYTES + 1)
        if not stream.receive(block_bytes):
            break
    yield stream.take(header.start() if header else len(stream.held))


def _without_trailer(pieces: Iterator[bytes], stated_size: int) -> Iterator[bytes]:
    """Leave out what follows the stated size of the audio, if that is metadata and not more audio."""
    remaining, rest = stated_size, b""
    for piece in pieces:
        yield piece[:remaining]
        rest += piece[remaining:]
        remaining = max(remaining - len(piece), 0)
        if len(rest) > _CHUNK_NAME_BYTES:
            break
    padding = stated_size % 2  # a chunk of odd size is followed by one more byte
    is_trailer = METADATA_NAME.match(rest, padding)
    for piece in itertools.chain([rest], pieces):
        if not is_trailer:
            yield piece


def _decoded(pieces: Iterator[bytes], form: WavFormat) -> Iterator[Array]:
    """Give (channels, samples) blocks. A last sample that was cut short is left out."""
    import soundfile

    raw = {"subtype": form.subtype, "endian": "LITTLE", "samplerate": form.rate, "channels": form.channels}
    held = b""
    for piece in pieces:
        held += piece
        if n_whole := len(held) // form.block_bytes * form.block_bytes:
            yield soundfile.read(io.BytesIO(held[:n_whole]), dtype="float32", always_2d=True, format="RAW", **raw)[0].T
            held = held[n_whole:]


def _blocks(stream: _Stream, first: WavFormat, stated_size: int | None) -> Iterator[Array]:
    """Decode one recording after another."""
    form = first
    while True:
        pieces = _bytes_before_header(stream, form.block_bytes * round(_BLOCK_SECONDS * form.rate))
        yield from _decoded(pieces if stated_size is None else _without_trailer(pieces, stated_size), form)
        if not stream.held:
            return
        if not _WAV_MAGIC.match(stream.peek(_MAGIC_BYTES)):
            raise ApldaError("standard input goes on in another format than WAV; pass each file through ffmpeg first")
        form, stated_size = _read_header(stream)
        if (form.rate, form.channels) != (first.rate, first.channels):
            raise ApldaError(
                f"standard input has changed from {first.rate} Hz with {first.channels} channels to {form.rate} Hz "
                f"with {form.channels}; start listen again, or keep the recorder's settings the same"
            )


def open_pipe(pipe: io.BufferedReader, raw_rate: int | None) -> Waveform:
    """Open a stream. Without a header, it is mono 16-bit little-endian PCM at the ``raw_rate``."""
    stream = _Stream(pipe)
    start, stated_size = stream.peek(_MAGIC_BYTES), None
    if not start:
        raise ApldaError(f"standard input is empty; pipe audio into it, as in: {ENDLESS_RECORDER}")
    if _WAV_MAGIC.match(start):
        form, stated_size = _read_header(stream)
        if raw_rate and raw_rate != form.rate:
            raise UsageError(f"--rate is {raw_rate}, and the WAV header says {form.rate} Hz; leave out --rate")
    elif raw_rate and not start.startswith(_OTHER_FORMATS):
        form = WavFormat.of_bare_pcm(raw_rate)
    else:
        raise UsageError(
            "standard input is not WAV; pass it through 'ffmpeg -i - -f wav -', or for bare PCM give --rate"
        )
    if not MIN_RATE <= form.rate <= MAX_RATE:
        raise ApldaError(f"standard input has a rate of {form.rate} Hz; give one from {MIN_RATE} to {MAX_RATE}")
    return Waveform(form.rate, form.channels, _blocks(stream, form, stated_size))
