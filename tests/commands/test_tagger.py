"""A pretrained tagger names sounds with no training, and serves as an encoder."""

import hashlib
import json
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import numpy as np
import onnxruntime
import pytest
from helpers import aplda, column, refused, summary, table, write_audio, write_list
from networks import TAGS, tone_tagger, tones_in_noise
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score

import acoustic_plda
from acoustic_plda.features.networks import hub_files
from acoustic_plda.models.calibration import fit_precision
from acoustic_plda.models.pretrained_tagger import PretrainedTagger

DOG, CAT, SAW = range(3)
YARD = [(DOG, 4, 8), (SAW, 14, 24), (CAT, 18, 22), (DOG, 30, 34), (CAT, 30, 34)]
HEARD = [("Bark", 4, 8), ("Chainsaw", 14, 24), ("Cat", 18, 22), ("Bark", 30, 34), ("Cat", 30, 34)]


@pytest.fixture
def hub(monkeypatch):
    """Serves the small tagger as the pinned one. Gives the list of what was fetched."""
    Path("config.json").write_text(json.dumps({"id2label": dict(reversed(list(enumerate(TAGS))))}))
    files, fetches = {}, []
    for module, name, path in [
        ("encoders", "SOUND_TAGGER", tone_tagger()),
        ("taggers", "SOUND_CLASSES", "config.json"),
    ]:
        pinned = getattr(hub_files, name)._replace(sha256=hashlib.sha256(Path(path).read_bytes()).hexdigest())
        monkeypatch.setattr(f"acoustic_plda.training.{module}.{name}", pinned)
        files[pinned.repository, pinned.name, pinned.revision] = path

    def download(repository, name, *, revision, local_files_only=False):
        if local_files_only and name not in fetches:
            raise FileNotFoundError("not there")
        fetches.extend([name] * (not local_files_only))
        return files[repository, name, revision]

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    write_audio("yard.wav", tones_in_noise(40, YARD), 16000)
    return fetches


@pytest.fixture
def imported():
    Path("names.txt").write_text("\r\n".join(TAGS).replace(" ", "\xa0") + "\r\n\r\n")
    aplda("import", "--encoder", tone_tagger(sample_rate=16000), "--classes", "names.txt", "-o", "tagger")
    write_audio("yard.wav", tones_in_noise(40, YARD), 16000)


def assert_heard(rows, expected):
    found = sorted((row["predicted"], float(row["start"]), float(row["end"])) for row in rows)
    assert [name for name, *_ in found] == sorted(name for name, *_ in expected)
    np.testing.assert_allclose([times for _, *times in found], [times for _, *times in sorted(expected)], atol=1.1)


def test_sounds_gives_one_event_for_each_source_under_its_most_specific_name(hub):
    first, second = (aplda("detect", "sounds", "yard.wav", "-o", "events.csv").stderr for _ in range(2))
    assert "Apache" in first and "fetching" not in second and sorted(hub) == ["config.json", "model.onnx"]
    assert_heard(table("events.csv"), HEARD)
    assert set(column("events.csv", "probability")) == {""}
    assert [row.predicted for row in acoustic_plda.load("sounds").detect("yard.wav")] == column(
        "events.csv", "predicted"
    )
    assert "aplda calibrate" in refused("detect", "sounds", "yard.wav", "--min-probability", 0.5, code=2)


def test_another_file_is_not_taken_for_the_pinned_one(hub):
    tone_tagger(changed="yes")
    assert "is not the mispeech/ced-tiny" in refused("detect", "sounds", "yard.wav")


def test_nothing_is_fetched_unless_sounds_is_named(hub):
    aplda("survey", "yard.wav", "-o", "survey.html")
    aplda(
        "search",
        "yard.wav",
        "--like",
        write_audio("dog.wav", tones_in_noise(1, [(DOG, 0, 1)]), 16000),
        "-o",
        "hits.csv",
    )
    assert hub == []


def test_the_scores_are_the_log_odds_of_the_network(imported):
    samples = tones_in_noise(2, [(DOG, 0, 2, 0.15)]).astype(np.float32)
    ((expected,),) = onnxruntime.InferenceSession("tagger.onnx").run(None, {"waveform": samples[None]})
    model = acoustic_plda.load("tagger")
    assert list(model.classes) == list(TAGS)
    np.testing.assert_allclose(
        model.scores([samples], sample_rate=16000)[0], logit(expected.astype(float).clip(1e-7)), atol=0.01
    )
    quieter = model.scores([samples / 5], sample_rate=16000)[0]
    assert quieter[list(TAGS).index("Dog")] == pytest.approx(logit(expected[3]), abs=0.5)


