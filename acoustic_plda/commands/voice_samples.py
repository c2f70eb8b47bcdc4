"""diarize --samples: a folder with some clean seconds of each speaker who has no name yet. One folder is one voice."""

import io
import itertools
import logging
import math
import os
import shutil
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from acoustic_plda.audio.decode import open_audio
from acoustic_plda.audio.segments import Segment, map_segments
from acoustic_plda.commands.job import Job
from acoustic_plda.commands.outputs import write_own_file
from acoustic_plda.corpora.folders import walk_audio
from acoustic_plda.data.steps import audio_format_of
from acoustic_plda.levels import Waveform
from acoustic_plda.spans import Span, gaps, windows_in, within
from acoustic_plda.system.model import Model
from acoustic_plda.tasks.timeline import Timeline

log = logging.getLogger(__name__)

_CLIPS = 3
_MIN_SECONDS = 1.0
_MAX_SECONDS = 5.0
_EDGE_SECONDS = 0.2  # of a turn, where the next speaker may be heard
_VOICE_MARK = ".aplda-voice"  # a file in each folder, with the id of the voice that the folder holds


def _clean_clips(spans: list[Span], speaker: str) -> list[Span]:
    """Choose a speaker's clips from the longest stretches in which nobody else speaks."""
    others = [Span(span.start - _EDGE_SECONDS, span.end + _EDGE_SECONDS) for span in spans if span.name != speaker]
    alone = within([span for span in spans if span.name == speaker], gaps(others, 0, math.inf))
    alone.sort(key=lambda span: span.start - span.end)
    clips = [clip for span in alone[:_CLIPS] for clip in windows_in(span, _MAX_SECONDS, _MAX_SECONDS)]
    return [clip for place, clip in enumerate(clips[:_CLIPS]) if not place or clip.end - clip.start >= _MIN_SECONDS]


def _as_wav(_: int, waveform: Waveform) -> bytes:
    import soundfile

    file = io.BytesIO()
    soundfile.write(file, np.hstack(list(waveform.blocks))[0].clip(-1, 1), waveform.rate, format="WAV")
    return file.getvalue()


def _claim_for_voice(folder: Path, voice_id: str) -> None:
    """Make a folder this voice's. Clips that may be of another are moved out of reach of ``enroll``, and kept."""
    mark = folder / _VOICE_MARK
    if mark.is_file() and mark.read_bytes() == voice_id.encode():
        return
    if folder.is_dir() and any(walk_audio(folder)):
        aside = Path(f"{os.path.abspath(folder.parent)}.replaced")
        aside.mkdir(exist_ok=True)
        names = itertools.chain([folder.name], (f"{folder.name}-{number}" for number in itertools.count(2)))
        target = next(aside / name for name in names if not (aside / name).exists())
        shutil.move(folder, target)
        log.warning(f"{folder} may have held another voice, so its earlier clips are now in {target}")
    folder.mkdir(parents=True, exist_ok=True)
    mark.write_bytes(voice_id.encode())


def write_samples(
    job: Job, timeline: Timeline, model: Model, folder: Path, place: str, voice_ids: Mapping[str, str] | None
) -> None:
    """Write the clips of one recording, which ``place`` names.

    Linked speakers have ``voice_ids`` by label. Without those, speaker1 is another person in each recording.
    """
    spans = timeline.spans
    row = timeline.row
    audio_format = audio_format_of(model.steps)
    unnamed = sorted({span.name for span in spans} - set(model.classes))
    clips = [clip for speaker in unnamed for clip in _clean_clips(spans, speaker)]
    if not clips:
        return
    with open_audio(row.path[0], raw_rate=audio_format.raw_rate) as recording:
        segments = [Segment(clip.start, clip.end) for clip in clips]
        contents, _ = map_segments(audio_format.conform(recording, row.channel[0]), segments, _as_wav)
    stem = place.replace("/", "_")
    files_by_speaker: dict[str, dict[str, bytes]] = {}
    for clip, content in zip(clips, contents, strict=True):
        if isinstance(content, bytes):
            files_by_speaker.setdefault(clip.name, {})[f"{stem}-{clip.start:.1f}s.wav"] = content
    for speaker, files in files_by_speaker.items():
        if voice_ids is None:
            speaker_folder = folder / f"{stem}-{speaker}"
            voice_id = f"{zlib.crc32(b''.join(files.values())):08x}"
        else:
            speaker_folder = folder / speaker
            voice_id = voice_ids[speaker]
        _claim_for_voice(speaker_folder, voice_id)
        for name, content in files.items():
            write_own_file(speaker_folder / name, content, job.force)
