"""Known corpus layouts. Each module's ``read(folder)`` gives a manifest, or None if the folder is not its corpus."""

import logging
from collections.abc import Callable
from pathlib import Path

from acoustic_plda.corpora.layouts import dcase2013, esc, kaldi, kingline, librispeech, timit, tut
from acoustic_plda.corpora.manifest import Manifest

log = logging.getLogger(__name__)

LAYOUTS: dict[str, Callable[[Path], Manifest | None]] = {
    "Kaldi data directory": kaldi.read,
    "King-ASR": kingline.read,
    "DCASE2013": dcase2013.read,
    "TUT or TAU scenes": tut.read,
    "TIMIT": timit.read,
    "ESC": esc.read,
    "LibriSpeech": librispeech.read,
}


def read_layout(folder: Path) -> Manifest | None:
    for name, read in LAYOUTS.items():
        rows = read(folder)
        if rows is not None and len(rows):
            log.info("%s: read as %s, with %d rows", folder, name, len(rows))
            rows.check_unique(str(folder))
            return rows
    return None
