"""What the commands say, and which of their options they heed, is what happens."""

from pathlib import Path

import numpy as np
import pytest
from helpers import aplda, clusters, refused, summary, write_list, write_vectors

from acoustic_plda.corpora.synthetic_recordings import soundscape
from acoustic_plda.system.storage import load_model
from acoustic_plda.tasks.scorer import WarningCount


def test_adapt_is_advised_only_for_a_model_that_can(model, frog_model):
    count = WarningCount().add(["unlike the training data"])
    assert ["aplda adapt" in count.advice(load_model(Path(path))[0])[0] for path in (model, frog_model)] == [
        True,
        False,
    ]


@pytest.fixture
def trials():
    scores = np.random.default_rng(0).normal(np.repeat([2, -2], 200), 2)
    return write_list("trials.csv", "score,target", zip(scores, np.repeat([1, 0], 200), strict=True))


def test_a_page_is_not_called_pdf(trials):
    assert "report.html" in refused("evaluate", trials, "--report", "report.pdf", code=2)
    assert "page.html" in refused("count", trials, "--report", "page.png", code=2)
    assert "page.html" in refused("review", write_vectors("v.npz", *clusters()), "-o", "page.csv", code=2)


def test_every_prior_gets_its_costs(trials):
    both = summary("evaluate", trials, "--p-target", 0.01, "--p-target", 0.5)
    first, second = (summary("evaluate", trials, "--p-target", prior) for prior in (0.01, 0.5))
    for name in ("min_dcf", "actual_dcf"):
        assert (both[name], both[f"{name}_at_0.5"]) == (first[name], second[name]) and first[name] != second[name]


def test_a_second_value_for_any_other_option_is_refused(trials):
    result = aplda("evaluate", trials, "--report", "a.html", "--report", "b.html", code=2)
    assert "--report is given 2 times" in result.stderr


def test_score_and_evaluate_round_alike():
    vectors, labels = clusters(classes=2)
    aplda("train", "system", write_vectors("train.npz", vectors, labels), "-o", "model")
    write_vectors("test.npz", vectors[[0] * 87], np.repeat([0, 1], [7, 80]))  # 8.046%
    assert " 8.0%" in aplda("score", "model", "test.npz", "-o", "scores.csv").stdout
    assert " 8.0%" in aplda("evaluate", "scores.csv").stdout


@pytest.mark.parametrize("resaved", ["Hits of May\n\n{}", "sep=,\n{}", "CR"])
def test_review_reads_a_table_of_hits_as_it_was_saved(frog_model, resaved):
    soundscape("pond.wav", 1, count=2)
    aplda("detect", frog_model, "pond.wav", "-o", "hits.csv")
    text = Path("hits.csv").read_text()
    Path("saved.csv").write_text(text.replace("\n", "\r") if resaved == "CR" else resaved.format(text))
    assert summary("review", "saved.csv", "-o", "page.html")["inputs"] == 2
