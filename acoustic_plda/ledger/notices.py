"""What somebody who has left aplda to itself must be told. Each condition is told once, as it sets in."""

import math
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import NamedTuple

from acoustic_plda.audio.meter import Measurements
from acoustic_plda.corpora.clock import site_of
from acoustic_plda.corpora.manifest import OK
from acoustic_plda.errors import counted, some
from acoustic_plda.ledger.record import Entry, Ledger, RunHistory

# These say what is worth a mail. They are choices, and were not fitted to data.
_MAX_CHANCE = 0.01  # that earlier recordings would give as many with a symptom
_OVERDUE_FACTOR = 3.5  # times the usual wait, so that a daily delivery is missed on the fourth night
_MIN_OVERDUE_SECONDS = 3600  # a shorter wait counts only after many runs, since a few by hand show nothing
_MIN_OVERDUE_RUNS = 7  # times the usual number of runs between arrivals
_MIN_ARRIVALS = 3
_ARRIVALS_KEPT = 200

_SILENCE = "silence in "
_OVERDUE = "overdue"


class _Symptom(NamedTuple):
    """Something that a recording may have, with None where that is not known, and the words for it."""

    name: str
    of: Callable[[Entry], bool | None]
    min_recordings: int
    remedy: str


def _is_narrow_band(entry: Entry) -> bool | None:
    return entry.measurements.is_narrow_band if entry.measurements and entry.has_sound else None


def _is_unknown(entry: Entry) -> bool | None:
    return entry.is_unknown if entry.status == OK else None


_SYMPTOMS = (
    _Symptom("narrow-band", _is_narrow_band, 1, "check the recorder's sample rate, and the line"),
    _Symptom("unknown", _is_unknown, 2, "listen to some, and enrol whoever is new or check the microphone"),
)


def _sets_in(history: RunHistory, condition: str, *, holds: bool) -> bool:
    """Note whether a condition holds, and say whether that is news."""
    was_told = condition in history.told
    if holds and not was_told:
        history.told.append(condition)
    if was_told and not holds:
        history.told.remove(condition)
    return holds and not was_told


def silence_warnings(measured: Mapping[str, Measurements | None]) -> list[str]:
    """Give one message for all those of some recordings that have a dead stretch."""
    silences = {name: found.silent_spans for name, found in measured.items() if found and found.silences}
    if not silences:
        return []
    places = [f"{name} from {spans[0].start:.0f} to {spans[0].end:.0f} s" for name, spans in silences.items()]
    return [f"{counted(len(places), 'recordings have digital silence')}: {some(places, 3)}; check the microphone"]


def _silence_notices(history: RunHistory, arrived: Mapping[str, Entry]) -> list[str]:
    """Judge each site by itself, so that one dead recorder does not hide the next."""
    by_site: dict[str, dict[str, Measurements | None]] = {}
    for name, entry in arrived.items():
        if entry.measurements:
            start = datetime.fromisoformat(entry.start) if entry.start else None
            by_site.setdefault(site_of(name, entry.path, start), {})[name] = entry.measurements
    news: dict[str, Measurements | None] = {}
    for site, measured in by_site.items():
        if _sets_in(history, _SILENCE + site, holds=bool(silence_warnings(measured))):
            news |= measured
    return silence_warnings(news)


def _chance_of_at_least(count: int, total: int, share: float) -> float:
    """Give the upper tail of the binomial distribution."""
    if share in (0, 1):
        return share
    log_share, log_rest = math.log(share), math.log(1 - share)

    def chance_of_exactly(k: int) -> float:
        log_ways = math.lgamma(total + 1) - math.lgamma(k + 1) - math.lgamma(total - k + 1)
        return math.exp(log_ways + k * log_share + (total - k) * log_rest)

    return sum(map(chance_of_exactly, range(count, total + 1)))


