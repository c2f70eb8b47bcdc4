"""Rows with several labels: typed as ``dog;siren`` or as a list, as repeated rows, or as columns of 0 and 1."""

import json
import logging
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from acoustic_plda.corpora.manifest import LABEL_SEPARATOR, Manifest, labels_in
from acoustic_plda.corpora.spellings import describe_respellings, respellings
from acoustic_plda.errors import ApldaError, warn

log = logging.getLogger(__name__)

_TYPED_SEPARATOR = re.compile("[;,|]")
_QUOTED = r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)\""""
_COLLECTION = re.compile(
    "|".join(
        [
            r"(?:[\[({]|c\()\s*(?:(?:" + _QUOTED + r")[,\s]*)+[\])}]",  # ['dog', 'siren'], ('dog',) or R's c("dog")
            r"\[[^\[\]]*,[^\[\]]*\]",  # [dog, siren]
            r"\[[\d ]*\]",  # NumPy's [1 2], and []
            r"set\(\)|\[nan\]",  # nothing
        ]
    )
)
_PRESENT = {"1", "1.0", "1,0", "true"}
_ABSENT = {"0", "0.0", "0,0", "false", ""}


def label_of(names: Iterable[str]) -> str:
    return LABEL_SEPARATOR.join(sorted({name.strip() for name in names} - {""}))


def as_typed(label: str) -> str:
    """Write a label so that ``names_in`` gives its names back."""
    names = labels_in(label)
    if len(names) > 1 and any(map(_TYPED_SEPARATOR.search, names)):
        return json.dumps(names, ensure_ascii=False)
    return ";".join(names)


def _unescaped(text: str) -> str:
    """Undo the backslashes within a quoted name."""
    return re.sub(r"\\(?:u([0-9a-f]{4})|(.))", lambda found: found[2] or chr(int(found[1], 16)), text)


def _names_in_collection(cell: str) -> list[str] | None:
    """Give the names in a cell such as ['dog', 'siren'], or None if it is no collection."""
    if not _COLLECTION.fullmatch(cell):
        return None
    quoted = [_unescaped(single or double) for single, double in re.findall(_QUOTED, cell)]
    if quoted or cell in ("set()", "[nan]"):
        return quoted
    return cell[1:-1].split("," if "," in cell else " ")


def names_in(cell: str, whole_names: Collection[str] = ()) -> list[str]:
    """Give the names in a label as it is typed. The ``whole_names`` may have a separator within them."""
    names: list[str] = []
    for part in cell.split(LABEL_SEPARATOR):
        listed = [part] if part in whole_names else _names_in_collection(part)
        names += _TYPED_SEPARATOR.split(part) if listed is None else listed
    return labels_in(label_of(names))


def _one_name_in(cell: str) -> list[str]:
    """Give the name in a label where each input has one. A collection of several stays as it is typed."""
    listed = _names_in_collection(cell)
    return labels_in(cell if listed is None or len(listed) > 1 else label_of(listed))


def with_labels_as_meant(rows: Manifest, source: str, *, are_sets: bool, known: Collection[str] = ()) -> Manifest:
    """Read labels as they were typed, and give each class one spelling, which is a model's if it is ``known``."""
    n_rows_by_cell = Counter(rows.label.tolist())
    names = {cell: names_in(cell, known) if are_sets else _one_name_in(cell) for cell in n_rows_by_cell}
    if any(map(_COLLECTION.fullmatch, n_rows_by_cell)):  # beside [dog, siren], [dog] is a list too, and no tag
        bracketed = [cell for cell in names if cell[:1] + cell[-1:] == "[]" and not _COLLECTION.fullmatch(cell)]
        names |= {cell: [cell[1:-1]] for cell in bracketed}
    counts = Counter[str]()
    for cell, n_rows in n_rows_by_cell.items():
        counts.update(dict.fromkeys(names[cell], n_rows))
    new_names = respellings(counts, set(known))
    warn(describe_respellings(new_names, source))
    labels = {cell: label_of(new_names.get(name, name) for name in names[cell]) for cell in names}
    if all(cell == label for cell, label in labels.items()):
        return rows
    return replace(rows, label=np.array([labels[cell] for cell in rows.label.tolist()], object))


def with_repeats_joined(rows: Manifest) -> Manifest:
    """Rows of one segment become one, with all their labels."""
    members: dict[tuple[tuple[str, float], str], list[int]] = {}
    for row, key in enumerate(zip(rows.keys(), rows.path, strict=True)):
        members.setdefault(key, []).append(row)
    labels = np.array([label_of(rows.label[own]) for own in members.values()], object)
    return replace(rows[np.array([own[0] for own in members.values()])], label=labels)


def indicator_columns(columns: Mapping[str, Sequence[str]]) -> dict[str, list[bool]]:
    """Those that hold only 0 and 1."""
    marks = {name: [cell.lower() for cell in cells] for name, cells in columns.items()}
    return {
        name: [mark in _PRESENT for mark in own]
        for name, own in marks.items()
        if any(own) and set(own) <= _PRESENT | _ABSENT
    }


def warn_of_label_sets(rows: Manifest, source: str) -> None:
    """For training on one label a row. A comma may be part of a name, unless the parts are labels too."""
    labels = set(rows.label.tolist())
    if collections := sorted(filter(_COLLECTION.fullmatch, labels)):
        raise ApldaError(f"{source}: the label {collections[0]} names several classes; give --multi-label")
    sets = sorted(
        one for one in labels if len(names := names_in(one)) > 1 and (";" in one or labels.intersection(names))
    )
    if sets:
        log.warning(f"{source}: {sets[0]!r} is learned as one class; if it names several, give --multi-label")
