"""Audacity's label files."""

from collections.abc import Iterable
from typing import NamedTuple


class Span(NamedTuple):
    """In seconds. An empty name marks a gap."""

    start: float
    end: float
    name: str


def _joined(windows: Iterable[Span]) -> list[Span]:
    """Touching windows of one name become one span. Overlapping windows of two names meet in the middle."""
    spans: list[Span] = []
    for window in sorted(windows):
        if not spans or window.start >= spans[-1].end + 1e-6:
            spans.append(window)
        elif window.end <= spans[-1].end:
            continue  # it lies within the last span
        elif window.name == spans[-1].name:
            spans[-1] = spans[-1]._replace(end=window.end)
        else:
            boundary = max((window.start + spans[-1].end) / 2, spans[-1].start)
            spans[-1] = spans[-1]._replace(end=boundary)
            spans.append(window._replace(start=boundary))
    return spans


def audacity_labels(windows: Iterable[Span]) -> bytes:
    spans = [span for span in _joined(windows) if span.name and span.start < span.end]
    return "".join(f"{span.start:.6f}\t{span.end:.6f}\t{' '.join(span.name.split())}\n" for span in spans).encode()
