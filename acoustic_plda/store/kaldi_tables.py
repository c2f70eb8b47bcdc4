"""Kaldi's text tables: a key, then the rest of the line."""

import os
import re
from pathlib import Path

from acoustic_plda.errors import ApldaError
from acoustic_plda.store.kaldi_files import map_content
from acoustic_plda.store.text import read_text

HOW_TO_UNPACK_AUDIO = (
    "list a new WAV file for each key in files.scp, write them with 'wav-copy {source} scp:files.scp', "
    "and give a data directory that has files.scp as its wav.scp"
)
_TWO_WORDS_A_LINE = re.compile(r"(?:\S++ \S++\n)*+")
_ENDS_IN_OFFSET = re.compile(r".+:\d+")


def read_text_table(path: Path) -> dict[str, str]:
    text = map_content(path)[:].decode("utf-8-sig", "replace") if path.suffix.lower() == ".gz" else read_text(path)
    if _TWO_WORDS_A_LINE.fullmatch(text):  # the usual table is split whole, which is many times faster
        words = text.split()
        keys, values = words[::2], words[1::2]
        table = dict(zip(keys, values, strict=True))
        if len(table) == len(keys):  # or else a key is repeated, and the loop below finds its line
            return table
    table = {}
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        key, *rest = line.strip().split(maxsplit=1)
        if not rest or key in table:
            raise ApldaError(f"{path}:{number}: the key {key[:40]!r} is repeated or has no value; give it one")
        table[key] = rest[0]
    return table


def read_script(path: Path) -> dict[str, str]:
    """An scp file: the place of each key's data. Its commands are never run."""
    table = read_text_table(path)
    lists_audio = path.name == "wav.scp"
    for key, place in table.items():
        if place.endswith("|") or place.startswith("|") or place == "-":
            raise ApldaError(
                f"{path}: {key} is a pipe ({place[:60]!r}), which aplda never runs; list the file itself (SPHERE, "
                "FLAC and m4a are read directly), or write the data out first with wav-copy or copy-vector"
            )
        if lists_audio and _is_inside_archive(place, path.parent):
            raise ApldaError(
                f"{path}: {key} is audio inside an archive ({place}), and aplda reads audio only from files; "
                + HOW_TO_UNPACK_AUDIO.format(source=f"scp:{path}")
            )
    return table


def _is_inside_archive(place: str, folder: Path) -> bool:
    """Whether a place is ARCHIVE:OFFSET, and not a file whose name looks like that."""
    return bool(_ENDS_IN_OFFSET.fullmatch(place)) and not (os.path.exists(place) or os.path.exists(folder / place))
