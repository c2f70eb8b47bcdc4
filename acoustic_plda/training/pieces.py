"""Cut annotated or long recordings into the short pieces that a model is trained on."""

import itertools
import logging
import math
import statistics
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array, subsample
from acoustic_plda.audio.chunks import Chunker
from acoustic_plda.audio.decode import open_audio
from acoustic_plda.audio.segments import OVERSHOOT
from acoustic_plda.audio.waveform import ChannelMix
from acoustic_plda.config.schema import Config
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.data.audio import rows_by_signal
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.files import first_samples, seconds_of, signature
from acoustic_plda.errors import ApldaError, AudioError, UsageError, counted, some, warn_or_refuse
from acoustic_plda.levels import Waveforms
from acoustic_plda.models.engine import Engine
from acoustic_plda.spans import Span, gaps, union, windows_in, within
from acoustic_plda.system.model import Task

log = logging.getLogger(__name__)

_LEVEL_SECONDS = 0.05  # a recording has a level for each stretch of this length
_ROWS_PROBED = 5
# A class's usual recording is worth cutting if it is long, or fairly long and one of few.
_LONG_SECONDS = 60
_LONG_IF_FEW_SECONDS = 8
_FEW = 3
_LONG_NORMAL_SECONDS = 20
# The lengths of pieces were chosen on held-out LibriSpeech, and on ESC-10's sounds over real scenes.
_PIECE_SECONDS = 3.0  # of a long file
_SPEECH_PIECE_SECONDS = 2.0  # of annotated turns
_NORMAL_PIECE_SECONDS = 5.0
_EVENT_PIECE_RANGE = (0.4, 0.8)
_QUIET_DROP_DB = 20
_SILENT_DB = -150
_BACKGROUND_FACTOR = 4  # the background gets at most so many times the pieces of the largest class
_MIN_BACKGROUND_PIECES = 300


class Pieces(NamedTuple):
    """The ``data``, in pieces of about so many ``seconds``, or with None as it was."""

    data: Dataset
    seconds: float | None = None


def _levels_db(path: str, channel: int, raw_rate: int | None, max_seconds: float = math.inf) -> tuple[Array, float]:
    """Measure a recording's levels, and its length in seconds, up to about ``max_seconds``. Raises AudioError."""
    with open_audio(path, raw_rate=raw_rate) as recording:
        (mono,) = ChannelMix("mix", channel).apply(Waveforms([recording]))
        chunker = Chunker(mono.rate, core_seconds=20, margin_seconds=0)
        blocks = itertools.takewhile(lambda _: chunker.seconds < max_seconds, mono.blocks)
        chunks = itertools.chain.from_iterable(map(chunker.feed, blocks))
        powers = [np.empty(0)]
        for chunk in itertools.chain(chunks, chunker.finish()):
            n_levels = max(round((chunk.core.end - chunk.start) / _LEVEL_SECONDS), 1)
            powers.append(np.array([stretch.var() for stretch in np.array_split(chunk.samples[0], n_levels)]))
        return 10 * np.log10(np.concatenate(powers) + 1e-20), chunker.seconds


def _are_long(rows: Manifest, raw_rate: int | None, *, only_if_single: bool) -> bool:
    """Tell from a few recordings whether they are too long to learn from whole."""
    counts = list(Counter(rows.label.tolist()).values())
    if only_if_single and max(counts) > 1:
        return False
    enough = _LONG_IF_FEW_SECONDS if np.median(counts) <= _FEW else _LONG_SECONDS
    lengths = []
    for row in range(len(rows))[subsample(len(rows), _ROWS_PROBED)]:
        start = np.nan_to_num(rows.start[row])
        end = rows.end[row]
        with suppress(AudioError):  # it is reported when it is extracted
            end = _levels_db(rows.path[row], rows.channel[row], raw_rate, start + enough)[1] if np.isnan(end) else end
            lengths.append(end - start)
    return bool(lengths) and bool(np.median(lengths) >= enough)


def _peak(levels: Array, span: Span) -> float:
    """Give the highest of the ``levels`` within a span."""
    first = min(int(span.start / _LEVEL_SECONDS + 1e-6), len(levels) - 1)
    return float(levels[first : max(int(span.end / _LEVEL_SECONDS + 1e-6), first + 1)].max())


def _pieces_of_long(spans: Sequence[Span], levels: Array, length: float) -> list[tuple[int, Span]]:
    """Cut spans into pieces of about this ``length``, leaving out quiet ones. Each comes with its span's index."""
    pieces = []
    for index, span in enumerate(spans):
        edges = np.linspace(span.start, span.end, max(round((span.end - span.start) / length), 1) + 1).tolist()
        of_span = [Span(start, end, span.name) for start, end in itertools.pairwise(edges)]
        peaks = np.array([_peak(levels, piece) for piece in of_span])
        is_kept = peaks > max(np.quantile(peaks, 0.95) - _QUIET_DROP_DB, _SILENT_DB)
        pieces += [(index, piece) for piece in itertools.compress(of_span, is_kept)] or [(index, span)]
    return pieces


