"""aplda evaluate --verdicts: each class's precision, from verdicts on a sample of its events."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.corpora.clock import site_of, time_in_name
from acoustic_plda.errors import UsageError, counted, some, warn
from acoustic_plda.experiments.figures import COLOURS, Picture, render, shortened
from acoustic_plda.experiments.result import Listing, Result, cut
from acoustic_plda.metrics.precision import Verdict, are_drawn, are_judged, are_right, is_sample, precision_of
from acoustic_plda.tasks.count import no_estimate_of, read_with_ledger
from acoustic_plda.tasks.reported_events import ReportedEvent
from acoustic_plda.tasks.verdicts import add_verdicts

_MAX_THRESHOLDS = 40
_MIN_VERDICTS = 5  # over a threshold, or at a site, for anything to be said of it
_N_BANDS = 5  # in the table of precision against score
_SITE_LEVEL = 0.05  # the chance, over all of a class's sites, of calling one different that is not
_MAX_PICTURES = 30
_NO_RECALL = "The recall is unknown, since nobody has listened to what was not detected."


class _Class(NamedTuple):
    """The ``scores`` and the ``verdicts`` of a class's events, and the ``sites`` of those that were drawn."""

    scores: Array
    verdicts: Array
    sites: Array
    has_probabilities: bool

    def facts_of(self, chosen: Array) -> dict[str, Any]:
        verdicts = self.verdicts[chosen]
        facts: dict[str, Any] = {"events": len(verdicts), "judged": int(are_judged(verdicts).sum())}
        limits = (round(value, 4) for value in precision_of(self.scores[chosen], verdicts))
        return facts | dict(zip(("precision", "low", "high"), limits, strict=True))

    @property
    def judged_scores(self) -> Array:
        """The scores of the sample, or of every event if all were judged, in rising order."""
        is_complete = are_judged(self.verdicts).all()
        return np.sort(self.scores if is_complete else self.scores[are_drawn(self.verdicts)])

    def by_threshold(self) -> list[dict[str, Any]]:
        """Measure the events from each of some scores up, beginning with all of them."""
        judged = self.judged_scores
        highest = max(len(judged) - _MIN_VERDICTS, 0)
        thresholds = np.unique(judged[np.linspace(0, highest, _MAX_THRESHOLDS).astype(int)])
        thresholds[0] = self.scores.min()
        return [{"threshold": float(each)} | self.facts_of(self.scores >= each) for each in thresholds]

    def by_band(self) -> list[dict[str, Any]]:
        judged = self.judged_scores
        n_bands = int(np.clip(len(judged) // _MIN_VERDICTS, 1, _N_BANDS))
        firsts = np.unique(judged[np.arange(n_bands) * len(judged) // n_bands])
        bands = np.searchsorted(firsts[1:], self.scores, side="right")
        return [
            {"from": float(self.scores[bands == band].min()), "to": float(self.scores[bands == band].max())}
            | self.facts_of(bands == band)
            for band in range(len(firsts))
        ]

    def differing_sites(self) -> list[dict[str, Any]]:
        """Compare each site's drawn events with the others', by Fisher's exact test."""
        from scipy.stats import fisher_exact

        is_right = are_right(self.verdicts)[are_drawn(self.verdicts)]
        names, counts = np.unique(self.sites, return_counts=True)
        tested = names[(counts >= _MIN_VERDICTS) & (counts < len(is_right))]
        differing = []
        for name in tested.tolist():
            sides = is_right[self.sites == name], is_right[self.sites != name]
            chance = fisher_exact([[side.sum(), (~side).sum()] for side in sides]).pvalue
            if chance * len(tested) < _SITE_LEVEL:
                here, elsewhere = (round(float(side.mean()), 4) for side in sides)
                differing.append({"site": name, "judged": len(sides[0]), "precision": here, "elsewhere": elsewhere})
        return differing


def _threshold_for(wanted: float, curve: list[dict[str, Any]]) -> dict[str, Any] | None:
    """Take the lowest threshold at which the precision is surely enough, or failing that, probably."""
    for key in ("low", "precision"):
        for place, point in enumerate(curve):
            # A point that only chance has lifted is followed by some that fall short.
            if point[key] >= wanted and all(higher["high"] >= wanted for higher in curve[place:]):
                return point | {"is_sure": key == "low"}
    return None


def _describe_threshold(name: str, wanted: float, found: dict[str, Any] | None, *, is_probability: bool) -> str:
    if found is None:
        return f"{name}: no threshold gives a precision of {wanted:g}"
    how = "--min-probability " + shlex.quote(f"{name}={found['threshold']}")
    if not is_probability:
        how = f"a score from {found['threshold']:g} up"
    interval = "{precision:.2f} (95%: {low:.2f} to {high:.2f})".format(**found)
    doubt = "" if found["is_sure"] else f"; more verdicts are needed to be sure of {wanted:g}"
    return f"{name}: {how} keeps {counted(found['events'], 'events')}, at a precision of {interval}{doubt}"


def _draw_precision(name: str, bands: list[dict[str, Any]], unit: str) -> Picture:
    def draw(canvas: Any) -> None:
        axis = canvas.subplots()
        places = range(len(bands))
        axis.vlines(places, [band["low"] for band in bands], [band["high"] for band in bands], color=COLOURS[0])
        axis.plot(places, [band["precision"] for band in bands], "o-", color=COLOURS[0])
        axis.set_xticks(places, [f"{band['from']:.8g}" for band in bands], rotation=30, ha="right")
        axis.set(ylim=(-0.03, 1.03), xlabel=f"The least {unit} of each band", ylabel="Precision, with 95% limits")

    return render(f"{name}: precision against {unit}", (4.2, 3.5), draw)


def _read(path: Path, lists: Sequence[Path]) -> tuple[dict[str, _Class], list[dict[str, Any]]]:
    """Give each class's events, and the rows of those that were judged wrong, the surest first."""
    reports, analysed = read_with_ledger(path, ())
    warn(add_verdicts(reports, analysed, lists))
    events: dict[str, list[ReportedEvent]] = defaultdict(list)
    sites = defaultdict(list)
    wrong = []
    for name, report in reports.by_name.items():
        for event in report.events:
            events[event.class_name].append(event)
            if event.verdict in (Verdict.DRAWN_RIGHT, Verdict.DRAWN_WRONG):
                entry = analysed.entry_named(name) if analysed else None
                sites[event.class_name].append(site_of(name, entry.path if entry else name, time_in_name(name)))
            if event.verdict in (Verdict.DRAWN_WRONG, Verdict.PICKED_WRONG):
                place = {"recording": name, "start": event.start, "end": event.end}
                wrong.append(place | {"class": event.class_name, "score": event.rank_score})
    classes = {
        name: _Class(
            scores=np.array([event.rank_score for event in of_class]),
            verdicts=np.array([event.verdict for event in of_class]),
            sites=np.array(sites[name], str),
            has_probabilities=all(event.is_probability for event in of_class),
        )
        for name, of_class in sorted(events.items())
    }
    return classes, sorted(wrong, key=lambda row: -row["score"])


def _line(name: str, width: int, facts: dict[str, Any]) -> str:
    precision = "unknown"
    if facts["precision"] is not None:
        precision = "{precision:.2f} (95%: {low:.2f} to {high:.2f})".format(**facts)
    return f"{name:<{width}}{facts['events']:>8}{facts['judged']:>8}  {precision}"


def evaluate_verdicts(path: Path, lists: Sequence[Path], wanted: float | None) -> Result:
    """Estimate each class's precision, and with a ``wanted`` one, find the threshold that gives it."""
    if wanted is not None and not 0 < wanted <= 1:
        raise UsageError(f"--precision is {wanted:g}; give a share, such as 0.9")
    classes, wrong = _read(path, lists)
    result = Result(title=f"Precision of {path.name}", caveats=[_NO_RECALL], settings={"precision": wanted})
    by_class: dict[str, dict[str, Any]] = {}
    rows, bands, thresholds = [], [], []
    for name, events in classes.items():
        is_judged = are_judged(events.verdicts)
        facts: dict[str, Any] = {"events": len(is_judged), "judged": int(is_judged.sum())}
        facts |= {"right": int(are_right(events.verdicts).sum()), "precision": None, "low": None, "high": None}
        is_known = is_judged.all() or is_sample(events.scores, events.verdicts)
        if is_known:
            facts |= events.facts_of(np.ones(len(is_judged), bool))
        by_class[name] = facts
        rows.append({"class": name} | facts)
        if not is_known:
            result.caveats.append(no_estimate_of(name, events.verdicts))
            continue
        by_class[name] |= {"by_score": events.by_band(), "differing_sites": events.differing_sites()}
        for band in facts["by_score"]:  # as text, since probabilities may differ only in their last digits
            bands.append({"class": name} | band | {end: f"{band[end]:.8g}" for end in ("from", "to")})
        unit = "probability" if events.has_probabilities else "score"
        result.pictures.append(partial(_draw_precision, name, facts["by_score"], unit))
        for site in facts["differing_sites"]:
            line = "At {site}, the precision of {name} is {precision:.2f} of {judged}, and elsewhere {elsewhere:.2f}."
            result.caveats.append(line.format(name=name, **site))
        if wanted is not None:
            found = _threshold_for(wanted, events.by_threshold())
            by_class[name] |= {"threshold": found and found["threshold"], "at_threshold": found}
            thresholds.append(_describe_threshold(name, wanted, found, is_probability=events.has_probabilities))

    names = shortened(list(by_class), 60)
    width = max(map(len, ["class", *names]))
    lines = [_line(name, width, facts) for name, facts in zip(names, by_class.values(), strict=True)]
    result.lines = [f"{'class':<{width}}  events  judged  precision", *lines, *thresholds]
    result.inputs = sum(facts["judged"] for facts in by_class.values())
    result.figures = {"classes": by_class, "judged": result.inputs}
    result.sentence = _sentence(by_class, result.inputs)
    result.notes = [f"{line}." for line in thresholds]
    if len(result.pictures) > _MAX_PICTURES:
        result.notes.append(f"The first {_MAX_PICTURES} of {len(result.pictures)} classes are drawn.")
        del result.pictures[_MAX_PICTURES:]
    result.tables = [Listing("Precision, with its 95% interval", rows), Listing("Precision against score", bands)]
    result.worst_errors = [cut("The events that were judged wrong, the surest first", wrong)]
    return result


def _sentence(by_class: dict[str, dict[str, Any]], n_judged: int) -> str:
    known = [
        f"{facts['precision']:.2f} for {name}" for name, facts in by_class.items() if facts["precision"] is not None
    ]
    if not known:
        return f"No precision can be estimated from these {counted(n_judged, 'verdicts')}."
    return f"By {counted(n_judged, 'verdicts')}, the precision is {some(known)}."
