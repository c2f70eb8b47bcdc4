"""Download public corpora."""

import logging
import shutil
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from acoustic_plda.errors import ApldaError, UsageError, suggest

log = logging.getLogger(__name__)

_ARCHIVE = "https://archive.org/download"
_OPENSLR = "https://www.openslr.org/resources/12"
_ESC50_ARCHIVE = "33c8ce9eb2cf0b1c2f8bcf322eb349b6be34dbb6.zip"  # of a commit, since that of a branch changes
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
    "esc": {f"https://github.com/karolpiczak/ESC-50/archive/{_ESC50_ARCHIVE}": "md5:071b44018315e034b2c6e8064543d19c"},
}
_SPELLINGS = {"esc50": "esc", "esc10": "esc"}
# A folder that has the same corpus under an earlier name needs no second copy.
_EARLIER_NAMES = {_ESC50_ARCHIVE: "master.zip"}


def archives_of(corpus: str) -> dict[str, str | None]:
    name = corpus.lower().replace("-", "")
    name = _SPELLINGS.get(name, name)
    if name not in CORPORA:
        raise UsageError(f"there is no download called {corpus}; {suggest(corpus, CORPORA)}")
    return CORPORA[name]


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


def _fetch(address: str, checksum: str | None, destination: Path) -> None:
    import pooch

    pooch.get_logger().setLevel(logging.ERROR)
    # pooch names its partial files at random; those of a killed run are cleared here.
    for stale in destination.parent.glob("tmp*"):
        stale.unlink()
    try:
        pooch.retrieve(address, checksum, destination.name, destination.parent)
    except ValueError as error:
        cause = "does not match its recorded checksum" if "hash" in str(error) else f"cannot be fetched ({error})"
        raise ApldaError(f"{address} {cause}; try again, or if the archive has changed, pass --no-verify") from None
    except OSError as error:
        raise ApldaError(f"{address} cannot be fetched ({error}); check the connection, or give --mirror") from None


def _marker(folder: Path, archive_name: str) -> Path:
    """The empty file which says that an archive was unpacked to its end."""
    return folder / f".{archive_name}.unpacked"


def download(archives: dict[str, str | None], folder: Path, *, mirror: str | None, verify: bool) -> Iterator[str]:
    """Fetch and unpack each archive that is not there yet, and say what became of it."""
    for home_address, checksum in archives.items():
        name = home_address.rpartition("/")[2]
        if _marker(folder, name).exists() or _marker(folder, _EARLIER_NAMES.get(name, name)).exists():
            yield f"{name}: already here"
            continue
        address = f"{mirror.rstrip('/')}/{name}" if mirror else home_address
        archive = folder / ".download" / name
        log.info("downloading %s", address)
        _fetch(address, checksum if verify else None, archive)
        try:
            _unpack(archive, folder)
        except (tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
            archive.unlink()
            raise ApldaError(f"{address} cannot be unpacked ({error}); try again, or give --mirror") from None
        _marker(folder, name).touch()
        shutil.rmtree(archive.parent)
        yield f"{name}: unpacked, {'checksum verified' if checksum and verify else 'with no checksum checked'}"
