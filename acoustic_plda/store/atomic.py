"""Write a file whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


def beside(path: Path, suffix: str) -> Path:
    """The hidden companion of an output, such as its lock."""
    path = Path(os.path.realpath(path))
    return path.with_name(f".{path.name}.aplda-{suffix}")


@contextmanager
def replacing(path: Path, *, sync: bool = True) -> Iterator[BinaryIO]:
    """Write beside ``path``, sync, then rename. The caller holds the lock, so one temporary name serves."""
    partial, target = beside(path, "partial"), Path(os.path.realpath(path))
    try:
        with partial.open("wb") as file:
            yield file
            if sync:
                file.flush()
                os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    except OSError as error:
        if error.errno and not isinstance(error, ConnectionError):  # a lost cluster is no fault of this file
            error.filename = error.filename or str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)
    if sync:
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
