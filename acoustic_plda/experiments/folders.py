"""Hold a folder of results."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from acoustic_plda.errors import ApldaError
from acoustic_plda.store.outputs import locked

_MARK = ".aplda-results"


@contextmanager
def results_folder(folder: Path, force: bool) -> Iterator[None]:
    """Lock a folder that is new, empty or ours. Nothing in it is deleted, though ``force`` may replace files."""
    if folder.exists() and not folder.is_dir():
        raise ApldaError(f"{folder} is a file; give -o a folder")
    if folder.exists() and any(folder.iterdir()) and not (folder / _MARK).exists() and not force:
        raise ApldaError(f"{folder} holds other files; choose a new folder, or pass --force to write among them")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARK).touch()
    with locked(folder / "results"):
        yield
