"""Guard an output: one run at a time, and never over something else."""

import errno
import logging
import os
import sys
import warnings
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from acoustic_plda.errors import ApldaError, BusyError, UsageError, some
from acoustic_plda.store.atomic import beside, replacing
from acoustic_plda.store.table_writer import EMPTY_ARRAY
from acoustic_plda.store.tables import first_line_names

log = logging.getLogger(__name__)

_FOLDER_MARK = ".aplda-results"
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold the output's lock. It is the kernel's, so it dies with the process.

    Where the file system has no flock, filelock falls back on a marker file that names the process holding it.
    """
    import filelock  # a run that writes to stdout does without

    lock_file = beside(path, "lock")
    lock = filelock.FileLock(lock_file, blocking=False)
    try:
        with warnings.catch_warnings(record=True, action="always") as fallbacks:
            lock.acquire()
    except filelock.Timeout:
        remedy = f"wait for it to end, or if there is none, delete {lock_file}" if fallbacks else "wait for it to end"
        raise BusyError(f"another run is writing {path}; {remedy}") from None
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
        raise ApldaError(
            f"{path} is on a file system that refuses locks ({error.strerror}), so two runs could spoil it; "
            "write to another disk, or mount this one with locking"
        ) from None
    if fallbacks:
        log.info("%s is on a file system without flock, so a marker file stands in for its lock", path)
    try:
        yield
    finally:
        if not fallbacks:  # filelock removes a marker itself, and leaves a true lock's file behind
            lock_file.unlink(missing_ok=True)
        lock.release()


@contextmanager
def writing(output: Path | None) -> Iterator[BinaryIO]:
    """Open a file that replaces the output once it is whole, or give stdout if there is no output."""
    if output is None:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    else:
        with replacing(output) as file:
            yield file


def never_ours(_: Path) -> bool:
    """Disown any file. This serves for outputs that a user may have edited, or another tool have written."""
    return False


def write_with_checksum(path: Path, parts: Sequence[bytes]) -> None:
    """Write a file with its checksum beside it, where our output looks just like a person's own annotations.

    The file beside it lists the checksum of what was there before too, in case a kill comes between the two writes.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    content = b"".join(parts)
    earlier = [path.read_bytes()] if path.is_file() and is_as_written(path) else []
    with replacing(beside(path, "checksums"), sync=False) as file:
        file.write(b" ".join(b"%08x" % zlib.crc32(version) for version in [content, *earlier]))
    with replacing(path) as file:
        file.write(content)


def is_as_written(path: Path) -> bool:
    """Tell whether ``write_with_checksum`` wrote a file, and nobody has edited it since."""
    checksums = beside(path, "checksums")
    return checksums.exists() and b"%08x" % zlib.crc32(path.read_bytes()) in checksums.read_bytes().split()


def write_own_file(path: Path, content: bytes, force: bool) -> None:
    """Write one recording's file, in a folder that another run may be writing into."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with locked(path):
        check_replaceable(path, [], is_as_written, force)
        write_with_checksum(path, [content])


def remove_own_file(path: Path) -> None:
    """Remove what ``write_own_file`` wrote, unless somebody has edited it since."""
    if path.is_file() and is_as_written(path):
        path.unlink()
    beside(path, "checksums").unlink(missing_ok=True)


def refuse_added_columns(path: Path, names: Iterable[str], ours: Collection[str]) -> None:
    if added := [name for name in names if name not in ours]:
        raise ApldaError(
            f"{path} has the added column {some(added)}, which writing it again would lose; "
            "keep your columns in a copy, or pass --force to drop them"
        )


def is_table_of(columns: Sequence[str], optional: Collection[str] = ()) -> Callable[[Path], bool]:
    """Make a test for a table that we wrote. If a user has added columns, the test raises an error that names them."""

    def is_ours(path: Path) -> bool:
        names = first_line_names(path)
        if not set(columns) <= set(names):
            return path.stat().st_size == len(EMPTY_ARRAY) and path.read_bytes() == EMPTY_ARRAY
        refuse_added_columns(path, names, (*columns, *optional))
        return True

    return is_ours


def check_replaceable(path: Path, inputs: Iterable[str | Path], is_ours: Callable[[Path], bool], force: bool) -> None:
    """Refuse an output that is an input, or holds something that ``is_ours`` does not know."""
    if not path.exists():
        return
    if not path.is_file():
        raise ApldaError(f"{path} is {'a folder' if path.is_dir() else 'not a regular file'}; give -o a file's name")
    if force:
        return
    if any(os.path.exists(given) and path.samefile(given) for given in inputs):
        raise ApldaError(f"{path} is also an input; choose another output, or pass --force to replace it")
    if path.stat().st_size and not is_ours(path):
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


def require_two_files(first: Path | None, second: Path | None, what: str) -> None:
    """Refuse one file for two outputs. ``what`` names them both, as in "the page and the table"."""
    if first and second and first.resolve() == second.resolve():
        raise UsageError(f"{first} is named for both {what}; give each its own file")
