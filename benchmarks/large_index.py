"""Time a search of 100 hours, which fills an index, and then a second one.

FOLDER holds train/ and test/, with WAV files and Audacity's labels.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile
from common import APLDA, print_table, run, scratch_folder


def large_index(folder: Path, work: Path) -> Iterator[list[object]]:
    """Of 100 hours, which are links to one."""
    paths, like = sorted((folder / "test").glob("*.wav")), sorted((folder / "train").glob("*.txt"))[0]
    rate, samples = (
        soundfile.info(paths[0]).samplerate,
        np.concatenate([soundfile.read(path, dtype="int16")[0] for path in paths]),
    )
    soundfile.write(work / "hour.wav", np.resize(samples, 3600 * rate), rate)
    (work / "archive").mkdir()
    for number in range(100):
        (work / f"archive/{number}.wav").symlink_to(work / "hour.wav")
    for name in ("First", "Second"):
        yield [
            name,
            run(APLDA, "search", work / "archive", "--like", like, "--index", work / "large", "-o", work / "hits.csv"),
        ]


if __name__ == "__main__":
    with scratch_folder() as scratch:
        print_table(["Search of 100 hours", "Time"], large_index(Path(sys.argv[1]), Path(scratch)))
