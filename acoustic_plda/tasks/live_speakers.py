"""Who speaks, as the audio arrives. The recent windows are clustered anew for each chunk, and labels keep to people."""

import itertools
import math
from collections import Counter
from functools import partial

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.audio.chunks import Chunk
from acoustic_plda.tasks.naming import Roster, numbered_speakers
from acoustic_plda.tasks.scorer import Scorer
from acoustic_plda.tasks.speakers import Identify, SpeakerCount, find_speakers
from acoustic_plda.tasks.speech_windows import EmbeddedWindows, windows_of_speech
from acoustic_plda.tasks.timeline import Event
from acoustic_plda.tasks.turns import turns_of

_RECENT, _KEPT_OF_EACH, _MAX_REMEMBERED = 120, 16, 30  # windows; windows of somebody who has fallen silent; such people


class LiveSpeakers:
    def __init__(self, scorer: Scorer) -> None:
        self._scorer, self._roster = scorer, Roster(scorer, links=False)
        self._heard, self._names = EmbeddedWindows.join([]), list[str]()
        self._numbered = numbered_speakers(scorer.model.classes)

    def events_in(self, chunk: Chunk) -> list[Event]:
        new = windows_of_speech(self._scorer.model, chunk, None)
        if not new.windows:
            return []
        heard, n_old = EmbeddedWindows.join([self._heard, new]), len(self._names)
        identify = partial(self._roster.identify, heard)
        labels, scores = find_speakers(self._scorer, heard.vectors, heard.windows, SpeakerCount(), identify)
        names = self._names_of(labels, identify)
        events = [
            Event(start, end, names[label], float(scores[n_old:][own].mean()), math.nan, new.warnings[own[0]])
            for start, end, label, own in turns_of(new.windows, labels[n_old:])
        ]
        self._remember(
            heard, [names.get(label, old) for label, old in itertools.zip_longest(labels.tolist(), self._names)]
        )
        return events

    def _names_of(self, labels: Array, identify: Identify) -> dict[int, str]:
        """A cluster keeps the name that most of its windows had. One that is new gets one only if it speaks now."""
        n_old, names = len(self._names), dict[int, str]()
        for label in np.unique(labels[n_old:]).tolist():
            known = identify(np.flatnonzero(labels == label))
            if known is not None and known not in names.values():
                names[label] = known
        for (label, name), _ in Counter(zip(labels[:n_old].tolist(), self._names, strict=True)).most_common():
            if label not in names and name not in names.values():
                names[label] = name
        for label in labels[n_old:].tolist():
            names[label] = names.get(label) or next(self._numbered)
        return names

    def _remember(self, heard: EmbeddedWindows, names: list[str]) -> None:
        """The latest windows, and of the others the longest of each of the people who spoke last."""
        older: dict[str, list[int]] = {}
        for index in reversed(range(len(names) - _RECENT)):
            older.setdefault(names[index], []).append(index)
        kept = list(range(max(len(names) - _RECENT, 0), len(names)))
        for own in list(older.values())[:_MAX_REMEMBERED]:
            kept += sorted(own, key=lambda index: -heard.windows[index].seconds)[:_KEPT_OF_EACH]
        kept.sort()
        self._heard = EmbeddedWindows(
            [heard.windows[index] for index in kept], heard.vectors[np.array(kept)], [""] * len(kept)
        )
        self._names = [names[index] for index in kept]
