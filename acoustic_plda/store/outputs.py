"""Write outputs safely: one run at a time, never over something else, and whole or not at all."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from acoustic_plda.errors import ApldaError, BusyError

_FOLDER_MARK = ".aplda-results"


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


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold the output's lock. The system releases it when the process dies, so it is never stale."""
    import fcntl

    name = beside(path, "lock")
    while True:
        with name.open("ab") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise BusyError(f"another run is writing {path}; wait for it to end") from None
            if os.fstat(file.fileno()).st_nlink:  # or else its last holder has just removed this file
                try:
                    yield
                finally:
                    name.unlink(missing_ok=True)
                return


def check_replaceable(path: Path, inputs: Iterable[str | Path], ours: Callable[[Path], bool], force: bool) -> None:
    """Refuse an output that is an input, or holds something that ``ours`` does not know."""
    if not path.exists():
        return
    if not path.is_file():
        raise ApldaError(f"{path} is {'a folder' if path.is_dir() else 'not a regular file'}; give -o a file's name")
    if force:
        return
    if any(os.path.exists(given) and path.samefile(given) for given in inputs):
        raise ApldaError(f"{path} is also an input; choose another output, or pass --force to replace it")
    if path.stat().st_size and not ours(path):
        raise ApldaError(f"{path} holds something else; choose another output, or pass --force to replace it")


@contextmanager
def results_folder(folder: Path, force: bool) -> Iterator[None]:
    """Lock a folder that is new, empty or ours. Nothing in it is deleted, though ``force`` may replace files."""
    if folder.exists() and not folder.is_dir():
        raise ApldaError(f"{folder} is a file; give -o a folder")
    if folder.exists() and any(folder.iterdir()) and not (folder / _FOLDER_MARK).exists() and not force:
        raise ApldaError(f"{folder} holds other files; choose a new folder, or pass --force to write among them")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _FOLDER_MARK).touch()
    with locked(folder / "results"):
        yield
