"""Hold out rows for testing, keeping each session, and each file, on one side."""

from dataclasses import replace

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.corpora.manifest import Manifest, number_names


def groups_of(rows: Manifest) -> Array:
    """A number for each session of each class. Without a session, a row's id stands for it."""
    names = np.where(rows.session != "", "s" + rows.session, "i" + rows.id)
    return number_names(rows.label + "\0" + names)[1]


def session_folds(rows: Manifest, folds: int) -> Array:
    """Each row's fold. A class with a single session gets -1: it is never held out, so it is always trained on.

    A class's sessions are taken in order of name and cut into runs, since neighbours tend to be alike.
    """
    groups, labels = groups_of(rows), number_names(rows.label)[1]
    owner = np.zeros(groups.max() + 1, int)
    owner[groups] = labels
    sizes = np.bincount(owner)
    place = np.arange(len(owner)) - (np.cumsum(sizes) - sizes)[owner]
    # Starting each class at another fold evens the folds out when classes have few sessions.
    assigned = (place * folds // sizes[owner] + owner) % folds
    return np.where(sizes[owner] > 1, assigned, -1)[groups]


def training_folds(rows: Manifest, folds: int) -> tuple[Array, str, str]:
    """Each row's fold or -1, as far apart as the list allows; what is held out; and why that flatters, if it does."""
    classes, labels = number_names(rows.label)

    def spread(assigned: Array) -> Array:
        """Which classes lie in more than one fold, and so can be both trained on and tested."""
        return np.bincount(np.unique(np.column_stack([labels, assigned]), axis=0)[:, 0]) > 1

    unnamed = (rows.session == "").all()
    by_session = session_folds(replace(rows, session="s" + rows.session), folds)
    single = int((~spread(by_session)).sum())
    caveat = (
        "no sessions are given" if unnamed else f"{single} of {len(classes)} classes have one session" if single else ""
    )
    if (rows.fold != "").all():
        given = number_names(rows.fold)[1] % folds
        if spread(given).mean() >= 0.5:
            return np.where(spread(given)[labels], given, -1), "folds", caveat
    if single <= len(classes) / 2:
        return by_session, "sessions", caveat and f"{caveat}; they were not tested, and will do worse"
    # Too few classes would be tested, so a lone session is cut into runs of files.
    by_file = session_folds(replace(rows, session=np.where(by_session < 0, "", "s" + rows.session)), folds)
    return by_file, "files", f"{caveat}, so the held-out files may share a room and a microphone with the others"
