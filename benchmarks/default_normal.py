"""The rows of defaults.py for normal sound. The baseline is the distance from the nearest normal clip."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from baseline import Row, clip_statistics
from field_audio import RATE, listed_clips, load
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors

import acoustic_plda
from acoustic_plda.arrays import Array
from acoustic_plda.corpora.lists import read_list

_ASKED = 5.0
_MEASURES = ("AUC", "Normal flagged", "Others flagged")
_RECURRING = 5  # every so many normal clips have talk or rain


def _figures(is_other: Array, scores: Array, is_flagged: Array) -> list[float]:
    shares = roc_auc_score(is_other, scores), is_flagged[~is_other].mean(), is_flagged[is_other].mean()
    return [100 * float(share) for share in shares]


def _of_baseline(train: Array, test: Array, is_other: Array) -> list[float]:
    """Take the statistics of clips. Its threshold comes from leaving each training clip out in turn."""
    scale = train.std(axis=0)
    neighbours = NearestNeighbors(n_neighbors=1).fit(train / scale)
    threshold = np.percentile(neighbours.kneighbors()[0], 100 - _ASKED)
    distances = neighbours.kneighbors(test / scale)[0][:, 0]
    return _figures(is_other, distances, distances > threshold)


def _of_model(table: Sequence[acoustic_plda.ScoreRow], is_other: Array) -> list[float]:
    return _figures(
        is_other, np.array([row.score for row in table]), np.array([row.predicted == "unusual" for row in table])
    )


def _compare(train: list[Array], normal: list[Array], others: list[Array]) -> Array:
    """Give the baseline's figures and aplda's, which is told of no sessions."""
    test = normal + others
    is_other = np.arange(len(test)) >= len(normal)
    table = acoustic_plda.train_normal(train, sample_rate=RATE).score_table(test, sample_rate=RATE)
    of_baseline = _of_baseline(clip_statistics(train, RATE), clip_statistics(test, RATE), is_other)
    return np.array([of_baseline, _of_model(table, is_other)])


def _rows(title: str, figures: Array) -> list[Row]:
    by_measure = zip(_MEASURES, *figures, (None, _ASKED, None), strict=True)
    return [Row(title, *cells) for cells in by_measure]


def _overlaid(clips: list[Array], sounds: list[Array], step: int = 1) -> list[Array]:
    """Lay a sound that is half as loud again over every so many clips."""
    mixed = list(clips)
    for index in range(0, len(clips), step):
        sound = np.resize(sounds[index % len(sounds)], len(clips[index]))
        mixed[index] = clips[index] + sound * (1.5 * clips[index].std() / sound.std())
    return mixed


def valves(data: Path) -> Iterator[Row]:
    train, normal, faulty = (
        [load(path) for path in sorted((data / "valves" / part).iterdir())]
        for part in ("train", "test/normal", "test/faulty")
    )
    yield from _rows("Valves", _compare(train, normal, faulty))
    model = acoustic_plda.train_normal(train, sample_rate=RATE)
    for measure, clips in [("Normal with an alert", normal), ("Others with an alert", faulty)]:
        alerts = {row.id for row in model.detect(clips, sample_rate=RATE) if row.predicted}
        yield Row("Valves", measure, None, 100 * len(alerts) / len(clips))

    talk = [samples for _, _, samples in listed_clips(data / "librispeech/background.csv", 20)]
    rain = [samples for label, _, samples in listed_clips(data / "esc10/all.csv") if label == "Rain"]
    for name, sounds in [("talk", talk), ("rain", rain)]:
        with_some = _overlaid(train, sounds[: len(sounds) // 2], _RECURRING)
        figures = _compare(with_some, _overlaid(normal, sounds[len(sounds) // 2 :]), faulty)
        yield from _rows(f"Valves under {name}, which a fifth of the training has", figures)[1:]


def one_class(data: Path) -> Iterator[Row]:
    """Each class is normal in turn, and the last fold tests."""
    for title, name in [("One real scene as normal", "scenes"), ("One sound of ESC-10 as normal", "esc10")]:
        rows = read_list(data / name / "all.csv")
        statistics = clip_statistics([load(path) for path in rows.path], RATE)
        is_test = rows.fold == max(rows.fold)
        figures = []
        for label in sorted(set(rows.label)):
            is_training = ~is_test & (rows.label == label)
            is_other = rows.label[is_test] != label
            model = acoustic_plda.train_normal(list(rows.path[is_training]), sessions=rows.session[is_training])
            of_baseline = _of_baseline(statistics[is_training], statistics[is_test], is_other)
            figures.append([of_baseline, _of_model(model.score_table(list(rows.path[is_test])), is_other)])
        yield from _rows(title, np.mean(figures, axis=0))


def later_day(data: Path) -> Iterator[Row]:
    """A voice with several earlier chapters is normal, and a later chapter stands for another day."""
    chapters = defaultdict(set)
    earlier = defaultdict(list)
    later = defaultdict(list)
    for label, session, samples in listed_clips(data / "librispeech/train.csv", 2):
        chapters[label].add(session)
        earlier[label].append(samples)
    for label, _, samples in listed_clips(data / "librispeech/test.csv", 3):
        later[label].append(samples)
    figures = []
    for label in (label for label in earlier if len(chapters[label]) > 1):
        others = [clips[0] for other, clips in later.items() if other != label]
        figures.append(_compare(earlier[label], later[label], others))
    yield from _rows("One voice as normal, on a later day", np.mean(figures, axis=0))
