"""Who speaks, as the audio arrives. The remembered windows are clustered anew for each chunk."""

import itertools
from collections import Counter
from functools import partial

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.audio.chunks import Chunk
from acoustic_plda.tasks.diarisation.clustering import Identify, SpeakerCount, cluster_windows
from acoustic_plda.tasks.diarisation.embedding import EmbeddedWindows, embed_windows
from acoustic_plda.tasks.diarisation.naming import Roster, numbered_speakers
from acoustic_plda.tasks.diarisation.pipeline import event_of
from acoustic_plda.tasks.diarisation.segmentation import find_windows
from acoustic_plda.tasks.scorer import Scorer
from acoustic_plda.tasks.timeline import Event
from acoustic_plda.tasks.turns import turns_of

# These bound the time and the memory that a chunk takes, however long the stream has run.
_RECENT_WINDOWS = 120
_OLDER_WINDOWS_OF_EACH = 16
_MAX_OLDER_SPEAKERS = 30


class LiveSpeakers:
    """Remembers some windows with their speakers' names, so that a name keeps to its voice from chunk to chunk."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self._roster = Roster(scorer, links=False)
        self._remembered = EmbeddedWindows.join([])
        self._name_of_window: list[str] = []
        self._unused_names = numbered_speakers(scorer.model.classes)

    def events_in(self, chunk: Chunk) -> list[Event]:
        """Find the turns in the next chunk's core."""
        model = self._scorer.model
        new = embed_windows(model, find_windows(model, chunk, None))
        if not new.windows:
            return []
        n_old = len(self._name_of_window)
        heard = EmbeddedWindows.join([self._remembered, new])
        identify = partial(self._roster.identify, heard)
        speakers, scores = cluster_windows(self._scorer, heard, SpeakerCount(), identify)
        names = self._names_of(speakers, identify)
        with_old_names = itertools.zip_longest(speakers.tolist(), self._name_of_window)
        self._remember(heard, [names.get(speaker, old_name) for speaker, old_name in with_old_names])
        turns = turns_of(new.windows, speakers[n_old:])
        return [event_of(turn, names[turn.speaker], scores[n_old:], new.warnings) for turn in turns]

    def _names_of(self, speakers: Array, identify: Identify) -> dict[int, str]:
        """Name the clusters: after an enrolled person, or as most of their remembered windows were, or afresh.

        A cluster gets a new name only if it speaks in the new windows, which come last.
        """
        n_old = len(self._name_of_window)
        names: dict[int, str] = {}
        for speaker in np.unique(speakers[n_old:]).tolist():
            person = identify(np.flatnonzero(speakers == speaker))
            if person is not None and person not in names.values():
                names[speaker] = person
        votes = Counter(zip(speakers[:n_old].tolist(), self._name_of_window, strict=True))
        for (speaker, name), _ in votes.most_common():
            if speaker not in names and name not in names.values():
                names[speaker] = name
        for speaker in speakers[n_old:].tolist():
            if speaker not in names:
                names[speaker] = next(self._unused_names)
        return names

    def _remember(self, heard: EmbeddedWindows, name_of_window: list[str]) -> None:
        """Keep the latest windows, and the longest few of the older ones for each of the people who spoke last."""
        n_older = max(len(name_of_window) - _RECENT_WINDOWS, 0)
        older_by_name: dict[str, list[int]] = {}
        for index in reversed(range(n_older)):
            older_by_name.setdefault(name_of_window[index], []).append(index)
        kept = list(range(n_older, len(name_of_window)))
        for indices in list(older_by_name.values())[:_MAX_OLDER_SPEAKERS]:
            longest_first = sorted(indices, key=lambda index: -heard.windows[index].unshared_seconds)
            kept += longest_first[:_OLDER_WINDOWS_OF_EACH]
        kept.sort()
        windows = [heard.windows[index] for index in kept]
        self._remembered = EmbeddedWindows(windows, heard.vectors[np.array(kept)], [""] * len(kept))
        self._name_of_window = [name_of_window[index] for index in kept]
