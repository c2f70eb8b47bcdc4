"""Divide rows into folds, which are held out in turn. A session, and a file, stays in one fold.

A fold of -1 is never held out, and so is always trained on.
"""

from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.corpora.manifest import Manifest, index_names


class Folds(NamedTuple):
    """``of_row`` (rows,) has each row's fold. ``held_out`` is ``folds``, ``sessions`` or ``files``.

    ``caveat`` says why a test on these folds will flatter the model, and is empty if it will not.
    """

    of_row: Array
    held_out: str
    caveat: str


def session_ids(rows: Manifest, sessions: Array) -> Array:
    """(rows,): a number for each of the ``sessions`` of each class. A row with none is a session with its id."""
    names = np.where(sessions != "", "s" + sessions, "i" + rows.id)
    return index_names(rows.label + "\0" + names)[1]


def session_folds(rows: Manifest, sessions: Array, n_folds: int) -> Array:
    """(rows,): each row's fold, or -1 if its class has a single session.

    A class's sessions are taken in order of name and cut into runs, since neighbours tend to be alike.
    """
    session_of_row = session_ids(rows, sessions)  # those of one class are consecutive
    class_of_session = np.zeros(session_of_row.max() + 1, int)
    class_of_session[session_of_row] = index_names(rows.label)[1]
    n_sessions = np.bincount(class_of_session)
    first_session = np.cumsum(n_sessions) - n_sessions
    place_in_class = np.arange(len(class_of_session)) - first_session[class_of_session]
    run = place_in_class * n_folds // n_sessions[class_of_session]
    # Starting each class at another fold evens the folds out when classes have few sessions.
    fold_of_session = (run + class_of_session) % n_folds
    return np.where(n_sessions[class_of_session] > 1, fold_of_session, -1)[session_of_row]


def _testable_classes(class_ids: Array, folds: Array) -> Array:
    """A mask of the classes that lie in more than one fold, and so can be both trained on and tested."""
    distinct_pairs = np.unique(np.column_stack([class_ids, folds]), axis=0)
    return np.bincount(distinct_pairs[:, 0]) > 1


def training_folds(rows: Manifest, n_folds: int) -> Folds:
    """Folds as far apart as the list allows: its own folds, or else its sessions, or else its files."""
    class_names, class_ids = index_names(rows.label)
    sessions = "s" + rows.session  # so that all of a class's rows without a session count as one
    by_session = session_folds(rows, sessions, n_folds)
    n_untestable = int((~_testable_classes(class_ids, by_session)).sum())
    caveat = ""
    if (rows.session == "").all():
        caveat = "no sessions are given"
    elif n_untestable:
        caveat = f"{n_untestable} of {len(class_names)} classes have one session"
    if (rows.fold != "").all():
        given = index_names(rows.fold)[1] % n_folds
        testable = _testable_classes(class_ids, given)
        if testable.mean() >= 0.5:
            return Folds(np.where(testable[class_ids], given, -1), "folds", caveat)
    if n_untestable <= len(class_names) / 2:
        return Folds(by_session, "sessions", caveat and f"{caveat}; they were not tested, and will do worse")
    # Too few classes would be tested, so a lone session is cut into runs of files.
    by_file = session_folds(rows, np.where(by_session < 0, "", sessions), n_folds)
    return Folds(by_file, "files", f"{caveat}, so the held-out files may share a room and a microphone with the others")