def test_score_names_each_source_of_a_clip(imported):
    for name, events in {"both": [(DOG, 0, 2), (SAW, 0, 2)], "none": []}.items():
        write_audio(f"{name}.wav", tones_in_noise(2, events), 16000)
    aplda("score", "tagger", "both.wav", "none.wav", "-o", "scores.csv")
    found = sorted((row["id"], row["predicted"], row["probability"]) for row in table("scores.csv"))
    assert found == [("both.wav", "Bark", ""), ("both.wav", "Chainsaw", ""), ("none.wav", "", "")]
    aplda("score", "tagger", "both.wav", "--only", "dog", "-o", "scores.csv")
    assert column("scores.csv", "predicted") == ["Dog"]
    aplda("score", "tagger", "both.wav", "--top", 11, "-o", "scores.csv")
    absent = {row["predicted"] for row in table("scores.csv") if row["status"] == "absent"}
    assert absent == {"Speech", "Cat", "Caterwaul", "Whale vocalization", "Silence"}


@pytest.mark.parametrize("last", ["Sigmoid", "Identity"])
@pytest.mark.parametrize("tags", [{"owl": ((DOG,), 3)}, {"owl": ((DOG,), 3), "wind": ((), -1.5)}])
def test_a_tagger_of_few_classes_may_give_probabilities_or_log_odds(tags, last):
    Path("names.txt").write_text("\n".join(tags))
    aplda(
        "import", "--encoder", tone_tagger(tags=tags, last=last, sample_rate=16000), "--classes", "names.txt", "-o", "m"
    )
    aplda("detect", "m", write_audio("yard.wav", tones_in_noise(40, YARD), 16000), "-o", "events.csv")
    assert_heard(table("events.csv"), [("owl", 4, 8), ("owl", 30, 34)])


@pytest.mark.parametrize("last", ["Softmax", "LogSoftmax"])
def test_a_network_that_must_pick_a_class_is_no_tagger(last):
    Path("names.txt").write_text("\n".join(TAGS))
    network = tone_tagger(last=last, sample_rate=16000)
    assert "add up to 1" in refused("import", "--encoder", network, "--classes", "names.txt", "-o", "m")


def test_an_imported_tagger_is_the_encoder_that_its_network_is(imported):
    dog = write_audio("dog.wav", tones_in_noise(1, [(DOG, 0, 1)]), 16000)
    for encoder in ("tagger", "tagger.onnx"):
        aplda("search", "yard.wav", "--like", dog, "--encoder", encoder, "-o", f"{encoder}.csv")
    assert column("tagger.csv", "score") == column("tagger.onnx.csv", "score") != []
    assert "has its own" in refused(
        "import", "--encoder", "tagger", "--set", "encoder.sample_rate=8000", "-o", "m", code=2
    )


def test_only_keeps_to_the_classes_as_they_were_named(imported):
    aplda("detect", "tagger", "yard.wav", "--only", "DOG", "--only", "pets", "-o", "events.csv")
    pets = [("Domestic animals, pets", *times) for times in [(4, 8), (18, 22), (30, 34)]]
    assert_heard(table("events.csv"), [("Dog", 4, 8), ("Dog", 30, 34), *pets])
    assert [row.predicted for row in acoustic_plda.load("tagger").only("Cat").detect("yard.wav")] == ["Cat"] * 2
    assert "Chainsaw" in refused("detect", "tagger", "yard.wav", "--only", "Chain saw", code=2)


def test_listen_hears_what_detect_does(imported):
    command = [Path(sys.executable).with_name("aplda"), "listen", "tagger", "--only", "Cat", "--only", "Chainsaw"]
    lines = subprocess.check_output(command, input=Path("yard.wav").read_bytes()).splitlines()
    ended = [row for row in map(json.loads, lines) if row["end"] is not None]
    assert_heard(ended, [event for event in HEARD if event[0] != "Bark"])


@pytest.mark.parametrize(
    ("names", "problem"),
    [(list(TAGS)[1:], "gives 11 values, and names.txt has 10"), (["Dog"] * 11, "twice")],
)
def test_wrong_names_are_refused(names, problem):
    Path("names.txt").write_text("\n".join(names))
    assert problem in refused(
        "import", "--encoder", tone_tagger(sample_rate=16000), "--classes", "names.txt", "-o", "m"
    )
    assert not Path("m").exists()


