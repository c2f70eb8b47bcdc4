"""Build the steps from audio to frames, which need no training: from the settings, and a look at the audio."""

import logging
import math
import statistics
from contextlib import suppress
from dataclasses import replace

import numpy as np

from acoustic_plda.audio.decode import open_audio
from acoustic_plda.config.schema import Config, MfccSettings
from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.steps import AnyStep, Chain
from acoustic_plda.errors import ApldaError, AudioError, UsageError
from acoustic_plda.features.augment import Augmentation
from acoustic_plda.features.frames import Concatenation, Conditioning
from acoustic_plda.features.front_end import FrontEnd
from acoustic_plda.features.mfcc import mel_bank
from acoustic_plda.features.pooled import BandCepstra
from acoustic_plda.features.spectral_augment import SpectralAugmentation
from acoustic_plda.features.speech import DEFAULT_DROP_DB, TELEPHONE_HZ, Speech, SpeechCepstra
from acoustic_plda.levels import Level
from acoustic_plda.system.catalogue.embeddings import Source
from acoustic_plda.training.band import matters_above
from acoustic_plda.training.settings import embeds_from, has_companions

log = logging.getLogger(__name__)

_FRAMES_PER_EVENT = 24  # of a brief one
_FRAME_IN_SHIFTS = 4
_MIN_SHIFT_SAMPLES = 16
_FILES_FOR_RATE = 100
_FILES_FOR_CHANNELS = 25
_MIN_ENCODER_RATE = 8000  # below this some mel bands would be empty, so the encoder's own step resamples
_MIN_DROPPED_RATIO = 1.2  # of the files' Nyquist frequency to the mel bank's top; less is just a filter's margin


def _is_binaural(rows: Manifest, raw_rate: int | None) -> bool:
    """Tell whether every readable file has two channels, and most of the first few do not merely repeat one."""
    channels_differ: list[bool] = []
    for path in dict.fromkeys(rows.path):
        # A file that cannot be read is reported when it is extracted.
        with suppress(AudioError), open_audio(path, raw_rate=raw_rate) as waveform:
            if waveform.n_channels != 2:
                return False
            if len(channels_differ) < _FILES_FOR_CHANNELS:
                block = next(iter(waveform.blocks), np.zeros((2, 1)))
                difference = min(np.std(block[0] - block[1]), np.std(block[0] + block[1]))  # in either polarity
                channels_differ.append(bool(difference > 1e-3 * np.std(block)))
    return 2 * sum(channels_differ) > len(channels_differ)


