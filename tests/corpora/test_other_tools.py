"""Annotations and labels as ELAN, BirdNET, Kaleidoscope, DCASE and pandas really write them."""

import os
from pathlib import Path

import numpy as np
import pytest
from helpers import aplda, clusters, column, refused, summary, table, write_audio, write_list

import acoustic_plda
from acoustic_plda.corpora.annotations import read_annotations
from acoustic_plda.corpora.annotations.annotation import TIER_NAMES
from acoustic_plda.corpora.label_sets import as_typed, label_of, names_in
from acoustic_plda.corpora.manifest import labels_in
from acoustic_plda.corpora.synthetic import RATE
from acoustic_plda.data.inputs import Reading
from acoustic_plda.errors import ApldaError
from acoustic_plda.system.artifacts import open_data


def eaf(slots, *tiers):
    """A tier is its name, its parent and its marks. A mark is its text, and two slots or the text that it refers to."""

    def mark(text, *place):
        kind = "ALIGNABLE" if len(place) == 2 else "REF"
        names = ["TIME_SLOT_REF1", "TIME_SLOT_REF2"] if len(place) == 2 else ["ANNOTATION_REF"]
        attributes = " ".join(f'{name}="{value}"' for name, value in zip(names, place, strict=True))
        value = f"<ANNOTATION_VALUE>{text}</ANNOTATION_VALUE>"
        element = f'<{kind}_ANNOTATION ANNOTATION_ID="{text}" {attributes}>{value}</{kind}_ANNOTATION>'
        return f"<ANNOTATION>{element}</ANNOTATION>"

    text = "<ANNOTATION_DOCUMENT><TIME_ORDER>"
    for number, seconds in enumerate(slots):
        text += f'<TIME_SLOT TIME_SLOT_ID="{number}" ' + (
            "/>" if seconds is None else f'TIME_VALUE="{1000 * seconds}"/>'
        )
    text += "</TIME_ORDER>"
    for name, parent, marks in tiers:
        text += f'<TIER TIER_ID="{name}"' + (f' PARENT_REF="{parent}">' if parent else ">")
        text += "".join(mark(*fields) for fields in marks) + "</TIER>"
    Path("a.eaf").write_text(text + "</ANNOTATION_DOCUMENT>")
    return Path("a.eaf")


def events_in(path, asked=""):
    return [item[1:4] for item in read_annotations(path, asked).items]


def test_a_dependent_tier_is_no_speaker():
    tiers = ("gloss", "A", [("hello", "hola")]), ("A", "", [("hola", 0, 1)]), ("B", "", [("adiós", 2, 3)])
    path = eaf([1, 3, 4, 5], *tiers)
    assert events_in(path, TIER_NAMES) == [(1, 3, "A"), (4, 5, "B")]
    Path("a.rttm").write_text("SPEAKER a 1 4 1 <NA> <NA> speaker1 <NA> <NA>\n")
    assert summary("evaluate", "a.rttm", "--reference", path, "--labels", "tiers")["der"] == 75
    with pytest.raises(ApldaError, match="any may hold the classes"):
        events_in(path)


def test_subdivisions_share_their_parents_time():
    notes = ("notes", "syllables", [("x", 0, 4), ("y", 4, 2)])
    syllables = ("syllables", "bout", [("a", 0, 2), ("b", 2, 3), ("c", 3, 1)])
    path = eaf([1, 7, None, None, None], notes, ("bout", "", [("song", 0, 1)]), syllables)
    assert events_in(path) == [(1, 7, "song")]
    assert events_in(path, "syllables") == [(1, 3, "a"), (3, 5, "b"), (5, 7, "c")]
    assert events_in(path, "notes") == [(1, 2, "x"), (2, 3, "y")]
    path = eaf([1, 7], ("bout", "", [("song", 0, 1)]), ("parts", "bout", [("a", "song"), ("b", "song")]))
    assert events_in(path, "parts") == [(1, 4, "a"), (4, 7, "b")]
    assert events_in(eaf([1, None, 5], ("bout", "", [("song", 0, 1)]))) == [(1, 3, "song")]