@pytest.mark.filterwarnings("ignore::acoustic_plda.ApldaWarning")
def test_sounds_is_an_encoder_for_every_command(hub):
    for number in range(18):
        write_audio(
            f"clips/{number % 3}/{number}.wav",
            tones_in_noise(1, [(number % 3, 0, 1, 0.1 + number / 90)], number),
            16000,
        )
    assert summary("train", "system", "clips", "--encoder", "sounds", "-o", "model")["estimate"]["accuracy"] == 100
    aplda("review", "clips", "--encoder", "sounds", "-o", "page.html")
    aplda("search", "yard.wav", "--like", "clips/2", "--encoder", "sounds", "--top", 2, "-o", "hits.csv")
    assert all(13 <= start <= 24 for start in column("hits.csv", "start", float))
    assert summary("cluster", "sounds", "clips", "-o", "groups.csv")["groups"] == 3
    assert adjusted_rand_score(column("groups.csv", "label"), column("groups.csv", "group")) == 1
    aplda("survey", "clips", "--encoder", "sounds", "-o", "survey.html", "--table", "survey.csv")
    assert {(row["id"][0], row["name"]) for row in table("survey.csv")} == {
        ("0", "Bark"),
        ("1", "Cat"),
        ("2", "Chainsaw"),
    }
    aplda("train", "normal", "clips/0", "clips/1", "--encoder", "sounds", "--far", 0.2, "-o", "normal")
    assert set(acoustic_plda.load("normal").predict("clips/2")) == {"unusual"}
    Path("config.json").unlink()  # a trained model holds its network
    Path("tagger.onnx").unlink()
    assert list(acoustic_plda.load("model").predict(["clips/2/2.wav"])) == ["2"]


def test_cluster_takes_an_encoder_and_windows(imported):
    truth = np.resize([0, 1, 0, 2], 20)
    write_audio("long.wav", tones_in_noise(40, [(tone, 2 * n, 2 * n + 2) for n, tone in enumerate(truth)]), 16000)
    assert summary("cluster", "tagger.onnx", "long.wav", "--window", 2, "-o", "groups.csv")["groups"] == 3
    assert adjusted_rand_score(truth, column("groups.csv", "group")) == 1


