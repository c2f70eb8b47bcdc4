"""Our readers give the right value or an ApldaError, whatever the bytes."""

import json
import struct
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import scipy.io
from helpers import ROOT, aplda, clusters, refused, write_audio, write_vectors
from hypothesis import given
from hypothesis import strategies as st

import acoustic_plda
from acoustic_plda.commands.evaluate.command import evaluate
from acoustic_plda.config.loading import read_settings
from acoustic_plda.corpora.lists import read_list
from acoustic_plda.errors import ApldaError
from acoustic_plda.experiments.recipe import load_recipe
from acoustic_plda.store import container, kaldi_objects, label_files, vector_files
from acoustic_plda.store.container import FORMAT
from acoustic_plda.store.table_writer import TableWriter
from acoustic_plda.store.tables import read_table
from acoustic_plda.store.trials import read_trials
from acoustic_plda.system.artifacts import open_data
from acoustic_plda.training.settings import build_config

PIECES = [*(bytes([byte]) for byte in b',;\t"\n\r :-[]{}&*!#.09e\\\0\xff'), b"nan", b"1e999", b"\xff\xff\xff\x7f", b""]
EDITS = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 12), st.sampled_from(PIECES)), min_size=1, max_size=4)


def data(path):
    return open_data([str(path)])


def text(content):
    return lambda path: path.write_text(content)


SAMPLES = {
    "list.csv": (text("path,label,start,end\na.wav,x,0,1.5\nb.wav,y,2,3\n"), data),
    "list.jsonl": (text('{"path": "a.wav", "start": 1}\n{"path": "b.wav", "label": 7}\n'), data),
    "vectors.csv": (text("id,label,a,b\nu,x,1.5,2\nv,y,3,4\n"), data),
    "bare.txt": (text("1.5 2\n3 4\n"), data),
    "labels.txt": (
        text("id,label\nu,x\nv,y\n"),
        lambda path: label_files.read_labels(path, vector_files.VectorFile(np.eye(2))),
    ),
    "trials": (text("a b target\nc d nontarget\n"), read_trials),
    "trials.csv": (text("enroll,test,target\na,b,1\n"), read_trials),
    "scores.csv": (
        text("rank,predicted,score,probability,label\n1,a,2,0.5,a\n2,b,1,0.5,a\n"),
        lambda path: evaluate(path),
    ),
    "config.yaml": (
        text("extends: quick\nubm: {mixtures: 4}\nprojections: [lda]\n"),
        lambda path: build_config(read_settings(str(path))),
    ),
    "recipe.yaml": (text((ROOT / "recipes/fig08.yaml").read_text()), lambda path: load_recipe(str(path), (), None)),
    "v.npz": (lambda path: write_vectors(path, np.eye(2), [0, 1]), data),
    "v.npy": (lambda path: np.save(path, np.eye(2)), data),
    "text.ark": (text("a [ 1 2 ]\nb [ 3 4 ]\n"), data),
    "binary.ark": (lambda path: path.write_bytes(b"a \0BFV \4" + struct.pack("<i2f", 2, 1, 2)), data),
    "plda": (
        lambda path: path.write_bytes(kaldi_objects.plda_bytes(np.ones(2), np.eye(2), np.ones(2), text=False)),
        kaldi_objects.read_plda,
    ),
}


def edited(content, edits):
    for place, length, piece in edits:
        start = int(place * len(content))
        content = content[:start] + piece + content[start + length :]
    return content


@pytest.mark.parametrize("name", SAMPLES)
def test_any_edit_gives_a_result_or_a_message(name):
    (write, read), path = SAMPLES[name], Path(name)
    write(path)
    clean = path.read_bytes()
    read(path)

    @given(EDITS)
    def check(edits):
        path.unlink()
        path.write_bytes(edited(clean, edits))
        with suppress(ApldaError):
            read(path)

    check()


@pytest.mark.parametrize("suffix", ["wav", "nist", "flac", "mp3"])
def test_any_edit_of_an_audio_header_gives_scores_or_a_reason(model, suffix):
    clean, loaded = write_audio(f"a.{suffix}").read_bytes(), acoustic_plda.load(model)

    @given(EDITS)
    def check(edits):
        Path("b").write_bytes(edited(clean[:200], edits) + clean[200:])
        with suppress(ApldaError):
            assert np.isfinite(loaded.scores("b")).all()

    check()


