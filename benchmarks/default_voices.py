"""The rows of defaults.py for strangers, for a back end from few speakers, and for short recordings of one or two."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from baseline import Row
from field_audio import RATE, listed_clips, load

import acoustic_plda
from acoustic_plda.arrays import Array
from acoustic_plda.corpora.lists import read_list
from acoustic_plda.metrics.detection import Detection
from acoustic_plda.models.cosine import unit_length

_ASKED = 5.0
_DRAWS = 10
_N_KNOWN = 14
_CLIPS_PER_PERSON = 40
_N_UTTERANCES = 48


def _by_person(listing: Path) -> dict[str, list[tuple[str, Array]]]:
    """Give an even sample of each person's clips, each with its session."""
    clips = defaultdict(list)
    for label, session, samples in listed_clips(listing):
        clips[label].append((session, samples))
    return {label: theirs[:: len(theirs) // _CLIPS_PER_PERSON + 1] for label, theirs in clips.items()}


def strangers(data: Path) -> Iterator[Row]:
    """Train on some of the speakers, and calibrate without strangers. All the other people then try to pass."""
    earlier, later, *others = (
        _by_person(data / f"librispeech/{name}.csv") for name in ("train", "test", "strangers", "background")
    )
    # The background's people have few clips each, and so the others give as few.
    everyone = {name: [samples for _, samples in clips[::8]] for name, clips in (later | others[0]).items()}
    everyone |= {name: [samples for _, samples in clips[:2]] for name, clips in others[1].items()}
    accepted, rejected = [], []
    for draw in range(_DRAWS):
        known = np.random.default_rng(draw).permutation(sorted(earlier))[:_N_KNOWN].tolist()
        labels, sessions, clips = zip(*((name, *clip) for name in known for clip in earlier[name]), strict=True)
        model = acoustic_plda.train(list(clips), labels, sessions=sessions, sample_rate=RATE)
        model = model.calibrate(list(clips), labels, sample_rate=RATE)
        outside = [samples for name, theirs in everyone.items() if name not in known for samples in theirs]
        inside = [samples for name in known for samples in everyone[name]]
        accepted.append(100 * np.mean(model.predict(outside, sample_rate=RATE) != "unknown"))
        rejected.append(100 * np.mean(model.predict(inside, sample_rate=RATE) == "unknown"))
    title = f"{_N_KNOWN} speakers, drawn {_DRAWS} times"
    yield Row(title, "Strangers accepted", None, float(np.mean(accepted)), _ASKED)
    yield Row(title, "The same, in the second worst draw", None, float(sorted(accepted)[-2]), _ASKED)
    yield Row(title, "Known people rejected", None, float(np.mean(rejected)))


def _back_ends(title: str, lists: dict[str, tuple[Array, Array]]) -> Iterator[Row]:
    """Train on some of the background's speakers, and enrol others. The baseline is the cosine."""
    (background, people), (enrolled, labels), (tests, truth) = (lists[name] for name in ("background", "train", "test"))
    names, class_ids = np.unique(truth, return_inverse=True)
    means = np.array([unit_length(enrolled[labels == name]).mean(axis=0) for name in names])
    of_cosine = 100 * Detection.of_classes(unit_length(tests) @ unit_length(means).T, class_ids).eer
    for n_speakers in (10, 40, 130, 261):
        eers = []
        for draw in range(3):
            is_drawn = np.isin(people, np.random.default_rng(draw).permutation(np.unique(people))[:n_speakers])
            model = acoustic_plda.train(background[is_drawn], people[is_drawn]).enroll(enrolled, labels, replace=True)
            eers.append(100 * Detection.of_classes(model.scores(tests), class_ids).eer)
        yield Row(f"{title}, with a back end from {n_speakers} others", "EER", of_cosine, float(np.mean(eers)))


def embeddings(data: Path) -> Iterator[Row]:
    encoder = acoustic_plda.import_encoder(data / "encoders/campplus.onnx")
    of_campplus, of_resemblyzer = {}, {}
    for name, step in [("background", 1), ("train", 8), ("test", 3)]:
        labels, _, clips = zip(*listed_clips(data / f"librispeech/{name}.csv", step), strict=True)
        of_campplus[name] = encoder.transform(list(clips), sample_rate=RATE), np.array(labels)
        stored = np.load(data / f"embeddings/{name}.npz")
        of_resemblyzer[name] = stored["vectors"], stored["labels"]
    yield from _back_ends("CAM++", of_campplus)
    yield from _back_ends("Resemblyzer", of_resemblyzer)


def short_talks(data: Path) -> Iterator[Row]:
    """Diarise the first 4 to 6 s of one utterance, and 3.5 s of each of two people."""
    model = acoustic_plda.import_encoder(data / "encoders/campplus.onnx", segmenter=data / "encoders/segmentation.onnx")
    rows = read_list(data / "librispeech/test.csv")
    by_person = defaultdict(dict)
    for label, path in zip(rows.label[rows.end >= 6], rows.path[rows.end >= 6], strict=True):
        by_person[label][path] = None
    in_turn = [path for paths in itertools.zip_longest(*by_person.values()) for path in paths if path]
    utterances = [load(path) for path in in_turn[:_N_UTTERANCES]]
    alone = [samples[: (4 + index % 3) * RATE] for index, samples in enumerate(utterances)]
    pairs = [np.concatenate([samples[: 7 * RATE // 2] for samples in pair]) for pair in itertools.pairwise(utterances)]
    for title, recordings, n_people in [("One voice for 4 to 6 s", alone, 1), ("Two voices in 7 s", pairs, 2)]:
        counts = [len({row.predicted for row in model.diarize(samples, sample_rate=RATE)}) for samples in recordings]
        yield Row(title, "Right number of speakers", None, 100 * float(np.mean(np.equal(counts, n_people))))
