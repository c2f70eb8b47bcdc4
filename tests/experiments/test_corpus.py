"""What a recipe is run on."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import aplda, clusters, column, summary, write_vectors


@pytest.fixture(autouse=True)
def recipe(in_scratch_folder):
    Path("recipe.yaml").write_text("title: T\nconfig: quick\nset: {ubm.mixtures: 2}\n")
    Path("data").mkdir()


def results(data, output="out"):
    aplda("run", "recipe.yaml", "--data", data, "-o", output)
    return [column(f"{output}/results.csv", name, float)[0] for name in ("accuracy", "eer", "tested")]


def test_artifacts_give_what_their_audio_gives(voices):
    for side in ("train", "test"):
        aplda("extract", "mfcc", voices / side, "-c", "quick", "-o", f"data/{side}")
    from_audio = results(voices, "audio")
    assert results("data") == pytest.approx(from_audio, abs=0.01) and from_audio[0] > 60


@pytest.mark.parametrize("suffix", [".npz", ".vectors"])
def test_a_replaced_test_set_is_measured_again(suffix):
    def write(name, vectors, labels):
        aplda("export", write_vectors("v.npz", vectors, labels), "-o", f"data/{name}.npz", "--force")
        if suffix == ".vectors":
            aplda("extract", "latent", "v.npz", "--model", "plda", "-o", f"data/{name}.vectors")
            Path(f"data/{name}.npz").unlink()

    aplda("train", "plda", write_vectors("other.npz", *clusters(seed=5)), "-o", "plda")
    Path("recipe.yaml").write_text("title: T\n")
    vectors, labels = clusters(seed=1)
    write("train", *clusters())
    write("test", vectors, labels)
    assert results("data")[0] > 90
    write("test", np.roll(vectors, 20, axis=0), labels)
    assert results("data")[0] < 10


@pytest.mark.parametrize("side", ["train", "test"])
def test_a_bad_file_is_counted_and_named(voices, side):
    shutil.copytree(voices, "data", dirs_exist_ok=True)
    spoilt = sorted(Path("data", side).rglob("*.wav"))[0]
    spoilt.write_text("not audio")
    for _ in ("measured", "from the cache"):
        found = summary("run", "recipe.yaml", "--data", "data", "-o", "out", code=3)
        assert found["failed"] == 1 and found["failures"][0]["id"] == spoilt.relative_to("data").as_posix()
    assert column("out/results.csv", "tested", int) == [23 if side == "test" else 24]


def test_no_point_is_timed_while_it_imports_a_library():
    write_vectors("v.npz", *clusters())
    Path("recipe.yaml").write_text(
        "title: T\nprotocol: {kind: random, per_class: 5, repeats: 1}\nsweep: {classifier: [svm, local-plda]}\n"
    )
    program = """
import sys
from acoustic_plda.cli import main
from acoustic_plda.experiments.measuring import Bench

def measure(bench, point, measure=Bench.measure):
    before = set(sys.modules)
    found = measure(bench, point)
    print("imported", [name for name in sys.modules.keys() - before if name.startswith(("sklearn", "scipy"))])
    return found

Bench.measure = measure
main()
"""
    command = [sys.executable, "-c", program, "run", "recipe.yaml", "--data", "v.npz", "-o", "out", "--quiet"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "imported []\n" * 2