def _pieces_of_event(event: Span, free: Sequence[Span], length: float) -> list[Span]:
    """Lay overlapping pieces along an event and a little beyond it, where the time is ``free`` of other classes."""
    duration = event.end - event.start
    reach = max(length - duration, length / 2)  # a window that holds only its start or its end must find it too
    widened = within([event._replace(start=event.start - reach, end=event.end + reach)], free)
    room = next((part for part in widened if part.start <= event.start and part.end >= event.end), event)
    return list(windows_in(room, length, length / (2 if duration > length else 4)))


def _pieces_of_events(
    events: Sequence[Span], levels: Array, seconds: float, length: float, background: str
) -> list[Span]:
    """Cut a recording of so many ``seconds`` into pieces that overlap, as the windows of detect will."""
    pieces = []
    for name in sorted({event.name for event in events} - {""}):
        free = gaps((event for event in events if event.name != name), 0, seconds)
        of_class = [event for event in events if event.name == name]
        of_class = [event._replace(end=max(event.end, event.start + _LEVEL_SECONDS)) for event in of_class]
        # Where two classes overlap, the sound is of neither alone. It is used only if the class has nothing else.
        for event in within(of_class, free) or within(of_class, [Span(0, seconds)]):
            pieces += _pieces_of_event(event, free, length)
    if background:
        for gap in gaps(union(events), 0, seconds):
            if gap.end - gap.start > length / 2:
                pieces += windows_in(gap._replace(name=background), length, length / 2)
    by_start = {round(piece.start, 3): piece for piece in pieces if piece.end - piece.start >= _LEVEL_SECONDS - 1e-9}
    return [piece for piece in by_start.values() if _peak(levels, piece) > _SILENT_DB]


def _cut_signal(rows: Manifest, config: Config, length: float, background: str | None) -> Manifest:
    """Cut the rows of one file and channel into pieces. ``background`` is None unless the rows are events."""
    try:
        levels, seconds = _levels_db(rows.path[0], rows.channel[0], config.mfcc.raw_rate)
    except AudioError:
        return rows[rows.label != ""][:1]  # its fault is reported when it is extracted
    starts = np.nan_to_num(rows.start)
    ends = np.where(np.isnan(rows.end), seconds, rows.end)
    is_outside = (starts >= seconds) | (ends > seconds + OVERSHOOT)
    spans = list(map(Span, starts.tolist(), np.minimum(ends, seconds).tolist(), rows.label))
    if is_outside.any() and (background is None or not seconds):
        return rows
    if is_outside.any():
        raise ApldaError(
            f"{rows.path[0]} lasts {seconds:.2f} s, and has an annotation that ends at {ends.max():g} s; "
            "check that the annotations are in seconds, and are those of this recording"
        )
    if background is None:
        pieces = _pieces_of_long(spans, levels, length)
    else:
        pieces = [(0, piece) for piece in _pieces_of_events(spans, levels, seconds, length, background)]
    rows = rows[np.array([index for index, _ in pieces], int)]
    times = np.reshape([piece[:2] for _, piece in pieces], (-1, 2)).round(3)
    rows = replace(
        rows, start=times[:, 0], end=times[:, 1], label=np.array([piece.name for _, piece in pieces], object)
    )
    return rows if background is None else replace(rows, session=np.where(rows.session == "", rows.id, rows.session))


def _with_less_background(rows: Manifest, background: str) -> Manifest:
    """Keep an even sample of the background's pieces, since hours of it would swamp the events in training."""
    between = np.flatnonzero(rows.label == background)
    largest = max(Counter(rows.label[rows.label != background].tolist()).values(), default=0)
    if not len(between):
        raise UsageError(f"no sound lies between the annotations, so there is no {background}; leave out --background")
    kept = rows.label != background
    kept[between[subsample(len(between), max(_BACKGROUND_FACTOR * largest, _MIN_BACKGROUND_PIECES))]] = True
    return rows[kept]


def _length_for_events(rows: Manifest) -> float:
    """Choose pieces about as long as the shorter events. The HMM gathers the evidence along a longer one."""
    lengths = (rows.end - rows.start)[(rows.label != "") & (rows.end >= rows.start)]
    return round(float(np.clip(np.quantile(lengths, 0.25) if len(lengths) else 0, *_EVENT_PIECE_RANGE)), 1)


