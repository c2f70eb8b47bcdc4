"""How often the interval of a count holds the truth, and how wide it is: python benchmarks/verdicts.py [FOLDER...]

Each FOLDER holds train/ and test/ with annotations. A detector is trained, and its events are judged by the truth.
"""

import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from common import print_table

import acoustic_plda
from acoustic_plda.arrays import Array, sigmoid
from acoustic_plda.corpora.timelines import read_timelines
from acoustic_plda.metrics.classification import wilson_interval
from acoustic_plda.metrics.precision import Verdict, draw_evenly, precision_of, true_counts
from acoustic_plda.metrics.timelines import found_events
from acoustic_plda.spans import Span
from acoustic_plda.tasks.reported_events import Report, ReportedEvent
from acoustic_plda.tasks.sampling import draw_sample

_PRECISIONS = (0.05, 0.2, 0.5, 0.8, 0.95, 0.99)
_SIZES = (20, 50, 100, 200, 500)
_SLOPES = (0, 1, 3)  # of the logit of being right, against a score of unit variance
_N_EVENTS = 5000
_N_SITES = 8
_REPEATS = 1500
_REPEATS_WITH_SITES = 60
_N_VERDICTS = 100


def _events(precision: float, slope: float, shifts: Array | float, random: np.random.Generator) -> tuple[Array, Array]:
    """Generate scores, and mark the events that are true."""
    scores = random.normal(size=_N_EVENTS)
    ease = slope * scores + shifts + random.logistic(size=_N_EVENTS)
    return sigmoid(scores), ease > np.quantile(ease, 1 - precision)


def _verdicts(is_true: Array, drawn: Array) -> Array:
    verdicts = np.zeros(len(is_true), int)
    verdicts[drawn] = np.where(is_true[drawn], Verdict.DRAWN_RIGHT, Verdict.DRAWN_WRONG)
    return verdicts


def coverage(precision: float, size: int, n_sites: int, random: np.random.Generator, odd_shift: float = 0) -> float:
    """Give the percentage of the sites' intervals that hold their true counts. Sites differ by 1 on the logit scale.

    With an ``odd_shift``, the first site differs by that much more, and only its intervals count.
    """
    held = []
    sites = np.arange(_N_EVENTS) % n_sites
    for repeat in range(_REPEATS if n_sites == 1 else _REPEATS_WITH_SITES):
        shifts = random.normal(size=n_sites)[sites] + odd_shift * (sites == 0)
        scores, is_true = _events(precision, _SLOPES[repeat % len(_SLOPES)], shifts, random)
        verdicts = _verdicts(is_true, draw_evenly(scores, size, random))
        _, low, high = true_counts(scores, verdicts, sites, np.arange(n_sites), has_sample=True)
        truth = np.bincount(sites, is_true)
        held.append(((low <= truth) & (truth <= high))[: 1 if odd_shift else None])
    return 100 * float(np.mean(held))


def simulation() -> Iterator[list[object]]:
    random = np.random.default_rng(0)
    for precision in _PRECISIONS:
        yield [f"{precision:g}", *(coverage(precision, size, 1, random) for size in _SIZES)]
    by_size = ([coverage(precision, size, _N_SITES, random) for precision in _PRECISIONS] for size in _SIZES)
    yield [f"All, for each of {_N_SITES} unequal sites", *map(np.mean, by_size)]
    cases = [(precision, -12 if precision > 0.5 else 12) for precision in _PRECISIONS]
    by_size = ([coverage(precision, size, _N_SITES, random, shift) for precision, shift in cases] for size in _SIZES)
    yield ["All, for one site that is the opposite of the others", *map(np.mean, by_size)]


def _judged_detections(folder: Path) -> list[tuple[ReportedEvent, bool]]:
    rows = acoustic_plda.train(folder / "train").detect(folder / "test")
    truth = read_timelines(folder / "test")
    judged = []
    for name, label in dict.fromkeys((row.id, row.predicted) for row in rows):
        found = sorted(row for row in rows if (row.id, row.predicted) == (name, label))
        true = sorted(span for span in truth[Path(name).stem].spans if span.name == label)
        marks = found_events(true, [Span(row.start, row.end) for row in found], collar=None)
        for row, is_true in zip(found, marks.tolist(), strict=True):
            judged.append((ReportedEvent(row.start, row.end, label, False, len(judged), row.probability), is_true))
    return judged


def _plain_width(is_true: Array, n_events: int) -> float:
    """Give the width of Wilson's interval, with the correction for a finite population."""
    if len(is_true) in (0, n_events):
        return float(not len(is_true))
    low, high = wilson_interval(is_true.mean(), len(is_true) * (n_events - 1) / (n_events - len(is_true)))
    return (high - low) / 100


def widths(folder: Path) -> list[object]:
    """Compare each class's interval with that of a plain random sample of all the events."""
    events, marks = zip(*_judged_detections(folder), strict=True)
    is_true = np.array(marks)
    scores = np.array([event.score for event in events])
    classes = np.array([event.class_name for event in events])
    ours, plain, held = [], [], []
    for seed in range(200):
        drawn = [each.event.line for each in draw_sample({"": Report("", list(events))}, _N_VERDICTS, seed)]
        verdicts = _verdicts(is_true, np.array(drawn))
        is_plain = np.random.default_rng(seed).permutation(len(events)) < _N_VERDICTS
        for members in (classes == name for name in set(classes)):
            _, low, high = precision_of(scores[members], verdicts[members])
            ours.append(high - low)
            held.append(low - 1e-9 <= is_true[members].mean() <= high + 1e-9)
            plain.append(_plain_width(is_true[members & is_plain], members.sum()))
    return [folder.name, len(events), *(100 * np.mean(values) for values in (ours, plain, held))]


if __name__ == "__main__":
    warnings.simplefilter("ignore", acoustic_plda.ApldaWarning)
    print_table(["Precision", *(f"{size} verdicts" for size in _SIZES)], simulation())
    print_table(
        ["Data", "Events", "Width", "Of a plain sample", "Holds the truth"],
        (widths(Path(name)) for name in sys.argv[1:]),
    )
