"""Read transcripts in SRT, WebVTT or a transcriber's JSON, and write them in any of the three."""

import json
from pathlib import Path

from acoustic_plda.errors import ApldaError, UsageError, first_sentence
from acoustic_plda.store.text import read_text
from acoustic_plda.store.transcripts.json_shapes import read_json
from acoustic_plda.store.transcripts.markup import JSON, SRT, VTT, converted
from acoustic_plda.store.transcripts.segments import Transcript
from acoustic_plda.store.transcripts.subtitles import read_srt, read_vtt, write_srt, write_vtt

TRANSCRIPT_SUFFIXES = (JSON, VTT, SRT)  # the most detailed first


def read_transcript(path: Path, *, seconds: float = 0.0) -> Transcript:
    """Read the transcript of a recording that lasts so many ``seconds``, which is where an open last segment ends."""
    suffix, text = path.suffix.lower(), read_text(path)
    if suffix not in TRANSCRIPT_SUFFIXES:
        raise UsageError(f"{path} is no transcript; give a .srt, a .vtt or Whisper's .json")
    try:
        if suffix == JSON:
            return read_json(text, seconds)
        return read_srt(text) if suffix == SRT else read_vtt(text)
    except Exception as error:  # the libraries' errors share no narrower base
        cause = f"it has no {error}" if isinstance(error, KeyError) else first_sentence(error)
        raise ApldaError(
            f"{path} is not a whole transcript ({cause}); give SRT, WebVTT, or the JSON of Whisper, whisper.cpp, "
            "Hugging Face or OpenAI's API"
        ) from None


def _write_json(transcript: Transcript) -> bytes:
    """Write the segments in Whisper's shape, beside whatever else the document held."""
    segments = [
        segment | {"text": converted(segment["text"], transcript.suffix, JSON)} for segment in transcript.segments
    ]
    document = transcript.original if transcript.suffix == JSON else {}
    words = [word for segment in segments for word in segment.get("words") or ()]
    if isinstance(document.get("words"), list) and len(document["words"]) == len(words):
        document = document | {"words": words}
    return json.dumps(document | {"segments": segments}, ensure_ascii=False).encode() + b"\n"


def transcript_bytes(transcript: Transcript, suffix: str) -> bytes:
    """Write a transcript, with each segment's speaker, in the format of this suffix."""
    if suffix == VTT:
        return write_vtt(transcript)
    return write_srt(transcript) if suffix == SRT else _write_json(transcript)
