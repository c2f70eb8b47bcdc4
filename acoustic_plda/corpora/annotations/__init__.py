"""Read what other tools have marked in a recording. Each kind of file has a module."""

import unicodedata
from pathlib import Path

from acoustic_plda.corpora.annotations import elan, lines, phones, tables, tiers
from acoustic_plda.corpora.annotations.annotation import Annotations

OWN_SUFFIXES = (".rttm", ".textgrid", ".eaf", ".lab", ".phn")
SUFFIXES = (*OWN_SUFFIXES, ".txt", ".csv", ".tsv", ".ann")


def read_annotations(path: Path, label_column: str = "") -> Annotations:
    """``label_column`` names the column or the tier that holds the classes, for a file that has several."""
    suffix = path.suffix.lower()
    if suffix == ".textgrid":
        found = tiers.annotations_in(path, tiers.read_textgrid(path), label_column)
    elif suffix == ".eaf":
        found = tiers.annotations_in(path, elan.read_eaf(path), label_column)
    elif suffix == ".phn":
        found = phones.read_phones(path)
    elif suffix == ".rttm" or lines.is_rttm(path):
        found = lines.read_rttm(path)
    elif tables.header_of(path):
        found = tables.read_annotation_table(path, label_column)
    else:
        found = lines.read_labels(path)
    distinct = dict.fromkeys(found.items)  # Raven lists a selection once for each of its views
    return found._replace(items=[one._replace(label=unicodedata.normalize("NFC", one.label)) for one in distinct])


def is_annotation_file(path: Path) -> bool:
    """Whether it has that shape, and so is neither a list nor a table of vectors."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES or not path.is_file():
        return False
    if suffix in OWN_SUFFIXES or lines.is_rttm(path):
        return True
    return tables.holds_annotations(path) if tables.header_of(path) else lines.holds_labels(path)
