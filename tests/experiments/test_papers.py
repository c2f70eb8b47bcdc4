"""Recipes run the papers' own methods, and give what a paper needs."""

from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, aplda, clusters, column, refused, summary, table, write_vectors
from sklearn.metrics import roc_curve

from acoustic_plda.corpora.synthetic import write_phones
from acoustic_plda.experiments import solvers
from acoustic_plda.experiments.corpus import open_corpus
from acoustic_plda.experiments.figures import colours, draw_sweep, shortened
from acoustic_plda.experiments.recipe import SUBSTITUTE, Figure, load_recipe
from acoustic_plda.store.shipped import shipped
from acoustic_plda.system.storage import load_model

TRIALS = """
title: Two back ends, 100% & more
config: vectors
protocol: {kind: trials, train: background, enroll: train}
systems:
  - {name: PLDA}
  - {name: raw_cosine, config: paper, set: {classifier: cosine, plda.centring: 0}}
  - {name: SVM, set: {classifier: svm}}
claims: [{text: The cosine errs more, higher: {system: raw_cosine}, lower: {system: PLDA}}]
figures: [{name: both, x: system}]
"""


@pytest.fixture
def speakers():
    """Two of the dimensions are loud noise, which PLDA learns to ignore."""
    random = np.random.default_rng(0)
    Path("data").mkdir()
    Path("trials.yaml").write_text(TRIALS)
    means, found = random.normal(size=(80, 8)), {}
    for name, people in [("background", np.arange(20, 80)), ("train", np.arange(18)), ("test", np.arange(20))]:
        labels = people.repeat(6)
        vectors = means[labels] + random.normal(size=(len(labels), 8)) * [4, 4, *[0.5] * 6]
        np.savez(
            f"data/{name}.npz",
            vectors=vectors,
            labels=[f"s{n}" for n in labels],
            ids=[f"{name}{n}" for n in range(len(labels))],
        )
        found[name] = vectors, labels
    return found


def test_trials_have_the_cosines_eer_and_the_verdict_of_evaluate(speakers):
    found = summary("run", "trials.yaml", "--data", "data", "-o", "out")
    plda, cosine, svm = table("out/results.csv")
    assert "cannot score trials" in svm["note"] and not found["warnings"]
    means = speakers["train"][0].reshape(18, 6, 8).mean(axis=1)
    tests, labels = speakers["test"]
    cosines = (tests / np.linalg.norm(tests, axis=1)[:, None]) @ (means / np.linalg.norm(means, axis=1)[:, None]).T
    accepted, hit, _ = roc_curve((labels[:, None] == np.arange(18)).ravel(), cosines.ravel(), drop_intermediate=False)
    assert float(cosine["eer"]) == pytest.approx(100 * np.interp(0, accepted + hit - 1, accepted), abs=1e-3)
    assert float(cosine["min_dcf"]) == pytest.approx((1 - hit + 99 * accepted).min(), abs=1e-3)

    (claim,) = found["claims"]
    compared = summary("evaluate", f"out/{plda['scores']}", f"out/{cosine['scores']}")
    assert claim["verdict"] == "holds" and compared["better"].endswith(plda["scores"]) and compared["groups"] == 20
    for key in ("difference", "difference_low", "difference_high"):
        assert claim[key] == pytest.approx(compared[key], abs=1e-6)
    assert compared["min_cllr_second"] == pytest.approx(float(cosine["min_cllr"]), abs=1e-4)

    latex = Path("out/results.tex").read_text()
    ends = (f"{float(cosine[name]):.2f}" for name in ("eer", "eer_low", "eer_high"))
    assert r"raw\_cosine & {} ({}--{}) &".format(*ends) in latex and r"100\% \& more" in latex and "SVM" not in latex
    assert all(Path(f"out/{name}.pdf").read_bytes().startswith(b"%PDF") for name in ("both", "det"))
    summary("run", "trials.yaml", "--data", "data", "-o", "out", "--set", "protocol.p_target=0.5")
    assert float(table("out/results.csv")[1]["min_dcf"]) == pytest.approx((1 - hit + accepted).min(), abs=1e-3)


