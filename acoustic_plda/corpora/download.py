"""Download public corpora."""

import logging
import shutil
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from acoustic_plda.errors import ApldaError, UsageError, suggest

log = logging.getLogger(__name__)

_ARCHIVE, _OPENSLR = "https://archive.org/download", "https://www.openslr.org/resources/12"
# Each archive's address, and its checksum where one is on record.
CORPORA: dict[str, dict[str, str | None]] = {
    "dcase2013": {
        f"{_ARCHIVE}/dcase2013_scene_classification/scenes_stereo.zip": "md5:abdefde136d84de33b0f20a0f13a6b97",
        f"{_ARCHIVE}/dcase2013_scene_classification_testset/scenes_stereo_testset.zip": None,
    },
    "librispeech": {
        f"{_OPENSLR}/dev-clean.tar.gz": "sha256:76f87d090650617fca0cac8f88b9416e0ebf80350acb97b343a85fa903728ab3",
        f"{_OPENSLR}/test-clean.tar.gz": "sha256:39fde525e59672dc6d1551919b1478f724438a95aa55f874b576be21967e6c23",
    },
    "esc": {"https://github.com/karoldvl/ESC-50/archive/master.zip": "md5:7771e4b9d86d0945acce719c7a59305a"},
}
_SPELLINGS = {"esc50": "esc", "esc10": "esc"}


def archives_of(corpus: str) -> dict[str, str | None]:
    name = corpus.lower().replace("-", "")
    if _SPELLINGS.get(name, name) not in CORPORA:
        raise UsageError(f"there is no download called {corpus}; {suggest(corpus, CORPORA)}")
    return CORPORA[_SPELLINGS.get(name, name)]


def _plain_members(archive: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
    """Regular files that stay inside the folder. tarfile's own ``filter`` needs Python 3.11.4; Debian 12 has less."""
    for member in archive:
        path = PurePosixPath(member.name)
        if path.is_absolute() or ".." in path.parts or not (member.isfile() or member.isdir()):
            raise tarfile.TarError(f"{member.name!r} is not a plain file inside the archive's folder")
        if member.isfile():
            yield member


def _unpack(archive: Path, folder: Path) -> None:
    if archive.suffix == ".zip":
        with zipfile.ZipFile(archive) as opened:
            opened.extractall(folder)
        return
    with tarfile.open(archive) as opened_tar:
        for member in _plain_members(opened_tar):
            (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
            content = opened_tar.extractfile(member)
            assert content is not None
            with (folder / member.name).open("wb") as file:
                shutil.copyfileobj(content, file)


def download(archives: dict[str, str | None], folder: Path, *, mirror: str | None, verify: bool) -> Iterator[str]:
    """Fetch and unpack each archive that is not there yet, and say what became of it."""
    import pooch

    pooch.get_logger().setLevel(logging.ERROR)
    for address, checksum in archives.items():
        name = address.rpartition("/")[2]
        address = f"{mirror.rstrip('/')}/{name}" if mirror else address
        done = folder / f".{name}.unpacked"
        if done.exists():
            yield f"{name}: already here"
            continue
        log.info("downloading %s", address)
        # pooch names its partial files at random; those of a killed run are cleared here.
        scratch = folder / ".download"
        for stale in scratch.glob("tmp*"):
            stale.unlink()
        try:
            archive = pooch.retrieve(address, checksum if verify else None, name, scratch)
        except ValueError as error:
            cause = "does not match its recorded checksum" if "hash" in str(error) else f"cannot be fetched ({error})"
            raise ApldaError(f"{address} {cause}; try again, or if the archive has changed, pass --no-verify") from None
        except OSError as error:
            raise ApldaError(f"{address} cannot be fetched ({error}); check the connection, or give --mirror") from None
        try:
            _unpack(Path(archive), folder)
        except (tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
            Path(archive).unlink()
            raise ApldaError(f"{address} cannot be unpacked ({error}); try again, or give --mirror") from None
        done.touch()
        shutil.rmtree(scratch)
        yield f"{name}: unpacked, {'checksum verified' if checksum and verify else 'with no checksum checked'}"
