from pathlib import Path

import numpy as np
import pytest
from helpers import clusters, refused, summary, write_list, write_vectors


def write_pair(name_of):
    """The second system is better only in one session of twenty."""
    for path, n_wrong in [("a.csv", 20), ("b.csv", 0)]:
        rows = [[name_of(n), "y" if n < n_wrong else "x", 1, "x"] for n in range(400)]
        write_list(path, "id,predicted,score,label", rows if n_wrong else rows[::-1])


def test_a_gain_in_one_session_may_be_chance():
    write_pair(lambda n: f"{n}.wav")
    alone = summary("evaluate", "a.csv", "b.csv")
    assert (alone["difference"], alone["resampled"], alone["better"]) == (pytest.approx(5), "inputs", "b.csv")
    write_list("list.csv", "path,session", [[f"{n}.wav", n // 20] for n in range(400)])
    listed = summary("evaluate", "a.csv", "b.csv", "--reference", "list.csv")
    write_pair(lambda n: f"x/day{n // 20}/{n}.wav")
    for found in (listed, summary("evaluate", "a.csv", "b.csv", "--report", "page.html")):
        assert (found["resampled"], found["groups"], found["better"]) == ("sessions", 20, None)


def test_tables_of_other_inputs_are_refused():
    write_pair(lambda n: f"{n}.wav")
    write_list("c.csv", "id,predicted,score,label", [["other.wav", "x", 1, "x"]])
    assert "share no labelled input" in refused("evaluate", "a.csv", "c.csv")
    write_list("c.csv", "id,predicted,score,label", [["1.wav", "x", 1, "z"]])
    assert "other labels" in refused("evaluate", "a.csv", "c.csv")


def test_a_recipe_states_its_claims_beside_what_was_found():
    claims = [("[6]", "[1]"), ("[1]", "[6]"), ("[6]", "[6]"), ("[6]", "[9]")]
    Path("recipe.yaml").write_text(
        "title: T\nprotocol: {kind: random, per_class: 9, repeats: 1}\nsweep: {plda.rank: [1, 6]}\nclaims:\n"
        + "".join(f"- {{text: <i>, higher: {{plda.rank: {a}}}, lower: {{plda.rank: {b}}}}}\n" for a, b in claims)
    )
    found = summary("run", "recipe.yaml", "--data", write_vectors("v.npz", *clusters(20, 30)), "-o", "out")
    assert [claim["verdict"] for claim in found["claims"]] == [
        "holds",
        "does not hold",
        "too close to tell",
        "not tested",
    ]
    assert "&lt;i&gt;" in Path("out/report.html").read_text()


def write_trials(path, scores, name_of=lambda speaker, row: f"{speaker}/{row}.wav"):
    """Six speakers have 20 target trials each, and as many against the next. No clip is used twice."""
    pairs = [(row // 40, (row // 40 + row % 2) % 6) for row in range(240)]
    rows = [(name_of(a, f"e{n}"), name_of(b, f"t{n}"), scores[n], int(a == b)) for n, (a, b) in enumerate(pairs)]
    write_list(path, "enroll,test,score,target", rows)


def test_speakers_are_not_invented_and_unscored_trials_count_against_a_system():
    scores = np.random.default_rng(0).normal(size=240) + np.tile([3, 0], 120)
    write_trials("a.csv", scores)
    write_trials("b.csv", [("" if row % 4 < 2 else 9 - 9 * (row % 2)) for row in range(240)])
    found = summary("evaluate", "a.csv", "b.csv")
    assert (found["groups"], found["better"]) == (6, "a.csv") and "120 trials" in found["caveats"][0]
    write_trials("a.csv", scores, lambda _, row: f"{row}.wav")
    assert "one speaker may count as several" in summary("evaluate", "a.csv", "a.csv")["caveats"][0]


def test_the_diariser_with_the_lower_error_is_better_and_a_failure_is_all_missed():
    Path("truth.rttm").write_text("".join(f"SPEAKER r{n} 1 0 10 <NA> <NA> ann <NA> <NA>\n" for n in range(10)))
    header = "id,start,end,predicted,score,status"
    write_list("short.csv", header, [(f"r{n}.wav", 0, 9 - n / 10, "speaker1", 1, "ok") for n in range(10)])
    whole = [(f"r{n}.wav", 0, 10, "speaker1", 1, "ok") for n in range(10)]
    write_list("whole.csv", header, whole)
    found = summary("evaluate", "short.csv", "whole.csv", "--reference", "truth.rttm", "--collar", 0)
    assert (found["better"], found["der_first"]) == ("whole.csv", pytest.approx(14.5))
    write_list("whole.csv", header, whole[:2] + [(f"r{n}.wav", "", "", "", "", "unreadable") for n in range(2, 10)])
    found = summary("evaluate", "short.csv", "whole.csv", "--reference", "truth.rttm")
    assert (found["better"], found["der_second"]) == ("short.csv", pytest.approx(80))
