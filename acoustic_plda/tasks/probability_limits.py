"""The least probability of an event, for all classes or for each."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple, Self

from acoustic_plda.corpora.spellings import class_key
from acoustic_plda.errors import UsageError, suggest

GivenLimits = float | Mapping[str, float]


def _checked(value: object) -> float:
    try:
        probability = float(str(value).replace(",", "."))
    except ValueError:
        raise UsageError(
            f"the least probability is {value!r}; give one such as 0.8, or for one class, dog=0.8"
        ) from None
    if not 0 <= probability <= 1:
        raise UsageError(f"the least probability is {probability:g}; give one from 0 to 1")
    return probability


class ProbabilityLimits(NamedTuple):
    """``by_class`` has pairs of a name and its limit. Every other class has the ``usual`` one."""

    usual: float = 0.0
    by_class: tuple[tuple[str, float], ...] = ()

    @classmethod
    def of(cls, given: "GivenLimits | ProbabilityLimits") -> "ProbabilityLimits":
        if isinstance(given, ProbabilityLimits):
            return given
        if isinstance(given, Mapping):
            return cls(0.0, tuple(sorted((str(name), _checked(value)) for name, value in given.items())))
        return cls(_checked(given))

    @classmethod
    def typed(cls, words: Iterable[str]) -> Self:
        """Read words such as 0.5 and dog=0.8."""
        limits: dict[str, float] = {}
        for name, _, value in (word.rpartition("=") for word in words):
            if name.strip() in limits:
                raise UsageError(f"--min-probability is given twice for {name or 'all classes'}; give it once")
            limits[name.strip()] = _checked(value)
        return cls(limits.pop("", 0.0), tuple(sorted(limits.items())))

    @property
    def are_set(self) -> bool:
        return bool(self.usual or any(limit for _, limit in self.by_class))

    def for_classes(self, names: Collection[str], source: str) -> dict[str, float]:
        """Give each of these classes its limit. Raises UsageError if one is for a class that the ``source`` lacks."""
        by_key = {class_key(name): limit for name, limit in self.by_class}
        known = set(map(class_key, names))
        for name, _ in self.by_class:
            if class_key(name) not in known:
                raise UsageError(f"{source} has no class {name!r}; {suggest(name, sorted(names))}")
        return {name: by_key.get(class_key(name), self.usual) for name in names}
