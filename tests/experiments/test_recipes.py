import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from helpers import aplda, clusters, column, refused, summary, table, write_audio, write_list

from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.corpora.synthetic import speak, write_phones
from acoustic_plda.experiments import measuring
from acoustic_plda.experiments.protocols import divide
from acoustic_plda.experiments.recipe import Protocol, load_recipe
from acoustic_plda.store.shipped import shipped
from acoustic_plda.training import stages

SHRUNK = {
    "ubm.mixtures": "[1, 2]",
    "gmm.mixtures": "[1, 2]",
    "plda.cmax": "[1, 3]",
    "plda.iterations": "[1, 2]",
    "frames.concatenate": "[2]",
    "protocol.per_class": "[2, 3]",
    "local_plda.subspace_dim": "[0, 4]",
    "local_plda.n_regions": "[1, 2]",
}


@pytest.mark.parametrize("name", [name for name in shipped("recipes") if name != "back-ends"])  # its guide runs it
def test_every_shipped_recipe_runs(voices, name):
    data = voices
    if name == "local-timit":
        write_phones(data := Path("timit"), speakers=4, sentences=2)
    elif name == "local-pie":
        vectors, labels = clusters(each=35)
        scipy.io.savemat(data := "pie.mat", {"fea": vectors, "gnd": labels[:, None] + 1.0})
    recipe, _ = load_recipe(name, [], None)
    settings = {"ubm.mixtures": 2, "gmm.mixtures": 2} | {key: SHRUNK[key] for key in recipe.swept if key in SHRUNK}
    aplda("run", name, "--data", data, "-o", "out", *(f"--set={key}={value}" for key, value in settings.items()))
    rows = table("out/results.csv")
    assert {row["status"] for row in rows} == {"ok"}
    assert all(float(row["accuracy_low"]) <= float(row["accuracy"]) <= float(row["accuracy_high"]) for row in rows)
    assert max(float(row["accuracy"]) for row in rows) > 40
    for figure in recipe.figures:
        assert Path(f"out/{figure.name}.png").read_bytes()[1:4] == b"PNG"
        assert "No point was measured" not in Path(f"out/{figure.name}.svg").read_text()
    page = Path("out/report.html").read_text()
    assert page.count("data:image/svg+xml") == len(recipe.figures) and 'class="matrix"' in page and "http" not in page
    if name == "local-timit":
        assert (
            set(column("out/results.csv", "dimensions")) == {"144"}
            and page.count("<tr><th>") >= 39
            and ">vcl<" not in page
        )
    if name == "scalability":
        assert column("out/results.csv", "eer")[:2] == column("out/results.csv", "eer")[2:]


RECIPE = """
title: Mine <b>
config: quick
sweep: {ubm.mixtures: [2, 9000]}
systems:
  - {name: "=$a$", sweep: {plda.iterations: [1, 2]}}
figures: [{name: mine, x: plda.iterations}]
"""


def test_a_sweep_shares_stages_skips_what_cannot_be_done_and_resumes(voices, monkeypatch):
    Path("mine.yaml").write_text(RECIPE)
    assert (
        summary("run", "mine.yaml", "--data", voices, "--dry-run")["points"][0]
        == "=$a$ ubm.mixtures=2 plda.iterations=1"
    )
    trained, systems = [], []
    fit, train = stages.fit_gmm, measuring.train_system
    monkeypatch.setattr(
        stages, "fit_gmm", lambda data, *rest: trained.append((data, rest[0].mixtures)) or fit(data, *rest)
    )

    def stop_at_the_second(*arguments):
        systems.append(arguments[0].config.plda.iterations)
        if len(systems) == 2:
            raise OSError(28, "No space left on device")
        return train(*arguments)

    monkeypatch.setattr(measuring, "train_system", stop_at_the_second)
    aplda("run", "mine.yaml", "--data", voices, "-o", "out", code=1)
    assert summary("run", "mine.yaml", "--data", voices, "-o", "out")["skipped"] == 2
    assert systems == [1, 2, 2, 1, 2] and [mixtures for _, mixtures in trained] == [2, 9000, 9000]
    assert set(trained[0][0].rows.split) == {"train"}
    rows = table("out/results.csv")
    assert [row["status"] for row in rows] == ["ok", "ok", "skipped", "skipped"] and "9000 mixtures" in rows[2]["note"]
    assert rows[0]["system"] == "'=$a$" and "<b>" not in Path("out/report.html").read_text()
    aplda("run", "out/recipe.yaml", "--data", voices, "-o", "again")
    assert column("again/results.csv", "eer") == column("out/results.csv", "eer")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("figures:", "figurs:", "did you mean figures?"),
        ("x: plda.iterations", "x: plda.rank", "plda.rank, which is not swept"),
        ("ubm.mixtures", "ubm.mixture", "did you mean ubm.mixtures?"),
        ("name: mine", "name: ../mine", "figures.0.name"),
        ("[2, 9000]", str(list(range(1, 1002))), "2002 points, and the limit is 2000"),
    ],
)
def test_a_faulty_recipe_is_refused(old, new, message):
    Path("mine.yaml").write_text(RECIPE.replace(old, new))
    assert message in refused("run", "mine.yaml", "--dry-run", code=2)


def test_protocols_keep_their_sides_apart():
    labels, sessions = np.repeat(list("abc"), 12), np.tile(np.repeat(list("wxyz"), 3), 3)
    rows = Manifest.of(
        [str(n) for n in range(36)], label=labels.tolist(), session=sessions.tolist(), fold=list("123") * 12
    )
    for kind in ("folds", "sessions"):
        runs = divide(rows, Protocol(kind=kind, folds=3), 0)
        assert (
            len(runs) == 3
            and (sum(test for _, test in runs) == 1).all()
            and all((train ^ test).all() for train, test in runs)
        )
    units = rows.label + rows.session
    assert not any(set(units[train]) & set(units[test]) for train, test in runs)
    runs = divide(rows, Protocol(kind="random", per_class=5, repeats=4), 0)
    assert len({train.tobytes() for train, _ in runs}) == 4
    assert all(sorted(labels[train]) == list("aaaaabbbbbccccc") and (train ^ test).all() for train, test in runs)


def test_a_recording_on_both_sides_is_warned_of_and_a_foreign_folder_kept():
    for voice in range(2):
        write_audio(f"data/{voice}.wav", speak(voice, 0, 0, 4))
    for name, starts in (("train", (0, 1, 2)), ("test", (3,))):
        write_list(
            f"data/{name}.csv", "path,label,start,end", [(f"{v}.wav", v, s, s + 1) for v in range(2) for s in starts]
        )
    arguments = "run", "fig09", "--data", "data", "--set", "gmm.mixtures=1", "-o"
    assert "2 recordings are on both sides" in summary(*arguments, "out")["warnings"][0]
    shutil.copytree("data", "theirs")
    assert "holds other files" in refused(*arguments, "theirs")
