"""Draw figures. Series differ in marker and dash as well as in Okabe and Ito's colour-blind-safe colours."""

import colorsys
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
from acoustic_plda.experiments.recipe import MEASURES, RESAMPLED, SUBSTITUTE, Figure
from acoustic_plda.metrics.detection import Detection

log = logging.getLogger(__name__)

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_GOLDEN_SECTION = 0.381966  # of the circle of hues, by which no step ever comes back to an earlier one
_MARKERS = "os^Dv<>PX"
_DASHES = ("-", "--", "-.", ":")
_STYLE: Any = {
    "text.parse_math": False,
    "pdf.fonttype": 42,
    "svg.hashsalt": "aplda",
    "font.size": 10,
    "axes.grid": True,
    "grid.alpha": 0.3,
}
_MAX_TICKS = 14
_MAX_DODGE_POINTS = 5  # by which a series is moved sideways from the one before, so that their bars stay apart
_DODGED_SHARE = 0.6  # of the gap between two values of x, which all the series together may take
_AXIS_POINTS = 400


@dataclass(frozen=True)
class Picture:
    title: str
    png: bytes
    svg: bytes
    pdf: bytes
    width_inches: float


def colours(count: int) -> list[str]:
    """Give so many colours, all different. The first seven suit the colour-blind."""
    hues = _GOLDEN_SECTION * np.arange(count) % 1
    further = [colorsys.hls_to_rgb(hue, 0.3 + 0.15 * (place % 3), 0.6) for place, hue in enumerate(hues)]
    return [*COLOURS, *("#" + bytes(round(255 * part) for part in rgb).hex() for rgb in further)][:count]


def shortened(names: Sequence[str], width: int = 40) -> list[str]:
    """Put an ellipsis in the middle of the long names, and keep more of them if any two would read alike."""
    half = width // 2
    short = [name if len(name) <= width else f"{name[:half]}…{name[-half:]}" for name in names]
    return short if len(set(short)) == len(set(names)) else shortened(names, 2 * width)


