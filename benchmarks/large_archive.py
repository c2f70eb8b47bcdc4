"""Time commands on 100 hours, which are links to one: python benchmarks/large_archive.py FOLDER [--tagger FILE NAMES]

FOLDER holds train/ and test/, with WAV files and Audacity's labels.
"""

import argparse
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import soundfile
from common import APLDA, aplda, median, print_table, run, scratch_folder

Rows = Iterator[list[object]]


def write_archive(folder: Path, work: Path) -> None:
    paths = sorted((folder / "test").glob("*.wav"))
    rate = soundfile.info(paths[0]).samplerate
    samples = np.concatenate([soundfile.read(path, dtype="int16")[0] for path in paths])
    soundfile.write(work / "hour.wav", np.resize(samples, 3600 * rate), rate)
    (work / "archive").mkdir()
    for number in range(100):
        (work / f"archive/{number}.wav").symlink_to(work / "hour.wav")


def search(given: argparse.Namespace, work: Path) -> Rows:
    like = sorted((given.folder / "train").glob("*.txt"))[0]
    command = APLDA, "search", work / "archive", "--like", like, "--index", work / "index", "-o", work / "hits.csv"
    for name in ("A first search", "A second search"):
        yield [name, run(*command)]


def survey(given: argparse.Namespace, work: Path) -> Rows:
    encoders = {"A survey": []} | ({"A survey with the tagger": ["--encoder", work / "tagger"]} if given.tagger else {})
    for name, encoder in encoders.items():
        done = run(APLDA, "survey", work / "archive", *encoder, "-o", work / "survey.html")
        yield [name, f"{done}, and a page of {(work / 'survey.html').stat().st_size / 1e6:.1f} MB"]


def _seconds_of_bare_network(tagger: Path, recording: Path) -> float:
    """Run the network on two threads over the windows that detect takes: 2 s, every second."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(tagger, options)
    samples, rate = soundfile.read(recording, dtype="float32")
    windows = [samples[None, first : first + 2 * rate] for first in range(0, len(samples) - rate, rate)]
    started = time.perf_counter()
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda window: session.run(None, {session.get_inputs()[0].name: window}), windows))
    return time.perf_counter() - started


def detect(given: argparse.Namespace, work: Path) -> Rows:
    if given.tagger:
        command = APLDA, "detect", work / "tagger", work / "hour.wav", "-o", work / "events.csv"
        turns = [
            (run(*command), run(*command, "--hop", 2), _seconds_of_bare_network(given.tagger[0], work / "hour.wav"))
            for _ in range(3)
        ]
        usual, hopping, bare = zip(*turns, strict=True)
        yield ["`detect` with the tagger, on one hour", median(usual)]
        yield ["The same with `--hop 2`", median(hopping)]
        yield ["The bare network", f"{np.median(bare):.1f} s"]


_GROUPS = {group.__name__: group for group in (search, survey, detect)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tagger", nargs=2, type=Path, help="an ONNX file, and the names of its classes")
    parser.add_argument("--only", nargs="+", choices=list(_GROUPS), help="run just these groups")
    arguments = parser.parse_args()
    with scratch_folder() as scratch:
        write_archive(arguments.folder, Path(scratch))
        if arguments.tagger:
            aplda(
                "import",
                "--encoder",
                arguments.tagger[0],
                "--classes",
                arguments.tagger[1],
                "-o",
                Path(scratch, "tagger"),
            )
        table = (row for name in arguments.only or _GROUPS for row in _GROUPS[name](arguments, Path(scratch)))
        print_table(["Job", "Time"], table)
