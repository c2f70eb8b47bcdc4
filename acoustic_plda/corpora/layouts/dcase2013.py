"""The DCASE2013 scenes: the public set trains, and the private set, which has the same file names, tests."""

from pathlib import Path

from acoustic_plda.corpora.layouts.finding import find_folders, matching_audio
from acoustic_plda.corpora.manifest import Manifest

_SCENES = "bus|busystreet|office|openairmarket|park|quietstreet|restaurant|supermarket|tube|tubestation"
_SETS = "scenes_stereo(_testset)?"


def read(folder: Path) -> Manifest | None:
    merged = (folder / "audio" / "test_bus01.wav").exists()  # as dcase_util leaves it
    if not (merged or find_folders(folder, _SETS) or folder.resolve().name.startswith("scenes_stereo")):
        return None
    return Manifest.from_records(
        row | {"label": match[2].lower(), "split": "test" if match[1] or "_testset/" in match.string else "train"}
        for match, row in matching_audio(folder, rf"(test_)?({_SCENES})\d\d")
    )
