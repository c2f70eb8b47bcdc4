"""Read the verdicts that review has saved, and put each on the event that it is about."""

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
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

    @property
    def cells(self) -> list[str | float]:
        """Its row of the list, in which a picked hit has no ``drawn_from``."""
        return list((self._asdict() | {DRAWN_FROM: self.drawn_from or ""}).values())

    def confirms(self, class_name: str) -> bool:
        """An event that was accepted as another class is wrong, unless it had no class of its own."""
        has_its_class = class_key(self.label or class_name) == class_key(class_name)
        return self.verdict == "accepted" and (has_its_class or class_name in ("", UNNAMED_EVENT))

    def verdict_on(self, event: ReportedEvent) -> Verdict:
        is_right = self.confirms(event.class_name)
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


def _is_named(hit: Hit, reports: Reports, analysed: Analysed | None) -> bool:
    """Tell whether the reports have the recording that a hit states, and not another site's of the same name."""
    entry = analysed.entry_named(hit.detected_in) if analysed else None
    files = [hit.path, entry.path] if entry else []
    is_other = bool(files) and all(map(os.path.exists, files)) and not os.path.samefile(*files)
    return hit.detected_in in reports.by_name and not is_other


def _recordings_of(hits: Sequence[Hit], reports: Reports, analysed: Analysed | None) -> list[str | None]:
    """Find each hit's name in the reports: the one that it states, or else that of its file, wherever that now is."""
    unnamed = {_with_channel(hit): hit.path for hit in hits if not _is_named(hit, reports, analysed)}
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
    return [hit.detected_in if _is_named(hit, reports, analysed) else matches.get(_with_channel(hit)) for hit in hits]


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


def _identified_unsampled(sizes: Mapping[str, int], n_unsampled: int, analysed: Analysed | None) -> set[str] | None:
    """Find which of these recordings were outside a sample, if the ledger explains just ``n_unsampled`` events.

    They are those of the latest runs, with or without those whose audio is gone. ``sizes`` has each one's events.
    """
    entries = {name: entry for name in sizes if analysed and (entry := analysed.entry_named(name))}
    runs = defaultdict(set)
    for name, entry in entries.items():
        runs[entry.analysed_at].add(name)
    gone = {name for name, entry in entries.items() if not os.path.exists(entry.path)}
    explanations = []
    for outside in (set[str](), gone):
        n_events = sum(sizes[name] for name in outside)
        for time in sorted(runs, reverse=True):
            if n_events >= n_unsampled:
                break
            n_events += sum(sizes[name] for name in runs[time] - outside)
            outside |= runs[time]
        if n_events == n_unsampled:
            explanations.append(outside)
    return set().union(*explanations) if explanations else None


def _mark_unsampled(
    drawn_from: Mapping[str, int], with_strays: Collection[str], reports: Reports, analysed: Analysed | None
) -> list[str]:
    """Mark the events that may have had no chance of being drawn, in place, and return a warning if there are any.

    Unless the ledger identifies them, only a recording with a drawn event is known to have been sampled. The classes
    ``with_strays`` have lost events since, and so their number does not say how many are new.
    """
    sizes = Counter(event.class_name for report in reports.by_name.values() for event in report.events)
    changed = sorted(name for name, size in drawn_from.items() if size < sizes[name] or name in with_strays)
    if not changed:
        return []
    without_drawn = {
        name: Counter(event.class_name for event in report.events)
        for name, report in reports.by_name.items()
        if not any(event.verdict in (Verdict.DRAWN_RIGHT, Verdict.DRAWN_WRONG) for event in report.events)
    }
    doubted: dict[str, Collection[str]] = {}
    for class_name in changed:
        n_unsampled = sizes[class_name] - drawn_from[class_name]
        candidates = {name: counts[class_name] for name, counts in without_drawn.items()}
        if sum(candidates.values()) < n_unsampled:  # a recording that was sampled has grown
            doubted[class_name] = reports.by_name
        elif class_name in with_strays:
            doubted[class_name] = candidates
        else:
            doubted[class_name] = _identified_unsampled(candidates, n_unsampled, analysed) or candidates
    for name, report in reports.by_name.items():
        for place, event in enumerate(report.events):
            if event.verdict is Verdict.NONE and name in doubted.get(event.class_name, ()):
                report.events[place] = event._replace(verdict=Verdict.UNSAMPLED)
    shares = [f"{name} ({drawn_from[name]} of {sizes[name]})" for name in changed]
    return [
        f"a sample was not drawn from just the events that {reports.source} now has, and so the intervals allow any "
        f"precision to those that it may have missed: {some(shares, 3)}; to narrow them, draw a new one"
    ]


