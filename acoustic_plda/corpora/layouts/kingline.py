"""Speechocean's King-ASR corpora, such as Kingline081: CHANNEL<c>/WAVE/SPEAKER<ssss>/SESSION<n>/<name>.WAV.

Sessions 1 and 2 train, and session 3 tests. Other channels repeat the same speech, so only the lowest is read.
"""

import logging
from pathlib import Path

from acoustic_plda.corpora.layouts.finding import find_folders, matching_audio
from acoustic_plda.corpora.manifest import Manifest

log = logging.getLogger(__name__)


def read(folder: Path) -> Manifest | None:
    channels = find_folders(folder, r"channel\d")
    if not channels or not find_folders(channels[0], "wave", 0):
        return None
    found = list(matching_audio(folder, rf"{channels[0].name}/wave/speaker(\d+)/session(\d+)/[^/]+"))
    first = 1
    if {int(match[2]) for match, _ in found} == {0, 1, 2}:
        first = 0
        log.warning("%s numbers its sessions from 0: sessions 0 and 1 train, and 2 tests", folder)
    splits = {first: "train", first + 1: "train", first + 2: "test"}
    return Manifest.from_records(
        row | {"label": match[1], "session": match[2], "split": splits.get(int(match[2]), "other")}
        for match, row in found
    )
