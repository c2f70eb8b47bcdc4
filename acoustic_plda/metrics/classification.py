"""Measures of classification. Accuracies are in percent."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.errors import DataError

Z_95 = 1.959963984540054


def wilson_interval(share: float, count: float) -> tuple[float, float]:
    """The 95% interval of a share of ``count`` independent trials, in percent."""
    z2 = Z_95**2
    centre = (share + z2 / (2 * count)) / (1 + z2 / count)
    reach = math.sqrt(z2 * (share * (1 - share) / count + z2 / (4 * count**2))) / (1 + z2 / count)
    return 100 * max(centre - reach, 0), 100 * min(centre + reach, 1)


def calibration_error(confidence: Array, correct: Array, bins: int = 10) -> float:
    """The mean gap between confidence and accuracy, over bins of equal width, in points."""
    places = np.clip(confidence * bins, 0, bins - 1).astype(int)
    return float(100 * np.abs(np.bincount(places, confidence - correct)).sum() / len(correct))


def adjusted_rand_index(counts: Counter[tuple[str, str]]) -> float:
    """From how often each (label, group) occurs: 1 if the groups are the classes, and about 0 for chance."""
    by_label, by_group = Counter[str](), Counter[str]()
    for (label, group), count in counts.items():
        by_label[label] += count
        by_group[group] += count
    together, same_label, same_group = (
        sum(math.comb(n, 2) for n in own.values()) for own in (counts, by_label, by_group)
    )
    if together == same_label == same_group:
        return 1.0
    by_chance = same_label * same_group / math.comb(counts.total(), 2)
    return (together - by_chance) / ((same_label + same_group) / 2 - by_chance)


@dataclass(frozen=True, kw_only=True)
class OpenSet:
    """Counts of what became of inputs of known classes, and of strangers, under a threshold."""

    right: int
    confused: int
    falsely_rejected: int
    rightly_rejected: int
    falsely_accepted: int

    @classmethod
    def of(cls, *, is_stranger: Array, is_rejected: Array, is_nearest: Array) -> "OpenSet":
        """Three masks over the inputs. ``is_nearest`` says that an input's best class is its own."""
        is_known, is_accepted = ~is_stranger, ~is_rejected
        return cls(
            right=int((is_known & is_accepted & is_nearest).sum()),
            confused=int((is_known & is_accepted & ~is_nearest).sum()),
            falsely_rejected=int((is_known & is_rejected).sum()),
            rightly_rejected=int((is_stranger & is_rejected).sum()),
            falsely_accepted=int((is_stranger & is_accepted).sum()),
        )

    def facts(self) -> dict[str, float | None]:
        n_known = self.right + self.confused + self.falsely_rejected
        n_strangers = self.rightly_rejected + self.falsely_accepted
        return {"known": n_known, "strangers": n_strangers, **asdict(self)} | {
            "false_rejection_rate": 100 * self.falsely_rejected / n_known if n_known else None,
            "false_acceptance_rate": 100 * self.falsely_accepted / n_strangers if n_strangers else None,
        }


@dataclass(frozen=True)
class Confusion:
    """How often each (label, prediction) pair occurred. A prediction of None is no class."""

    pairs: Counter[tuple[str, str | None]]

    @classmethod
    def of(cls, labels: Iterable[str], predictions: Iterable[str | None]) -> "Confusion":
        pairs = Counter(zip(labels, predictions, strict=True))
        if not pairs:
            raise DataError("there is no labelled prediction to measure; score data that has labels")
        return cls(pairs)

    @property
    def total(self) -> int:
        return self.pairs.total()

    @property
    def accuracy(self) -> float:
        return 100 * sum(count for (label, predicted), count in self.pairs.items() if label == predicted) / self.total

    @property
    def balanced_accuracy(self) -> float:
        """The mean of the classes' recalls."""
        return float(np.mean([facts["recall"] or 0 for facts in self.by_class().values()]))

    def commonest_class(self) -> tuple[str, float]:
        """Give the commonest label, and the accuracy of always answering with it."""
        name, facts = max(self.by_class().items(), key=lambda item: item[1]["count"] or 0)
        return name, 100 * (facts["count"] or 0) / self.total

    def by_class(self) -> dict[str, dict[str, float | None]]:
        labelled, predicted = Counter[str](), Counter[str | None]()
        for (label, prediction), count in self.pairs.items():
            labelled[label] += count
            predicted[prediction] += count
        return {
            name: {
                "count": count,
                "recall": 100 * self.pairs[name, name] / count,
                "precision": 100 * self.pairs[name, name] / predicted[name] if predicted[name] else None,
            }
            for name, count in sorted(labelled.items())
        }

    def most_confused(self, most: int | None = 3) -> list[tuple[str, str, int]]:
        """(label, prediction, count), commonest first."""
        errors = [(a, b, count) for (a, b), count in self.pairs.items() if b is not None and a != b]
        return sorted(errors, key=lambda error: (-error[2], error[:2]))[:most]
