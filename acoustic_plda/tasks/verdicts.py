"""Read the verdicts that review has saved, and put each on the event that it is about."""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from acoustic_plda.corpora.annotated import UNNAMED_EVENT
from acoustic_plda.corpora.channels import id_on_channel, parse_channels
from acoustic_plda.corpora.list_times import read_spans
from acoustic_plda.corpora.lists import list_table
from acoustic_plda.corpora.paths import resolve_path
from acoustic_plda.corpora.recording_names import match_recordings
from acoustic_plda.corpora.spellings import class_key
from acoustic_plda.corpora.verdicts import DETECTED_AS, DETECTED_IN, DRAWN_FROM, VERDICT, verdicts_in
from acoustic_plda.errors import ApldaError, counted, some
from acoustic_plda.ledger.lookup import Analysed
from acoustic_plda.metrics.precision import Verdict
from acoustic_plda.tasks.reported_events import ReportedEvent, Reports

_SAME_SECONDS = 0.006  # a spreadsheet may have rounded the times to hundredths


class Hit(NamedTuple):
    """A row of a list of verdicts, in the order of its columns. One that was picked by hand is ``drawn_from`` 0."""

    path: str
    start: float
    end: float
    channel: str
    label: str
    verdict: str
    detected_in: str = ""
    detected_as: str = ""
    drawn_from: int = 0

    def verdict_on(self, event: ReportedEvent) -> Verdict:
        """An event that was accepted as another class is wrong, unless it had no class of its own."""
        has_its_class = class_key(self.label or event.class_name) == class_key(event.class_name)
        is_right = self.verdict == "accepted" and (has_its_class or event.class_name in ("", UNNAMED_EVENT))
        if self.drawn_from:
            return Verdict.DRAWN_RIGHT if is_right else Verdict.DRAWN_WRONG
        return Verdict.PICKED_RIGHT if is_right else Verdict.PICKED_WRONG


def read_hits(path: Path) -> list[Hit]:
    """Read every row of a list of verdicts, whether or not it has been judged."""
    table = list_table(path)
    if VERDICT not in table.columns:
        raise ApldaError(f"{path} has no column {VERDICT}; give a list that aplda review has saved")
    spans = read_spans(table, lone_duration_counts=False, allows_points=True)
    nothing = [""] * len(table.lines)
    texts = {
        name: table.columns.get(name, nothing) for name in ("channel", "label", DETECTED_IN, DETECTED_AS, DRAWN_FROM)
    }
    sizes = table.numbers(DRAWN_FROM).tolist() if DRAWN_FROM in table.columns else []
    return [
        Hit(
            path=os.path.abspath(resolve_path(path.parent, table.columns["path"][row])),
            start=float(spans.start[row]),
            end=float(spans.end[row]),
            channel=texts["channel"][row],
            label=texts["label"][row],
            verdict=verdict,
            detected_in=texts[DETECTED_IN][row],
            detected_as=texts[DETECTED_AS][row],
            drawn_from=int(sizes[row]) if texts[DRAWN_FROM][row] else 0,
        )
        for row, verdict in enumerate(verdicts_in(table, allows_empty=True))
    ]


def _with_channel(hit: Hit) -> str:
    channels = parse_channels([hit.channel], counts_from_one=False)
    return hit.path if channels is None or channels[0] < 0 else id_on_channel(hit.path, int(channels[0]))


def _recordings_of(hits: Sequence[Hit], reports: Reports, analysed: Analysed | None) -> list[str | None]:
    """Find each hit's name in the reports: the one that it states, or else that of its file, wherever that now is."""
    unnamed = {_with_channel(hit): hit.path for hit in hits if hit.detected_in not in reports.by_name}
    matches = {}
    if unnamed:
        entries = {name: analysed.entry_named(name) for name in reports.by_name} if analysed else {}
        paths = {name: entry.path for name, entry in entries.items() if entry and entry.path}
        for name, entry in entries.items():
            if entry and entry.path:
                matches[entry.path if entry.channel < 0 else id_on_channel(entry.path, entry.channel)] = name
        moved = {
            key: path for key, path in unnamed.items() if key not in matches and not (paths and os.path.exists(path))
        }
        matches |= match_recordings(moved, reports.by_name, reports.source, paths=moved, other_paths=paths)
    return [hit.detected_in if hit.detected_in in reports.by_name else matches.get(_with_channel(hit)) for hit in hits]


