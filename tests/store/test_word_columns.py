import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from acoustic_plda.store import word_columns
from acoustic_plda.store.trials import read_trials
from acoustic_plda.store.word_columns import split_words

words = st.builds(str.__add__, st.sampled_from(["spk-1", "id10270/x6uYqmx3"]), st.text("ab.~!", max_size=12))


@given(st.integers(1, 3).flatmap(lambda width: st.lists(st.tuples(*[words] * width), min_size=1, max_size=30)))
def test_the_columns_are_those_of_splitting_each_line(rows):
    columns = split_words("".join(" ".join(row) + "\n" for row in rows), max_columns=3)
    for found, expected in zip(columns, zip(*rows, strict=True), strict=True):
        assert tuple(found) == expected and found[1:] == list(expected[1:]) and found[0] == expected[0]
        assert found.distinct == list(dict.fromkeys(expected))


@pytest.mark.parametrize(
    "text",
    [
        "",
        "a b",
        "a b\nc\n",
        "a b\nc\nd\n",
        "a b\nc d e f\n",
        "a  b\n",
        "a b\n\n",
        " a\n",
        "a\tb\n",
        "é b\n",
        "a b c d\n",
    ],
)
def test_anything_else_is_left_to_the_general_reader(text):
    assert split_words(text, max_columns=3) is None


def test_words_that_share_a_hash_stay_apart(tmp_path, monkeypatch):
    monkeypatch.setattr(word_columns, "_MIXER", np.uint64(0))
    (tmp_path / "trials").write_text("anna x target\nbert y nontarget\nanna y nontarget\n")
    trials = read_trials(tmp_path / "trials")
    assert [trials.enroll_names[index] for index in trials.enroll] == ["anna", "bert", "anna"]
    assert trials.target.tolist() == [1, 0, 0]
