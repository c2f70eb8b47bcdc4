"""What the one trainer promises of every head: the catalogue's, and the one that picks one of several classes."""

import itertools
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import aplda, clusters, column, kill, refused, sets, summary, table, write_audio, write_list, write_vectors

import acoustic_plda
from acoustic_plda.corpora.synthetic import RATE
from acoustic_plda.metrics.timelines import Matches
from acoustic_plda.models.classifier import Classifier, Criterion, ScoreKind
from acoustic_plda.system.catalogue.heads import EVENTS, HEADS, INDEPENDENT, ONE_CLASS
from acoustic_plda.system.heads.head import Decided, Head

pytestmark = pytest.mark.filterwarnings("ignore::acoustic_plda.ApldaWarning")

ONE_OF_SEVERAL = "one of several"
EVERY_HEAD = [ONE_OF_SEVERAL, *HEADS]
COMMANDS = {
    ONE_OF_SEVERAL: ["train", "system", "-c", "scene"],
    INDEPENDENT: ["train", "system", "--multi-label"],
    ONE_CLASS: ["train", "normal", "--far", 0.1],
    EVENTS: ["train", "system", "--background", "room", *sets("events.mixtures=0 events.hidden=64")],
}
CLASSES = ["high", "low"]


def tone(hz, seconds, random):
    """A tone that swells and fades in some noise, so that it has a level to measure."""
    times = np.arange(round(seconds * RATE)) / RATE
    swell = np.sin(np.pi * times / seconds) ** 2
    return 0.1 * swell * np.sin(2 * np.pi * hz * times) + random.normal(0, 0.003, len(times))


