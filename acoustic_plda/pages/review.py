"""The pages of aplda review: of doubtful labels, and of hits to confirm."""

import math
import os
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from acoustic_plda.arrays import Array, subsample
from acoustic_plda.corpora.channels import channel_name
from acoustic_plda.corpora.lists import IS_EVENT, list_table
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.corpora.verdicts import VERDICT
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.features.quality import Condition
from acoustic_plda.models.cosine import unit_length
from acoustic_plda.models.engine import Engine
from acoustic_plda.pages.listening import Sheet, listening_page
from acoustic_plda.tasks.review import Examined, classes_with_one_session

_MAX_POINTS = 2000
_MAX_RINGED = 400
_MAP_SIZE = 50
_CONTEXT_SECONDS = 1.5  # on either side of a hit, at most


def _map(examined: Examined, first: Array) -> list[list[float]]:
    """[row, x, y] by t-SNE, for the ``first`` rows and an even sample of the others. It uses the main embedding."""
    from sklearn.decomposition import PCA
    from sklearn.manifold import TSNE

    places = np.flatnonzero(examined.rows.ok)
    chosen = np.union1d(
        np.flatnonzero(np.isin(places, first)), np.arange(len(places))[subsample(len(places), _MAX_POINTS)]
    )
    weights = examined.validation.weights[Condition.WIDE_BAND].by_branch
    heaviest = max(examined.validation.tunings, key=lambda tuning: weights[tuning.branch])
    vectors = examined.usable.vectors(chosen)[:, heaviest.columns].astype(float)
    deviations = vectors.std(axis=0)
    vectors = unit_length((vectors - vectors.mean(axis=0)) / (deviations + 0.1 * np.median(deviations) + 1e-30))
    if min(vectors.shape) < 2 or len(np.unique(vectors, axis=0)) < 5:
        return []
    reduced = PCA(min(_MAP_SIZE, *vectors.shape), random_state=0).fit_transform(vectors)
    points = TSNE(perplexity=min(30, len(chosen) / 4), max_iter=400, random_state=0).fit_transform(reduced)
    points = (points - points.min(axis=0)) / (np.ptp(points, axis=0) + 1e-9)
    return [
        [row, *point]
        for row, point in zip(places[chosen].tolist(), points.astype(float).round(3).tolist(), strict=True)
    ]


def sheet_of_list(path: Path, rows: Manifest, label_column: str = "") -> Sheet | None:
    """The user's own list, of which ``rows`` were read. Its paths are made absolute, so its rows need their ids."""
    table = list_table(path)
    label_name = table.column_titled(label_column) if label_column else "label"
    if len(table.lines) != len(rows) or label_name not in table.columns:
        return None
    columns = {**table.columns, "path": [os.path.abspath(own) for own in rows.path]}
    columns.setdefault("id", rows.id.tolist())
    titles = ["label" if name == "label" else table.titles.get(name, name) for name in columns]
    return Sheet(titles, list(zip(*columns.values(), strict=True)), titles[list(columns).index(label_name)])


def sheet_of(data: Dataset) -> Sheet:
    """For audio it is a whole list; for vectors, a file of labels."""
    rows = data.rows
    names = ("id", "path", "label", "session", "fold", "split")
    columns: dict[str, Sequence[object]] = {name: getattr(rows, name).tolist() for name in names}
    if data.is_audio:
        columns |= {
            name: ["" if time != time else time for time in getattr(rows, name).tolist()] for name in ("start", "end")
        }
        columns["channel"] = [channel_name(own) for own in rows.channel.tolist()]
        columns[IS_EVENT] = [int(label != "") if data.is_annotated else "" for label in rows.label]
    filled = {name: cells for name, cells in columns.items() if any(cell != "" for cell in cells)}
    return Sheet(list(filled), list(zip(*filled.values(), strict=True)))


def review_page(
    examined: Examined, sheet: Sheet, lines: Sequence[int], data: Dataset, usage: str, engine: Engine
) -> bytes:
    """``lines`` are the rows' places in the ``sheet``. ``usage`` says how to train on what is saved."""
    rows, suspects, order = examined.rows, examined.suspects, examined.order
    is_doubtful = np.array([bool(one.reason) for one in suspects])
    is_mistaken = (examined.predicted != rows.label) & (examined.predicted != "")
    wanted = order[np.lexsort((~is_mistaken[order], ~is_doubtful[order]))]
    facts: dict[str, Any] = {
        "kind": "labels",
        "source": data.source,
        "vectors": "" if data.is_audio else data.fingerprint,  # the sheet of vectors has no paths to tell it by
        "usage": usage,
        "sheet": sheet,
        "line": list(lines),
        "id": rows.id.tolist(),
        "label": rows.label.tolist(),
        "session": rows.session.tolist(),
        "order": order.tolist(),
        "suggested": [one.suggested for one in suspects],
        "probability": [None if np.isnan(one.probability) else round(one.probability, 2) for one in suspects],
        "reason": [one.reason for one in suspects],
        "kinds": examined.kinds,
        "predicted": examined.predicted.tolist(),
        "predictedBy": examined.predicted_by,
        "oneSession": classes_with_one_session(rows),
        "map": _map(examined, wanted[: min(_MAX_RINGED, is_doubtful.sum())]),
    }
    return listening_page(facts, rows, wanted, examined.config.mfcc.raw_rate, engine)


def _page_of_hits(facts: dict[str, Any], hits: Manifest, examples: Manifest, engine: Engine) -> bytes:
    """Each of the ``hits`` is heard alone or with what lies around it. They are the first lines of the sheet."""
    around = np.clip(4 * (hits.end - hits.start), 0, _CONTEXT_SECONDS)
    heard = Manifest.join([replace(hits, start=np.maximum(hits.start - around, 0), end=hits.end + around), examples])
    example_rows = list(range(len(hits), len(heard)))
    facts |= {
        "kind": "hits",
        "line": list(range(len(hits))),
        "order": list(range(len(hits))),
        "id": heard.id.tolist(),
        "label": hits.label.tolist(),
        "hit": np.column_stack([hits.start, hits.end]).tolist(),
        "examples": example_rows,
    }
    return listening_page(facts, heard, np.array(example_rows + facts["order"]), None, engine)


def hits_page(hits: Manifest, scores: Sequence[float] | None, examples: Manifest, source: str, engine: Engine) -> bytes:
    channels = [channel_name(channel) for channel in hits.channel.tolist()]
    lines = zip(hits.path, hits.start.tolist(), hits.end.tolist(), channels, hits.label, strict=True)
    facts = {
        "source": source,
        "usage": "Give the saved list to aplda search as --like, or train on it: "
        "aplda train system confirmed.csv -o model",
        "sheet": Sheet(["path", "start", "end", "channel", "label", VERDICT], [[*cells, ""] for cells in lines]),
        "score": None if scores is None else [None if math.isnan(score) else score for score in scores],
    }
    return _page_of_hits(facts, hits, examples, engine)


def sample_page(hits: Manifest, sheet: Sheet, examples: Manifest, source: str, engine: Engine) -> bytes:
    """Make the page of a random sample. It shows no scores, since they would sway the listener."""
    usage = (
        "These events were drawn at random. Judge them in order and skip none, though you may stop early. Then run: "
        f"aplda evaluate {shlex.quote(source)} --verdicts confirmed.csv"
    )
    return _page_of_hits({"source": source, "usage": usage, "sheet": sheet}, hits, examples, engine)
