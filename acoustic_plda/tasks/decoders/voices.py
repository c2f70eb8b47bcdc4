"""Known voices: short windows show where the speaker changes, and each turn is then scored whole, as a clip is."""

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.data.audio import ChunkFrames
from acoustic_plda.models.hmm import smooth
from acoustic_plda.spans import Span, windows_in
from acoustic_plda.system.model import Model
from acoustic_plda.tasks.decoders.decoder import WindowDecoder
from acoustic_plda.tasks.recordings import embed_spans
from acoustic_plda.tasks.timeline import Event
from acoustic_plda.tasks.turns import WINDOW_SECONDS, in_sequence, speech_segments, turns_of

# These two were chosen on conversations that were spliced from LibriSpeech's training chapters.
_PRIOR_TURNS = 1.0  # which are shared among all the classes, beside the turns that were heard
_PRIOR_ROUNDS = 2


def _prior_of_speakers(evidence: Array, stay: Array) -> Array:
    """Learn how likely each class is to take the next turn. Of many enrolled people, few are in one conversation."""
    n_classes = evidence.shape[1]
    prior = np.full(n_classes, 1 / n_classes)
    for _ in range(_PRIOR_ROUNDS):
        n_turns = smooth(evidence, prior, stay).drawn + _PRIOR_TURNS / n_classes
        prior = n_turns / n_turns.sum()
    return prior


class VoiceHmmDecoder(WindowDecoder):
    """For a model that picks one of several speakers."""

    @staticmethod
    def usual_window(model: Model) -> float:
        return WINDOW_SECONDS

    def events_in(self, frames: ChunkFrames) -> list[Event]:
        # Score windows along the speech.
        speech = speech_segments(self.model, frames.chunk)
        spans = [window for segment in speech for window in windows_in(segment, self.window, self.hop)]
        spans, embedded = embed_spans(self.model, frames, spans)
        if not spans:
            return []
        windows = in_sequence(spans, limits=frames.chunk.whole)
        unshared = np.array(
            [window.unshared_seconds / window.length for window in windows]
        )  # overlapping windows repeat
        evidence = self.log_posteriors(self.scorer.decide(embedded)) * np.sqrt(unshared)[:, None]

        # Smooth them into turns.
        stay = np.array([window.stay for window in windows])
        prior = _prior_of_speakers(evidence, stay)
        labels = smooth(evidence, prior, stay).posteriors.argmax(axis=1)
        turns = [Span(turn.start, turn.end) for turn in turns_of(windows, labels)]

        # Score each turn whole.
        turns, embedded = embed_spans(self.model, frames, turns)
        if not turns:
            return []
        decisions = self.scorer.decide(embedded)
        speakers = (self.log_posteriors(decisions) + np.log(prior)).argmax(axis=1).tolist()
        return [self.event(turn, speakers[row], decisions, slice(row, row + 1)) for row, turn in enumerate(turns)]