@given(EDITS)
def test_no_edit_of_an_artifact_goes_unseen(model, edits):
    Path("m").write_bytes(edited(model.read_bytes(), edits))
    try:
        assert acoustic_plda.load("m").fingerprint == acoustic_plda.load(model).fingerprint
        assert len(Path("m").read_bytes()) == len(model.read_bytes())  # only padding can have changed
    except ApldaError as error:
        assert str(error).startswith("m is")


@given(
    st.lists(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), min_size=1), min_size=1),
    st.sampled_from([".csv", ".tsv", ".jsonl"]),
)
def test_any_text_is_read_back_from_a_table(texts, suffix):
    path = Path(f"t{suffix}")
    writer = TableWriter(suffix, ["id", "score"])
    path.write_bytes(writer.header() + writer.rows((name, 1.5) for name in texts))
    assert read_table(path, ["id", "score"], strip=False).columns["id"] == texts


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffMy recordings;;;\r\n\r\n Path ; LABEL ;Start (s);End\r\nday\\a.wav;007;0,5;1,250\r\n;;;\r\n",
        'label\tfile\tstart\tend\n\n"007"\tday/a.wav\t.5\t1.25\t\n',
    ],
)
def test_lists_as_spreadsheets_save_them(content):
    Path("list.csv").write_bytes(content.encode())
    rows = read_list(Path("list.csv"))
    found = [column.tolist() for column in (rows.id, rows.path, rows.label, rows.start, rows.end)]
    assert found == [["day/a.wav"], [str(Path("day/a.wav").absolute())], ["007"], [0.5], [1.25]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a: " + "[" * 50_000, "levels deep"),
        ("#" * 200_000, "may have 131072"),
        (
            "k0: &k0 [x, x]\n" + "".join(f"k{n + 1}: &k{n + 1} [*k{n}, *k{n}, *k{n}, *k{n}]\n" for n in range(15)),
            "expands",
        ),
        ("seed: !!python/object/apply:os.getpid []", "tag"),
        ("seed: 1\nseed: 2", "repeated"),
    ],
    ids=["deep", "large", "aliases", "tag", "repeated"],
)
def test_limits_on_yaml(content, message):
    Path("c.yaml").write_text(content)
    assert message in refused("config", "show", "-c", "c.yaml", code=2)


def test_a_bad_artifact_is_refused_by_name(model, voices):
    def with_header(change):
        whole = model.read_bytes()
        length = struct.unpack("<Q", whole[-20:-12])[0]
        header = json.loads(whole[-20 - length : -20])
        change(header)
        packed = json.dumps(header).encode()
        return whole[: -20 - length] + packed + struct.pack("<QI", len(packed), zlib.crc32(packed)) + container.MAGIC

    for content, message in [
        (model.read_bytes()[:5000], "cut short"),
        (model.read_bytes()[:70] + b"!" + model.read_bytes()[71:], "checksum"),
        (b"\x80\x04K\x01.", "not an aplda artifact"),
        (with_header(lambda header: header.update(format=FORMAT + 1)), "upgrade aplda"),
        (with_header(lambda header: header["arrays"]["a0"].update(shape=[10**12])), "claim more bytes"),
        (with_header(lambda header: header["content"].update(type="os.system")), "does not know"),
    ]:
        Path("bad").write_bytes(content)
        said = refused("score", "bad", voices / "test")
        assert said.startswith("error: bad ") and message in said


def test_the_columns_of_a_vector_table_go_by_name():
    Path("v.csv").write_text("label,d10,remarks,d2\na,1,checked,2\n")
    assert data("v.csv").load().tolist() == [[2, 1]]
    Path("train.csv").write_text("label,pitch,level\na,1,2\na,2,2\nb,5,1\nb,7,3\n")
    Path("test.csv").write_text("label,level,pitch\na,2,1\n")
    aplda("train", "plda", "train.csv", "-o", "model")
    assert acoustic_plda.load("model").transform("test.csv").tolist() == [[1, 2]]
    Path("test.csv").write_text("label,level,tone\na,2,1\n")
    assert "in order: pitch, level" in refused("score", "model", "test.csv")
    assert acoustic_plda.load("model").predict([[1, 2]]).tolist() == ["a"]


def test_a_matlab_file_that_is_cut_short():
    scipy.io.savemat("v.mat", dict(zip(["fea", "gnd"], clusters(), strict=True)))
    aplda("train", "plda", "v.mat", "-o", "model")
    Path("v.mat").write_bytes(Path("v.mat").read_bytes()[:900])
    assert "v.mat cannot be read" in refused("train", "plda", "v.mat", "-o", "model")
