"""The names under which other tools' files know a recording."""

import os
from collections.abc import Mapping
from urllib.parse import quote

from acoustic_plda.corpora.folders import printable
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.store.timeline_files import rttm_word


def stem_of(name: str, path: str) -> str:
    """Give the stem of a recording's file, with any channel's letter; or its id, if a list has given it its own."""
    root, suffix = os.path.splitext(os.path.basename(path))
    if not path or suffix.lower() not in name.lower():  # as in Kaldi's wav.scp
        return name
    channel = name[-2:] if name[-2:-1] == "#" else ""
    return printable(root) + channel


def rttm_name_of(name: str, path: str) -> str:
    """Give the name that an incremental RTTM file has for a recording."""
    return rttm_word(stem_of(name, path))


def _are_distinct(places: Mapping[str, str]) -> bool:
    return len({rttm_word(place).casefold() for place in places.values()}) == len(places)


def places_of_paths(paths: Mapping[str, str]) -> dict[str, str]:
    """Give each id a name that no other has: its stem; or if two share one, its path below their common folder."""
    stems = {name: stem_of(name, path).replace("/", "_") for name, path in paths.items()}
    if _are_distinct(stems):
        return stems
    if all(paths.values()):
        folders = {name: os.path.dirname(os.path.abspath(path)) for name, path in paths.items()}
        common = os.path.commonpath(list(set(folders.values())))
        below = {folder: printable(folder.removeprefix(common).lstrip("/")) for folder in set(folders.values())}
        in_folders = {name: os.path.join(below[folders[name]], stem) for name, stem in stems.items()}
        if _are_distinct(in_folders):
            return in_folders
        with_suffixes = {
            name: place + printable(os.path.splitext(paths[name])[1]) for name, place in in_folders.items()
        }
        if _are_distinct(with_suffixes):
            return with_suffixes
    return {name: quote(name, safe="") for name in paths}


def places_of(rows: Manifest) -> dict[str, str]:
    """Do the same for the rows of a manifest."""
    return places_of_paths(dict(zip(rows.id, rows.path, strict=True)))
