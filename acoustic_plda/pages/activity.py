"""The report of aplda count: activity by the hour of the day."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from acoustic_plda.experiments.figures import COLOURS, Picture, render
from acoustic_plda.experiments.result import Result, cut
from acoustic_plda.tasks.count import COLUMNS, CountRow

_MAX_SITES = 12
_MAX_CLASSES = 8
_MAX_ROWS = 500


def _draw_site(site: str, zone: str, rows: Sequence[CountRow]) -> Picture:
    """``rows`` are by hour. An hour of the day that was never analysed is shaded, since it is no zero."""
    totals = Counter[str]()
    for row in rows:
        totals[row.class_name] += row.events or 0
    names = [name for name, _ in totals.most_common(_MAX_CLASSES)]

    def draw(canvas: Any) -> None:
        axes = canvas.subplots(len(names), sharex=True, squeeze=False)[:, 0]
        for axis, name in zip(axes, names, strict=True):
            events, minutes = np.zeros((2, 24))
            for row in rows:
                if row.class_name == name and row.events is not None and row.minutes_recorded is not None:
                    hour = int(row.period[11:13])
                    events[hour] += row.events
                    minutes[hour] += row.minutes_recorded - (row.minutes_not_analysed or 0)
            axis.bar(np.arange(24) + 0.5, 60 * events / np.where(minutes > 0, minutes, np.inf), color=COLOURS[0])
            for hour in np.flatnonzero(minutes <= 0).tolist():
                axis.axvspan(hour, hour + 1, color="0.92", linewidth=0)
            axis.set(title=name[:40], ylabel="Events an hour")
        axes[-1].set(xlim=(0, 24), xticks=range(0, 25, 3), xlabel=f"Hour of the day in {zone}; grey was not analysed")

    return render(site, (8, 1 + 1.6 * len(names)), draw)


def activity_report(table: Sequence[CountRow], by_hour: Sequence[CountRow], zones: Mapping[str, str]) -> Result:
    """Draw each site's activity. ``zones`` names the time zone of each site."""
    sites = sorted({row.site for row in by_hour})
    report = Result(title="Activity by hour", notes=[f"Times are in {' and '.join(sorted(set(zones.values())))}."])
    for site in sites[:_MAX_SITES]:
        report.pictures.append(partial(_draw_site, site, zones[site], [row for row in by_hour if row.site == site]))
    report.tables = [cut("Counts", [dict(zip(COLUMNS, row, strict=True)) for row in table], _MAX_ROWS)]
    return report
