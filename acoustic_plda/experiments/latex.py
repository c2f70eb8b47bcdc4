"""A recipe's results as a table for a paper."""

from collections.abc import Mapping, Sequence
from typing import Any

from acoustic_plda.experiments.figures import value_text
from acoustic_plda.experiments.recipe import MEASURES, RESAMPLED, SUBSTITUTE

# After the end of a row, LaTeX would take a bracket or a star for an option.
_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: "{" + character + "}" for character in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "\n": " ", "\r": " "}
)


def _escaped(text: str) -> str:
    return text.translate(_ESCAPES)


def _cell(row: Mapping[str, Any], measure: str) -> str:
    if row[measure] is None:
        return "--"
    places = RESAMPLED[measure].places
    value, low, high = (f"{row[measure + ending]:.{places}f}" for ending in ("", "_low", "_high"))
    mark = r"$^\dagger$" if row["solver"] == SUBSTITUTE else ""
    return f"{value}{mark} ({low}--{high})"


def latex_table(results: Sequence[Mapping[str, Any]], symbols: Mapping[str, str], caption: str) -> str:
    """Lay out the measured points, each measure with its interval. It needs the package booktabs."""
    rows = [row for row in results if row["status"] == "ok"]
    titles = {"system": "System", **symbols}
    if len({(row["system"], row["criterion"]) for row in rows}) > len({row["system"] for row in rows}):
        titles["criterion"] = "Criterion"
    measures = [measure for measure in RESAMPLED if any(row[measure] is not None for row in rows)]
    if any(row["solver"] == SUBSTITUTE for row in rows):
        caption += " A dagger marks the fast i-vector solver."

    def line(cells: Sequence[str]) -> str:
        return " & ".join(cells) + r" \\"

    body = []
    for row in rows:
        names = [_escaped(value_text(row[key])) if key in row else "" for key in titles]
        body.append(line(names + [_cell(row, measure) for measure in measures]))
    lines = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_escaped(caption)}}}",
        rf"\begin{{tabular}}{{{'l' * len(titles)}{'r' * len(measures)}}}",
        r"\toprule",
        line([*map(_escaped, titles.values()), *(_escaped(MEASURES[measure]) for measure in measures)]),
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
