"""One self-contained HTML page: notes, figures, tables and confusion matrices."""

import base64
import platform
import re
from collections.abc import Mapping, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

from acoustic_plda import __version__
from acoustic_plda.experiments.result import Result
from acoustic_plda.metrics.classification import Confusion
from acoustic_plda.store.atomic import replacing

MAX_MATRIX_CLASSES = 70
_MAX_CONFUSIONS = 30  # that are listed in place of a matrix
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufefc]+(?: [\u0590-\u08ff\ufb1d-\ufefc]+)*")
_MEASURES = {
    "accuracy": "The percentage of inputs that got the right answer. Its interval draws any sessions whole.",
    "balanced_accuracy": "The mean of the classes' recalls, in which a rare class counts as much as a common one.",
    "recall": "The share of a class's true cases that were found.",
    "precision": "The share of what was given as a class that is right.",
    "f1": "The harmonic mean of precision and recall. 1 is best.",
    "eer": "The equal error rate: the percentage of errors where misses and false accepts are equally common.",
    "min_dcf": "The cost of errors at the best threshold. 0 is best, and rejecting everything costs 1.",
    "actual_dcf": "The same cost at the threshold that the scores themselves imply.",
    "cllr": "The cost of taking the scores as log-likelihood ratios. 0 is best, and saying nothing costs 1.",
    "min_cllr": "The part of the Cllr that no calibration could remove.",
    "jer": "The Jaccard error rate: the mean over the true speakers, with no collar and with the overlap.",
    "calibration_error": "The mean gap, in points, between the probability given and how often it was right.",
    "der": "The diarisation error rate: the percentage of speech that was missed, added or given to the wrong speaker.",
    "identification_error": "The same, if a turn is right only under the reference's own name.",
    "event_f1": "The F1 of whole events.",
    "segment_f1": "The F1 of which classes sound in each second.",
    "best_threshold": "The least probability at which the F1 would have been best.",
    "auc": "The chance that an unusual input scores higher than a normal one.",
    "partial_auc": "The same up to 10% false alarms, scaled so that chance is 0.5.",
    "ari": "The adjusted Rand index: 1 if the groups are the classes, and 0 for chance.",
}
_MARK = b'<meta name="generator" content="aplda">'
_LIBRARIES = ("numpy", "scipy", "scikit-learn", "soundfile", "soxr", "matplotlib")


def save_report(result: Result, path: Path, warnings: Sequence[str] = ()) -> None:
    """Write a result's page. The ``warnings`` are those that the terminal has shown while it was made."""
    import jinja2

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {
        "cell": _cell,
        "short": lambda value: f"{value:,.0f}" if value >= 100 else f"{value:.3g}",
        "base64": lambda data: base64.b64encode(data).decode(),
        "columns": _columns,
        "isolated": lambda text: _RIGHT_TO_LEFT.sub("\u2068\\g<0>\u2069", text),
    }
    template = environment.from_string(Path(__file__).with_name("report.html").read_text(encoding="utf-8"))
    versions = {"aplda": __version__, "Python": platform.python_version()}
    versions |= {name: metadata.version(name) for name in _LIBRARIES}
    listings = [listing for listing in (*result.tables, *result.worst_errors) if listing.rows]
    shown = {name for listing in listings for name in _columns(listing.rows)}
    page = template.render(
        result=result,
        caveats=list(dict.fromkeys([*result.caveats, *(f"{warning}." for warning in warnings)])),
        pictures=[draw() for draw in result.pictures],
        listings=listings,
        matrices={title: _matrix(confusion) for title, confusion in result.confusions.items()},
        measures={name: meaning for name, meaning in _MEASURES.items() if name in shown},
        facts=result.settings | versions,
    )
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))


def is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return _MARK in file.read(1024)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3g}" if abs(value) < 1 else f"{value:.2f}"
    return "" if value is None else str(value)


def _columns(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    """Those that hold anything."""
    names = dict.fromkeys(name for row in rows for name in row)
    return [name for name in names if any(row.get(name) not in (None, "") for row in rows)]


def _matrix(confusion: Confusion) -> dict[str, Any]:
    totals = {name: facts["count"] for name, facts in confusion.by_class().items()}
    predicted = {prediction for _, prediction in confusion.pairs}
    columns = [*sorted((totals.keys() | predicted) - {None}, key=str), *(predicted & {None})]
    if len(columns) > MAX_MATRIX_CLASSES:
        errors = confusion.most_confused(None)
        return {"errors": errors[:_MAX_CONFUSIONS], "n_errors": len(errors)}
    return {"columns": columns, "totals": totals, "pairs": confusion.pairs}