def _usual_rate(rows: Manifest, raw_rate: int | None) -> int | None:
    """Give the median sample rate of some evenly spaced files, or None if none can be read."""
    paths = list(dict.fromkeys(rows.path))
    rates = []
    for path in paths[:: 1 + len(paths) // _FILES_FOR_RATE]:
        with suppress(AudioError), open_audio(path, raw_rate=raw_rate) as waveform:
            rates.append(waveform.rate)
    return statistics.median_low(rates) if rates else None


def _needs_higher_band(settings: MfccSettings, rows: Manifest, edge_hz: float, file_rate: int) -> bool:
    top_hz = file_rate / 2
    return top_hz >= _MIN_DROPPED_RATIO * edge_hz and matters_above(rows, edge_hz, top_hz, settings.raw_rate)


def _warn_of_dropped_band(edge_hz: float, file_rate: int, dropped_by: str) -> None:
    log.warning(
        f"the training audio reaches {file_rate / 2:g} Hz, and its classes lie or differ above {edge_hz:g} Hz, "
        f"in a band that {dropped_by}"
    )


def _with_needed_band(settings: MfccSettings, rows: Manifest, file_rate: int) -> MfccSettings:
    """Raise the sample rate to the files' if the classes need the higher band, or warn if that is not allowed."""
    edge_hz = settings.high_hz or settings.sample_rate / 2
    if not _needs_higher_band(settings, rows, edge_hz, file_rate):
        return settings
    if not settings.adapt_band:
        _warn_of_dropped_band(edge_hz, file_rate, "these settings drop; keep it with --set mfcc.adapt_band=true")
        return settings
    log.info(f"sample rate: {file_rate} Hz, since the sounds lie or differ in the band above {edge_hz:g} Hz")
    return settings.model_copy(update={"sample_rate": file_rate, "high_hz": None})


def _lowest_rate_with_all_bands(settings: MfccSettings, file_rate: int, max_rate: int) -> int:
    """Give the files' rate, or a multiple if a frame at that rate has too few frequencies to fill every mel band."""
    rates = range(file_rate, max_rate, file_rate)
    return next((rate for rate in rates if settings.bank(rate).sum(axis=1).all()), max_rate)


def build_front_end(
    settings: MfccSettings, rows: Manifest, *, encoder_rate: int = 0, is_shared: bool = True
) -> FrontEnd:
    """Build the step from audio to MFCCs, at the rate and with the channels that suit the files.

    An encoder takes its samples from this step, at the ``encoder_rate`` unless other embeddings share the step.
    """
    usual_rate = _usual_rate(rows, settings.raw_rate) or settings.sample_rate
    if is_shared:
        settings = _with_needed_band(settings, rows, usual_rate)
    elif (rows.label != "").any() and _needs_higher_band(settings, rows, encoder_rate / 2, usual_rate):
        _warn_of_dropped_band(encoder_rate / 2, usual_rate, "the encoder drops; keep it with -c scene")
    rate = max(settings.sample_rate, encoder_rate)
    channels = settings.channels
    if not is_shared and encoder_rate >= _MIN_ENCODER_RATE:
        rate = encoder_rate
    if is_shared and settings.adapt_rate and usual_rate < rate:
        rate = _lowest_rate_with_all_bands(settings, usual_rate, rate)
        log.info("sample rate: %d Hz, %s most of the files", rate, "as in" if rate == usual_rate else "to suit")
    if channels == "binaural":
        channels = "binaural" if _is_binaural(rows, settings.raw_rate) else "mix"
        log.info("channels: %s", "binaural" if channels == "binaural" else "mixed, since the audio is not all binaural")
    return FrontEnd(
        sample_rate=rate,
        window=settings.samples(settings.window_ms, rate),
        shift=settings.samples(settings.shift_ms, rate),
        coefficients=settings.coefficients,
        preemphasis=settings.preemphasis,
        channels=channels,
        raw_rate=settings.raw_rate,
        bank=settings.bank(rate),
        centred_frames=settings.centred_frames,
        remove_offset=settings.remove_offset,
        measured=settings.measure_quality,
        keeps_samples=bool(encoder_rate),
    )


def front_end_for_events(config: Config, rows: Manifest, brief_seconds: float, encoder_rate: int) -> FrontEnd:
    """Build the config's front end, with shorter frames if events of ``brief_seconds`` need them."""
    settings = config.mfcc.model_copy(update={"channels": "mix"} if config.mfcc.channels == "binaural" else {})
    usual = build_front_end(settings, rows, encoder_rate=encoder_rate)
    shift = max(round(brief_seconds * usual.sample_rate / _FRAMES_PER_EVENT), _MIN_SHIFT_SAMPLES)
    if shift >= usual.shift:
        return usual
    window = min(2 ** round(math.log2(_FRAME_IN_SHIFTS * shift)), usual.window)
    top_hz = min(settings.high_hz or math.inf, usual.sample_rate / 2)
    bands = min(settings.mel_bands, window // 4)
    bank = mel_bank(sample_rate=usual.sample_rate, window=window, bands=bands, low_hz=settings.low_hz, high_hz=top_hz)
    bank = bank[bank.sum(axis=1) > 0]
    return replace(usual, window=window, shift=shift, bank=bank, coefficients=len(bank))


def _bands_in_use(mfcc: FrontEnd, low_hz: float, high_hz: float) -> slice:
    used = mfcc.bands.between(low_hz, high_hz)
    if used.start == used.stop:
        raise UsageError(f"no mel band lies from {low_hz} to {high_hz} Hz; lower mfcc.low_hz, or --set companions=none")
    return used


def telephone_band_of(mfcc: FrontEnd) -> BandCepstra:
    """Build the step that keeps what a telephone line carries of a sound."""
    used = _bands_in_use(mfcc, *TELEPHONE_HZ)
    return BandCepstra(mfcc.coefficients, mfcc.n_bands, used.start, used.stop)


def _speech_steps(config: Config, mfcc: FrontEnd) -> list[AnyStep]:
    """Build the steps that keep the frames of speech, and make cepstra of the band in use."""
    settings = config.speech
    bands = mfcc.bands
    low_hz, high_hz = TELEPHONE_HZ if settings.telephone_band else (0, mfcc.sample_rate / 2)
    used = _bands_in_use(mfcc, low_hz, high_hz)
    speech = Speech(
        bands=bands,
        drop_db=config.frames.silence_db or DEFAULT_DROP_DB,
        noise_subtraction=settings.noise_subtraction,
        compression=settings.compression,
        deltas=config.frames.deltas,
    )
    cepstra = SpeechCepstra(
        n_bands=len(bands),
        first_band=used.start,
        stop_band=used.stop,
        compression=settings.compression,
        equalisation=settings.equalisation,
        coefficients=min(config.frames.coefficients or mfcc.coefficients, used.stop - used.start),
        centred=config.frames.mean_norm == "all",  # c0 has no mean in any case
    )
    return [speech, cepstra]


def _frame_steps(config: Config, mfcc: FrontEnd) -> list[AnyStep]:
    """Build the steps that the config's sections ``speech`` and ``frames`` ask for."""
    settings = config.frames
    steps: list[AnyStep] = []
    if config.speech.detect:
        steps += _speech_steps(config, mfcc)
    elif settings.deltas or settings.silence_db or settings.coefficients or settings.mean_norm != "none":
        # c0 is sqrt(bands) times the mean of the bands' natural log powers.
        silence_drop = settings.silence_db and settings.silence_db * math.log(10) / 10 * math.sqrt(mfcc.n_bands)
        n_centred = {"none": 0, "c0": 1, "all": settings.coefficients or mfcc.coefficients}[settings.mean_norm]
        steps.append(
            Conditioning(
                coefficients=settings.coefficients, deltas=settings.deltas, silence_drop=silence_drop, centred=n_centred
            )
        )
    if settings.concatenate > 1:
        steps.append(Concatenation(settings.concatenate))
    return steps


def mfcc_steps(data: Dataset, config: Config) -> Chain:
    """Give the chain that takes this audio to MFCCs, or the one that has made these frames."""
    if data.level is Level.VECTORS:
        raise ApldaError(f"{data.source} holds {data.level}, and this stage needs frames; give audio or features")
    return data.steps or (build_front_end(config.mfcc, data.rows),)


def feature_steps(data: Dataset, config: Config) -> Chain:
    """Give the chain to MFCCs, and on through the config's ``frames`` section if the data has yet to pass that."""
    steps = mfcc_steps(data, config)
    if len(steps) == 1 and isinstance(steps[0], FrontEnd):
        return (*steps, *_frame_steps(config, steps[0]))
    return steps


def shared_steps(data: Dataset, config: Config) -> Chain:
    """Give as much of the chain to features as all of the config's embeddings take."""
    needs_cepstra = embeds_from(Source.CEPSTRA, config) or has_companions(config)
    return mfcc_steps(data, config) if needs_cepstra else feature_steps(data, config)


def augmentation_of(config: Config, n_inputs: int = 0) -> Augmentation | None:
    """Build the config's augmentation, if any. Of too many inputs, only a share is copied.

    ``extract`` may yet be given more inputs, so it gives no ``n_inputs``, and every one is copied.
    """
    settings = config.augment
    if not settings.copies:
        return None
    common = settings.model_dump(include={"copies", "equaliser_db", "min_snr_db", "max_snr_db"})
    if settings.max_inputs and n_inputs > settings.max_inputs:
        common["share"] = settings.max_inputs / n_inputs
    if not settings.spectra:
        return Augmentation(**common, seed=config.seed)
    telephone_copies = min(settings.telephone_copies, settings.copies - 1)
    return SpectralAugmentation(
        **common, seed=config.seed, telephone_copies=telephone_copies, min_seconds=settings.min_seconds
    )