@pytest.fixture
def judged(imported):
    """Thirty barks beside a hum, of which the louder half are true, and three cats."""
    amplitudes = np.random.default_rng(0).permutation(np.linspace(0.1, 0.25, 30))
    events = [(DOG, 6 * n + 2, 6 * n + 4, amplitude) for n, amplitude in enumerate(amplitudes)]
    write_audio("long.wav", tones_in_noise(200, [*events, *((CAT, n, n + 2) for n in (182, 188, 194))]), 16000)
    aplda("detect", "tagger", "long.wav", "-o", "events.csv")
    aplda("review", "events.csv", "--sample", 40, "-o", "page.html", "--table", "sample.csv")
    rows = table("sample.csv")
    for row in rows:
        number = int(float(row["start"]) // 6)
        row["verdict"] = (
            "rejected" if number < 30 and amplitudes[number] + 0.02 * (-1) ** number < 0.175 else "accepted"
        )
    write_list("confirmed.csv", ",".join(rows[0]), [row.values() for row in rows])
    return {float(row["start"]): row["verdict"] == "accepted" for row in rows if row["label"] == "Bark"}


def test_verdicts_give_a_tagger_probabilities(judged):
    found = summary("calibrate", "tagger", "confirmed.csv", "-o", "calibrated")
    assert found["verdicts"] == {"Bark": 30} and "Cat (3)" in found["warnings"][0]
    aplda("detect", "calibrated", "long.wav", "-o", "again.csv")
    assert column("again.csv", "score") == column("events.csv", "score")
    barks = [row for row in table("again.csv") if row["predicted"] == "Bark"]
    scores, probabilities = (np.array([float(row[name]) for row in barks]) for name in ("score", "probability"))
    slope, offset = fit_precision(scores, np.array([judged[float(row["start"])] for row in barks]))
    np.testing.assert_allclose(probabilities, expit(slope * scores + offset), atol=0.01)
    assert probabilities.min() < 0.2 and probabilities.max() > 0.8
    assert {row["probability"] for row in table("again.csv") if row["predicted"] == "Cat"} == {""}

    aplda("detect", "calibrated", "long.wav", "--min-probability", "Bark=0.5", "-o", "likely.csv")
    assert column("likely.csv", "predicted").count("Bark") == (probabilities >= 0.5).sum()
    assert "no probabilities of Cat" in refused(
        "detect", "calibrated", "long.wav", "--min-probability", "cat=.5", code=2
    )
    assert "no probabilities of Cat" in refused("count", "again.csv", "--min-probability", 0.5, code=2)
    aplda("count", "again.csv", "--min-probability", "Bark=0.5", "-o", "counts.csv")
    assert sorted(column("counts.csv", "events", int)) == [3, (probabilities >= 0.5).sum()]
    with pytest.warns(acoustic_plda.ApldaWarning, match="too few verdicts"):
        in_python = acoustic_plda.load("tagger").calibrate("confirmed.csv").only("Bark")
    assert all(0 < row.probability < 1 for row in in_python.detect("yard.wav"))
    again = "import", "--encoder", "tagger.onnx", "--classes", "names.txt", "-o", "calibrated"
    assert "would lose its probabilities of Bark" in refused(*again)


def test_a_score_under_all_that_were_judged_does_not_inherit_their_precision(judged):
    Path("confirmed.csv").write_text(Path("confirmed.csv").read_text().replace("rejected", "accepted"))
    aplda("calibrate", "tagger", "confirmed.csv", "-o", "calibrated")
    clips = [tones_in_noise(2, [(DOG, 0, 2, amplitude)]) for amplitude in (0.2, 0.002)]
    loud, faint = acoustic_plda.load("calibrated").only("Bark").predict_proba(clips, sample_rate=16000)[:, 0]
    assert loud == pytest.approx(31 / 32, abs=0.005) and faint < 0.1


def test_only_verdicts_on_a_random_sample_calibrate(judged):
    rows = table("confirmed.csv")
    write_list(
        "picked.csv",
        "path,start,end,label,verdict",
        [[row[name] for name in ("path", "start", "end", "label", "verdict")] for row in rows],
    )
    assert "drawn at random" in refused("calibrate", "tagger", "picked.csv", "-o", "calibrated")
    write_list("few.csv", ",".join(rows[0]), [row.values() for row in rows[:6]])
    assert "too few verdicts" in refused("calibrate", "tagger", "few.csv", "-o", "calibrated")
    assert "is no list" in refused("calibrate", "tagger", ".", "-o", "calibrated")


def test_the_precision_curve_is_a_logistic_regression():
    random = np.random.default_rng(0)
    scores = random.normal(-2, 2, 4000)
    is_right = random.random(4000) < expit(0.8 * scores + 3)
    expected = LogisticRegression(C=1e9).fit(scores[:, None], is_right)
    assert fit_precision(scores, is_right) == pytest.approx((expected.coef_[0, 0], expected.intercept_[0]), rel=0.02)
    assert fit_precision(-scores, is_right) == pytest.approx((0, logit(is_right.mean())), abs=0.01)


def test_a_class_that_the_tagger_hears_in_any_noise_needs_higher_odds():
    tagger = PretrainedTagger.of(["common", "usual", "rare"], np.array([-4.0, -7.0, -10.0]))
    outputs = np.array([[0.3, 0.3, 0.3], [0.05, 0.05, 0.05], [0.6, 0.01, 0.01]])
    assert [sorted(answer.class_ids) for answer in tagger.decide(logit(outputs))] == [[1, 2], [2], [0]]
    common = tagger.select(np.array([0]))
    assert [answer.class_ids for answer in common.decide(common.score(logit(outputs)))] == [[0], [], [0]]
    rare = tagger.select(np.array([2]))
    assert [answer.class_ids for answer in rare.decide(rare.score(logit(outputs)))] == [[0], [0], [0]]


def test_a_threshold_is_not_lowered_because_the_only_other_class_is_a_noise():
    tagger = PretrainedTagger.of(["owl", "wind"], logit([0.001, 0.9]))
    outputs = np.array([[0.05, 0.01], [0.15, 0.01]])
    assert [answer.class_ids for answer in tagger.decide(logit(outputs))] == [[], [0]]


def test_a_faint_stretch_neither_starts_an_event_nor_cuts_one():
    tagger = PretrainedTagger.of(["owl"], np.full(1, -10.0))
    outputs = np.array([0.001, 0.02, 0.02, 0.001, 0.02, 0.5, 0.02, 0.5, 0.001])
    assert tagger.sources_along(logit(outputs)[:, None])[:, 0].tolist() == [0, 0, 0, 0, 1, 1, 1, 1, 0]
