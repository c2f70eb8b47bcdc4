"""A page on which clips are heard and corrected. Its size is bounded, however many clips there are."""

import base64
import gzip
import io
import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.data.audio import rows_by_signal
from acoustic_plda.data.files import excerpts
from acoustic_plda.errors import ApldaError, AudioError
from acoustic_plda.models.engine import Engine
from acoustic_plda.pages.spectrograms import spectrogram_image
from acoustic_plda.store.container import digest

MAX_BYTES = 19_500_000
CLIP_SECONDS = 6.0
_HEARD_RATE = 24000
_ULTRASONIC_RATE = 150_000
_ULTRASOUND_SLOWING = 10
_CLIPS_AT_ONCE = 64
_SCRIPTS = ("dom.js", "lists.js", "corrections.js", "players.js", "clips.js", "charts.js", "main.js")


class Sheet(NamedTuple):
    """The list that the page saves, before any correction: its columns' ``titles``, and the cells of its ``lines``."""

    titles: Sequence[str]
    lines: Sequence[Sequence[Any]]
    label_title: str = "label"


def _text(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _clip(samples: Array, rate: int, slowing: int) -> list[str]:
    """The sound and its spectrogram. The sound is brought to full scale, so that a quiet clip can be heard.

    Encoding is the largest part of a review's time, and Vorbis takes a third of what MP3 does.
    """
    import soundfile
    import soxr

    samples, sound = np.nan_to_num(samples, posinf=0, neginf=0), io.BytesIO()
    samples = samples - samples.mean()
    heard = soxr.resample(samples * (0.8 / max(np.abs(samples).max(), 1e-4)), rate / slowing, _HEARD_RATE, "LQ")
    soundfile.write(sound, heard, _HEARD_RATE, format="OGG", subtype="VORBIS", compression_level=0.9)
    return [_text(sound.getvalue()), _text(spectrogram_image(samples, rate))]


def embedded_clips(rows: Manifest, chosen: Array, raw_rate: int | None, engine: Engine) -> dict[int, list[Any]]:
    """By row: the sound, the picture, their seconds, whether the clip is cut, and how many times it is slowed."""

    def of_signal(members: list[int]) -> dict[int, list[Any]]:
        with suppress(AudioError):
            found, rate = excerpts(rows[chosen[members]], raw_rate, CLIP_SECONDS + 0.01)
            slowing = _ULTRASOUND_SLOWING if rate >= _ULTRASONIC_RATE else 1
            heard = (own[: round(CLIP_SECONDS * rate / slowing)] for own in found)
            return {
                int(row): [*_clip(own, rate, slowing), round(len(own) / rate, 3), len(own) < len(whole), slowing]
                for row, own, whole in zip(chosen[members], heard, found, strict=True)
                if len(own) > 1
            }
        return {}

    signals = list(rows_by_signal(rows[chosen]).values())
    return {row: clip for found in engine.map(of_signal, signals, "clips") for row, clip in found.items()}


def listening_page(facts: dict[str, Any], rows: Manifest, wanted: Array, raw_rate: int | None, engine: Engine) -> bytes:
    """``rows`` are what is heard of each item. The page holds the first ``wanted`` ones that fit."""
    folder = Path(__file__).parent / "browser"
    script = "".join((folder / name).read_text(encoding="utf-8") for name in _SCRIPTS)
    facts |= {
        "path": rows.path.tolist(),
        "start": np.nan_to_num(rows.start).tolist(),
        "end": np.nan_to_num(rows.end).tolist(),
    }
    sheet = facts["sheet"]
    # The browser keeps corrections under this key. What tells a page apart is added only where it applies.
    particulars = [facts.get("vectors"), sheet.label_title != "label" and sheet.label_title]
    facts["key"] = digest(sheet[:2], facts["kind"], *filter(None, particulars))
    packed = _text(gzip.compress(json.dumps(facts, separators=(",", ":")).encode(), 6, mtime=0))
    page = (folder / "page.html").read_text(encoding="utf-8").replace("/*SCRIPT*/", script).replace("/*FACTS*/", packed)
    spare, kept = MAX_BYTES - len(page.encode()), dict[int, list[Any]]()
    if spare < 0:
        raise ApldaError(f"{facts['source']} has {len(rows)} rows, too many for a page of 20 MB; review a part of it")
    spectrogram_image(np.zeros(1, np.float32), _HEARD_RATE)  # so that the libraries load on one thread
    done = 0
    while spare > 0 and done < len(wanted) and rows.path.all():
        # Each round is sized by the clips so far, since a file is decoded again in each.
        size = spare * len(kept) // (MAX_BYTES - spare) + 1 if kept else _CLIPS_AT_ONCE
        clips = embedded_clips(rows, wanted[done : done + size], raw_rate, engine)
        for row in wanted[done : done + size].tolist():
            if row in clips and (spare := spare - len(json.dumps(clips[row])) - 12) > 0:
                kept[row] = clips[row]
        done += size
    return page.replace("/*CLIPS*/", json.dumps(kept)).encode()
