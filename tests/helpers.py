import csv
import itertools
import json
import multiprocessing
import os
import resource
import signal
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import numpy as np
import soundfile
import typer.main
import typer.testing
from typer.testing import CliRunner

from acoustic_plda.cli.app import app
from acoustic_plda.commands.incremental import update
from acoustic_plda.corpora.synthetic import RATE, speak
from acoustic_plda.engines import workspace

ROOT = Path(__file__).parents[1]
SMALL = ("--set", "ubm.mixtures=2")

# The runner would build every command anew for each call, which takes longer than most of the calls do.
typer.testing._get_command = cache(typer.main.get_command)


def invoke(*arguments):
    """Run a command in this process. A traceback fails the test."""
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)


def aplda(*arguments, code=0):
    result = invoke(*arguments)
    assert result.exit_code == code, result.output
    return result


def summary(*arguments, code=0):
    return json.loads(aplda(*arguments, "--json", code=code).stdout)


def refused(*arguments, code=1):
    """The one error message of a command that fails."""
    (message,) = [line for line in aplda(*arguments, code=code).stderr.splitlines() if line.startswith("error: ")]
    return message


def table(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t" if str(path).endswith(".tsv") else ","))


def column(path, name, kind=str):
    return [kind(row[name]) for row in table(path)]


def write_list(path, header, rows):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header.split(","), *rows])
    return path


def write_audio(path, samples=None, rate=RATE, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, speak(0, 2, 0, 1.0) if samples is None else samples, rate, **options)
    return Path(path)


def clusters(classes=5, each=20, size=6, spread=3.0, seed=0):
    """Gaussian classes. The centres depend only on the shape, so another seed gives a test set."""
    centres = np.random.default_rng(99).normal(size=(classes, size)) * spread
    labels = np.repeat(np.arange(classes), each)
    return centres[labels] + np.random.default_rng(seed).normal(size=(len(labels), size)), labels


def write_vectors(path, vectors, labels, **columns):
    np.savez(path, vectors=vectors, labels=np.array([f"c{k}" for k in labels]), **columns)
    return path


def start(*arguments, **options):
    """Run a command as a process of its own."""
    command = [sys.executable, "-m", "acoustic_plda", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def eagerly(folder, arguments, most_bytes=None):
    """For a child process: save after every piece of work, so that a short run has many moments to be killed at."""
    os.chdir(folder)
    update.COMMIT_SECONDS = workspace.CHECKPOINT_SECONDS = 0
    if most_bytes:
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))
    result = invoke(*arguments)
    assert result.exit_code in (0, 3) or "free some space" in result.stderr, result.stderr
    sys.exit(75 if result.exit_code == 1 else 0)


def sets(text):
    """``"a=1 b=2"`` as arguments of --set."""
    return [word for setting in text.split() for word in ("--set", setting)]


def killed_at(folder, arguments, step):
    """For a child process: die without any cleaning up, just before the rename or the deletion of this number."""
    steps = itertools.count()

    def dying(function):
        def wrapper(*arguments, **options):
            if next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*arguments, **options)

        return wrapper

    Path.replace, Path.unlink = dying(Path.replace), dying(Path.unlink)
    eagerly(folder, arguments)


def kill(arguments, step):
    """Run a command until ``killed_at`` ends it, and say whether it did."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["acoustic_plda.cli.app", "acoustic_plda.commands.demo", "typer.testing"])
    child = context.Process(target=killed_at, args=(os.getcwd(), arguments, step))
    child.start()
    child.join()
    assert child.exitcode in (0, -signal.SIGKILL)
    return bool(child.exitcode)
