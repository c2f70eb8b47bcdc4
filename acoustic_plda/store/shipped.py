"""The presets and recipes that come with the package."""

from pathlib import Path

from acoustic_plda.errors import UsageError, suggest

_PACKAGE = Path(__file__).parents[1]


def shipped(folder: str) -> dict[str, Path]:
    """The YAML files of ``configs`` or ``recipes``, by name: inside a wheel, or beside a checkout's package."""
    root = _PACKAGE / folder if (_PACKAGE / folder).is_dir() else _PACKAGE.parent / folder
    return {path.stem: path for path in sorted(root.glob("*.yaml"))}


def locate(name: str, folder: str, base: Path = Path()) -> Path:
    """The shipped file of this name, or else the user's file, relative to ``base``."""
    known = shipped(folder)
    if name.lower() in known:
        return known[name.lower()]
    if (base / name).is_file():
        return base / name
    raise UsageError(f"{name} is neither a file nor one of the shipped {folder}; {suggest(name, known)}")
