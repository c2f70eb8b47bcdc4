"""Draw figures. Series differ in marker and dash as well as in Okabe and Ito's colour-blind-safe colours."""

import io
import itertools
import logging
import math
import re
import textwrap
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from acoustic_plda.errors import some
from acoustic_plda.experiments.recipe import MEASURES, Figure
from acoustic_plda.metrics.detection import Detection

log = logging.getLogger(__name__)

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "os^Dv<>PX"
_DASHES = ("-", "--", "-.", ":")
_STYLE: Any = {"text.parse_math": False, "svg.hashsalt": "aplda", "font.size": 10, "axes.grid": True, "grid.alpha": 0.3}
_MAX_TICKS = 14
_MAX_WITH_INTERVALS = 4  # more bands than this hide each other


@dataclass(frozen=True)
class Picture:
    title: str
    png: bytes
    svg: bytes


def _render(title: str, panels: int, draw: Callable[[Sequence[Any]], dict[str, Any]]) -> Picture:
    """``draw`` fills the axes, and returns the legend's lines by name."""
    columns = min(panels, 3)
    rows = math.ceil(panels / columns)

    def draw_panels(canvas: Any) -> None:
        lines = draw([canvas.add_subplot(rows, columns, panel + 1) for panel in range(panels)])
        if not lines:
            return
        across = max(1, (35 + 35 * columns) // (8 + max(map(len, lines))))
        legend = canvas.legend(
            lines.values(), ["x"] * len(lines), loc="outside lower center", ncols=across, frameon=False, handlelength=3
        )
        for text, name in zip(legend.get_texts(), lines, strict=True):
            text.set_text(name)  # given directly, a name that starts with _ would be dropped

    return render(title, (3 + 3.8 * columns, 0.8 + 3.8 * rows), draw_panels)


def render(title: str, inches: tuple[float, float], draw: Callable[[Any], None]) -> Picture:
    """``draw`` fills a Matplotlib figure."""
    logging.getLogger("matplotlib").setLevel(logging.ERROR)  # it remarks on a home that it cannot write to
    import matplotlib.figure

    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(record=True, action="always") as remarks:
        canvas = matplotlib.figure.Figure(inches, layout="constrained")
        canvas.suptitle(
            "\n".join(textwrap.fill(line, round(5 + 10 * inches[0])) for line in title.split("\n")), size=11
        )
        draw(canvas)
        png, svg = io.BytesIO(), io.BytesIO()
        canvas.savefig(png, format="png", dpi=110, metadata={"Software": None})
        missing = {chr(int(code[1])) for remark in remarks if (code := re.match(r"Glyph (\d+)", str(remark.message)))}
        # An SVG that keeps text as text leaves the letters to the viewer's fonts.
        with matplotlib.rc_context({"svg.fonttype": "none" if missing else "path"}):
            canvas.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    if missing:
        log.warning(
            f"the plot's font lacks the characters {some(sorted(missing), 10)}, so they are boxes in the PNG of "
            f"{title.splitlines()[0]!r}; use its SVG, or name a font that has them as font.family in a matplotlibrc"
        )
    return Picture(title, png.getvalue(), svg.getvalue())


def _text(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else "null" if value is None else str(value)


def rows_where(results: Sequence[Mapping[str, Any]], where: Mapping[str, list[Any]]) -> list[Mapping[str, Any]]:
    """The points that were measured, and have one of the wanted values of each key."""
    rows = [row for row in results if row["status"] == "ok"]
    for name, wanted in where.items():
        rows = [row for row in rows if _text(row.get(name)).lower() in map(str.lower, map(_text, wanted))]
    return rows


def _series(figure: Figure, results: Sequence[Mapping[str, Any]], symbols: Mapping[str, str]) -> dict[str, list[Any]]:
    """The rows of each line. A column that varies and is not on the x axis tells lines apart, named or not."""
    rows = rows_where(results, figure.where)
    others = [name for name in ("system", *symbols, "criterion") if name not in (figure.x, *figure.series)]
    names = list(figure.series)

    def grouped() -> dict[str, list[Any]]:
        lines: dict[str, list[Any]] = {}
        for row in rows:
            parts = [
                f"{symbols[n]} = {_text(row[n])}" if n in symbols else row[n]
                for n in names
                if n in row and n != figure.x
            ]
            lines.setdefault(", ".join(parts), []).append(row)
        return lines

    for name in others:
        lines = grouped().values()
        if any(
            len({(row.get(figure.x), row.get(name)) for row in line}) > len({row.get(figure.x) for row in line})
            for line in lines
        ):
            names.append(name)
    return grouped()


def draw_sweep(
    figure: Figure, results: Sequence[Mapping[str, Any]], symbols: Mapping[str, str], caption: str
) -> Picture:
    """``symbols`` names each swept key. A series that does not vary along x is a level line."""
    series = _series(figure, results, symbols)
    values = list(dict.fromkeys(row[figure.x] for line in series.values() for row in line if figure.x in row))
    numeric = all(isinstance(value, int | float) and not isinstance(value, bool) for value in values)
    places = {value: value if numeric else place for place, value in enumerate(values)}

    def draw(axes: Sequence[Any]) -> dict[str, Any]:
        from matplotlib.ticker import FormatStrFormatter

        lines = {}
        for axis, measure in zip(axes, figure.y, strict=True):
            styles = zip(*map(itertools.cycle, (COLOURS, _MARKERS, _DASHES)), strict=False)
            for (name, rows), (colour, marker, dash) in zip(series.items(), styles, strict=False):
                rows = [row for row in rows if row[measure] is not None]
                if rows and figure.x not in rows[0]:
                    lines[name] = axis.axhline(rows[0][measure], color=colour, linestyle=dash)
                elif rows:
                    rows.sort(key=lambda row: places[row[figure.x]])
                    x, y = [places[row[figure.x]] for row in rows], [row[measure] for row in rows]
                    (lines[name],) = axis.plot(
                        x, y, color=colour, marker=marker, linestyle=dash if numeric else "", markersize=5
                    )
                    if measure == "accuracy" and len(series) <= _MAX_WITH_INTERVALS:
                        low, high = ([row[f"accuracy_{end}"] for row in rows] for end in ("low", "high"))
                        axis.vlines(x, low, high, color=colour, alpha=0.35)
            if figure.log_x and numeric and values and min(values) > 0:
                axis.set_xscale("log")
                axis.set_xticks([], minor=True)
                axis.xaxis.set_major_formatter(FormatStrFormatter("%g"))
            if figure.log_y and axis.lines:
                axis.set_yscale("log")
                axis.yaxis.set_major_formatter(FormatStrFormatter("%g"))
                axis.yaxis.set_minor_formatter(FormatStrFormatter(""))
            if not numeric or len(values) <= _MAX_TICKS:
                axis.set_xticks(list(places.values()), list(map(_text, values)))
            axis.set(xlabel=figure.x_label or symbols.get(figure.x, figure.x), ylabel=MEASURES[measure])
            if not axis.lines:
                axis.text(0.5, 0.5, "No point was measured", ha="center", transform=axis.transAxes)
        return lines

    return _render(f"{figure.title or figure.name}\n{caption}", len(figure.y), draw)


def draw_det(detection: Detection) -> Picture:
    """The detection error trade-off, on normal deviate axes."""
    deviate = np.vectorize(lambda rate: NormalDist().inv_cdf(min(max(rate, 1e-6), 1 - 1e-6)))
    ticks = np.array([0.1, 0.5, 1, 2, 5, 10, 20, 40, 60])

    def draw(axes: Sequence[Any]) -> dict[str, Any]:
        (axis,) = axes
        missed, accepted = (rates[:: max(1, len(rates) // 5000)] for rates in detection.curve)
        (curve,) = axis.plot(deviate(accepted), deviate(missed), color=COLOURS[0])
        (point,) = axis.plot(*deviate([detection.eer] * 2), "o", color=COLOURS[1])
        for scale in (axis.xaxis, axis.yaxis):
            scale.set_ticks(deviate(ticks / 100), [f"{tick:g}" for tick in ticks])
        limits = deviate([0.0005, 0.7])
        axis.set(xlim=limits, ylim=limits, xlabel="False accepts (%)", ylabel="Misses (%)", aspect="equal")
        return {"All thresholds": curve, f"EER {100 * detection.eer:.2f}%": point}

    return _render("Detection error trade-off", 1, draw)
