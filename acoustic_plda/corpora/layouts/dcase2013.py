"""The DCASE2013 scenes: the public set trains, and the private set, which has the same file names, tests."""

from pathlib import Path

from acoustic_plda.corpora.layouts.finding import find_folders, find_recordings, is_named
from acoustic_plda.corpora.manifest import Manifest

_SCENES = "bus|busystreet|office|openairmarket|park|quietstreet|restaurant|supermarket|tube|tubestation"


def read(folder: Path) -> Manifest | None:
    is_merged = (folder / "audio" / "test_bus01.wav").exists()  # as dcase_util leaves the two sets
    if not (is_merged or find_folders(folder, "scenes_stereo(_testset)?") or is_named(folder, "scenes_stereo.*")):
        return None
    records = []
    for recording in find_recordings(folder, rf"(?P<test_prefix>test_)?(?P<scene>{_SCENES})\d\d"):
        match = recording.match
        is_private = match["test_prefix"] or "_testset/" in match.string.lower()
        records.append(recording.row(label=match["scene"].lower(), split="test" if is_private else "train"))
    return Manifest.from_records(records)