def _render(title: str, panels: int, draw: Callable[[Sequence[Any]], dict[str, Any]], *, has_pdf: bool) -> Picture:
    """``draw`` fills the axes, and returns the legend's lines by name."""
    columns = min(panels, 3)
    rows = math.ceil(panels / columns)

    def draw_panels(canvas: Any) -> None:
        lines = draw([canvas.add_subplot(rows, columns, panel + 1) for panel in range(panels)])
        if not lines:
            return
        across = max(1, (35 + 35 * columns) // (8 + max(map(len, shortened(list(lines), 70)))))
        legend = canvas.legend(
            lines.values(), ["x"] * len(lines), loc="outside lower center", ncols=across, frameon=False, handlelength=3
        )
        for text, name in zip(legend.get_texts(), shortened(list(lines), 70), strict=True):
            text.set_text(name)  # given directly, a name that starts with _ would be dropped

    return render(title, (3 + 3.8 * columns, 0.8 + 3.8 * rows), draw_panels, has_pdf=has_pdf)


def render(title: str, inches: tuple[float, float], draw: Callable[[Any], None], *, has_pdf: bool = False) -> Picture:
    """``draw`` fills a Matplotlib figure."""
    logging.getLogger("matplotlib").setLevel(logging.ERROR)  # it remarks on a home that it cannot write to
    import matplotlib.figure

    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(record=True, action="always") as remarks:
        canvas = matplotlib.figure.Figure(inches, layout="constrained")
        canvas.suptitle(
            "\n".join(textwrap.fill(line, round(5 + 10 * inches[0])) for line in title.split("\n")), size=11
        )
        draw(canvas)
        png, svg, pdf = io.BytesIO(), io.BytesIO(), io.BytesIO()
        canvas.savefig(png, format="png", dpi=110, metadata={"Software": None})
        missing = {chr(int(code[1])) for remark in remarks if (code := re.match(r"Glyph (\d+)", str(remark.message)))}
        # An SVG that keeps text as text leaves the letters to the viewer's fonts.
        with matplotlib.rc_context({"svg.fonttype": "none" if missing else "path"}):
            canvas.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
        if has_pdf:
            canvas.savefig(pdf, format="pdf", metadata={"CreationDate": None, "Creator": None, "Producer": None})
    if missing:
        log.warning(
            f"the plot's font lacks the characters {some(sorted(missing), 10)}, so they are boxes in the PNG of "
            f"{title.splitlines()[0]!r}; use its SVG, or name a font that has them as font.family in a matplotlibrc"
        )
    return Picture(title, png.getvalue(), svg.getvalue(), pdf.getvalue(), inches[0])


def value_text(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else "null" if value is None else str(value)


def rows_where(results: Sequence[Mapping[str, Any]], where: Mapping[str, list[Any]]) -> list[Mapping[str, Any]]:
    """The points that were measured, and have one of the wanted values of each key."""
    rows = [row for row in results if row["status"] == "ok"]
    for name, wanted in where.items():
        rows = [row for row in rows if value_text(row.get(name)).lower() in map(str.lower, map(value_text, wanted))]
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
                f"{symbols[n]} = {value_text(row[n])}" if n in symbols else row[n]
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


def _styles(count: int) -> list[dict[str, Any]]:
    styles = zip(colours(count), itertools.cycle(_MARKERS), itertools.cycle(_DASHES), strict=False)
    return [{"color": colour, "marker": marker, "linestyle": dash} for colour, marker, dash in styles]


def _draw_series(
    axis: Any, rows: Sequence[Mapping[str, Any]], x: Sequence[float], measure: str, style: dict[str, Any], dodge: float
) -> Any:
    """Draw one line with its intervals, ``dodge`` points to the right. A point from the fast solver is hollow."""
    from matplotlib.transforms import offset_copy

    y = [row[measure] for row in rows]
    (line,) = axis.plot(x, y, markersize=5, **style)
    drawn = [line]
    for place, row in zip(x, rows, strict=True):
        if row.get(f"{measure}_low") is not None:
            ends = [row[f"{measure}_low"], row[f"{measure}_high"]]
            drawn += axis.plot([place, place], ends, color=style["color"], alpha=0.5, linewidth=1)
        if row.get("solver") == SUBSTITUTE:
            drawn += axis.plot(place, row[measure], markersize=8, markerfacecolor="white", zorder=3, **style)
    for artist in drawn:  # only now, since the axes find their limits from what has their own transform
        artist.set_transform(offset_copy(axis.transData, axis.figure, x=dodge, units="points"))
    return line


def _label_axes(axis: Any, figure: Figure, places: Mapping[Any, float], *, is_numeric: bool) -> None:
    from matplotlib.ticker import FormatStrFormatter

    if figure.log_x and is_numeric and places and min(places) > 0:
        axis.set_xscale("log")
        axis.set_xticks([], minor=True)
        axis.xaxis.set_major_formatter(FormatStrFormatter("%g"))
    if figure.log_y and axis.lines:
        axis.set_yscale("log")
        axis.yaxis.set_major_formatter(FormatStrFormatter("%g"))
        axis.yaxis.set_minor_formatter(FormatStrFormatter(""))
    if not is_numeric or len(places) <= _MAX_TICKS:
        axis.set_xticks(list(places.values()), [textwrap.fill(value_text(value), 20) for value in places])
    if not is_numeric and places:
        axis.set_xlim(-0.5, len(places) - 0.5)
    if not axis.lines:
        axis.text(0.5, 0.5, "No point was measured", ha="center", transform=axis.transAxes)


def draw_sweep(
    figure: Figure, results: Sequence[Mapping[str, Any]], symbols: Mapping[str, str], caption: str
) -> Picture:
    """``symbols`` names each swept key. A series that does not vary along x is a level line."""
    series = _series(figure, results, symbols)
    values = list(dict.fromkeys(row[figure.x] for line in series.values() for row in line if figure.x in row))
    is_numeric = all(isinstance(value, int | float) and not isinstance(value, bool) for value in values)
    places = {value: value if is_numeric else place for place, value in enumerate(values)}
    swept = [name for name, rows in series.items() if figure.x in rows[0]]

    def dodge_of(name: str, measure: str) -> float:
        if measure not in RESAMPLED or figure.x == "system":
            return 0
        room = _DODGED_SHARE * _AXIS_POINTS / len(figure.y) ** 0.5 / len(values)
        return (swept.index(name) - (len(swept) - 1) / 2) * min(_MAX_DODGE_POINTS, room / len(swept))

    def draw(axes: Sequence[Any]) -> dict[str, Any]:
        lines = {}
        for axis, measure in zip(axes, figure.y, strict=True):
            for (name, rows), style in zip(series.items(), _styles(len(series)), strict=True):
                rows = [row for row in rows if row[measure] is not None]
                if rows and name not in swept:
                    lines[name] = axis.axhline(rows[0][measure], color=style["color"], linestyle=style["linestyle"])
                elif rows:
                    rows.sort(key=lambda row: places[row[figure.x]])
                    x = [places[row[figure.x]] for row in rows]
                    style = style if is_numeric else style | {"linestyle": ""}
                    lines[name] = _draw_series(axis, rows, x, measure, style, dodge_of(name, measure))
            _label_axes(axis, figure, places, is_numeric=is_numeric)
            axis.set(xlabel=figure.x_label or symbols.get(figure.x, figure.x), ylabel=MEASURES[measure])
        return {name: line for name, line in lines.items() if name}

    return _render(f"{figure.title or figure.name}\n{caption}", len(figure.y), draw, has_pdf=True)


def draw_det(detections: Mapping[str, Detection], title: str = "Detection error trade-off") -> Picture:
    """Draw each named system's trade-off on normal deviate axes, with a mark at its EER."""
    deviate = np.vectorize(lambda rate: NormalDist().inv_cdf(min(max(rate, 1e-6), 1 - 1e-6)))
    ticks = np.array([0.1, 0.5, 1, 2, 5, 10, 20, 40, 60])

    def draw(axes: Sequence[Any]) -> dict[str, Any]:
        (axis,) = axes
        lines = {}
        for (name, detection), style in zip(detections.items(), _styles(len(detections)), strict=True):
            missed, accepted = (rates[:: max(1, len(rates) // 5000)] for rates in detection.curve)
            (curve,) = axis.plot(deviate(accepted), deviate(missed), color=style["color"], linestyle=style["linestyle"])
            axis.plot(*deviate([detection.eer] * 2), **style)
            lines[f"{name}: EER {100 * detection.eer:.2f}%"] = curve
        for scale in (axis.xaxis, axis.yaxis):
            scale.set_ticks(deviate(ticks / 100), [f"{tick:g}" for tick in ticks])
        limits = deviate([0.0005, 0.7])
        axis.set(xlim=limits, ylim=limits, xlabel="False accepts (%)", ylabel="Misses (%)", aspect="equal")
        return lines

    return _render(title, 1, draw, has_pdf=True)
