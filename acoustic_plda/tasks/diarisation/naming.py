"""Name a recording's speakers: after the enrolled people, after those of earlier recordings, or by number."""

import itertools
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from acoustic_plda.arrays import Array, subsample
from acoustic_plda.levels import AnyVectors, join_batches
from acoustic_plda.models.cosine import unit_length
from acoustic_plda.spans import Span, union, within
from acoustic_plda.system.branches import flat
from acoustic_plda.system.class_space import ClassSpace
from acoustic_plda.tasks.diarisation.embedding import EmbeddedWindows
from acoustic_plda.tasks.enroll import with_enrolled
from acoustic_plda.tasks.matching import margins_of_speaker
from acoustic_plda.tasks.scorer import Scorer
from acoustic_plda.tasks.turns import WINDOW_SECONDS

PERSON = "person"

# These count windows.
_MIN_WINDOWS = 2  # of a speaker, to judge by
_MAX_WINDOWS = 200
_KEPT_OF_RECORDING = 16
_KEPT_OF_PERSON = 64

_SHORTLIST = 12  # linked people, the nearest by their mean, who are then scored in full


def number_of(label: str) -> int | None:
    """Give 7 for person7, and None for a name that linking has not made."""
    found = re.fullmatch(rf"{PERSON}(\d{{1,9}})", label)
    return int(found[1]) if found else None


class People:
    """The speakers whom linking has given a label, each with the ``vectors`` of some windows.

    A label is never given twice. ``voice_ids`` tell a label's voice from that of the same label in another table.
    """

    def __init__(self, scorer: Scorer) -> None:
        self._space = ClassSpace.of(scorer.model, scorer.name)
        self.vectors: dict[str, AnyVectors] = {}
        self.voice_ids: dict[str, str] = {}
        self.next_number = 1
        self._labels: list[str] = []  # the person in each row of _directions
        self._directions = np.zeros((_SHORTLIST, len(self._space.psi)), np.float32)  # with room to grow
        self._rows: dict[str, int] = {}

    def new_label(self, taken: Sequence[str]) -> str:
        """Give the next label that is none of the ``taken`` names."""
        self.next_number = 1 + next(n for n in itertools.count(self.next_number) if f"{PERSON}{n}" not in taken)
        return f"{PERSON}{self.next_number - 1}"

    def reserve(self, labels: Iterable[str]) -> None:
        """See to it that none of these is ever given again."""
        self.next_number = max([self.next_number, *(1 + (number_of(label) or 0) for label in labels)])

    def add(self, label: str, vectors: AnyVectors) -> None:
        """Add some windows to a person, who may be new, unless enough of that person is known."""
        earlier = [self.vectors[label]] if label in self.vectors else []
        if sum(map(len, earlier)) >= _KEPT_OF_PERSON:
            return
        self.vectors[label] = join_batches([*earlier, vectors])
        self.voice_ids.setdefault(label, f"{zlib.crc32(flat(vectors).tobytes()):08x}")
        if label not in self._rows:
            self._rows[label] = len(self._labels)
            self._labels.append(label)
        if len(self._labels) > len(self._directions):
            self._directions = np.vstack([self._directions, np.zeros_like(self._directions)])
        self._directions[self._rows[label]] = self._direction_of(self.vectors[label])

    def remove(self, label: str) -> None:
        """Forget a person's voice. The label stays used."""
        self.voice_ids.pop(label, None)
        if self.vectors.pop(label, None) is not None:
            self._directions[self._rows.pop(label)] = np.nan

    def nearest(self, vectors: AnyVectors) -> list[str]:
        """List the few people whom these windows are most like. One product finds them, however many there are."""
        if len(self.vectors) <= _SHORTLIST:
            return list(self.vectors)
        cosines = self._directions[: len(self._labels)] @ self._direction_of(vectors)
        rows = np.argpartition(-cosines, _SHORTLIST)[:_SHORTLIST]  # the NaN of somebody removed sorts last
        return [self._labels[row] for row in sorted(rows.tolist())]

    def _direction_of(self, vectors: AnyVectors) -> Array:
        mean = self._space.project(vectors).mean(axis=0, keepdims=True)
        return unit_length(mean * self._space.relevance)[0]