def _tally(symptom: _Symptom, entries: Mapping[str, Entry]) -> tuple[int, int]:
    """Count the entries that have the symptom, and all of which it is known whether they do."""
    findings = list(map(symptom.of, entries.values()))
    return findings.count(True), len(findings) - findings.count(None)


def _symptom_notices(ledger: Ledger, arrived: Mapping[str, Entry], symptom: _Symptom) -> list[str]:
    """Compare the latest runs in which most recordings had the symptom with all the recordings before them."""
    history = ledger.history
    n_with, n_judged = _tally(symptom, arrived)
    if not n_judged:
        return []
    if 2 * n_with <= n_judged:
        history.streaks.pop(symptom.name, None)
        _sets_in(history, symptom.name, holds=False)
        return []
    streak_with, streak_judged = history.streaks.get(symptom.name, (0, 0))
    n_with += streak_with
    n_judged += streak_judged
    history.streaks[symptom.name] = [n_with, n_judged]
    all_with, all_judged = _tally(symptom, ledger.entries)
    earlier_judged = all_judged - n_judged
    if earlier_judged <= 0 or n_with < symptom.min_recordings:
        return []
    earlier_with = min(max(all_with - n_with, 0), earlier_judged)
    if _chance_of_at_least(n_with, n_judged, earlier_with / earlier_judged) >= _MAX_CHANCE:
        return []
    if not _sets_in(history, symptom.name, holds=True):
        return []
    return [
        f"{n_with} of {counted(n_judged, 'new recordings are')} {symptom.name}, "
        f"against {earlier_with} of {earlier_judged} before; {symptom.remedy}"
    ]


def _duration(seconds: float) -> str:
    for unit, unit_seconds in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 0.95 * unit_seconds:
            return counted(round(seconds / unit_seconds), unit)
    return counted(round(seconds), "seconds")


def _second_longest(values: list[float] | list[int]) -> float:
    """Give the longest wait that recurs, as a weekend does. One outage then does not excuse the next."""
    return sorted(values)[-2]


def _overdue_notices(history: RunHistory, now: float, *, has_arrivals: bool) -> list[str]:
    if has_arrivals:
        history.arrivals = [*history.arrivals, now][-_ARRIVALS_KEPT:]
        history.runs_per_arrival = [*history.runs_per_arrival, history.idle_runs + 1][-_ARRIVALS_KEPT:]
        history.idle_runs = 0
        _sets_in(history, _OVERDUE, holds=False)
        return []
    history.idle_runs += 1
    if len(history.arrivals) < _MIN_ARRIVALS:
        return []
    waited = now - history.arrivals[-1]
    waits = [later - earlier for earlier, later in zip(history.arrivals, history.arrivals[1:], strict=False)]
    usual_wait = _second_longest(waits)
    has_run_often = history.idle_runs >= _MIN_OVERDUE_RUNS * _second_longest(history.runs_per_arrival)
    is_overdue = waited > _OVERDUE_FACTOR * usual_wait and (waited > _MIN_OVERDUE_SECONDS or has_run_often)
    if not (is_overdue and _sets_in(history, _OVERDUE, holds=True)):
        return []
    since = datetime.fromtimestamp(history.arrivals[-1])
    return [
        f"nothing has arrived for {_duration(waited)}, since {since:%Y-%m-%d %H:%M}, where the usual wait is up to "
        f"{_duration(usual_wait)}; check the recorder, and whatever copies its files"
    ]


def notices_of_run(ledger: Ledger, now: float) -> list[str]:
    """Judge the recordings that have arrived since a run last came to its end, and add this run to the history."""
    history = ledger.history
    arrived = {name: ledger.entries[name] for name in history.unjudged if name in ledger.entries}
    history.unjudged = []
    notices = _silence_notices(history, arrived)
    for symptom in _SYMPTOMS:
        notices += _symptom_notices(ledger, arrived, symptom)
    return notices + _overdue_notices(history, now, has_arrivals=bool(arrived))
