"""Keep what training has encoded, so that a later run on the same sound need not encode it again."""

import hashlib
import os
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.features.networks.encoder import Encoder

MAX_BYTES = 2**31
_GENERATION = 2  # the first may hold vectors that an onnxruntime before 1.29 has pooled wrongly


def cache_folder() -> Path:
    import pooch

    return Path(os.environ.get("APLDA_CACHE") or pooch.os_cache("aplda")) / "encoded"


def prune(folder: Path) -> None:
    """Remove the files that were used longest ago, down to MAX_BYTES."""
    with suppress(OSError):  # another run may be pruning too
        entries = sorted(os.scandir(folder), key=lambda entry: -entry.stat().st_mtime)
        totals = np.cumsum([entry.stat().st_blocks * 512 for entry in entries])
        for entry in entries[np.searchsorted(totals, MAX_BYTES, side="right") :]:
            os.unlink(entry.path)


@dataclass(frozen=True, eq=False)
class CachingEncoder(Encoder):
    """It keeps each piece's summary in a file of the ``folder``, named by a hash of the samples and of the ``key``.

    The key stands for the encoder's settings. A cache that cannot be read or written only costs time.
    """

    folder: Path
    key: str

    @classmethod
    def of(cls, encoder: Encoder, folder: Path, key: str) -> "CachingEncoder":
        return cls(**vars(encoder), folder=folder, key=f"{key} {_GENERATION}")

    def summary(self, piece: Array) -> Array:
        path = self.folder / hashlib.sha256(self.key.encode() + piece.tobytes()).hexdigest()[:32]
        with suppress(OSError):
            stored = path.read_bytes()
            if len(stored) > 4 and stored[:4] == _checksum(stored[4:]):  # a kill may have cut it short
                os.utime(path)
                return np.frombuffer(stored[4:], np.float32)
        values = super().summary(piece)
        with suppress(OSError):
            self.folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            path.write_bytes(_checksum(values.tobytes()) + values.tobytes())
        return values


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)
