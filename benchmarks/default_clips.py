"""The rows of defaults.py for labelled clips."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr
from baseline import Row, clip_statistics, shrunk_lda
from field_audio import RATE, Field, listed_clips, load, through_telephone

import acoustic_plda
from acoustic_plda.arrays import Array

_WORD_RATE = 8000
_WORD_SECONDS = 0.4
_WORDS_PER_CLASS = 25
_SURE = 0.9
_FIELD_STEP = 3
_FIELD_TITLES = {
    "telephone": "over a telephone",
    "microphone": "through another microphone",
    "short": "1 s of it",
    "noise": "in noise at 10 dB",
    "room": "in a room",
}


class Clip(NamedTuple):
    label: str
    session: str
    samples: Array


def _clips(listing: Path, step: int = 1) -> list[Clip]:
    return [Clip(*clip) for clip in listed_clips(listing, step)]


def _samples(clips: list[Clip]) -> list[Array]:
    return [clip.samples.astype(np.float32) for clip in clips]


def _labels(clips: list[Clip]) -> list[str]:
    return [clip.label for clip in clips]


class _Contest:
    """aplda and the baseline, trained on the same clips. aplda reads the files of a ``listing``, if there is one."""

    def __init__(self, clips: list[Clip], *, listing: Path | None = None, rate: int = RATE) -> None:
        self._rate = rate
        self._baseline = shrunk_lda(clip_statistics(_samples(clips), rate), _labels(clips))
        if listing:
            self.model = acoustic_plda.train(listing)
        else:
            sessions = [clip.session for clip in clips]
            self.model = acoustic_plda.train(_samples(clips), _labels(clips), sessions=sessions, sample_rate=rate)

    def rows(
        self, title: str, clips: list[Clip], *, listing: Path | None = None, is_changed: bool = False
    ) -> list[Row]:
        """Give the accuracy, and how often each is wrong though sure. The estimate is not of a changed clip."""
        if listing:
            table = self.model.score_table(listing)
        else:
            table = self.model.score_table(_samples(clips), _labels(clips), sample_rate=self._rate)
        is_right = np.array([row.predicted == row.label for row in table])
        confidences = np.array([row.probability for row in table])
        is_sure = confidences > _SURE
        probabilities = self._baseline.predict_proba(clip_statistics(_samples(clips), self._rate))
        baseline_is_right = self._baseline.classes_[probabilities.argmax(axis=1)] == _labels(clips)
        baseline_is_sure = probabilities.max(axis=1) > _SURE
        estimate = None if is_changed else self.model.estimate["accuracy"]
        sure_errors = (baseline_is_sure & ~baseline_is_right).mean(), (is_sure & ~is_right).mean()
        return [
            Row(title, "Accuracy", 100 * baseline_is_right.mean(), 100 * is_right.mean(), estimate),
            Row(title, "Mean probability", 100 * probabilities.max(axis=1).mean(), 100 * confidences.mean()),
            Row(title, "Sure and wrong", 100 * sure_errors[0], 100 * sure_errors[1]),
        ]


def _listed(title: str, folder: Path) -> tuple[_Contest, list[Row]]:
    contest = _Contest(_clips(folder / "train.csv"), listing=folder / "train.csv")
    return contest, contest.rows(title, _clips(folder / "test.csv"), listing=folder / "test.csv")


def speech(data: Path) -> Iterator[Row]:
    contest, rows = _listed("Speech", data / "librispeech")
    yield from rows
    yield from contest.rows("Speech, of strangers", _clips(data / "librispeech/strangers.csv"), is_changed=True)[1:]
    field = Field(data / "field")
    changed: Mapping[str, list[Clip]] = defaultdict(list)
    for clip in _clips(data / "librispeech/test.csv", _FIELD_STEP):
        for name, samples in field.versions(clip.samples).items():
            changed[name].append(clip._replace(samples=samples))
    for name, title in _FIELD_TITLES.items():
        yield from contest.rows(f"Speech, {title}", changed[name], is_changed=True)


def _words(clips: list[Clip], count: int) -> list[Clip]:
    """Cut the loudest moment out of so many clips of each class, as a stand-in for a word."""
    by_label = defaultdict(list)
    for index in np.random.default_rng(0).permutation(len(clips)):
        by_label[clips[index].label].append(clips[index])
    length = round(_WORD_SECONDS * RATE)
    found = []
    for clip in (clip for of_label in by_label.values() for clip in of_label[:count]):
        energy = np.cumsum(np.square(clip.samples, dtype=float))
        start = (energy[length:] - energy[:-length]).argmax() if len(energy) > length else 0
        found.append(clip._replace(samples=soxr.resample(clip.samples[start : start + length], RATE, _WORD_RATE)))
    return found


def words(data: Path) -> Iterator[Row]:
    later = _words(_clips(data / "librispeech/test.csv"), 2 * _WORDS_PER_CLASS)
    earlier = _words(_clips(data / "librispeech/train.csv"), _WORDS_PER_CLASS)
    yield from _Contest(earlier, rate=_WORD_RATE).rows("Words of other sessions", later)
    yield from _Contest(later[::2], rate=_WORD_RATE).rows("Words of one session", later[1::2])


def actors(data: Path) -> Iterator[Row]:
    yield from _listed("Actors, calm and then emotional", data / "actors/who")[1]
    yield from _listed("Emotions of other actors", data / "actors/emotion")[1]


def _in_thirds(clips: list[Clip]) -> list[Clip]:
    return [clip._replace(samples=third) for clip in clips for third in np.array_split(clip.samples, 3)]


def timit(data: Path) -> Iterator[Row]:
    """Tell TIMIT's speakers, with the sentences named sx to train and those named si to test."""
    train, test = (
        [Clip(path.parent.name, "", load(path)) for path in sorted(data.glob(f"timit/*/{kind}*.flac"))]
        for kind in ("sx", "si")
    )
    yield from _Contest(train).rows("TIMIT's speakers", test)
    train_words, test_words = (_words(_in_thirds(clips), _WORDS_PER_CLASS) for clips in (train, test))
    yield from _Contest(train_words, rate=_WORD_RATE).rows("Their words", test_words)


def sounds(data: Path) -> Iterator[Row]:
    for title, name in [("ESC-10", "esc10"), ("Real scenes", "scenes")]:
        contest, rows = _listed(title, data / name)
        yield from rows
        calls = [clip._replace(samples=through_telephone(clip.samples)) for clip in _clips(data / name / "test.csv")]
        yield from contest.rows(f"{title}, over a telephone", calls, is_changed=True)