def warn_of_unnamed(rows: Manifest, *, strict: bool) -> None:
    """Warn of annotations without a label, or under --strict refuse them."""
    if len(unnamed := rows.id[(rows.label == "") & (rows.end > rows.start)]):
        left_out = counted(len(unnamed), "annotations have no label, and are left out")
        message = f"{left_out}: in {some(dict.fromkeys(unnamed), 3)}"
        warn_or_refuse(message, remedy="label or remove them", strict=strict)


def cut_into_pieces(
    data: Dataset, config: Config, background: str, engine: Engine, *, task: Task, strict: bool
) -> Pieces:
    """Cut annotations, and other audio if the config says so or if it is too long to learn from whole."""
    rows = data.rows
    asked = config.pieces.seconds
    if background and not (data.is_audio and (data.is_annotated or not np.isnan(rows.end).all())):
        raise UsageError(f"--background is what lies between annotations, and {data.source} has none; give some")
    if data.is_partly_heard:
        raise UsageError(
            f"{data.source} has only the stretches that were heard; leave out -c and --set, for the preset events"
        )
    are_events = data.is_annotated or bool(background)
    if not data.is_audio or config.mfcc.centred_frames or not (are_events or (rows.label != "").all()):
        return Pieces(data)
    must_cut = are_events or isinstance(asked, float)
    if not must_cut and not _are_long(rows, config.mfcc.raw_rate, only_if_single=asked is None):
        return Pieces(data)
    if are_events:
        warn_of_unnamed(rows, strict=strict)
    length = asked if isinstance(asked, float) else _PIECE_SECONDS

    if are_events and not isinstance(asked, float):
        length = _SPEECH_PIECE_SECONDS if task is Task.SPEAKERS else _length_for_events(rows)

    def cut(of_signal: Manifest) -> Manifest:
        return _cut_signal(of_signal, config, length, background if are_events else None)

    signals = [rows[np.array(members)] for members in rows_by_signal(rows).values()]
    pieces = Manifest.join(list(engine.map(cut, signals, "cutting")))
    pieces = _with_less_background(pieces, background) if background else pieces
    log.info("%d recordings are cut into %d pieces of about %g s", len(signals), len(pieces), length)
    return Pieces(replace(data, rows=pieces, fingerprint="", is_annotated=False), length)


def _usual_seconds(rows: Manifest, raw_rate: int | None) -> float:
    """Measure a few recordings, but no further than is needed to know that they are long."""
    lengths = []
    for row in range(len(rows))[subsample(len(rows), _ROWS_PROBED)]:
        with suppress(AudioError):  # it is reported when it is extracted
            samples, rate = first_samples(rows, row, raw_rate, _LONG_NORMAL_SECONDS + 1)
            lengths.append(len(samples) / rate)
    return statistics.median_high(lengths or [_NORMAL_PIECE_SECONDS])


def cut_evenly(data: Dataset, config: Config, engine: Engine, *, max_pieces: int) -> Pieces:
    """Cut long recordings of normal sound end to end. Quiet is normal too, so no piece is left out for it.

    Where most are clips, those stay whole, and a piece gets their usual length. detect takes it for its window.
    """
    if not data.is_audio:
        return Pieces(data)
    rows = data.rows
    asked = config.pieces.seconds
    raw_rate = config.mfcc.raw_rate
    usual = _usual_seconds(rows, raw_rate)
    keeps_clips = usual <= _LONG_NORMAL_SECONDS and not isinstance(asked, float)
    length = asked if isinstance(asked, float) else _NORMAL_PIECE_SECONDS
    if keeps_clips:
        length = max(round(usual, 1), 0.1)
    usual_bytes = statistics.median(signature(path).size for path in rows.path)

    def cut(row: Manifest) -> Manifest:
        if keeps_clips and signature(row.path[0]).size <= 2 * usual_bytes:  # which spares decoding a clip twice
            return row
        try:
            end = float(np.fmin(row.end[0], seconds_of(row.path[0], raw_rate)))
        except AudioError:
            return row
        start = float(np.nan_to_num(row.start[0]))
        if keeps_clips and end - start <= _LONG_NORMAL_SECONDS:
            return row
        times = np.array([piece[:2] for piece in windows_in(Span(start, max(end, start)), length, length)]).round(3)
        return replace(row[np.zeros(len(times), int)], start=times[:, 0], end=times[:, 1])

    pieces = Manifest.join(list(engine.map(cut, [rows[row : row + 1] for row in range(len(rows))], "cutting")))
    pieces = pieces[subsample(len(pieces), max_pieces)]
    return Pieces(replace(data, rows=pieces, fingerprint="", is_annotated=False), length)