def test_unk_holds_for_its_own_class_alone():
    Path("truth.csv").write_text(
        "Audiofilename,Starttime,Endtime,owl,fox\na.wav,1,2,POS,UNK\na.wav,3,4,UNK,NEG\na.wav,5,6,NEG,POS\n"
    )
    found = [(1, 2, "owl"), (0.9, 2.1, "fox"), (3, 4, "owl"), (3, 3.5, "fox"), (3.5, 4, "fox"), (5, 6, "Fox")]
    write_list("found.csv", "id,start,end,predicted,score,status", [("a.wav", *event, 1, "ok") for event in found])
    classes = summary("evaluate", "found.csv", "--reference", "truth.csv")["classes"]
    assert {name: (facts["precision"], facts["recall"]) for name, facts in classes.items()} == {
        "owl": (1, 1),
        "fox": (pytest.approx(1 / 3, abs=1e-3), 1),
    }
    write_audio("a.wav", np.random.default_rng(0).normal(0, 0.1, 7 * RATE))
    assert open_data(["truth.csv"]).rows.label.tolist() == ["owl", "", "fox"]


DETECTIONS = [("north", 3.0, "Robin"), ("north", 6.0, "Wren"), ("south", 3.0, "Robin")]


@pytest.fixture
def birds():
    for site in ("north", "south"):
        write_audio(f"audio/{site}/a.wav", np.random.default_rng(len(site)).normal(0, 0.1, 9000), 1000)
        os.makedirs(f"results/{site}")


def counted(source):
    aplda("count", source, "audio", "-o", "counts.csv")
    return [(row["site"], row["class"]) for row in table("counts.csv") for _ in range(int(row["events"]))]


def write_birdnet(path, detections, *, names_files=True):
    rows = [(start, start + 3, f"{name}us", name, 0.9, f"/card/{site}/a.wav") for site, start, name in detections]
    header = "Start (s),End (s),Scientific name,Common name,Confidence" + (",File" if names_files else "")
    write_list(path, header, rows if names_files else [row[:-1] for row in rows])


@pytest.mark.parametrize("names_files", [True, False])
def test_birdnets_folder_with_its_combined_table(birds, names_files):
    for site in ("north", "south"):
        own_rows = [row for row in DETECTIONS if row[0] == site]
        write_birdnet(f"results/{site}/a.BirdNET.results.csv", own_rows, names_files=names_files)
    write_birdnet("results/BirdNET_CombinedTable.csv", DETECTIONS)
    write_list(
        "results/BirdNET_analysis_params.csv", "File splitting duration,Segment length,Sample rate", [(600, 3, 48)]
    )
    assert counted("results") == [(site, name) for site, _, name in DETECTIONS]


def test_two_tables_that_disagree_are_still_refused(birds):
    write_birdnet("results/north/a.BirdNET.results.csv", DETECTIONS[:1])
    write_birdnet("results/BirdNET_CombinedTable.csv", DETECTIONS)
    assert "same stem" in refused("count", "results", "audio")


@pytest.mark.parametrize("titles", ["scientific_name,common_name,confidence", "scientific_name,TOP1MATCH,TOP1DIST"])
def test_kaleidoscopes_table(birds, titles):
    rows = [("D:\\card", site, "a.wav", start, 3.0, name, name, 0.9) for site, start, name in DETECTIONS]
    write_list("results/BirdNET_Kaleidoscope.csv", f"INDIR,FOLDER,IN FILE,OFFSET,DURATION,{titles}", rows)
    assert events_in(Path("results/BirdNET_Kaleidoscope.csv")) == [(at, at + 3, name) for _, at, name in DETECTIONS]
    assert counted("results") == [(site, name) for site, _, name in DETECTIONS]


@pytest.mark.parametrize("first", ["l.0\t2.0\tdog", "0:01.5\t0:02\tdog", "\t2\tdog", "1.0\t\tstart", "My labels"])
def test_a_first_label_that_cannot_be_read_is_refused_by_its_line(birds, first):
    Path("audio/north/a.txt").write_text(f"{first}\n3\t4\tcat\n")
    Path("audio/south/a.txt").write_text("3\t4\tcat\n")
    assert "north/a.txt:1" in refused("count", "audio", "audio")


