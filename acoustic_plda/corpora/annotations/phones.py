"""TIMIT's .phn files: a line for each phone, with its first sample, the sample after its last, and its name."""

from pathlib import Path

from acoustic_plda.corpora.annotations.annotation import Annotation, Annotations
from acoustic_plda.errors import ApldaError
from acoustic_plda.store.text import read_text

_RATE = 16000  # at which the samples are counted, whatever the audio has been converted to


def read_phones(path: Path) -> Annotations:
    phones = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        cells = line.lower().split()
        if not cells:
            continue
        if len(cells) != 3 or not (cells[0].isdecimal() and cells[1].isdecimal()):
            raise ApldaError(f"{path}:{number}: {line[:40]!r} is not a start, an end and a phone; restore the file")
        start, end = int(cells[0]), int(cells[1])
        if start < end:
            phones.append(Annotation("", start / _RATE, end / _RATE, cells[2]))
    return Annotations(phones)
