"""Count right answers as the rows of a score table go by."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from acoustic_plda.corpora.manifest import OK, UNKNOWN
from acoustic_plda.pipeline.inference.scoring import WARNING_SEPARATOR, ScoreRow


@dataclass
class Tally:
    """By criterion, ``scored`` counts the inputs whose label is among the ``class_names``, and ``correct`` those of
    them that were named rightly. ``n_strangers`` counts the inputs with another label. ``n_warned`` inputs have
    some of the ``warnings``."""

    class_names: frozenset[str]
    scored: Counter[str] = field(default_factory=Counter)
    correct: Counter[str] = field(default_factory=Counter)
    n_unknown: int = 0
    n_strangers: int = 0
    n_inputs: int = 0
    n_warned: int = 0
    warnings: Counter[str] = field(default_factory=Counter)

    def add(self, table: Sequence[ScoreRow]) -> None:
        for row in table:
            if row.rank != 1 or row.status not in (OK, UNKNOWN):
                continue
            self.n_unknown += row.status == UNKNOWN  # only one criterion is calibrated, so no input counts twice
            if row.criterion == table[0].criterion:
                self.n_inputs += 1
                if row.warning:
                    self.n_warned += 1
                    self.warnings.update(row.warning.split(WARNING_SEPARATOR))
            if row.label in self.class_names:
                self.scored[row.criterion] += 1
                self.correct[row.criterion] += row.status == OK and row.predicted == row.label
            elif row.label and row.criterion == table[0].criterion:
                self.n_strangers += 1