def write_data(head, folder, pitch_of, *, count=48, has_folds=True, seed=0):
    """List so many tones in three folds. Each one's label is drawn, and ``pitch_of`` takes it with its fold.

    For events, the tones lie in six recordings, and otherwise each is a clip.
    """
    random, rows, parts = np.random.default_rng(seed), [], []
    folder = Path(folder).absolute()
    for number, class_id in enumerate(random.permutation(count) % 2):
        recording, place = divmod(number, count // 6)
        fold = recording // 2 if head == EVENTS else number % 3
        sound = tone(pitch_of(class_id, fold, random), 0.4 if head == EVENTS else 1, random)
        label = "" if head == ONE_CLASS else CLASSES[class_id]
        if head == EVENTS:
            parts = [*parts[: 2 * place], random.normal(0, 0.003, round(0.6 * RATE)), sound]
            path = write_audio(folder / f"{recording}.wav", np.concatenate([*parts, parts[0]]))
            rows.append((path, label, place + 0.6, place + 1, fold if has_folds else ""))
        else:
            rows.append((write_audio(folder / f"{number}.wav", sound), label, "", "", fold if has_folds else ""))
    return write_list(folder / "list.csv", "path,label,start,end,fold", rows)


def by_class(class_id, fold, random):
    return (2000, 700)[class_id] * random.uniform(0.97, 1.03)


def by_chance(class_id, fold, random):
    return random.uniform(300, 6000)


def by_class_within_a_fold(class_id, fold, random):
    """Each fold has two pitches of its own, whose neighbours in the other folds are mostly of the other class."""
    return 500 * 1.5 ** (fold + 3 * (class_id ^ fold % 2)) * random.uniform(0.99, 1.01)


def flagged_share(model, data):
    aplda("score", model, data, "-o", "scores.csv")
    return np.mean(np.array(column("scores.csv", "predicted")) == "unusual")


def test_the_suite_knows_every_head():
    assert sorted(COMMANDS) == sorted(EVERY_HEAD)


@pytest.mark.parametrize("head", EVERY_HEAD)
def test_random_labels_earn_chance(head):
    trained = summary(*COMMANDS[head], write_data(head, "train", by_chance, count=96), "-o", "model")
    if head == ONE_CLASS:  # what it has not seen is as unusual as was asked, though it is the same kind of sound
        assert 0.02 < flagged_share("model", write_data(head, "test", by_chance, count=96, seed=1)) < 0.25
    else:  # to find both classes everywhere has an F1 of 2/3
        assert trained["estimate"]["accuracy"] < 72


@pytest.mark.parametrize("head", EVERY_HEAD)
def test_the_given_folds_are_held_out(head):
    """The tones of one fold vouch for each other, and for no others."""
    by_fold, mixed = (
        summary(*COMMANDS[head], write_data(head, name, by_class_within_a_fold, has_folds=has_folds), "-o", f"{name}.m")
        for name, has_folds in [("by_fold", True), ("mixed", False)]
    )
    if head == ONE_CLASS:  # held-out folds have shown that another pitch is normal too
        test = write_data(head, "test", lambda _, fold, random: 610 * 1.5 ** random.integers(5), seed=1)
        assert flagged_share("by_fold.m", test) + 0.4 < flagged_share("mixed.m", test)
    else:
        assert by_fold["estimate"]["held_out"] == "folds"
        assert by_fold["estimate"]["accuracy"] < 72 and mixed["estimate"]["accuracy"] > 85


def test_mixtures_take_no_events_from_other_folds():
    data = write_data(EVENTS, "train", by_class_within_a_fold)
    trained = summary("train", "system", data, "--background", "room", *sets("events.hidden=64"), "-o", "model")
    assert trained["estimate"]["accuracy"] < 72


@pytest.mark.parametrize("has_folds", [False, True])
@pytest.mark.parametrize("head", [INDEPENDENT, EVENTS])
def test_a_class_that_only_one_session_has_is_still_learned(head, has_folds):
    rows = table(write_data(head, "train", by_class, has_folds=True))
    for row in rows:  # the low tones are left in one fold, and sessions are named as the folds are
        if row["label"] == "low" and row["fold"] != "0":
            samples, _ = soundfile.read(row["path"])
            first, stop = (round(float(row[edge] or whole) * RATE) for edge, whole in [("start", 0), ("end", 1)])
            samples[first:stop] = tone(2000, (stop - first) / RATE, np.random.default_rng(first))
            write_audio(row["path"], samples)
            row["label"] = "high"
    header = "path,label,start,end," + ("fold" if has_folds else "session")
    trained = summary(*COMMANDS[head], write_list("l.csv", header, [row.values() for row in rows]), "-o", "model")
    assert min(trained["estimate"]["by_class"].values()) > 0.8
    assert ("low" in trained["estimate"]["by_class"]) != has_folds

    test = write_data(head, "test", by_class, seed=1)
    if head == EVENTS:
        aplda("detect", "model", *Path("test").glob("*.wav"), "-o", "found.csv")
    else:
        aplda("score", "model", test, "-o", "found.csv")
    assert 22 <= column("found.csv", "predicted").count("low") <= 26


def test_a_short_recording_beside_a_long_one_does_not_blind_a_model_of_normal_sound():
    random = np.random.default_rng(0)
    write_audio("normal/long.wav", np.concatenate([tone(random.uniform(500, 900), 1, random) for _ in range(200)]))
    write_audio("normal/short.wav", tone(5000, 6, random))
    aplda("train", "normal", "normal", "-o", "model")
    for number in range(5):
        write_audio(f"faults/{number}.wav", np.concatenate([tone(1500, 1, random) for _ in range(4)]))
    assert flagged_share("model", "faults") == 1


def test_without_a_class_to_test_there_is_no_estimate():
    vectors, _ = clusters(classes=1, each=12)
    np.savez("train.npz", vectors=vectors, labels=["dog"] + [""] * 11)
    assert "estimate" not in summary("train", "system", "train.npz", "--multi-label", "-o", "model")


@pytest.mark.parametrize(
    ("command", "head"),
    [
        (["train", "svm"], INDEPENDENT),
        (["train", "normal"], INDEPENDENT),
        (["train", "system", *sets("events.tag=true")], ONE_CLASS),
        (["train", "system", "--multi-label"], ONE_CLASS),
    ],
)
def test_a_head_that_the_command_rules_out_is_refused(command, head):
    data = write_vectors("train.npz", *clusters())
    assert f"does not go with head={head}" in refused(*command, data, *sets(f"head={head}"), "-o", "model", code=2)


def test_an_enrolled_class_is_no_longer_unlike_the_training_data():
    vectors, labels = clusters(classes=4, size=12)
    vectors[labels == 3] += 20
    aplda(
        "train", "system", write_vectors("old.npz", vectors[labels < 3], labels[labels < 3]), "--multi-label", "-o", "m"
    )
    new, new_labels = vectors[labels == 3], labels[labels == 3]
    aplda("enroll", "m", write_vectors("new.npz", new[:15], new_labels[:15]), "-o", "m2")
    for model, warning in [("m", "unlike the training data"), ("m2", "")]:
        aplda("score", model, write_vectors("test.npz", new[15:], new_labels[15:]), "-o", f"{model}.csv")
        assert set(column(f"{model}.csv", "warning")) == {warning}


@pytest.fixture(scope="module", params=EVERY_HEAD)
def trained(request, tmp_path_factory):
    """The head, its command with its data, and the model that this gives."""
    folder = tmp_path_factory.mktemp("head")
    command = [*COMMANDS[request.param], write_data(request.param, folder, by_class)]
    aplda(*command, "-o", folder / "model")
    return request.param, command, folder / "model"


def test_a_bad_clip_is_warned_of(trained):
    good = tone(700, 1, np.random.default_rng(7))
    write_audio("in/good.wav", good)
    write_audio("in/bad.wav", np.clip(100 * good[5600:10400], -1, 1))
    aplda("score", trained[2], "in", "-o", "scores.csv")
    warnings = {row["id"]: row["warning"] for row in table("scores.csv")}
    assert "clipped" in warnings["bad.wav"] and "clipped" not in warnings["good.wav"]


def test_a_saved_model_scores_alike(trained):
    head, command, path = trained
    options = {
        ONE_OF_SEVERAL: {"config": "scene"},
        INDEPENDENT: {"multi_label": True},
        EVENTS: {"background": "room", "settings": {"events.mixtures": 0, "events.hidden": 64}},
    }
    if head == ONE_CLASS:
        in_memory = acoustic_plda.train_normal(command[-1], far=0.1)
    else:
        in_memory = acoustic_plda.train(command[-1], **options[head])
    in_memory.save("saved")
    clips = [tone(hz, 1, np.random.default_rng(hz)) for hz in (700, 1200, 2000)]
    expected = in_memory.scores(clips, sample_rate=RATE)
    assert np.ptp(expected, axis=0).max() > 1
    for stored in ("saved", path):
        np.testing.assert_allclose(acoustic_plda.load(stored).scores(clips, sample_rate=RATE), expected, atol=1e-3)


def test_a_killed_training_resumes(trained):
    _, command, path = trained
    for step in itertools.count():  # until it has lived to finish its first stage
        assert kill([*command, "-o", "model"], step) and not Path("model").exists()
        if any(Path().glob(".model.aplda-work/*/*.seconds")):
            break
    assert "done earlier" in aplda(*command, "-o", "model").stderr
    assert Path("model").read_bytes() == path.read_bytes()


def test_scoring_the_training_clips_is_warned_of(trained):
    head, command, path = trained
    shutil.copytree(command[-1].parent, "again/low")
    warnings = summary("score", path, "again", "-o", "scores.csv")["warnings"]
    assert any("were in the model's training" in warning for warning in warnings) == (head != EVENTS)


# What follows is a whole new head, as its own module would hold it.


@dataclass(frozen=True, eq=False)
class NearestMean(Classifier):
    means: np.ndarray

    name = "nearest-mean"
    criteria = (Criterion("Closeness", ScoreKind.SIMILARITY),)

    @property
    def n_classes(self):
        return len(self.means)

    def score(self, batch, criterion):
        return -np.linalg.norm(batch[:, None] - self.means, axis=2)

    def select(self, class_ids):
        return replace(self, means=self.means[class_ids])

    def enroll(self, blocks, n_classes, engine=None):
        raise NotImplementedError


class NearestMeanHead(Head):
    stored_types = {"nearest_mean": NearestMean}  # noqa: RUF012

    def settings(self, examples):
        return [None]

    def fit(self, examples, training, setting):
        targets = examples.targets[training]
        return NearestMean(targets.T @ examples.vectors[training] / targets.sum(axis=0)[:, None])

    def score(self, fitted, examples, tests):
        return fitted.score(examples.vectors[tests], None)

    def decide(self, examples, trials, folds):
        (trial,) = trials
        found, true = trial.scores == trial.scores.max(axis=1, keepdims=True), examples.targets[trial.tests]
        matches = list(map(Matches, (found & true).sum(axis=0), true.sum(axis=0), found.sum(axis=0)))
        return Decided(self.fit(examples, np.arange(len(folds)), None), examples.classes, matches)


def test_a_new_head_is_one_module_and_one_entry(monkeypatch):
    monkeypatch.setitem(HEADS, "nearest-mean", NearestMeanHead)
    vectors, labels = clusters(size=12)
    trained = summary(
        "train", "system", write_vectors("train.npz", vectors, labels), *sets("head=nearest-mean"), "-o", "m"
    )
    assert trained["estimate"]["f1"] > 0.95 and trained["estimate"]["tested"] == 100
    tests, labels = clusters(size=12, seed=1)
    tests[0] += 100
    assert summary("score", "m", write_vectors("test.npz", tests, labels), "-o", "s.csv")["accuracy"]["Closeness"] > 95
    assert column("s.csv", "warning")[0] == "unlike the training data"
    assert "were in the model's training" in aplda("score", "m", "train.npz", "-o", "s.csv").stderr
