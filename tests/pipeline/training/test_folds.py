import pytest

from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.pipeline.training.folds import training_folds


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
    folds, *said = training_folds(Manifest.of(list("abcdefghijkl"), label=list("xxxxyyyyzzzz"), **columns), 3)
    assert said[0] == kind and said[1].startswith(caveat) and bool(said[1]) == bool(caveat)
    assert (folds < 0).sum() == untested and folds[0] == folds[1] != folds[2] == folds[3]
