"""Speechocean's King-ASR corpora, such as Kingline081: CHANNEL<c>/WAVE/SPEAKER<ssss>/SESSION<n>/<name>.WAV.

Two sessions train, and the third tests. Other channels repeat the same speech, so only the lowest is read.
"""

import logging
from pathlib import Path

from acoustic_plda.corpora.layouts.finding import find_folders, find_recordings, is_named
from acoustic_plda.corpora.manifest import Manifest

log = logging.getLogger(__name__)

_CHANNEL = r"channel\d"


def read(folder: Path) -> Manifest | None:
    channels = [folder.resolve()] if is_named(folder, _CHANNEL) else find_folders(folder, _CHANNEL)
    names = [channel.name.lower() for channel in channels if find_folders(channel, "wave", depth=0)]
    if not names:
        return None
    recordings = find_recordings(folder, rf"{min(names)}/wave/speaker(?P<speaker>\d+)/session(?P<session>\d+)/[^/]+")
    if not recordings:
        return None
    splits = _splits(folder, {int(recording.match["session"]) for recording in recordings})
    records = []
    for recording in recordings:
        speaker, session = recording.match.group("speaker", "session")
        records.append(recording.row(label=speaker, session=session, split=splits.get(int(session), "other")))
    return Manifest.from_records(records)


def _splits(folder: Path, sessions: set[int]) -> dict[int, str]:
    """The split of each session that has one. Kingline081 counts its three from 1, and other corpora from 0."""
    first = 0 if 0 in sessions and 3 not in sessions else 1
    splits = {first: "train", first + 1: "train", first + 2: "test"}
    if first + 2 not in sessions:
        log.warning("%s has no session %d to test on, so training and scoring take the same files", folder, first + 2)
    elif first == 0:
        log.warning("%s numbers its sessions from 0: sessions 0 and 1 train, and 2 tests", folder)
    return splits
