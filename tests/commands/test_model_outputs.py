"""Writing over a model loses nothing that somebody has put into it."""

from pathlib import Path

import numpy as np
import pytest
from helpers import SMALL, aplda, clusters, refused, summary, write_vectors

import acoustic_plda

VECTORS, LABELS = clusters(classes=7)
WEEKLY = "train", "system", "train.npz", "-o", "model"


@pytest.fixture(autouse=True)
def trained(in_scratch_folder):
    for name, chosen in [("train", LABELS < 6), ("all", LABELS < 7), ("two", LABELS < 2), ("new", LABELS == 6)]:
        write_vectors(name, VECTORS[chosen], LABELS[chosen])
    write_vectors("more", VECTORS[:3] + 0.1, LABELS[:3])
    aplda(*WEEKLY)


def edit(*arguments):
    aplda(arguments[0], "model", *arguments[1:], "-o", "model", "--force")


@pytest.mark.parametrize(
    ("edits", "lost"),
    [
        (["enroll new.npz"], ["1 class, c6"]),
        (["enroll new.npz", "calibrate all.npz"], ["1 class, c6", "its threshold"]),
        (["enroll more.npz"], ["enrolled into c0"]),
        (["enroll --remove c1"], ["removal or renaming of c1"]),
        (["enroll --rename c1=c2 --rename c2=c1"], ["removal or renaming of c1, c2"]),
        (["adapt all.npz"], ["its adaptation"]),
    ],
)
def test_retraining_says_what_it_would_lose(edits, lost):
    for words in edits:
        edit(*words.split())
    before = Path("model").read_bytes()
    result = aplda(*WEEKLY, code=1)
    assert all(words in result.stderr for words in [*lost, "--force"]) and Path("model").read_bytes() == before
    assert "shrinkage" not in result.stderr  # it is refused before the work
    aplda(*WEEKLY, "--force")
    aplda(*WEEKLY)


@pytest.mark.parametrize("words", ["enroll more.npz", "enroll --remove c1", "enroll --rename c1=c2 --rename c2=c1"])
def test_a_later_step_does_not_undo_an_edit_either(words):
    aplda("train", "system", "train.npz", "-o", "trained")
    edit(*words.split())
    assert "would lose" in refused("calibrate", "trained", "all.npz", "-o", "model")
    aplda("enroll", "trained", *words.split()[1:], "-o", "edited")
    aplda("calibrate", "edited", "all.npz", "-o", "model")


def test_retraining_goes_on_once_nothing_would_be_lost():
    edit("enroll", "new.npz")
    edit("enroll", "--remove", "c6")
    aplda(*WEEKLY)
    edit("enroll", "new.npz")
    assert summary("train", "system", "all.npz", "-o", "model")["inputs"] == len(LABELS)


def test_the_steps_that_made_a_model_can_be_run_every_week():
    for _ in range(2):
        aplda("train", "system", "train.npz", "-o", "trained")
        aplda("enroll", "trained", "new.npz", "-o", "enrolled")
        aplda("calibrate", "enrolled", "all.npz", "-o", "model")
    assert "its threshold" in refused("enroll", "trained", "new.npz", "-o", "model")
    assert "c6" in refused("enroll", "trained", "more.npz", "-o", "enrolled")
    aplda("enroll", "model", "--remove", "c6", "-o", "enrolled")


def test_classes_that_are_missing_or_unusable_are_not_dropped(voices):
    assert "4 classes, c2, c3, c4, c5" in refused("train", "system", "two.npz", "-o", "model")
    write_vectors("broken", np.where((LABELS == 5)[:, None], np.nan, VECTORS), LABELS)
    assert "1 class, c5" in refused("train", "system", "broken.npz", "-o", "model")
    assert "6 classes" in refused("train", "ubm", voices / "train", *SMALL, "-o", "model")
    assert "something else" in refused("extract", "mfcc", voices / "train", "-o", "model")


def test_renamings_happen_all_at_once():
    before = acoustic_plda.load("model").scores(VECTORS)
    said = aplda("enroll", "model", "--rename", "c0=c1", "--rename", "c1=c0", "-o", "swapped").stdout
    assert said == "swapped: 6 classes; added none; removed none; renamed c0 to c1, c1 to c0\n"
    np.testing.assert_allclose(acoustic_plda.load("swapped").scores(VECTORS), before[:, [1, 0, 2, 3, 4, 5]])
    shifted = acoustic_plda.load("model").enroll(rename={"c0": "c1", "c1": "c9"})
    np.testing.assert_allclose(shifted.scores(VECTORS), before[:, [0, 2, 3, 4, 5, 1]])
    assert "both c1 and c2" in refused("enroll", "model", "--rename", "c0=c1", "--rename", "c0=c2", "-o", "x", code=2)


def test_a_merge_is_called_a_merge():
    said = aplda("enroll", "model", "--rename", "c0=c1", "--rename", "c2=c1", "-o", "merged").stdout
    assert said == "merged: 4 classes; added none; removed none; merged c0 and c1 and c2 into c1\n"
    counts = acoustic_plda.load("merged")._model.classifier.counts
    assert counts.tolist() == [60, 20, 20, 20]
