"""Keep the people of ``diarize --link`` in the ledger, and their labels right in the table as the model changes."""

import hashlib
import logging
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.commands.incremental.table import LedgerTable
from acoustic_plda.corpora.manifest import group_rows
from acoustic_plda.errors import URGENT, some
from acoustic_plda.ledger.migration import earlier_people
from acoustic_plda.ledger.record import Ledger, LinkedPeople
from acoustic_plda.levels import AnyVectors, BranchVectors, join_batches
from acoustic_plda.spans import Span
from acoustic_plda.system.model import Model
from acoustic_plda.system.storage import fingerprint
from acoustic_plda.tasks.diarisation.naming import PERSON, People, Roster, matches_of
from acoustic_plda.tasks.scorer import Scorer
from acoustic_plda.tasks.timeline import TimelineRow

log = logging.getLogger(__name__)

_MARKS_KEPT = 8  # of a class


def _stored_form(people: People, embedding: str) -> LinkedPeople:
    """Describe the people as the ledger keeps them. Their vectors come from the ``embedding`` of this fingerprint."""
    vectors = join_batches(people.vectors.values())
    arrays: dict[str, Array] = {}
    if isinstance(vectors, BranchVectors):
        arrays = {"conditions": vectors.conditions.astype(np.int64), **vectors.by_branch}
    elif people.vectors:
        arrays = {"vectors": vectors}
    labels = [label for label, windows in people.vectors.items() for _ in range(len(windows))]
    return LinkedPeople(embedding, people.next_number, dict(people.voice_ids), labels, arrays)


def _marks_of_classes(model: Model) -> dict[str, list[str]]:
    """Give each class a digest of each input that the model remembers of it. Renaming a class leaves those alone."""
    marks: dict[str, list[str]] = {}
    if model.sketches is not None and model.sketch_owners:
        for owner, sketch in zip(model.sketch_owners, model.sketches[:, :-1], strict=True):
            marks.setdefault(owner, []).append(hashlib.sha256(sketch.tobytes()).hexdigest()[:16])
    return marks


def _renamed_classes(earlier_marks: Mapping[str, list[str]], marks: Mapping[str, list[str]]) -> dict[str, str]:
    """Give the new name of each earlier class whose inputs are now all another's."""
    owners: dict[str, set[str]] = {}
    for name, digests in marks.items():
        for digest in digests:
            owners.setdefault(digest, set()).add(name)
    new_names = {}
    for name, digests in earlier_marks.items():
        heirs = set().union(*(owners.get(digest, ()) for digest in digests))
        if name and len(heirs) == 1 and heirs.isdisjoint([name, ""]):
            new_names[name] = heirs.pop()
    return new_names


def _vectors_in(stored: LinkedPeople) -> AnyVectors:
    if "vectors" in stored.arrays:
        return stored.arrays["vectors"]
    by_branch = {name: array for name, array in stored.arrays.items() if name != "conditions"}
    return BranchVectors(by_branch, stored.arrays["conditions"])


class PeopleKeeper:
    """Carries the linked people of a ``roster`` from one run to the next, and renames them in the ``table``."""

    def __init__(self, roster: Roster, scorer: Scorer, ledger: Ledger, table: LedgerTable[TimelineRow]) -> None:
        assert roster.people is not None
        self._roster = roster
        self._people = roster.people
        self._scorer = scorer
        self._ledger = ledger
        self._table = table
        self._embedding = fingerprint(scorer.model.steps)
        self._class_marks = _marks_of_classes(scorer.model)
        self._renamed: set[str] = set()

    def restore(self, output: Path, former_makers: Iterable[str], *, is_new_model: bool) -> None:
        """Bring back the people of earlier runs. Vectors of another embedding are of no use, and are left out."""
        people = self._people
        stored = self._ledger.people
        if stored is None:
            stored = earlier_people(output, former_makers, self._embedding)
            people.reserve(set().union(*self._labels_by_recording([PERSON])))
        if stored:
            people.next_number = max(people.next_number, stored.next_number)
            people.reserve(set(stored.labels))
            people.voice_ids |= stored.voice_ids
        if stored and stored.labels and stored.embedding == self._embedding:
            vectors = _vectors_in(stored)
            for label, rows in group_rows(np.array(stored.labels, object)).items():
                people.add(label, vectors[np.array(rows)])
        if is_new_model:
            self._name_the_enrolled(_renamed_classes(stored.class_marks if stored else {}, self._class_marks))
        self.store()

    def recall_turns(self, ids: Iterable[str]) -> None:
        """Tell the roster what the table has for these recordings, which are about to be done again."""
        for name in ids:
            rows = self._table.rows_of(name)
            self._roster.earlier_turns[name] = [Span(row.start, row.end, row.predicted) for row in rows]

    def store(self) -> None:
        """Put the people in the ledger, and any names that the roster has found in the table."""
        new_names = {label: name for label, name in self._roster.new_names.items() if label not in self._renamed}
        self._rename(new_names)
        self._ledger.people = _stored_form(self._people, self._embedding)
        self._ledger.people.class_marks = {name: marks[:_MARKS_KEPT] for name, marks in self._class_marks.items()}

    def _labels_by_recording(self, words: Iterable[str]) -> list[set[str]]:
        """Give the labels in each recording whose rows have one of the ``words``."""
        return [{row.predicted for row in self._table.rows_of(name)} for name in self._table.ids_that_may_hold(words)]

    def _name_the_enrolled(self, renamed_classes: Mapping[str, str]) -> None:
        """Give the linked people whom the model now knows, and its renamed classes, their names in all past rows."""
        people = self._people
        classes = self._scorer.model.classes
        matches = [
            (margin, label, name)
            for label, vectors in people.vectors.items()
            for name, margin in matches_of(self._scorer, vectors, len(classes)).items()
        ]
        companions: dict[str, set[str]] = {}
        for labels in self._labels_by_recording({label for _, label, _ in matches}):
            for label in labels:
                companions.setdefault(label, set()).update(labels - {label})
        new_names: dict[str, str] = {}
        for _, label, name in sorted(matches, reverse=True):
            names_beside = {
                new_names.get(other) or renamed_classes.get(other, other) for other in companions.get(label, ())
            }
            if label not in new_names and name not in names_beside:  # nobody is in one recording twice
                new_names[label] = name
        for label in new_names:
            people.remove(label)
        for label in [label for label in people.vectors if label in classes]:  # another voice was enrolled under it
            new_names[label] = people.new_label(classes)
            people.add(new_names[label], people.vectors[label])
            people.remove(label)
        new_names |= renamed_classes
        self._rename({label: name for label, name in new_names.items() if name != label})

    def _rename(self, new_names: dict[str, str]) -> None:
        if new_names:
            self._table.relabel(new_names)
            self._renamed.update(new_names)
            renamings = [f"{label} is now {name}" for label, name in new_names.items()]
            log.warning("%s, in the earlier rows too", some(renamings), extra=URGENT)
