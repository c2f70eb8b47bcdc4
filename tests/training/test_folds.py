import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.models.cross_validation import choose_by_counts
from acoustic_plda.training.folds import folds_for_thresholds, training_folds


@pytest.mark.parametrize(
    ("columns", "kind", "caveat", "untested"),
    [
        ({"session": list("112211221122")}, "sessions", "", 0),
        ({"session": list("112211221111")}, "sessions", "1 of 3 classes have one session", 4),
        ({"session": list("112211111111")}, "files", "2 of 3 classes have one session", 0),
        ({"fold": list("112211221122")}, "folds", "no sessions are given", 0),
    ],
)
def test_what_is_held_out(columns, kind, caveat, untested):
    found = training_folds(Manifest.of(list("abcdefghijkl"), label=list("xxxxyyyyzzzz"), **columns), 3)
    assert found.held_out == kind and found.caveat.startswith(caveat) and bool(found.caveat) == bool(caveat)
    folds = found.of_row
    assert (~found.testable).sum() == untested and folds[0] == folds[1] != folds[2] == folds[3]


@given(st.lists(st.tuples(st.sampled_from("uvwxyz"), st.sampled_from("12345")), min_size=12, max_size=60))
def test_a_session_that_classes_share_is_held_out_whole(pairs):
    labels, sessions = map(list, zip(*pairs, strict=True))
    found = training_folds(Manifest.of([f"r{row}" for row in range(len(pairs))], label=labels, session=sessions), 3)
    assume(found.held_out == "sessions")
    assert len(set(zip(sessions, found.of_row, strict=True))) == len(set(sessions))
    for row in np.flatnonzero(found.testable):
        assert labels[row] in np.array(labels)[found.of_row != found.of_row[row]]


def test_neighbouring_files_are_held_out_together():
    rows = Manifest.of([f"{number:02d}.wav" for number in range(20)])
    assert training_folds(rows, 5).of_row.tolist() == np.repeat(range(5), 4).tolist()


@pytest.mark.parametrize(
    ("labels", "sessions", "kind"),
    [
        ("x" * 12, "1" * 6 + "2" * 6, "sessions"),
        ("x" * 12, "1" * 11 + "2", "files"),
        ("x" * 8 + "y" * 4, "1" * 8 + "2233", "files"),
        ("x" * 8 + "y" * 4, "112233441111", "files"),
    ],
)
def test_thresholds_get_folds_that_leave_a_fair_share_of_every_class(labels, sessions, kind):
    rows = Manifest.of(list("abcdefghijkl"), label=list(labels), session=list(sessions))
    found = folds_for_thresholds(rows, 5)
    assert found.held_out == kind and found.testable.all() and bool(found.caveat) == (kind == "files")
    for label in set(labels):
        assert np.bincount(found.of_row[rows.label == label]).max() <= 2 / 3 * labels.count(label)


def test_a_choice_is_counted_on_folds_that_had_no_say_in_it():
    """Each candidate is right on one fold alone, so the one that the others prefer is always wrong."""
    counts = np.eye(3, dtype=int)[:, :, None] * [[[5]], [[6]], [[7]]]
    best, unseen = choose_by_counts(counts, lambda totals: totals[:, 0])
    assert (best, unseen.tolist()) == (2, [0])
