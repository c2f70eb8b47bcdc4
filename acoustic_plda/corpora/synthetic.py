"""Synthetic data for the demo, the tests and the benchmarks: voices, phones, and vectors drawn from PLDA models."""

from pathlib import Path

import numpy as np
import soundfile

from acoustic_plda.arrays import Array

RATE = 16000
# The first four formants of five vowels, in Hz, for an average vocal tract.
_VOWELS = np.array(
    [
        [730, 1090, 2440, 3400],
        [530, 1840, 2480, 3500],
        [270, 2290, 3010, 3700],
        [570, 840, 2410, 3300],
        [300, 870, 2240, 3350],
    ]
)
_SYLLABLE = RATE // 5
_PHONES = (
    "aa ae ah ao aw ax ax-h axr ay b bcl ch d dcl dh dx eh el em en eng epi er ey f g gcl h# hh hv ih ix iy jh k kcl "
    "l m n ng nx ow oy p pau pcl q r s sh t tcl th uh uw ux v w y z zh"
).split()


def _resonate(hz: Array, peaks: Array) -> Array:
    return (1 / (1 + 2j * (hz - peaks[:, None]) / (60 + 0.04 * peaks[:, None]))).sum(axis=0)


def speak(voice: int, session: int, clip: int, seconds: float = 2.0, seed: int = 0) -> Array:
    """Pulses through formants. A voice has its pitch, tract and accent; a session, its microphone and noise."""
    traits, room, random = (
        np.random.default_rng([seed, *key]) for key in ([1, voice], [2, voice, session], [3, voice, session, clip])
    )
    pitch, tilt = traits.uniform(90, 240), traits.uniform(0.6, 1.1)
    formants = _VOWELS * traits.uniform(0.88, 1.15) * traits.normal(1, 0.04, _VOWELS.shape)
    hz = np.fft.rfftfreq(_SYLLABLE, 1 / RATE)
    microphone = np.exp(np.interp(hz, np.linspace(0, RATE / 2, 6), room.normal(0, 0.2, 6)))
    syllables = []
    for _ in range(int(np.ceil(seconds * RATE / _SYLLABLE))):
        glide = pitch * random.normal(1, 0.08) * np.linspace(1, random.normal(1, 0.05), _SYLLABLE)
        source = np.diff(np.floor(np.cumsum(glide) / RATE), prepend=0) + random.normal(0, 0.01, _SYLLABLE)
        peaks = formants[random.integers(len(formants))] * random.normal(1, 0.04, 4)
        tract = _resonate(hz, peaks)
        voiced = np.fft.irfft(np.fft.rfft(source - source.mean()) * tract * microphone / (1 + hz / 500) ** tilt)
        syllables.append(voiced * np.hanning(_SYLLABLE) ** 0.5 * random.uniform(0.5, 1))
    signal = np.concatenate(syllables)[: round(seconds * RATE)]
    signal = signal / signal.std() + random.normal(0, room.uniform(0.02, 0.05), len(signal))
    return (0.05 * signal).astype(np.float32)


def write_voices(folder: Path, *, voices: int, clips: int, seconds: float = 2.0, seed: int = 0) -> None:
    """``train/<voice>/<session>/`` with two sessions of ``clips`` each, and ``test/`` with a third."""
    for voice in range(voices):
        for session, part in enumerate(["train", "train", "test"]):
            place = folder / part / f"voice{voice + 1:02}" / f"session{session + 1}"
            place.mkdir(parents=True, exist_ok=True)
            for clip in range(clips):
                soundfile.write(place / f"{clip + 1:02}.wav", speak(voice, session, clip, seconds, seed), RATE)


def write_phones(folder: Path, *, speakers: int, sentences: int, seed: int = 0) -> None:
    """A tree with TIMIT's names, in which a phone is noise through three resonances that each speaker scales."""
    random = np.random.default_rng(seed)
    resonances = random.uniform([250, 900, 2200], [900, 2200, 4500], (len(_PHONES), 3))
    names = [("TRAIN", f"M{number:03}0") for number in range(speakers)]
    for part, name in [*names, ("TEST", "MDAB0"), ("TEST", "FELC0"), ("TEST", "MWBT0"), ("TEST", "FAKS0")]:
        place, scale = folder / part / "DR1" / name, random.uniform(0.9, 1.1)
        place.mkdir(parents=True, exist_ok=True)
        for sentence in ["SA1", *(f"SX{number + 1}" for number in range(sentences))]:
            phones = random.permutation(len(_PHONES))
            edges = np.cumsum([0, *2 * random.integers(400, 1000, len(phones))])
            sounds, lines = [], []
            for phone, start, end in zip(phones, edges[:-1], edges[1:], strict=True):
                hz = np.fft.rfftfreq(end - start, 1 / RATE)
                tract = _resonate(hz, resonances[phone] * scale * random.normal(1, 0.03, 3))
                sounds.append(np.fft.irfft(np.fft.rfft(random.normal(0, 0.1, end - start)) * tract))
                lines.append(f"{start} {end} {_PHONES[phone]}\n")
            soundfile.write(place / f"{sentence}.WAV", np.concatenate(sounds), RATE, format="NIST")
            (place / f"{sentence}.PHN").write_text("".join(lines))


def draw_from_pldas(
    *, classes_span_models: bool, models: int = 3, classes: int = 60, each: int = 30, size: int = 12, seed: int = 0
) -> list[tuple[Array, Array]]:
    """Training and test vectors, with labels. Each vector picks its model, or else each class does."""
    random = np.random.default_rng(seed)
    means = random.normal(0, 4, (models, size))
    F, G = random.normal(0, 0.6, (2, models, size, size // 3))
    h, labels = random.normal(size=(classes, size // 3, 1)), np.repeat(np.arange(classes), each)

    def draw() -> tuple[Array, Array]:
        chosen = random.integers(models, size=len(labels)) if classes_span_models else labels % models
        factors = F[chosen] @ h[labels] + 2 * G[chosen] @ random.normal(size=h[labels].shape)
        return means[chosen] + factors[:, :, 0] + random.normal(0, 0.5, (len(labels), size)), labels

    return [draw(), draw()]
