"""Hold out rows for testing, keeping each session, and each file, on one side."""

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
