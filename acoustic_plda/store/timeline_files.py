"""Write named spans for other tools: Audacity's labels, Raven's selection tables, RTTM and TextGrids."""

import math
import os
from collections.abc import Iterable, Sequence

from acoustic_plda.spans import Span, union
from acoustic_plda.store.tables import escape

RAVEN_SUFFIX = ".Table.1.selections.txt"  # under which Raven finds a sound's table
RAVEN_COLUMNS = (
    "Selection",
    "View",
    "Channel",
    "Begin Time (s)",
    "End Time (s)",
    "Low Freq (Hz)",
    "High Freq (Hz)",
    "Annotation",
    "Probability",
    "Begin File",
    "Begin Path",
    "File Offset (s)",
)


def _on_one_line(name: str) -> str:
    return " ".join(name.split())


def rttm_word(name: str) -> str:
    """RTTM's fields are parted by white space, and so cannot hold any."""
    return "_".join(name.split())


def audacity_labels(spans: Iterable[Span]) -> bytes:
    return "".join(f"{span.start:.6f}\t{span.end:.6f}\t{_on_one_line(span.name)}\n" for span in spans).encode()


def raven_table(
    spans: Iterable[Span], probabilities: Iterable[float], bands: Iterable[Sequence[float]], *, path: str, channel: int
) -> bytes:
    """``channel`` counts from 1. A band is its lowest and its highest frequency."""
    lines = ["\t".join(RAVEN_COLUMNS)]
    for number, (span, probability, hz) in enumerate(zip(spans, probabilities, bands, strict=True), 1):
        times, band = f"{span.start:.5f}\t{span.end:.5f}", f"{hz[0]:.1f}\t{hz[1]:.1f}"
        chance = "" if math.isnan(probability) else f"{probability:.4f}"
        lines.append(
            f"{number}\tSpectrogram 1\t{channel}\t{times}\t{band}\t{escape(_on_one_line(span.name))}\t{chance}"
            f"\t{escape(_on_one_line(os.path.basename(path)))}\t{_on_one_line(path)}\t{span.start:.5f}"
        )
    return "".join(line + "\n" for line in lines).encode()


def rttm_lines(recording: str, spans: Iterable[Span], *, channel: int) -> list[str]:
    return [
        f"SPEAKER {rttm_word(recording)} {channel} {span.start:.3f} {span.end - span.start:.3f} "
        f"<NA> <NA> {rttm_word(span.name)} <NA> <NA>\n"
        for span in spans
    ]


def textgrid(spans: Sequence[Span], seconds: float) -> bytes:
    """Write Praat's short form, with a tier for each name, since one tier's intervals cannot overlap."""
    from praatio.utilities.textgrid_io import getTextgridAsStr

    limits = {"xmin": 0, "xmax": max([seconds, *(span.end for span in spans)])}
    tiers = []
    for name in sorted({span.name for span in spans}) or ["label"]:
        intervals = [(start, end, name) for start, end, _ in union(span for span in spans if span.name == name)]
        tiers.append({"class": "IntervalTier", "name": name, "entries": intervals, **limits})
    return getTextgridAsStr({"tiers": tiers, **limits}, "short_textgrid", includeBlankSpaces=True).encode()
