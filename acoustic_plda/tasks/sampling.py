"""Draw the events that a person is to judge."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from acoustic_plda.metrics.precision import draw_evenly
from acoustic_plda.tasks.reported_events import Report, ReportedEvent


class Drawn(NamedTuple):
    """An ``event`` of the recording with this ``name``, which is one of ``n_in_class`` that could have been drawn."""

    name: str
    event: ReportedEvent
    n_in_class: int


def _shares(available: Mapping[str, int], earlier: Mapping[str, int], count: int) -> dict[str, int]:
    """Share out the draws so that every class has as many as the others, with its ``earlier`` ones, or all it has."""
    shares = dict.fromkeys(available, 0)
    for _ in range(min(count, sum(available.values()))):
        open_classes = (name for name in shares if shares[name] < available[name])
        shares[min(open_classes, key=lambda name: (shares[name] + earlier[name], -available[name]))] += 1
    return shares


def draw_sample(
    reports: Mapping[str, Report], count: int, seed: int, *, taken: Collection[tuple[str, int]] = ()
) -> list[Drawn]:
    """Draw events by class, and evenly through each class's scores. Those at the ``taken`` places are passed over.

    They come in random order, so that whoever stops early has still judged a random sample.
    """
    names: dict[str, list[str]] = defaultdict(list)
    events: dict[str, list[ReportedEvent]] = defaultdict(list)
    n_taken: dict[str, int] = defaultdict(int)
    for name, report in sorted(reports.items()):
        for place, event in enumerate(report.events):
            if taken and (name, place) in taken:
                n_taken[event.class_name] += 1
            else:
                names[event.class_name].append(name)
                events[event.class_name].append(event)
    random = np.random.default_rng([seed, len(taken)])
    drawn = []
    for class_name, share in _shares({name: len(events[name]) for name in sorted(events)}, n_taken, count).items():
        of_class = events[class_name]
        scores = np.array([event.rank_score for event in of_class])
        size = len(of_class) + n_taken[class_name]
        chosen = draw_evenly(scores, share, random).tolist() if share else []
        drawn += [Drawn(names[class_name][index], of_class[index], size) for index in chosen]
    return [drawn[index] for index in random.permutation(len(drawn))]