def test_pairs_of_inputs_and_a_list_of_them(speakers):
    Path("trials.yaml").write_text(TRIALS.replace(", enroll: train", ""))
    arguments = "run", "trials.yaml", "--data", "data", "-o", "out"
    aplda(*arguments)
    assert column("out/results.csv", "tested")[:2] == [str(120 * 119 // 2)] * 2
    Path("data/list.txt").write_text("1 test0 test1\n0 test0 test7\n")
    aplda(*arguments, "--set", "protocol.trials=list.txt")
    trials = table("out/" + column("out/results.csv", "scores")[1])
    unit = speakers["test"][0] / np.linalg.norm(speakers["test"][0], axis=1)[:, None]
    assert [float(row["score"]) for row in trials] == pytest.approx(unit[[1, 7]] @ unit[0], abs=1e-5)
    Path("data/list.txt").write_text("1 test0 nobody\n")
    assert "nobody" in refused(*arguments, "--set", "protocol.trials=list.txt")
    assert "in the training too" in summary(*arguments, "--set", "protocol.train=train")["warnings"][0]


def test_a_claim_on_accuracy_is_what_evaluate_finds_in_the_kept_scores():
    vectors, labels = clusters(12, 30)
    sessions = [f"{label}-{row % 3}" for row, label in enumerate(labels)]
    np.savez("v.npz", vectors=vectors, labels=labels, sessions=sessions)
    Path("r.yaml").write_text(
        "title: T\nprotocol: {kind: sessions, folds: 3}\nsweep: {plda.rank: [1, 6]}\n"
        "claims: [{text: More, higher: {plda.rank: 6}, lower: {plda.rank: 1}}]"
    )
    (claim,) = summary("run", "r.yaml", "--data", "v.npz", "-o", "out")["claims"]
    results = table("out/results.csv")
    compared = summary("evaluate", *(f"out/{row['scores']}" for row in results))
    assert (compared["resampled"], compared["groups"], compared["criterion_first"]) == ("sessions", 36, "OrdinCond")
    assert claim["difference_low"] == pytest.approx(compared["difference_low"])
    alone = summary("evaluate", f"out/{results[0]['scores']}")
    assert alone["accuracy_low"] == pytest.approx(float(results[0]["accuracy_low"]), abs=1e-4)
    runs = table("out/runs.csv")[:3]
    by_runs = np.average([float(run["accuracy"]) for run in runs], weights=[int(run["tested"]) for run in runs])
    assert [run["run"] for run in runs] == ["1", "2", "3"] and by_runs == pytest.approx(alone["accuracy"], abs=1e-3)


def test_a_claim_leaves_out_a_point_that_its_other_side_lacks():
    Path("r.yaml").write_text(
        "title: T\nprotocol: {kind: random, per_class: 9, repeats: 1}\n"
        "systems: [{name: A, sweep: {plda.rank: [1, 6]}}, {name: B, sweep: {plda.rank: [6]}}]\n"
        "claims: [{text: B wins, higher: {system: B}, lower: {system: A}}]"
    )
    (claim,) = summary("run", "r.yaml", "--data", write_vectors("v.npz", *clusters(20, 30)), "-o", "out")["claims"]
    assert (claim["verdict"], claim["difference"]) == ("too close to tell", 0)


def test_every_figure_has_the_exact_solver():
    for name in shipped("recipes"):
        assert {point.config.ivector.solver for point in load_recipe(name, [], None)[1]} == {"exact"}


@pytest.mark.parametrize(
    ("tolerance", "more", "solver"),
    [(1, [], SUBSTITUTE), (-1, [], "exact"), (1, ["--set", "ivector.solver=exact"], "exact")],
)
def test_the_fast_solver_stands_in_only_if_it_agrees(voices, monkeypatch, tolerance, more, solver):
    monkeypatch.setattr(solvers, "_WORK_PER_HOUR", 48 * 5 * 30**3)
    monkeypatch.setattr(solvers, "_MAX_DISAGREEMENT", tolerance)
    Path("r.yaml").write_text(
        "title: T\nmax_exact_hours: 1\nsweep: {ubm.mixtures: [1, 2]}\nfigures: [{name: f, x: ubm.mixtures}]"
    )
    found = summary("run", "r.yaml", "--data", voices, "-o", "out", *more)
    assert column("out/results.csv", "solver") == ["exact", solver]
    marks = "fast where hollow" in Path("out/f.svg").read_text(), "dagger" in Path("out/results.tex").read_text()
    assert marks == (solver == SUBSTITUTE,) * 2 and any("stands in" in text for text in found["caveats"]) == marks[0]


def test_standardised_latents_do_not_depend_on_the_units():
    vectors, labels = clusters(6, 20)
    latents = []
    for scale in (1, np.geomspace(0.1, 30, vectors.shape[1])):
        settings = "--set", "projections=latent", "--set", "latent.standardise=true", "--set", "latent.ratio=2"
        aplda("train", "system", write_vectors("v.npz", vectors * scale, labels), "-c", "paper", *settings, "-o", "m")
        latents.append(load_model(Path("m"))[0].steps[-1].apply(vectors * scale))
    np.testing.assert_allclose(*latents, atol=1e-4)


@pytest.mark.parametrize("of_phones", ["sample", "sample/labels"])
def test_phones_are_read_wherever_they_lie_with_speakers_held_out(of_phones):
    write_phones(Path("timit"), speakers=4, sentences=1)
    for path in [*Path("timit").rglob("S[IX]*.*")]:
        place = Path(of_phones if path.suffix == ".PHN" else "sample", f"dr1-{path.parent.name.lower()}")
        place.mkdir(parents=True, exist_ok=True)
        path.rename(place / path.name.lower())
    rows = open_corpus(Path("sample"), of_phones=True).rows
    train, test = (set(rows.session[rows.split == name]) for name in ("train", "test"))
    assert (len(train), len(test), len(set(rows.label))) == (5, 3, 48) and not train & test
    assert len(set(open_corpus(Path("sample")).rows.label)) == 8  # any other recipe takes the folders for classes
    few = "--set", "local_plda.n_regions=1", "--set", "local_plda.subspace_dim=10"
    assert summary("run", "local-timit", "--data", "sample", "-o", "out", *few)["skipped"] == 0


def test_bars_do_not_hide_each_other(monkeypatch):
    from matplotlib.figure import Figure as Canvas

    places = []

    def note_bars(canvas, *_, **__):
        canvas.draw_without_rendering()
        bars = [line for line in canvas.axes[0].lines if list(line.get_ydata()) == [40, 60]]
        places[:] = sorted(bar.get_transform().transform(bar.get_xydata())[0, 0] for bar in bars)

    monkeypatch.setattr(Canvas, "savefig", note_bars)
    cells = {"status": "ok", "criterion": "", "accuracy": 50, "accuracy_low": 40, "accuracy_high": 60}
    results = [cells | {"system": f"s{system}", "k": k} for system in range(9) for k in (1, 2)]
    draw_sweep(Figure(name="f", x="k", y=["accuracy"]), results, {"k": "k"}, "")
    assert len(places) == 18 and np.diff(places).min() > 3


def test_colours_and_shortened_names_stay_distinct():
    names = [f"{'long ' * 9}{word}{' tail' * 9}" for word in ("song", "call")]
    assert len(set(colours(60))) == 60 and len(set(shortened(names))) == 2
    assert shortened(["x" * 90 + " song"]) == ["x" * 20 + "…" + "x" * 15 + " song"]


def test_the_guide_shows_the_shipped_recipe():
    assert (ROOT / "recipes/back-ends.yaml").read_text() in (ROOT / "docs/guides/trials.md").read_text()


def test_a_short_list_of_trials_has_only_its_own_speakers(speakers):
    Path("data/few.txt").write_text("".join(f"s{person} test{row}\n" for person in range(4) for row in range(24)))
    Path("out/scores").mkdir(parents=True)
    Path("out/scores/2024_mine.csv").write_text("mine")
    found = summary("run", "trials.yaml", "--data", "data", "-o", "out", "--set", "protocol.trials=few.txt", "--force")
    assert found["settings"]["resampled"] == "4 speakers" and found["claims"][0]["verdict"] == "too close to tell"
    aplda("run", "trials.yaml", "--data", "data", "-o", "out", "--set", "plda.iterations=[1]")
    listed = {Path("out", name) for name in column("out/results.csv", "scores") if name}
    assert set(Path("out/scores").iterdir()) == listed | {Path("out/scores/2024_mine.csv")}


def test_targets_within_one_session_are_not_paired(speakers):
    Path("trials.yaml").write_text(TRIALS.replace(", enroll: train", ""))
    vectors, labels = speakers["test"]
    np.savez("data/test.npz", vectors=vectors, labels=labels, sessions=np.arange(120) // 3)
    aplda("run", "trials.yaml", "--data", "data", "-o", "out")
    assert column("out/" + column("out/results.csv", "scores")[0], "target").count("1") == 20 * 3 * 3


def test_the_latex_names_criteria_that_vary():
    Path("r.yaml").write_text(
        "title: T\nprotocol: {kind: random, per_class: 9, repeats: 1}\n"
        "systems: [{name: A, criteria: [OrdinCond, GeoCond]}, {name: B, criteria: [OrdinCond, GeoCond]}]"
    )
    aplda("run", "r.yaml", "--data", write_vectors("v.npz", *clusters()), "-o", "out")
    assert "B & GeoCond & " in Path("out/results.tex").read_text()
