"""The bytes of a Kaldi file, which may have been packed with gzip."""

import gzip
import mmap
import os
import tempfile
import zlib
from pathlib import Path
from typing import IO, TypeAlias

from acoustic_plda.errors import ApldaError

Content: TypeAlias = mmap.mmap | bytes

MAX_UNPACKED_BYTES = 2**32
_GZIP_MARK = b"\x1f\x8b"
_BYTES_AT_ONCE = 2**20


def map_content(path: Path) -> Content:
    """A packed file is unpacked to a nameless temporary one, so that neither kind has to fit in memory."""
    with path.open("rb") as file:
        if not file.peek().startswith(_GZIP_MARK):
            return _mapped(file)
        with tempfile.TemporaryFile() as unpacked:
            _unpack(path, file, unpacked)
            return _mapped(unpacked)


def _mapped(file: IO[bytes]) -> Content:
    is_empty = os.fstat(file.fileno()).st_size == 0  # which mmap refuses
    return b"" if is_empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _unpack(path: Path, packed: IO[bytes], unpacked: IO[bytes]) -> None:
    try:
        with gzip.open(packed) as stream:
            while piece := stream.read(_BYTES_AT_ONCE):
                if unpacked.tell() + len(piece) > MAX_UNPACKED_BYTES:
                    raise ApldaError(
                        f"{path} unpacks to more than the limit of {MAX_UNPACKED_BYTES / 2**30:g} GiB; "
                        "unpack it with gunzip, and give the result, which may be of any size"
                    )
                unpacked.write(piece)
        unpacked.flush()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ApldaError(f"{path} is a damaged gzip file ({error}); copy it again") from None
    except OSError as error:
        raise ApldaError(
            f"{path} cannot be unpacked into {tempfile.gettempdir()} ({error.strerror}); "
            "set TMPDIR to a folder with room, or unpack it with gunzip"
        ) from None