@pytest.mark.parametrize(
    ("cell", "names"),
    [
        ("['dog', 'siren']", ["dog", "siren"]),
        ("['dog' 'siren']", ["dog", "siren"]),
        ('["Caf\\u00e9", "Dog, small"]', ["Café", "Dog, small"]),
        ("{\"Cetti's warbler\", 'a \\'b\\''}", ["Cetti's warbler", "a 'b'"]),
        ("('dog',)", ["dog"]),
        ('c("dog", "siren")', ["dog", "siren"]),
        ("[dog, siren]", ["dog", "siren"]),
        ("[3]", ["3"]),
        ("[ 1 12]", ["1", "12"]),
        ("[nan]", []),
        ("[]", []),
        ("set()", []),
        ("[laughter]", ["[laughter]"]),
        ("dog (small);siren", ["dog (small)", "siren"]),
    ],
)
def test_a_label_set_as_programs_print_it(cell, names):
    assert names_in(cell) == names == names_in(as_typed(label_of(names)))


def test_spellings_of_one_word_are_one_class_and_symbols_are_not():
    cells = ["['Dog', 'a']", "dog;A", "[dog]", "SIREN", "aB3x;ab3x"]
    write_list("clips.csv", "path,label", [(write_audio(f"{n}.wav"), cell) for n, cell in enumerate(cells)])
    rows = open_data(["clips.csv"], Reading(is_multi_label=True, known_spellings=["Siren"])).rows
    assert list(map(labels_in, rows.label)) == [["a", "dog"], ["A", "dog"], ["dog"], ["Siren"], ["aB3x", "ab3x"]]


def test_one_label_each_as_a_list_or_in_two_spellings():
    vectors, class_ids = clusters(classes=2)
    labels = np.where(class_ids == 0, "['cat']", "dog").astype(object)
    labels[-1] = "Dog"
    with pytest.warns(acoustic_plda.ApldaWarning, match="Dog as dog"):
        assert list(acoustic_plda.train(vectors, labels=labels).classes) == ["cat", "dog"]
    labels[0] = "['cat', 'dog']"
    np.savez("sets.npz", vectors=vectors, labels=labels.astype(str))
    assert "--multi-label" in refused("train", "system", "sets.npz", "-o", "model")


def test_count_has_one_class_for_two_spellings(birds):
    write_birdnet("results/all.csv", [*DETECTIONS, ("south", 6.0, "robin")])
    assert counted("results/all.csv").count(("south", "Robin")) == 2
    assert set(column("counts.csv", "class")) == {"Robin", "Wren"}


def test_birdnets_folder_of_what_is_not_a_class():
    for folder in ("owl", "-owl", "fox,owl", "-1", "1", "-crow", "owl,-fox"):
        write_audio(f"clips/{folder}/a.wav")

    def labels(**options):
        rows = open_data(["clips"], Reading(needs_labels=True, **options)).rows
        return {name.split("/")[0]: labels_in(label) for name, label in zip(rows.id, rows.label, strict=True)}

    others = {"owl": ["owl"], "-1": ["-1"], "1": ["1"], "owl,-fox": ["owl"]}
    assert labels(is_multi_label=True) == others | {"-owl": [], "-crow": [], "fox,owl": ["fox", "owl"]}
    assert labels() == others | {"fox,owl": ["fox,owl"]}


def test_enrolment_takes_the_models_spelling():
    vectors, class_ids = clusters(classes=2)
    np.savez("train.npz", vectors=vectors, labels=np.where(class_ids, "dog", "cat"))
    np.savez("more.npz", vectors=vectors[-3:] + 0.1, labels=["Dog"] * 3)
    aplda("train", "system", "train.npz", "-o", "model")
    aplda("enroll", "model", "more.npz", "-o", "more")
    assert list(acoustic_plda.load("more").classes) == ["cat", "dog"]
    write_list("scores.csv", "predicted,label,score", [("dog", "Dog", 1), ("cat", "cat", 1)])
    assert summary("evaluate", "scores.csv")["accuracy"] == 100


def test_a_manual_id_corrects_kaleidoscopes_own(birds):
    rows = [("north", "a.wav", 0, 1, "PIPPIP", ""), ("north", "a.wav", 2, 1, "PIPPIP", "PIPPYG")]
    write_list("id.csv", "FOLDER,IN FILE,OFFSET,DURATION,AUTO ID*,MANUAL ID", rows)
    assert events_in(Path("id.csv")) == [(0, 1, "PIPPIP"), (2, 3, "PIPPYG")]


def test_an_only_label_that_cannot_be_read(birds):
    Path("audio/north/a.txt").write_text("l.0\t2.0\tdog\n")
    assert "north/a.txt:1" in refused("count", "audio", "audio")
