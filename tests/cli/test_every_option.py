"""Every option changes what its command does. A new option fails here until it has a case."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import typer
from helpers import aplda, clusters, invoke, sets, write_audio, write_list, write_vectors

from acoustic_plda.cli.app import app
from acoustic_plda.commands import demo
from acoustic_plda.corpora.synthetic import speak, write_voices
from acoustic_plda.engines.workers import Workers
from acoustic_plda.ledger.storage import ledger_in

TINY = "--set ubm.mixtures=2 --set ivector.rank=3"
# "FIRST|SECOND" is a word that differs between the two runs. Either side may be empty, or hold several words with +.
CASES = {
    "train": [
        "plda v.npz -o out|other",
        "plda v.npz -o out |--config+vectors",
        "plda v.npz -o out |--set+plda.rank=2",
        "plda v.npz -o out --set plda.rank=9 |--seed+1",
        "plda v.npz -o out |--labels+labels.txt",
        "plda audio.csv -o out --set embedding=pooled |--split+all",
        "ivector audio -o out --model ubm|other.ubm",
        "plda nan.npz -o out |--strict",
        "plda v.npz -o labels.txt |--force",
        "system talk.txt -c scene -o out |--background+room",
    ],
    "detect": [
        "talk.model talk.wav |-o+out.csv",
        "talk.model talk.wav |--background+0",
        "talk.model talk.wav |--min-probability+1",
        "talk.model talk.wav |--raven+out",
        "talk.model talk.wav |--audacity+out",
        "talk.model talk.wav --hop 0.3 |--window+2",
        "talk.model talk.wav |--hop+0.2",
        "audio.model audio.csv |--split+train",
        "audio.model bad.csv |--strict",
        "talk.model talk.wav -o labels.txt |--force",
        "talk.model talk.wav -o out.csv |--incremental",
        "talk.model talk.wav -o out.csv --incremental |--print-new",
        "audio.model bad.csv -o nightly.events --incremental |--retry-failed",
    ],
    "diarize": [
        "audio.model talk.wav |-o+out.csv",
        "audio.model talk.wav --speakers 1|2",
        "audio.model talk.wav |--speech+talk.txt",
        "v.model v.npz --segments segments|other.segments",
        "audio.model audio.csv |--split+train",
        "audio.model bad.csv |--strict",
        "audio.model talk.wav -o labels.txt |--force",
        "audio.model talk.wav -o out.csv |--incremental",
        "audio.model talk.wav -o out.csv --incremental |--print-new",
        "audio.model bad.csv -o nightly.rttm --incremental |--retry-failed",
    ],
    "search": [
        "talk.wav --like long.wav |-o+out.csv",
        "talk.wav --like long.wav|audio",
        "talk.wav --like long.wav |--unlike+audio/1",
        "talk.wav --like long.wav |--top+1",
        "talk.wav --like long.wav |--model+audio.model",
        "talk.wav --like long.wav |--index+out",
        "talk.wav --like long.wav |--raven+out",
        "talk.wav --like long.wav |--audacity+out",
        "audio.csv --like audio/0 |--split+test",
        "bad.csv --like long.wav |--strict",
        "talk.wav --like long.wav -o labels.txt |--force",
    ],
    "count": [
        "talk.txt talk.wav |-o+out.csv",
        "talk.txt talk.wav |--model+v.model",
        "nightly.events audio.csv |--split+train",
        "nightly.events bad.csv |--strict",
        "talk.txt talk.wav -o labels.txt |--force",
    ],
    "cluster": [
        "v.model v.npz |-o+out.csv",
        "v.model v.npz |--groups+9",
        "audio.model talk.wav |--window+3",
        "v.model v.npz |--labels+labels.txt",
        "v.model split.npz |--split+test",
        "v.model nan.npz |--strict",
        "v.model v.npz -o labels.txt |--force",
    ],
    "survey": [
        "talk.wav -o out.html|other.html",
        "talk.wav -o out.html |--groups+5",
        "talk.wav -o out.html |--table+out.csv",
        "audio.csv -o out.html |--split+test",
        "bad.csv -o out.html |--strict",
        "talk.wav -o mine.html |--force",
    ],
    "extract": [
        "mfcc audio -o out|other",
        "mfcc audio -o out |--config+scene",
        "mfcc audio -o out |--set+mfcc.low_hz=99",
        "mfcc audio -o out --set augment.copies=1 |--seed+1",
        "mfcc audio -o out |--labels+none",
        "mfcc audio.csv -o out |--split+test",
        "supervectors audio -o out --model ubm|other.ubm",
        "mfcc bad.csv -o out |--strict",
        "mfcc audio -o labels.txt |--force",
        "mfcc audio -o out |--incremental",
        "mfcc bad.csv -o nightly.features --incremental |--retry-failed",
    ],
    "score": [
        "v.model v.npz |-o+out.csv",
        "v.model v.npz |--criterion+GeoCond",
        "v.model v.npz |--top+2",
        "v.model v.npz --criterion CmaxCond |--cmax+3",
        "audio.model long.wav |--window+1",
        "audio.model long.wav --window 1 |--hop+0.5",
        "audio.model long.wav |--audacity+out.txt",
        "audio.model audio |--labels+none",
        "audio.model audio.csv |--split+train",
        "v.model nan.npz |--strict",
        "v.model v.npz -o labels.txt |--force",
        "audio.model audio -o out.csv |--incremental",
        "audio.model audio -o out.csv --incremental |--print-new",
        "audio.model bad.csv -o nightly.csv --incremental |--retry-failed",
    ],
    "enroll": [
        "v.model few.npz -o out|other",
        "v.model few.npz -o out |--replace",
        "v.model few.npz -o out |--remove+c4",
        "v.model few.npz -o out |--rename+c4=c9",
        "v.model few.npz -o out |--average-first",
        "v.model few.npz -o out --average-first |--num-utts+num_utts.ark",
        "v.model v.npz -o out |--labels+labels.txt",
        "audio.model audio.csv -o out |--split+test",
        "v.model nan.npz -o out |--strict",
        "v.model few.npz -o labels.txt |--force",
    ],
    "calibrate": [
        "v.model v.npz -o out|other",
        "v.model v.npz -o out |--strangers+strangers.npy",
        "v.model v.npz -o out |--far+0.3",
        "v.model v.npz -o out |--criterion+GeoCond",
        "v.model few.npz -o out |--labels+few.txt",
        "audio.model audio.csv -o out |--split+test",
        "v.model nan.npz -o out |--strict",
        "v.model v.npz -o labels.txt |--force",
    ],
    "adapt": [
        "v.model v.npz -o out|other",
        "v.model v.npz -o out |--method+kaldi",
        "v.model split.npz -o out |--split+test",
        "v.model nan.npz -o out |--strict",
        "v.model v.npz -o labels.txt |--force",
    ],
    "verify": [
        "v.model v.npz |--threshold+0",
        "v.model v.npz |-o+out.csv",
        "v.model v.npz |--enroll+few.npz",
        "v.model v.npz |--trials+trials",
        "v.model v.npz |--cohort+strangers.npy",
        "v.model v.npz --cohort strangers.npy |--cohort-top+5",
        "v.model v.npz |--raw",
        "v.model v.npz --raw |--criterion+GeoCond",
        "v.model v.npz |--labels+labels.txt",
        "v.model few.npz --enroll v.npz |--enroll-labels+labels.txt",
        "audio.model audio.csv |--split+train",
        "v.model v.npz --trials trials |--strict",
        "v.model v.npz -o labels.txt |--force",
    ],
    "review": [
        "few.npz -o out|other",
        "few.npz -o out |--table+out.csv",
        "few.npz -o out |--model+v.model",
        "few.npz -o out --table out.csv |--config+paper",
        "few.npz -o out --table out.csv |--set+plda.rank=1",
        "few.npz -o out |--labels+few.txt",
        "split.npz -o out |--split+test",
        "nan.npz -o out |--strict",
        "few.npz -o mine.html |--force",
    ],
    "demo": ["-o out|other", "|--seed+1", "-o audio |--force"],
    "run": [
        "recipe.yaml -o out --data v.npz|few.npz",
        "recipe.yaml --data v.npz -o out|other",
        "recipe.yaml --dry-run |--set+plda.rank=[1,2]",
        "recipe.yaml -o out --data v.npz |--seed+1",
        "recipe.yaml -o out --data v.npz |--dry-run",
        "recipe.yaml -o out --data nan.npz |--strict",
        "recipe.yaml -o audio --data v.npz |--force",
    ],
    "evaluate": [
        "scores.csv |--report+out.html",
        "verified.csv |--p-target+0.5",
        "scores.csv |--strict",
        "unknown.csv |--model+v.model",
        "found.rttm --reference talk.txt|found.rttm",
        "found.rttm --reference talk.txt |--collar+0",
        "talk.rttm --reference found.rttm |--with-overlap",
        "scores.csv --report mine.html |--force",
    ],
    "import": [
        "plda -o out|other",
        "plda -o out --no-length-norm |--mean+mean.vec",
        "plda -o out --no-length-norm |--lda+transform.mat",
        "plda -o out |--length-norm",
        "plda -o out |--no-normalize-length",
        "plda -o labels.txt |--force",
    ],
    "export": [
        "v.model -o out|other",
        "v.model -o out |--text",
        "nan.npz -o out.ark |--strict",
        "v.model -o audio |--force",
    ],
    "config": ["show |--config+quick", "show |--set+seed=1", "show |--seed+1"],
    "inspect": ["v.model |--json", "v.model |--quiet", "v.model |--log-file+log"],
}
# One piece of code handles these for all commands.
COMMON = {"--json", "--quiet", "--log-file", "--jobs", "--scheduler", "--audio-track"}
# These have no inputs that can be left out.
WITHOUT_EFFECT = {("demo", "--strict"), ("import", "--strict")}
# They need a server, and are tested with one in test_download.py.
ELSEWHERE = {("download", name) for name in ("--output", "--mirror", "--no-verify", "--force")}
# They need a network, and are tested with the encoders.
ELSEWHERE |= {("train", "--encoder"), ("extract", "--encoder"), ("import", "--encoder"), ("import", "--set")}
ELSEWHERE |= {("review", "--encoder"), ("survey", "--encoder"), ("import", "--classes")}
ELSEWHERE |= {(name, "--only") for name in ("score", "detect", "listen")}
ELSEWHERE |= {(name, "--segmenter") for name in ("train", "import", "detect", "diarize")}
ELSEWHERE |= {("diarize", name) for name in ("--transcript", "--link", "--samples")}
ELSEWHERE |= {("train", "--multi-label"), *(("count", name) for name in ("--time-pattern", "--report", "--by"))}
ELSEWHERE |= {("count", "--timezone"), ("count", "--recorder-timezone")}
ELSEWHERE |= {
    ("listen", "--rate"),
    ("listen", "--latency"),
    ("train", "--far"),
    ("train", "--alerts-per-day"),
    ("search", "--encoder"),
}
# These are tested with the verdicts.
ELSEWHERE |= {(name, "--verdicts") for name in ("review", "evaluate", "count")} | {("evaluate", "--precision")}
ELSEWHERE |= {("review", "--sample"), ("review", "--seed"), ("count", "--min-probability"), ("count", "--bout-gap")}
# These are tested with the timelines.
ELSEWHERE |= {("import", "--transform"), ("evaluate", "--audio"), ("evaluate", "--uem"), ("evaluate", "--labels")}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("options")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        vectors, labels = clusters(spread=1.5)
        write_vectors("v.npz", vectors, labels)
        write_vectors("split.npz", vectors, labels, splits=["train", "test"] * 50)
        write_vectors("few.npz", vectors[:40] + 1, labels[:40])
        write_vectors("nan.npz", np.where(np.arange(100)[:, None] == 3, np.nan, vectors), labels)
        np.save("strangers.npy", np.random.default_rng(1).normal(size=(40, 6)))
        Path("mine.html").write_text("<p>A page of the user's own</p>")
        Path("labels.txt").write_text("".join(f"c{label}\n" for label in np.roll(labels, 5)))
        Path("few.txt").write_text("c0\nc1\n" * 20)
        Path("num_utts.ark").write_text("c0 3\nc1 4\n")
        Path("trials").write_text("c0 1\nc1 missing\n")
        Path("plda").write_text("<Plda> [ 1 0 ]\n [\n 2 0\n 1 1 ]\n [ 3 0.5 ]\n</Plda> ")
        Path("mean.vec").write_text(" [ 1 2 ]\n")
        Path("transform.mat").write_text(" [\n 1 2 0\n 0 1 0 ]\n")
        Path("recipe.yaml").write_text("title: T\nprotocol: {kind: random, per_class: 5, repeats: 1}\n")
        rows = [
            (write_audio(f"audio/{voice}/{clip}.wav", speak(voice, 0, clip, 0.4)), voice, "train" if clip else "test")
            for voice in range(3)
            for clip in range(4)
        ]
        write_list("audio.csv", "path,label,split", rows)
        write_list("bad.csv", "path", [["audio/0/0.wav"], ["labels.txt"]])
        write_audio("long.wav", speak(0, 0, 0, 3.0))
        turns = [np.pad(speak(number % 3, 0, number, 2.0), 8000) for number in range(6)]
        write_audio("talk.wav", np.concatenate(turns) + np.random.default_rng(0).normal(0, 1e-3, 6 * 48000))
        Path("talk.txt").write_text("".join(f"{3 * n + 0.5}\t{3 * n + 2.5}\t{n % 3}\n" for n in range(6)))
        Path("found.rttm").write_text("".join(f"SPEAKER talk 1 {n} 3 <NA> <NA> {n} <NA> <NA>\n" for n in (0, 2)))
        Path("talk.rttm").write_text("SPEAKER talk 1 0 5 <NA> <NA> a <NA> <NA>\n")
        for name, length in [("segments", 1), ("other.segments", 2)]:
            Path(name).write_text("".join(f"u{n} talk {n * length} {(n + 1) * length}\n" for n in range(100)))
        aplda("train", "system", "talk.txt", "-c", "scene", "-o", "talk.model")
        aplda("train", "system", "v.npz", "-o", "v.model")
        aplda("train", "system", "audio", "-c", "quick", *TINY.split(), "-o", "audio.model")
        for name, mixtures in [("ubm", 2), ("other.ubm", 3)]:
            aplda("train", "ubm", "audio", *sets(f"ubm.mixtures={mixtures} ivector.rank=3"), "-o", name)
        aplda("score", "v.model", "nan.npz", "-o", "scores.csv", code=3)
        aplda("verify", "v.model", "v.npz", "-o", "verified.csv")
        write_list("unknown.csv", "predicted,score,label,status", [["c0", 2, "c0", "ok"], ["c0", 1, "c1", "unknown"]])
        aplda("score", "audio.model", "bad.csv", "-o", "nightly.csv", "--incremental", code=3)
        aplda("detect", "audio.model", "bad.csv", "-o", "nightly.events", "--incremental", code=3)
        aplda("diarize", "audio.model", "bad.csv", "-o", "nightly.rttm", "--incremental", code=3)
        aplda("extract", "mfcc", "bad.csv", "-o", "nightly.features", "--incremental", code=3)
    return folder


def observe(files, command, case, side):
    """Run one side of a case in a copy of the files. Gives its exit code, what it printed and what it wrote."""
    shutil.rmtree("run", ignore_errors=True)
    shutil.copytree(files, "run")
    words = [word.split("|")[side] if "|" in word else word for word in case.split()]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir("run")
        result = invoke(command, *(part for word in words for part in word.split("+") if part))
    assert result.exit_code != 2, result.output
    timed = ("cache", "results.csv", "report.html", "aplda-ledger")
    paths = [path for path in Path("run").rglob("*") if path.is_file()]
    written = {path: b"" if any(mark in str(path) for mark in timed) else path.read_bytes() for path in paths}
    written |= {path: ledger_in(path).is_incremental for path in paths if path.name.endswith("aplda-ledger")}
    return result.exit_code, re.sub(r"[\d.]+ s\b", "", result.stdout), written


def varied_option(case):
    """The option that a case adds, or whose value it changes."""
    words = case.split()
    (index,) = [index for index, word in enumerate(words) if "|" in word]
    return words[index].strip("|").split("+")[0] if words[index].startswith("|") else words[index - 1]


def test_every_option_has_a_case():
    def options(command):
        if hasattr(command, "commands"):
            return [option for inner in command.commands.values() for option in options(inner)]
        return [(*option.opts, *option.secondary_opts) for option in command.params if option.opts[0].startswith("-")]

    missing = set()
    for name, command in typer.main.get_command(app).commands.items():
        covered = COMMON | {varied_option(case) for case in CASES.get(name, [])}
        missing |= {(name, spellings[0]) for spellings in options(command) if covered.isdisjoint(spellings)}
    assert missing == WITHOUT_EFFECT | ELSEWHERE


@pytest.mark.parametrize(("command", "case"), [(command, case) for command in CASES for case in CASES[command]])
def test_the_option_is_not_ignored(files, command, case, monkeypatch):
    def write_few_voices(folder, seed, **_):
        write_voices(folder, voices=2, clips=2, seconds=0.4, seed=seed)

    monkeypatch.setattr(demo, "write_voices", write_few_voices)
    monkeypatch.setattr(demo, "write_practice_data", lambda *_, **__: None)
    assert observe(files, command, case, 0) != observe(files, command, case, 1)


@pytest.mark.parametrize(
    ("command", "case"),
    [("train", "plda v.npz -o out"), ("run", "recipe.yaml -o out --data v.npz"), ("score", "audio.model audio")],
)
def test_the_same_command_is_observed_as_the_same(files, command, case):
    """Or the test above could not fail."""
    assert observe(files, command, case, 0) == observe(files, command, case, 1)


def test_jobs(files, monkeypatch):
    counts, enter = [], Workers.__enter__
    monkeypatch.setattr("acoustic_plda.engines.workers.usable_cpus", lambda: 8)
    monkeypatch.setattr(Workers, "__enter__", lambda self: counts.append(self.jobs) or enter(self))
    for jobs in ([], ["--jobs", 3]):
        aplda("score", files / "v.model", files / "v.npz", *jobs)
    assert counts == [8, 3]
