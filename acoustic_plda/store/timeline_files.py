"""Write named spans for other tools: Audacity's labels, Raven's selection tables and RTTM."""

import math
from collections.abc import Iterable

from acoustic_plda.spans import Span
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
)


def _on_one_line(name: str) -> str:
    return " ".join(name.split())


def rttm_word(name: str) -> str:
    """RTTM's fields are parted by white space, and so cannot hold any."""
    return "_".join(name.split())


def audacity_labels(spans: Iterable[Span]) -> bytes:
    return "".join(f"{span.start:.6f}\t{span.end:.6f}\t{_on_one_line(span.name)}\n" for span in spans).encode()


def raven_table(spans: Iterable[Span], probabilities: Iterable[float], *, channel: int, high_hz: float) -> bytes:
    """``channel`` counts from 1. Each selection covers the whole band that the model hears."""
    lines = ["\t".join(RAVEN_COLUMNS)]
    for number, (span, probability) in enumerate(zip(spans, probabilities, strict=True), 1):
        times, band = f"{span.start:.3f}\t{span.end:.3f}", f"0.0\t{high_hz:.1f}"
        chance = "" if math.isnan(probability) else f"{probability:.4f}"
        lines.append(
            f"{number}\tSpectrogram 1\t{channel}\t{times}\t{band}\t{escape(_on_one_line(span.name))}\t{chance}"
        )
    return "".join(line + "\n" for line in lines).encode()


def rttm_lines(recording: str, spans: Iterable[Span], *, channel: int) -> list[str]:
    return [
        f"SPEAKER {rttm_word(recording)} {channel} {span.start:.3f} {span.end - span.start:.3f} "
        f"<NA> <NA> {rttm_word(span.name)} <NA> <NA>\n"
        for span in spans
    ]