def _place_of(hit: Hit, events: Sequence[ReportedEvent]) -> int | None:
    """Find the event with the hit's times and class. A list without ``detected_as`` may have changed the class."""
    places = [
        place
        for place, event in enumerate(events)
        if abs(event.start - hit.start) < _SAME_SECONDS and abs(event.end - hit.end) < _SAME_SECONDS
    ]
    wanted = class_key(hit.detected_as or hit.label)
    of_class = [place for place in places if class_key(events[place].class_name or UNNAMED_EVENT) == wanted]
    if of_class or hit.detected_as or len(places) != 1:
        return next(iter(of_class), None)
    return places[0]


def locate(hits: Sequence[Hit], reports: Reports, analysed: Analysed | None) -> list[tuple[str, int] | None]:
    """Give each hit's recording and its place among that one's events, or None if the reports do not have it."""
    located: list[tuple[str, int] | None] = []
    for hit, name in zip(hits, _recordings_of(hits, reports, analysed), strict=True):
        place = None if name is None else _place_of(hit, reports.by_name[name].events)
        located.append(None if name is None or place is None else (name, place))
    return located


def _of_other_sizes(drawn_from: Mapping[str, set[int]], reports: Reports) -> list[str]:
    sizes = Counter(event.class_name for report in reports.by_name.values() for event in report.events)
    grown = [
        f"{name} ({min(earlier)} of {sizes[name]})"
        for name, earlier in sorted(drawn_from.items())
        if min(earlier) < sizes[name]
    ]
    if not grown:
        return []
    return [
        f"a sample was drawn from only some of the events that {reports.source} now has, and its precision is assumed "
        f"for the others: {some(grown, 3)}; to be sure, draw a new one"
    ]


def add_verdicts(reports: Reports, analysed: Analysed | None, lists: Sequence[Path]) -> list[str]:
    """Give the reports' events their verdicts, in place, and return warnings. Of two on one event, the later holds."""
    every = [hit for path in lists for hit in read_hits(path)]
    hits = [hit for hit in every if hit.verdict]
    if not hits:
        raise ApldaError(f"{some(lists)} has no verdict yet; write accepted or rejected in that column")
    places = locate(hits, reports, analysed)
    drawn_from = defaultdict(set)
    picked = {place for hit, place in zip(hits, places, strict=True) if not hit.drawn_from}
    for hit, place in zip(hits, places, strict=True):
        if place is None:
            continue
        events = reports.by_name[place[0]].events
        event = events[place[1]]
        # The sample stands for the events that nobody has picked, and so it must not hold any that somebody has.
        verdict = (hit._replace(drawn_from=0) if place in picked else hit).verdict_on(event)
        events[place[1]] = event._replace(verdict=verdict)
        if hit.drawn_from:
            drawn_from[event.class_name].add(hit.drawn_from)
    n_strays = places.count(None)
    if n_strays == len(hits):
        raise ApldaError(
            f"no verdict of {some(lists)} is about an event of {reports.source}; give the table that was reviewed"
        )
    warnings = _of_other_sizes(drawn_from, reports)
    if n_strays:
        warnings.append(
            f"{counted(n_strays, 'verdicts are')} about events that {reports.source} does not have, and so left out"
        )
    if n_open := len({hit[:3] for hit in every if hit.drawn_from} - {hit[:3] for hit in hits}):
        warnings.append(
            f"{counted(n_open, 'drawn events have')} no verdict; if those are the hard ones, the estimate is biased"
        )
    return warnings
