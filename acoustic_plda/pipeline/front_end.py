"""Build the front end's steps from the settings, and from a look at the training audio."""

import logging
import math
import statistics
from contextlib import suppress

import numpy as np

from acoustic_plda.config.schema import FrameSettings, MfccSettings
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.errors import AudioError
from acoustic_plda.frontend.decode import open_audio
from acoustic_plda.frontend.frames import Concatenation, Conditioning
from acoustic_plda.frontend.mfcc import Mfcc
from acoustic_plda.pipeline.chain import Step

log = logging.getLogger(__name__)


def _is_binaural(rows: Manifest, raw_rate: int | None) -> bool:
    """Whether every readable file has two channels, and most do not merely repeat one."""
    distinct: list[bool] = []
    for path in dict.fromkeys(rows.path):
        try:
            with open_audio(path, raw_rate=raw_rate) as audio:
                if audio.channels != 2:
                    return False
                if len(distinct) < 25:
                    block = next(audio.blocks, np.zeros((1, 2)))
                    distinct.append(bool(np.std(block[:, 0] - block[:, 1]) > 1e-3 * np.std(block)))
        except AudioError:
            continue  # reported when it is extracted
    return bool(distinct) and statistics.median_low(distinct)


def _usual_rate(rows: Manifest, raw_rate: int | None) -> float:
    """The median sample rate of up to 100 evenly spaced files."""
    paths, rates = list(dict.fromkeys(rows.path)), []
    for path in paths[:: 1 + len(paths) // 100]:
        with suppress(AudioError), open_audio(path, raw_rate=raw_rate) as audio:
            rates.append(audio.rate)
    return statistics.median_low(rates) if rates else math.inf


def build_mfcc(settings: MfccSettings, rows: Manifest) -> Mfcc:
    rate, channels = settings.sample_rate, settings.channels
    if settings.adapt_rate and (usual := _usual_rate(rows, settings.raw_rate)) < rate:
        rate = int(usual)
        log.info("sample rate: %d Hz, as in most of the files", rate)
    if channels == "binaural":
        channels = "binaural" if _is_binaural(rows, settings.raw_rate) else "mix"
        log.info("channels: %s", "binaural" if channels == "binaural" else "mixed, since the audio is not all binaural")
    return Mfcc(
        sample_rate=rate,
        window=settings.samples(settings.window_ms, rate),
        shift=settings.samples(settings.shift_ms, rate),
        coefficients=settings.coefficients,
        preemphasis=settings.preemphasis,
        channels=channels,
        raw_rate=settings.raw_rate,
        bank=settings.bank(rate),
        centred_frames=settings.centred_frames,
    )


def frame_steps(settings: FrameSettings, mfcc: Mfcc) -> list[Step]:
    steps: list[Step] = []
    if settings.deltas or settings.silence_db or settings.coefficients or settings.mean_norm != "none":
        # c0 is sqrt(bands) times the mean of the bands' natural log powers.
        drop = settings.silence_db and settings.silence_db * math.log(10) / 10 * math.sqrt(len(mfcc.bank))
        centred = {"none": 0, "c0": 1, "all": settings.coefficients or mfcc.coefficients}[settings.mean_norm]
        steps.append(Conditioning(settings.coefficients, settings.deltas, drop, centred))
    if settings.concatenate > 1:
        steps.append(Concatenation(settings.concatenate))
    return steps
