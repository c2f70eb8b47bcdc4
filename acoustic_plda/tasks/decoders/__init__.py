"""Decoders turn a model's scores along a chunk of a recording into events. A model says which one it takes."""

from acoustic_plda.models.classifier import Decoding
from acoustic_plda.tasks.decoders.decoder import Decoder
from acoustic_plda.tasks.decoders.hysteresis import HysteresisDecoder
from acoustic_plda.tasks.decoders.sounds import SoundHmmDecoder
from acoustic_plda.tasks.decoders.sources import SourceDecoder
from acoustic_plda.tasks.decoders.thresholds import AnomalyDecoder, ThresholdDecoder
from acoustic_plda.tasks.decoders.voices import VoiceHmmDecoder

DECODERS: dict[Decoding, type[Decoder]] = {
    Decoding.SOUND_HMM: SoundHmmDecoder,
    Decoding.VOICE_HMM: VoiceHmmDecoder,
    Decoding.THRESHOLDS: ThresholdDecoder,
    Decoding.ANOMALIES: AnomalyDecoder,
    Decoding.SOURCES: SourceDecoder,
    Decoding.HYSTERESIS: HysteresisDecoder,
}
