"""Notice AudioMoth's triggered recordings, whose samples do not lie at their true times.

In place of each quiet stretch the recorder writes one block of 256 samples. Its first 32 are 1 or -1, and give the
stretch's length bit by bit, the lowest first. The rest are 0.
"""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.audio.containers.source import Source
from acoustic_plda.errors import AudioError

_HEADER_BYTES = 4096
_TRIGGERED_NAME = re.compile(r"\d{6}T\.\w+$")
_BLOCK_BYTES = 512
_ZEROS = bytes(448)
# No gap is so long that its highest bit is set, and one with no bit set is no gap.
_LENGTH_BITS = re.compile(rb"(?!(\xff\xff){32})(\x01\0|\xff\xff){31}\xff\xff")
_LENGTH_BYTES = 64


def may_be_triggered(source: Source, path: str) -> bool:
    """Whether a file says that an AudioMoth made it, in its metadata or by its name."""
    return b"AudioMoth" in source.read(0, _HEADER_BYTES) or bool(_TRIGGERED_NAME.search(path))


def _has_gap(pcm: bytes) -> bool:
    """Whether some 16-bit samples hold a block that stands for a gap."""
    position = _LENGTH_BYTES
    while (zeros_start := pcm.find(_ZEROS, position)) >= 0:
        if _LENGTH_BITS.fullmatch(pcm, zeros_start - _LENGTH_BYTES, zeros_start):
            return True
        position = zeros_start + len(_ZEROS)
    return False


def refusing_gaps(blocks: Iterable[Array]) -> Iterator[Array]:
    """Pass on (channels, samples) blocks, and raise AudioError at the first gap."""
    pcm = b""
    for block in blocks:
        with np.errstate(invalid="ignore"):  # samples that are not finite are reported later
            pcm = pcm[-_BLOCK_BYTES:] + (block[0] * 2**15).astype("<i2").tobytes()
        if _has_gap(pcm):
            raise AudioError(
                "unsupported: AudioMoth has left the quiet stretches out of this triggered recording, so its times "
                "are wrong; expand it with Process > Expand in the AudioMoth Configuration App"
            )
        yield block