def _enter(located: Sequence[tuple[Hit, tuple[str, int]]], reports: Reports) -> dict[str, int]:
    """Give the events their verdicts. Returns the number of events from which each class's sample was drawn.

    A sample of a smaller, earlier table would favour that table's events, and so counts as picked. The sample then
    stands for the events that nobody has picked.
    """

    def class_at(name: str, place: int) -> str:
        return reports.by_name[name].events[place].class_name

    drawn_from: dict[str, int] = defaultdict(int)
    for hit, where in located:
        drawn_from[class_at(*where)] = max(drawn_from[class_at(*where)], hit.drawn_from)
    picked = {where for hit, where in located if hit.drawn_from < drawn_from[class_at(*where)]}
    for hit, (name, place) in located:
        events = reports.by_name[name].events
        counted_as = hit._replace(drawn_from=0) if (name, place) in picked else hit
        events[place] = events[place]._replace(verdict=counted_as.verdict_on(events[place]))
    return {name: size for name, size in drawn_from.items() if size}


def _count_overruled(hits: Sequence[Hit], places: Sequence[tuple[str, int] | None]) -> int:
    """Count the events that were judged in more than one way."""
    judgements = defaultdict(set)
    for hit, place in zip(hits, places, strict=True):
        if place:
            judgements[place].add((hit.verdict, class_key(hit.label) if hit.verdict == "accepted" else ""))
    return sum(len(ways) > 1 for ways in judgements.values())


def add_verdicts(
    reports: Reports, analysed: Analysed | None, lists: Sequence[Path], audio: Collection[str] = ()
) -> list[str]:
    """Give the reports' events their verdicts, in place, and return warnings. Of two on one event, the later holds.

    Without a ledger, only the paths of the ``audio`` that is counted can tell two sites' files of one name apart.
    """
    every = [hit for path in lists for hit in read_hits(path)]
    hits = [hit for hit in every if hit.verdict]
    if not hits:
        raise ApldaError(f"{some(lists)} has no verdict yet; write accepted or rejected in that column")
    places = locate(hits, reports, analysed)
    if audio and not analysed:
        files = set(map(os.path.realpath, audio))
        are_other = [os.path.exists(hit.path) and os.path.realpath(hit.path) not in files for hit in hits]
        places = [None if is_other else place for place, is_other in zip(places, are_other, strict=True)]
    drawn_from = _enter([(hit, place) for hit, place in zip(hits, places, strict=True) if place], reports)
    n_strays = places.count(None)
    if n_strays == len(hits):
        raise ApldaError(
            f"no verdict of {some(lists)} is about an event of {reports.source}; give the table that was reviewed"
        )
    with_strays = {hit.detected_as for hit, place in zip(hits, places, strict=True) if hit.drawn_from and not place}
    warnings = _mark_unsampled(drawn_from, with_strays, reports, analysed)
    if n_strays:
        warnings.append(
            f"{counted(n_strays, 'verdicts are')} about events that {reports.source} does not have, and so left out"
        )
    if n_overruled := _count_overruled(hits, places):
        warnings.append(f"{counted(n_overruled, 'events have')} verdicts that disagree, of which the later holds")
    if n_open := len({hit[:3] for hit in every if hit.drawn_from} - {hit[:3] for hit in hits}):
        warnings.append(
            f"{counted(n_open, 'drawn events have')} no verdict; if those are the hard ones, the estimate is biased"
        )
    return warnings
