"""The report of aplda count: each site's activity by day and by the hour of the day."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date, timedelta

import numpy as np

from acoustic_plda.experiments.result import Bar, BarChart, Result, cut
from acoustic_plda.tasks.count import CountRow

_MAX_BARS = 60_000  # on the page, which then has about 10 MB
_MAX_ROWS = 500
_MAX_DAYS = 3660  # from the first to the last, for the gaps between them to be drawn
_THIN_SHARE = 0.1  # of the audio that a well-recorded period has; with less, a rate is mostly chance
_WELL_RECORDED = 0.9  # the quantile of the periods' minutes


def _analysed_minutes(row: CountRow) -> float:
    if row.events is None or row.minutes_recorded is None:
        return 0.0
    return row.minutes_recorded - (row.minutes_not_analysed or 0)


def _rate(row: CountRow, hours: float) -> tuple[float, float, float]:
    """Give the events an hour with Garwood's 95% limits, which are widened by those of any estimated count."""
    from scipy.special import gammaincinv

    counts = [row.events or 0] * 3 if row.estimated is None else [row.estimated, row.low or 0, row.high or 0]
    low = gammaincinv(counts[1], 0.025) if counts[1] else 0
    return counts[0] / hours, float(low) / hours, float(gammaincinv(counts[2] + 1, 0.975)) / hours


def _chart(title: str, rows: Mapping[str, CountRow], periods: Sequence[str], has_estimates: bool) -> BarChart:
    """Make a bar for each of the periods. One that has far less audio than the others gets no rate."""
    minutes = {period: _analysed_minutes(row) for period, row in rows.items()}
    enough = _THIN_SHARE * np.quantile([each for each in minutes.values() if each > 0] or [0], _WELL_RECORDED)
    bars = []
    for period in periods:
        analysed = minutes.get(period, 0)
        if analysed <= 0:
            bars.append(Bar(period, 0, "not analysed"))
            continue
        text = f"{rows[period].events} detected in {analysed:.1f} minutes"
        if analysed < enough:
            bars.append(Bar(period, analysed, f"{text}, which is too little audio for a rate"))
            continue
        rate, low, high = _rate(rows[period] if has_estimates else rows[period]._replace(estimated=None), analysed / 60)
        bars.append(Bar(period, analysed, f"{text}; {rate:.3g} an hour ({low:.3g} to {high:.3g})", rate, low, high))
    return BarChart(title, bars)


def days_between(days: Sequence[str]) -> list[str]:
    first, last = date.fromisoformat(min(days)), date.fromisoformat(max(days))
    if (last - first).days > _MAX_DAYS:  # a recorder's clock was not set
        return sorted(days)
    return [(first + timedelta(day)).isoformat() for day in range((last - first).days + 1)]


def add_activity(
    result: Result,
    table: Sequence[CountRow],
    by_day: Sequence[CountRow],
    by_clock: Sequence[CountRow],
    columns: Sequence[str],
) -> None:
    """Add two charts for each site and class, the busiest first, and the ``table`` with these ``columns``."""
    days: dict[tuple[str, str], dict[str, CountRow]] = defaultdict(dict)
    hours: dict[tuple[str, str], dict[str, CountRow]] = defaultdict(dict)
    for row in by_day:
        days[row.site, row.class_name][row.period[: len("2024-05-01")]] = row
    for row in by_clock:
        hours[row.site, row.class_name][row.period] = row
    busiest = sorted(days, key=lambda key: -sum(row.events or 0 for row in days[key].values()))
    charts: dict[tuple[str, str], list[BarChart]] = {}
    n_bars = 0
    for key in busiest:
        dates = days_between(list(days[key]))
        n_bars += len(dates) + 24
        if charts and n_bars > _MAX_BARS:
            result.caveats.append(f"The {len(charts)} busiest of {len(days)} pairs of a site and a class are drawn.")
            break
        clock = [f"{hour:02}:00" for hour in range(24)]
        has_estimates = all(row.estimated is not None for row in days[key].values() if row.events is not None)
        what = "Estimated true events" if has_estimates else "Detections"
        charts[key] = [
            _chart(f"{what} by day", days[key], dates, has_estimates),
            _chart(f"{what} by the hour of the day", hours[key], clock, has_estimates),
        ]
    result.charts = {": ".join(filter(None, key)) or "Events": charts[key] for key in sorted(charts)}
    result.notes.append(
        "The blue bars are events in an hour of analysed audio. Their 95% intervals take the events as "
        "independent, which calls in bouts are not. The grey bars below show how much audio was analysed, and a shaded "
        "period has none, or too little for a rate."
    )
    result.tables.append(cut("Counts", [dict(zip(columns, row, strict=False)) for row in table], _MAX_ROWS))
