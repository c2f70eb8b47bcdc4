"""The one splitter: it divides rows into folds, which are held out in turn.

A session stays in one fold, even if several classes share it. A row may have several classes, or none, which counts as
one more class. The fold -1 is never held out, and so is always trained on.
"""

from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array, ranges
from acoustic_plda.corpora.manifest import LABEL_SEPARATOR, Manifest, index_names, labels_in
from acoustic_plda.errors import counted

_PLENTY_OF_SESSIONS = 30  # of a class; with 7 to 12, scenes and sound events were estimated up to 12 points too low
_MAX_HELD_OUT_SHARE = 2 / 3  # of a class's rows, at one time
_SHARED_ROOM = ", so the held-out files may share a room and a microphone with the others"


class Folds(NamedTuple):
    """``of_row`` (rows,) has each row's fold. ``held_out`` is ``folds``, ``sessions``, ``files`` or ``segments``.

    ``testable`` masks the rows that are held out while one of their classes is still trained on.
    ``caveat`` says why a test on these folds will flatter the model, and is empty if it will not.
    """

    of_row: Array
    testable: Array
    held_out: str
    caveat: str


class _Memberships:
    """Which of some rows has which class. ``rows`` and ``class_ids`` have an entry for each such pair."""

    def __init__(self, labels: Array) -> None:
        cells, cell_of_row = index_names(labels)
        names_by_cell = [labels_in(cell) or [""] for cell in cells]
        class_names, flat_ids = index_names(np.array([name for names in names_by_cell for name in names], object))
        sizes = np.array(list(map(len, names_by_cell)), int)
        firsts = np.cumsum(sizes) - sizes
        self.n_rows = len(labels)
        self.n_classes = len(class_names)
        self.rows = np.repeat(np.arange(len(labels)), sizes[cell_of_row])
        self.class_ids = flat_ids[ranges(firsts[cell_of_row], sizes[cell_of_row])]

    def pairs_with(self, values: Array) -> Array:
        """List the distinct (value, class) pairs that occur, in order, for (rows,) whole ``values``."""
        return np.unique(np.column_stack([values[self.rows], self.class_ids]), axis=0)

    def is_spread(self, folds: Array) -> Array:
        """Mark the classes that lie in more than one fold, and so can be both trained on and tested."""
        return np.bincount(self.pairs_with(folds)[:, 1]) > 1

    def has_spread_class(self, folds: Array) -> Array:
        """Mark the rows that have a class which lies in more than one fold."""
        return np.bincount(self.rows, self.is_spread(folds)[self.class_ids], self.n_rows) > 0

    def testable(self, folds: Array) -> Array:
        """Mark the rows that are held out while one of their classes is still trained on."""
        return (folds >= 0) & self.has_spread_class(folds)

    def in_dominant_group(self, groups: Array) -> Array:
        """Mark the rows of each group that has most of some class's rows, unless that class has only one."""
        group_ids = index_names(groups)[1]
        memberships = np.column_stack([group_ids[self.rows], self.class_ids])
        pairs, n_in_group = np.unique(memberships, axis=0, return_counts=True)
        n_in_class = np.bincount(self.class_ids)[pairs[:, 1]]
        dominates = (n_in_group > _MAX_HELD_OUT_SHARE * n_in_class) & (n_in_class > 1)
        return np.isin(group_ids, pairs[dominates, 0])

    def n_untested(self, folds: Array) -> int:
        """Count the classes that are never tested."""
        is_tested = (folds[self.rows] >= 0) & self.is_spread(folds)[self.class_ids]
        return self.n_classes - len(np.unique(self.class_ids[is_tested]))


def testable_rows(rows: Manifest, folds: Array) -> Array:
    """Mark the rows that are held out while one of their classes is still trained on."""
    return _Memberships(rows.label).testable(folds)


def _folds_in_runs(class_of_group: Array, n_folds: int) -> Array:
    """Give a fold to groups of one class each. A class's groups are cut into runs, since neighbours are alike."""
    order = np.argsort(class_of_group, kind="stable")
    n_groups = np.bincount(class_of_group)
    first_group = np.cumsum(n_groups) - n_groups
    place_in_class = np.empty(len(order), int)
    place_in_class[order] = np.arange(len(order)) - first_group[class_of_group[order]]
    run = place_in_class * n_folds // n_groups[class_of_group]
    # Starting each class at another fold evens the folds out when classes have few groups.
    return (run + class_of_group) % n_folds


def _folds_by_balancing(pairs: Array, n_folds: int) -> Array:
    """Give a fold to groups that may have several classes, from the sorted (group, class) ``pairs`` that occur.

    Each group in turn goes to the fold that has least of its classes so far. The groups with most classes go first.
    """
    classes_of_group = np.split(pairs[:, 1], np.flatnonzero(np.diff(pairs[:, 0])) + 1)
    n_groups = np.bincount(pairs[:, 1])
    share_in_fold = np.zeros((len(n_groups), n_folds))
    fold_sizes = np.zeros(n_folds)
    folds = np.empty(len(classes_of_group), int)
    for group in np.argsort([-len(classes) for classes in classes_of_group], kind="stable"):
        classes = classes_of_group[group]
        fold = np.lexsort((fold_sizes, share_in_fold[classes].sum(axis=0)))[0]
        folds[group] = fold
        share_in_fold[classes, fold] += 1 / n_groups[classes]
        fold_sizes[fold] += len(classes)
    return folds


