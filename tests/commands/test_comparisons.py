from pathlib import Path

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
