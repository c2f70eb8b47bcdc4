"""Time and memory from one clip to forty hours: python benchmarks/growth.py [FOLDER with train.csv and test.csv]"""

import shutil
import sys
import timeit
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile
from common import APLDA, Run, aplda, median, print_table, read_once, run, scratch_folder, sets
from wav_files import write_wav_files

import acoustic_plda


def _linked(folder: Path, source: Path, copies: int) -> Path:
    """The same audio under new names, so that each file is decoded afresh."""
    for copy in range(copies):
        for path in source.rglob("*.wav"):
            link = (folder / path.relative_to(source)).with_stem(f"{path.stem}-{copy}")
            link.parent.mkdir(parents=True, exist_ok=True)
            link.hardlink_to(path)
    return folder


def _warm_prediction(path: Path, samples: np.ndarray) -> str:
    model = acoustic_plda.load(path)
    seconds = timeit.repeat(lambda: model.predict(samples, sample_rate=16000), number=1, repeat=200)
    return f"{1000 * np.median(seconds):.1f} ms"


def _ratios(larger: Run, smaller: Run) -> str:
    return (
        f"{larger.seconds / smaller.seconds:.2f} times the time, {larger.megabytes / smaller.megabytes:.2f} the memory"
    )


def audio(folder: Path) -> Iterator[tuple[str, Run | str]]:
    model, scores, clips = folder / "model", folder / "scores.csv", sorted((folder / "test").rglob("*.wav"))
    yield "`aplda --help`", median(run(APLDA, "--help") for _ in range(9))
    wholes = []
    for copies in (1, 10):
        train, test = (_linked(folder / f"{part}{copies}", folder / part, copies) for part in ("train", "test"))
        hours = copies * sum(soundfile.info(p).duration for p in folder.glob("t*[nt]/**/*.wav")) / 3600
        read_once(folder / "train")
        read_once(folder / "test")
        both = (
            run(APLDA, "train", "system", train, "-c", "quick", "-o", model)
            + run(APLDA, "score", model, test, "-o", scores)
            for _ in range(3 if copies == 1 else 1)
        )
        wholes.append(median(both))
        yield f"Train `quick` and score, {hours:.0f} hours", wholes[-1]
        if copies == 1:
            yield "Score one clip", median(run(APLDA, "score", model, clips[0]) for _ in range(9))
            shutil.copy(model, folder / "quick")
    yield "Ten times the audio, against once", _ratios(wholes[1], wholes[0])
    minute = np.concatenate([soundfile.read(clip, dtype="int16")[0] for clip in clips[:40]])[: 60 * 16000]
    with soundfile.SoundFile(folder / "long.wav", "w", 16000, 1) as file:
        for _ in range(180):
            file.write(minute)
    aplda("train", "system", folder / "test", "-c", "general", *sets("augment.copies=0"), "-o", folder / "general")
    for preset in ("quick", "general"):
        yield f"Predict a 3 s clip in Python, `{preset}`", _warm_prediction(folder / preset, minute[: 3 * 16000])
    jobs = [("quick",), ("general",), ("general", "--window", "3", "--hop", "1")]
    turns = [
        [run(APLDA, "score", folder / preset, folder / "long.wav", *more) for preset, *more in jobs] for _ in range(3)
    ]
    medians = [median(runs) for runs in zip(*turns, strict=True)]
    for job, typical in zip(jobs, medians, strict=True):
        yield f"Score a 3-hour recording, `{' '.join(job)}`", typical
    yield "With windows, against without", _ratios(medians[2], medians[1])


def vectors(folder: Path, count: int = 5_000_000, size: int = 200, classes: int = 5000) -> Iterator[tuple[str, Run]]:
    random = np.random.default_rng(0)
    centres, labels = random.standard_normal((classes, size), np.float32), random.integers(classes, size=count)
    data = np.lib.format.open_memmap(folder / "vectors.npy", "w+", np.float32, (count, size))
    for start in range(0, count, 50_000):
        data[start : start + 50_000] = centres[labels[start : start + 50_000]] + random.random(
            (50_000, size), np.float32
        )
    data.flush()
    np.save(folder / "labels.npy", labels)
    read_once(folder)
    files = folder / "vectors.npy", folder / "labels.npy"
    words = "train", "plda", *files, *sets("plda.keep_vectors=false"), "-o", folder / "plda"
    yield f"Train PLDA on {count:,} x {size}, not keeping the vectors", median(run(APLDA, *words) for _ in range(3))
    target = random.random(3_700_000) < 0.01
    with (folder / "trials.csv").open("w") as file:
        file.write("enroll,test,score,target\n")
        file.writelines(
            f"a,b,{s:.6f},{t:d}\n" for s, t in zip(random.normal(3 * target).tolist(), target.tolist(), strict=True)
        )
    yield f"Evaluate {len(target):,} trials", run(APLDA, "evaluate", folder / "trials.csv")


if __name__ == "__main__":
    with scratch_folder() as scratch:
        write_wav_files(Path(sys.argv[1]) if sys.argv[1:] else None, Path(scratch))
        print_table(["Audio", "Time and memory"], audio(Path(scratch)))
    with scratch_folder() as scratch:
        print_table(["Generated vectors", "Time and memory"], vectors(Path(scratch)))