class Roster:
    """The people who can be named. If it ``links``, a speaker whom it cannot name joins its ``people``.

    ``earlier_turns`` has, by id, the turns that an earlier run found in the very same audio. Through them a label
    keeps its voice when its vectors are lost, as they are when the model is trained again. A label that so turns out
    to be an enrolled person is put in ``new_names``.
    """

    def __init__(self, scorer: Scorer, *, links: bool) -> None:
        self._scorer = scorer
        self.people = People(scorer) if links else None
        self.earlier_turns: dict[str, list[Span]] = {}
        self.new_names: dict[str, str] = {}
        self._with_candidates = scorer  # which has also enrolled the linked people who may be in this recording

    def _margins(self, windows: EmbeddedWindows, indices: Array) -> dict[str, float]:
        """Give the names that these of the windows match, each with a margin that is above 0."""
        if len(indices) < _MIN_WINDOWS:
            return {}
        vectors = _best_of(windows, indices, _MAX_WINDOWS)
        n_classes = len(self._scorer.model.classes)
        if self.people:
            self._enrol_candidates({label: self.people.vectors[label] for label in self.people.nearest(vectors)})
            n_classes += len(self.people.vectors)
        return matches_of(self._with_candidates, vectors, n_classes)

    def _enrol_candidates(self, vectors_by_label: Mapping[str, AnyVectors]) -> None:
        model = self._with_candidates.model
        added = {label: vectors for label, vectors in vectors_by_label.items() if label not in model.classes}
        if added:
            labels = np.repeat(np.array(list(added), object), list(map(len, added.values())))
            model = with_enrolled(model, join_batches(added.values()), labels)
            self._with_candidates = replace(self._scorer, model=model)

    def identify(self, windows: EmbeddedWindows, indices: Array) -> str | None:
        """Give the name that these of the windows match best, if they match any."""
        margins = self._margins(windows, indices)
        return max(margins, key=margins.__getitem__, default=None)

    def names(self, windows: EmbeddedWindows, clusters: Array, recording: str = "") -> dict[int, str]:
        """Name each of the windows' ``clusters``. No two get the same name, and numbers go by who speaks first."""
        if not len(clusters):
            return {}
        by_time = np.argsort([window.owned[0].start for window in windows.windows], kind="stable")
        members = {
            cluster: np.flatnonzero(clusters == cluster) for cluster in dict.fromkeys(clusters[by_time].tolist())
        }
        names = _best_assignment({cluster: self._margins(windows, indices) for cluster, indices in members.items()})
        if self.people is None:
            numbered = numbered_speakers(self._scorer.model.classes)
            return {cluster: names.get(cluster) or next(numbered) for cluster in members}
        classes = self._scorer.model.classes
        labels_here = {turn.name for turn in self.earlier_turns.get(recording, [])}
        for cluster, indices in members.items():
            earlier_label = self._voiceless_label(windows, indices, recording)
            if earlier_label and names.get(cluster) in classes:
                self.new_names[earlier_label] = names[cluster]
            if cluster not in names:
                names[cluster] = earlier_label or self.people.new_label(classes)
            was_heard_here = names[cluster] in labels_here and names[cluster] in self.people.vectors
            if names[cluster] not in classes and not was_heard_here:
                self.people.add(names[cluster], _best_of(windows, indices, _KEPT_OF_RECORDING))
        self._with_candidates = self._scorer
        return names

    def _voiceless_label(self, windows: EmbeddedWindows, indices: Array, recording: str) -> str | None:
        """Find the label without vectors that an earlier run gave to just this speech."""
        assert self.people is not None
        speech = union(span for index in indices for span in windows.windows[index].owned)
        turns = self.earlier_turns.get(recording, [])
        for label in dict.fromkeys(turn.name for turn in turns):
            is_known = label in self.people.vectors or label in self._scorer.model.classes or label in self.new_names
            if is_known or number_of(label) is None:
                continue
            earlier_speech = [turn for turn in turns if turn.name == label]
            if 2 * _seconds(within(earlier_speech, speech)) > max(_seconds(speech), _seconds(earlier_speech)):
                return label
        return None


def matches_of(scorer: Scorer, vectors: AnyVectors, n_classes: int) -> dict[str, float]:
    """Give the classes that one speaker's windows match, each with its margin, where ``n_classes`` compete."""
    model = scorer.model
    if not model.classes or len(vectors) < _MIN_WINDOWS:
        return {}
    margins = zip(model.classes, margins_of_speaker(scorer, vectors, n_classes).tolist(), strict=True)
    return {name: margin for name, margin in margins if margin > 0 and name != model.background}


def numbered_speakers(taken: Sequence[str]) -> Iterator[str]:
    """Give speaker1, speaker2 and so on, passing over the ``taken`` names."""
    return (name for number in itertools.count(1) if (name := f"speaker{number}") not in taken)


def _best_assignment(margins: Mapping[int, Mapping[str, float]]) -> dict[int, str]:
    """Give each name to at most one of the clusters that match it, so that the sum of the margins is greatest."""
    from scipy.optimize import linear_sum_assignment

    clusters = list(margins)
    names = sorted({name for matched in margins.values() for name in matched})
    table = np.array([[margins[cluster].get(name, 0) for name in names] for cluster in clusters])
    pairs = zip(*linear_sum_assignment(table, maximize=True), strict=True)
    return {clusters[row]: names[column] for row, column in pairs if table[row, column] > 0}


def _seconds(spans: Iterable[Span]) -> float:
    return sum(span.end - span.start for span in spans)


def _best_of(windows: EmbeddedWindows, indices: Array, most: int) -> AnyVectors:
    """Give the vectors of the longer half of these windows, and of those without another voice if there are any."""
    chosen = [windows.windows[index] for index in indices]
    lengths = np.array([min(window.length, WINDOW_SECONDS) * (window.unshared_seconds > 0) for window in chosen])
    long_enough = min(np.median(lengths), np.sort(lengths)[-_MIN_WINDOWS:][0]) - 0.01
    longest = indices[lengths >= long_enough]
    return windows.vectors[longest[subsample(len(longest), most)]]
