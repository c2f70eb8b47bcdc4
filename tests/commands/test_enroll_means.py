"""aplda enroll --average-first and --num-utts. The test that runs Kaldi itself needs its programs on PATH."""

import shutil
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
from helpers import aplda, clusters, column, refused, write_vectors

import acoustic_plda

TESTS = clusters(each=2, seed=2)[0]


@pytest.fixture
def enrolment():
    """A model, and vectors of classes with 1 to 5 each. Gives the classes' means."""
    aplda("train", "system", write_vectors("train.npz", *clusters()), "--set", "projections=[length_norm]", "-o", "m")
    vectors, labels = clusters(each=5, seed=1)
    kept = np.arange(len(labels)) % 5 <= labels
    write_vectors("enrol.npz", vectors[kept], labels[kept])
    means = np.array([vectors[kept & (labels == label)].mean(axis=0) for label in range(5)])
    Path("means.ark").write_text("".join(f"c{k} [ {' '.join(map(str, mean))} ]\n" for k, mean in enumerate(means)))
    Path("counts").write_text("\n".join(f"c{k} {k + 1}" for k in range(5)))
    return means


def scores_after(*arguments):
    aplda("enroll", "m", *arguments, "--replace", "-o", "out")
    return acoustic_plda.load("out").scores(TESTS)


def test_a_mean_counts_as_so_many_copies_of_itself(enrolment):
    labels = np.repeat(np.arange(5), np.arange(1, 6))
    expected = scores_after(write_vectors("copies.npz", enrolment[labels], labels))
    Path("binary").write_bytes(b"".join(b"c%d \0B\4" % k + struct.pack("<i", k + 1) for k in range(5)))
    for arguments in (
        ["enrol.npz", "--average-first"],
        ["enrol.npz", "--average-first", "--num-utts", "counts"],
        ["means.ark", "--num-utts", "counts"],
        ["means.ark", "--num-utts", "binary"],
        [write_vectors("means.npz", enrolment, range(5)), "--num-utts", "counts"],
    ):
        np.testing.assert_allclose(scores_after(*arguments), expected, atol=1e-6)
    assert not np.allclose(scores_after("enrol.npz"), expected, atol=0.01)


@pytest.mark.parametrize(
    ("counts", "message"),
    [("c0 1\n", "no count for c1"), ("c0 0\n", "from 1 to"), ("c0 1.5\n", "whole number"), ("c0 1\nc0 2\n", "twice")],
)
def test_bad_counts(enrolment, counts, message):
    Path("counts").write_text(counts)
    assert message in refused("enroll", "m", "means.ark", "--num-utts", "counts", "-o", "out")


def test_options_that_do_not_fit_the_data(enrolment):
    assert "--average-first" in refused("enroll", "m", "enrol.npz", "--num-utts", "counts", "-o", "out", code=2)
    assert "give some" in refused("enroll", "m", "--remove", "c0", "--average-first", "-o", "out", code=2)
    assert "without ark:" in refused("enroll", "m", "means.ark", "--num-utts", "ark:counts", "-o", "out")


def test_audio_is_averaged_as_its_vectors_are(model, voices):
    aplda("extract", "ivectors", voices / "test", "--model", model, "-o", "vectors")
    scores = []
    for data in (voices / "test", "vectors"):
        aplda("enroll", model, data, "--average-first", "--replace", "-o", "out")
        scores.append(acoustic_plda.load("out").scores("vectors"))
    np.testing.assert_allclose(*scores, rtol=1e-3, atol=1e-3)


@pytest.mark.skipif(not shutil.which("ivector-plda-scoring"), reason="Kaldi is not on PATH")
def test_scores_match_the_sre16_and_voxceleb_recipes():
    for seed, name in enumerate(["train", "enrol", "test"]):
        vectors, labels = clusters(30, 8, 20, 1, seed)
        kept = np.arange(len(labels)) % 8 <= (labels % 4 if name == "enrol" else 8)
        aplda("export", write_vectors(f"{name}.npz", vectors[kept] + 2, labels[kept]), "-o", f"{name}.ark")
    Path("trials").write_text("".join(f"c{k} {n}\n" for k in range(30) for n in range(0, 240, 17)))
    Path("pairs").write_text("".join(f"{k} {n}\n" for k in range(1, 240, 34) for n in range(0, 240, 17)))
    script = """
        for s in train enrol; do
            awk '{u[$2] = u[$2] " " $1} END {for (k in u) print k u[k]}' $s.utt2spk >$s.spk2utt
        done
        chain() {
            ivector-subtract-global-mean mean.vec $1 ark:- | transform-vec lda ark:- ark:- |
                ivector-normalize-length ark:- $2
        }
        ivector-mean scp:train.scp mean.vec
        ivector-subtract-global-mean scp:train.scp ark:- | ivector-compute-lda --dim=12 ark:- ark:train.utt2spk lda
        chain scp:train.scp ark:- | ivector-compute-plda ark:train.spk2utt ark:- plda
        ivector-mean ark:enrol.spk2utt scp:enrol.scp ark,scp:means.ark,means.scp ark:num_utts.ark
        chain scp:means.scp ark:speakers
        chain scp:test.scp ark:tests
        ivector-plda-scoring --num-utts=ark:num_utts.ark plda ark:speakers ark:tests trials sre16
        ivector-plda-scoring plda ark:tests ark:tests pairs voxceleb
    """
    subprocess.run(["bash", "-euc", script], check=True, capture_output=True)

    def check(model, trials, theirs):
        aplda("verify", model, "test.scp", "--trials", trials, "-o", "ours.csv")
        np.testing.assert_allclose(column("ours.csv", "score", float), np.loadtxt(theirs, usecols=2), atol=1e-4)

    aplda("import", "plda", "--mean", "mean.vec", "--lda", "lda", "-o", "imported")
    check("imported", "pairs", "voxceleb")
    aplda("enroll", "imported", "enrol.scp", "--labels", "enrol.utt2spk", "--average-first", "-o", "averaged")
    check("averaged", "trials", "sre16")
    aplda("enroll", "imported", "means.scp", "--num-utts", "num_utts.ark", "-o", "counted")
    check("counted", "trials", "sre16")