def group_folds(rows: Manifest, groups: Array, n_folds: int) -> Array:
    """Give each row a fold. Rows with the same name in ``groups`` stay together, whatever their classes.

    A group gets -1 if holding it out could test none of its classes.
    """
    memberships = _Memberships(rows.label)
    group_ids = index_names(groups)[1]
    pairs = memberships.pairs_with(group_ids)
    has_mixed_groups = len(pairs) > group_ids.max() + 1
    fold_of_group = _folds_by_balancing(pairs, n_folds) if has_mixed_groups else _folds_in_runs(pairs[:, 1], n_folds)
    folds = fold_of_group[group_ids]
    tests_in_group = np.bincount(group_ids, memberships.has_spread_class(folds))
    return np.where(tests_in_group[group_ids] > 0, folds, -1)


def _files(rows: Manifest) -> Array:
    return "file " + rows.id


def _segments(rows: Manifest) -> Array:
    """Name each row so that the names sort in order of time."""
    return np.array([f"segment {name}\0{start:016.4f}" for name, start in rows.keys()], object)  # noqa: SIM118


def sessions_or_files(rows: Manifest) -> Array:
    """Name groups for ``group_folds``: each row's session, or its file if it has none."""
    return np.where(rows.session != "", "session " + rows.session, _files(rows))


def _sessions(rows: Manifest) -> Array:
    """Name each row's session. For all that is known, a class's rows without one come from the same."""
    has_label_sets = any(LABEL_SEPARATOR in label for label in set(rows.label))
    unnamed = "no session" if has_label_sets else "class " + rows.label
    return np.where(rows.session != "", "session " + rows.session, unnamed)


def _n_split_sessions(rows: Manifest, folds: Array) -> int:
    """Count the sessions that lie in more than one fold."""
    is_named = rows.session != ""
    return int(_Memberships(rows.session[is_named]).is_spread(folds[is_named]).sum()) if is_named.any() else 0


def training_folds(rows: Manifest, n_folds: int) -> Folds:
    """Make folds as far apart as the list allows: its own folds, or else its sessions, its files or its segments."""
    memberships = _Memberships(rows.label)

    def tests_enough(folds: Array) -> bool:
        return memberships.n_untested(folds) <= memberships.n_classes / 2

    def found(folds: Array, held_out: str, caveat: str) -> Folds:
        return Folds(folds, memberships.testable(folds), held_out, caveat)

    groups = _sessions(rows)
    folds = group_folds(rows, groups, n_folds)
    caveat = ""
    if (rows.session == "").all():
        caveat = "no sessions are given"
    elif n_untested := memberships.n_untested(folds):
        caveat = f"{n_untested} of {memberships.n_classes} classes have one session"

    given = index_names(rows.fold)[1] % n_folds
    if (rows.fold != "").all() and tests_enough(given):
        if n_split := _n_split_sessions(rows, given):
            caveat = f"{counted(n_split, 'sessions lie')} in more than one of the given folds"
        return found(np.where(memberships.has_spread_class(given), given, -1), "folds", caveat)
    if tests_enough(folds):
        return found(folds, "sessions", caveat and f"{caveat}; they were not tested, and will do worse")

    # Too few classes would be tested. So their lone sessions are cut into files, and lone files into segments.
    groups = np.where(memberships.testable(folds), groups, _files(rows))
    folds = group_folds(rows, groups, n_folds)
    if tests_enough(folds):
        return found(folds, "files", caveat + _SHARED_ROOM)
    groups = np.where(memberships.testable(folds), groups, _segments(rows))
    caveat = "most classes have one recording, so the held-out segments share it with the others"
    return found(group_folds(rows, groups, n_folds), "segments", caveat)


def folds_for_thresholds(rows: Manifest, n_folds: int) -> Folds:
    """Make folds that each leave a fair share of every class to learn from, cutting sessions and files if need be.

    A threshold is set on held-out scores, and those of a model that has hardly seen a class say nothing of it.
    """
    folds = training_folds(rows, n_folds)
    memberships = _Memberships(rows.label)
    groups = _sessions(rows)
    if folds.held_out == "folds" or not memberships.in_dominant_group(groups).any():
        return folds

    held_out = "files"
    caveat = "no sessions are given" if (rows.session == "").all() else "a class lies mostly in one session"
    caveat += _SHARED_ROOM
    groups = np.where(memberships.in_dominant_group(groups), _files(rows), groups)
    is_in_dominant_file = memberships.in_dominant_group(groups)
    if is_in_dominant_file.any():
        held_out = "segments"
        caveat = "a class lies mostly in one recording, so the held-out segments share it with the others"
        groups = np.where(is_in_dominant_file, _segments(rows), groups)
    of_row = group_folds(rows, groups, n_folds)
    return Folds(of_row, memberships.testable(of_row), held_out, caveat)


def shortage_of_sessions(rows: Manifest, folds: Folds) -> str:
    """Say why a test on these folds will do worse than the model of all the rows, if it will by much."""
    if folds.held_out not in ("folds", "sessions") or not folds.testable.any():
        return ""
    rows = rows[folds.testable]
    fold_of_row = folds.of_row[folds.testable]
    memberships = _Memberships(rows.label)
    session_ids = index_names(sessions_or_files(rows))[1]
    columns = [memberships.class_ids, session_ids[memberships.rows], fold_of_row[memberships.rows]]
    class_ids, _, fold_ids = np.unique(np.column_stack(columns), axis=0).T
    n_sessions = np.zeros((memberships.n_classes, fold_of_row.max() + 1), int)  # of each class in each fold
    np.add.at(n_sessions, (class_ids, fold_ids), 1)
    of_usual_class = n_sessions[np.argsort(n_sessions.sum(axis=1))[len(n_sessions) // 2]]
    total = of_usual_class.sum()
    if total >= _PLENTY_OF_SESSIONS:
        return ""
    fewest = total - of_usual_class.max()
    share = f"{fewest} of a usual class's {total} sessions"
    return f"it comes from models that had as few as {share}, and this one has them all"
