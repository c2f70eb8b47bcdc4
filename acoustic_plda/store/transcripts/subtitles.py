"""Subtitles in SRT and WebVTT. Their libraries are imported only when they are needed."""

import copy
import re
from collections.abc import Iterable, Sequence
from datetime import timedelta

from acoustic_plda.spans import Span
from acoustic_plda.store.transcripts.markup import SRT, VTT, WORD_JOINER, converted, escaped
from acoustic_plda.store.transcripts.segments import Json, Transcript

_TIME = r"(?:(\d+):)?(\d+):(\d+)(?:[.,:](\d+))?"
_TIMING_LINE = re.compile(rf"^[ \t]*{_TIME}[ \t]*-->[ \t]*{_TIME}", re.MULTILINE)
_MEANT_AS_TIMING = re.compile(r"^[ \t]*\d+[:.,][\d:.,]*[ \t]*-->", re.MULTILINE)
# What some reader of SRT would take for the start of the next cue, if a line began with it.
_LIKE_A_TIMING = r"(?=\d[\d:.,]*[ \t]*-[ -] *>|\d+[^\w\s]\d+[^\w\s]\d)"
_VOICE_TAG = re.compile(r"<v[ .][^>]*>|</v>")
_SHOWN_SECONDS = 0.5  # for a cue of no length, which no player would show


def _clock(seconds: float, decimal_mark: str = ".") -> str:
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds // 1000:02}{decimal_mark}{milliseconds % 1000:03}"


def _with_full_times(text: str, decimal_mark: str) -> str:
    """Write out times such as 0:05,48, since the libraries would take those two digits for milliseconds."""

    def full_time(hours: str, minutes: str, seconds: str, fraction: str) -> str:
        return _clock(3600 * int(hours) + 60 * int(minutes) + float(f"{seconds}.{fraction}"), decimal_mark)

    def full_line(line: re.Match[str]) -> str:
        fields = line.groups(default="0")
        return f"{full_time(*fields[:4])} --> {full_time(*fields[4:])}"

    return _TIMING_LINE.sub(full_line, text)


def _check_all_read(text: str, segments: Sequence[Json]) -> None:
    """Both libraries pass over a cue that they cannot read."""
    n_cues = len(_MEANT_AS_TIMING.findall(text))
    if n_cues > len(segments):
        raise ValueError(f"it has {n_cues} cues, and {len(segments)} can be read, so check their times")


def read_srt(text: str) -> Transcript:
    """Read SRT. Any exception means that the text is none."""
    import srt

    cues = list(srt.parse(_with_full_times(text, ",")))
    segments = [
        {"start": cue.start.total_seconds(), "end": cue.end.total_seconds(), "text": cue.content} for cue in cues
    ]
    _check_all_read(text, segments)
    return Transcript(segments, SRT, cues)


def read_vtt(text: str) -> Transcript:
    """Read WebVTT. Any exception means that the text is none."""
    import webvtt

    document = webvtt.from_string(_with_full_times(text, "."))
    segments = [
        {"start": cue.start_time.in_milliseconds() / 1000, "end": cue.end_time.in_milliseconds() / 1000}
        | {"text": cue.raw_text}
        for cue in document.captions
    ]
    _check_all_read(text, segments)
    for block in re.split(r"\n\n+", text.strip())[1:]:
        if block.strip() and "-->" not in block and not block.startswith(("NOTE", "STYLE", "REGION")):
            raise ValueError(f"{block[:40]!r} is in no cue, so take out the empty line before it")
    return Transcript(segments, VTT, document)


def _lines_of(text: str) -> list[str]:
    """Split a text into its lines, without the empty ones, which would end its cue."""
    return [line.strip() for line in text.splitlines() if line.strip()]


def _srt_content(text: str) -> str:
    """Lay a text out so that none of its lines starts as a cue does."""
    content = re.sub(rf"\n{_LIKE_A_TIMING}", " ", "\n".join(_lines_of(text)))
    return re.sub(rf"\A{_LIKE_A_TIMING}", WORD_JOINER, content)


def srt_subtitles(cues: Iterable[Span]) -> bytes:
    """Write cues whose names are their texts, with SRT's markup."""
    import srt

    subtitles = [
        srt.Subtitle(number, timedelta(seconds=cue.start), timedelta(seconds=cue.end), _srt_content(cue.name))
        for number, cue in enumerate(cues, 1)
    ]
    return str(srt.compose(subtitles, reindex=False)).encode()


def vtt_subtitles(cues: Iterable[Span]) -> bytes:
    """Write cues whose names are their texts, with WebVTT's markup."""
    import webvtt

    captions = [webvtt.Caption(_clock(cue.start), _clock(cue.end), _lines_of(cue.name)) for cue in cues]
    return str(webvtt.WebVTT(captions=captions).content).encode()


def as_cue_text(name: str, suffix: str) -> str:
    """Write the name of a class or a speaker as text on one line, in the format with this suffix."""
    return escaped(" ".join(name.split()), suffix)


def _cue_text(segment: Json, source: str, target: str) -> str:
    """Give a segment's text in the ``target`` format, with its speaker before it."""
    text, speaker = converted(segment["text"], source, target).strip(), segment.get("speaker")
    if not (text and speaker):
        return text
    name = as_cue_text(speaker, target)
    return f"<v {name}>{_VOICE_TAG.sub('', text)}" if target == VTT else f"{name}: {text}"


def _cues(transcript: Transcript, target: str) -> list[Span]:
    """Make a cue of each segment, which lasts long enough to be shown if it has any text."""
    cues = []
    next_starts = [segment["start"] for segment in transcript.segments[1:]]
    for index, segment in enumerate(transcript.segments):
        start, end, text = segment["start"], segment["end"], _cue_text(segment, transcript.suffix, target)
        if text and round(end, 3) <= round(start, 3):
            room = next_starts[index] - start if index < len(next_starts) else _SHOWN_SECONDS
            end = start + (room if 0.001 < room < _SHOWN_SECONDS else _SHOWN_SECONDS)
        cues.append(Span(start, max(start, end), text))
    return cues


def write_srt(transcript: Transcript) -> bytes:
    """Write the segments that have any text."""
    return srt_subtitles(cue for cue in _cues(transcript, SRT) if cue.name)


def write_vtt(transcript: Transcript) -> bytes:
    """Write the segments. A transcript that was WebVTT keeps its header, styles, notes, ids and settings."""
    cues = _cues(transcript, VTT)
    if transcript.suffix != VTT:
        return vtt_subtitles(cue for cue in cues if cue.name)
    document = copy.deepcopy(transcript.original)
    for caption, cue in zip(document.captions, cues, strict=True):
        caption.end = _clock(cue.end)
        caption.lines = _lines_of(cue.name)
    return str(document.content).encode()
