"""Who said what: give a transcript's segments and words the speakers of a timeline."""

import statistics
from collections.abc import Sequence

import numpy as np

from acoustic_plda.spans import Span
from acoustic_plda.store.transcripts.segments import Json, Transcript, cut_before, has_times

_MAX_DISTANCE_SECONDS = 2.0  # from a text to the nearest turn; transcribers' times are rough


class _Turns:
    def __init__(self, turns: Sequence[Span]) -> None:
        self._starts, self._ends = np.array([turn[:2] for turn in turns], float).reshape(-1, 2).T
        self._names, self._speakers = np.unique([turn.name for turn in turns], return_inverse=True)

    def speaker_of(self, item: Json, usual: str | None = None) -> str | None:
        """Name who speaks for longest during a segment or a word. The ``usual`` speaker keeps what overlaps."""
        shared = np.minimum(self._ends, item["end"]) - np.maximum(self._starts, item["start"])
        if shared.max(initial=-np.inf) < -_MAX_DISTANCE_SECONDS:
            return usual
        if shared.max() <= 0:
            return str(self._names[self._speakers[shared.argmax()]])
        seconds = np.bincount(self._speakers, np.maximum(shared, 0))
        return str(self._names[np.argmax(seconds * np.where(self._names == usual, 2, 1))])


def _split(segment: Json, turns: _Turns) -> list[Json]:
    """Cut a segment wherever the speaker of its words changes, and give each part its speaker."""
    speaker = turns.speaker_of(segment)
    if not segment.get("words"):
        return [segment | {"speaker": speaker}]
    words = []
    for word in segment["words"]:
        speaker = turns.speaker_of(word, speaker) if has_times(word) else speaker
        words.append(word | {"speaker": speaker})
    changes = {index for index in range(1, len(words)) if words[index]["speaker"] != words[index - 1]["speaker"]}
    parts = cut_before(segment | {"words": words}, changes)
    return [part | {"speaker": statistics.mode(word["speaker"] for word in part["words"])} for part in parts]


def with_speakers(transcript: Transcript, timeline: Sequence[Span]) -> Transcript:
    """Give every segment and word a speaker. Segments that had numbers are numbered afresh if any was cut."""
    turns = _Turns(timeline)
    segments = [part for segment in transcript.segments for part in _split(segment, turns)]
    if len(segments) > len(transcript.segments):
        segments = [
            segment | {"id": number} if isinstance(segment.get("id"), int) else segment
            for number, segment in enumerate(segments)
        ]
    return transcript._replace(segments=segments)
