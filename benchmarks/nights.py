"""A night's work beside a large ledger, and linking many people: python benchmarks/nights.py [RECORDINGS]

The archive is links to 100 synthetic soundscapes of about 49 s, each with 12 events. Those 100 are analysed, and their
rows and their entries in the ledger are then copied for each further link.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from common import APLDA, Run, median, print_table, run, scratch_folder

from acoustic_plda.corpora.synthetic_recordings import soundscape
from acoustic_plda.data.files import signature
from acoustic_plda.ledger.storage import read_ledger, save_ledger

N_DISTINCT = 100
N_NEW = 10
DIMENSION = 64
WINDOWS_PER_PERSON = 12


def _recording(folder: Path, seed: int) -> None:
    """Write a soundscape without its labels, named after a minute of its own."""
    path = soundscape(folder / f"20240501_{seed // 60:02}{seed % 60:02}00.wav", seed)
    path.with_suffix(".txt").unlink()


def _link_archive(inbox: Path, n_sites: int) -> None:
    originals = list((inbox / "site0").iterdir())
    for site in range(1, n_sites):
        (inbox / f"site{site}").mkdir()
        for path in originals:
            (inbox / f"site{site}" / path.name).hardlink_to(path)


def _copy_results(table: Path, n_sites: int) -> None:
    """Make the table and its ledger say of every site what they say of the first."""
    header, rows = table.read_text().split("\n", 1)
    ledger = read_ledger(table)
    assert ledger is not None
    originals = dict(ledger.entries)
    with table.open("w") as file:
        print(header, file=file)
        for site in range(n_sites):
            file.write(rows.replace("site0/", f"site{site}/"))
            for name, entry in originals.items():
                path = entry.path.replace("site0/", f"site{site}/")
                copy = entry._replace(path=path, signature=signature(path))
                ledger.entries[name.replace("site0/", f"site{site}/")] = copy
    save_ledger(table, ledger)


def nights(folder: Path, n_recordings: int) -> Iterator[tuple[str, Run]]:
    inbox, model, n_sites = folder / "inbox", folder / "model", n_recordings // N_DISTINCT
    for seed in range(2):
        soundscape(folder / "train" / f"{seed}.wav", seed)
    run(APLDA, "train", "system", folder / "train", "--background", "room", "-o", model)
    for seed in range(N_DISTINCT):
        _recording(inbox / "site0", seed)
    tables = {"detect": folder / "events.csv", "score": folder / "scores.csv"}
    commands = {name: (APLDA, name, model, inbox, "-o", table, "--incremental") for name, table in tables.items()}
    for command in commands.values():
        run(*command)
    _link_archive(inbox, n_sites)
    for name, command in commands.items():
        _copy_results(tables[name], n_sites)
        run(*command)  # it reads the copied rows in full, once, as it would any edited table

    times: dict[str, list[Run]] = {name: [] for name in commands}
    for night in range(3):
        for number in range(N_NEW):
            _recording(inbox / f"night{night}", N_DISTINCT + N_NEW * night + number)
        for name, command in commands.items():
            times[name].append(run(*command))
    alone = (run(APLDA, "detect", model, inbox / "night0", "-o", folder / "alone.csv") for _ in range(3))
    yield f"`detect` on {N_NEW} recordings, with no others", median(alone)
    for name, runs in times.items():
        yield f"`{name} --incremental` on {N_NEW} new ones beside {n_recordings:,}", median(runs)
    yield f"`count --by day` of all {n_recordings:,}*", run(APLDA, "count", tables["detect"], "--by", "day")
    sample = folder / "sample.csv"
    drawing = "review", tables["detect"], "--sample", 200, "-o", folder / "sample.html", "--table", sample
    yield "`review --sample 200` of their events*", run(APLDA, *drawing)
    sample.write_text(sample.read_text().replace(",,site", ",accepted,site").replace(",,night", ",accepted,night"))
    yield "`count --by day --verdicts`*", run(APLDA, "count", tables["detect"], "--by", "day", "--verdicts", sample)


def _voices(n_people: int, random: np.random.Generator) -> np.ndarray:
    """Generate (n_people * WINDOWS_PER_PERSON, DIMENSION) vectors, each person's together."""
    means = np.repeat(3 * random.normal(size=(n_people, DIMENSION)), WINDOWS_PER_PERSON, axis=0)
    return means + random.normal(size=means.shape)


def linking(folder: Path) -> Iterator[tuple[str, Run]]:
    random, model = np.random.default_rng(0), folder / "voices.model"
    labels = np.repeat(np.arange(300), WINDOWS_PER_PERSON).astype(str)
    np.savez(folder / "training.npz", vectors=_voices(300, random), labels=labels)
    run(APLDA, "train", "system", folder / "training.npz", "-o", model)
    for n_people in (1000, 2000):
        vectors, segments = folder / f"{n_people}.npz", folder / f"segments{n_people}"
        ids = [f"window{row:06}" for row in range(n_people * WINDOWS_PER_PERSON)]
        np.savez(vectors, vectors=_voices(n_people, random), ids=ids)
        with segments.open("w") as file:
            for row, name in enumerate(ids):
                call, place = divmod(row, 2 * WINDOWS_PER_PERSON)
                print(name, f"call{call:04}", 1.5 * place, 1.5 * (place + 1), file=file)
        command = APLDA, "diarize", model, vectors, "--segments", segments, "--link", "-o", folder / "turns.csv"
        yield f"`diarize --link` on generated vectors of {n_people:,} people", median(run(*command) for _ in range(3))


if __name__ == "__main__":
    with scratch_folder() as scratch:
        print_table(["Job", "Time and memory"], nights(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 100_000))
        print_table(["Job", "Time and memory"], linking(Path(scratch)))
