"""How a trainer's work is run.

Every trainer accumulates statistics for a block, merges them and updates its model. It asks an engine to do
the repeating, so that one piece of code serves memory, disk and a cluster. This engine works in memory, in order.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias, TypeVar

import numpy as np

from acoustic_plda.arrays import Array, Matrix, slices

# Called where the work is done, a block loads its vectors and their class numbers.
Block: TypeAlias = Callable[[], tuple[Array, Array]]
State = TypeVar("State", bound=tuple[Array, ...])
Item = TypeVar("Item")
Result = TypeVar("Result")


class Engine:
    @property
    def local(self) -> "Engine":
        """The engine for work whose input is in this process's memory, and is not worth sending away."""
        return self

    def for_matrices(self, size: int) -> AbstractContextManager[Any]:
        """A context for serial work on matrices of this size, in which BLAS may use every core."""
        return nullcontext()

    def map(self, work: Callable[[Item], Result], items: Sequence[Item], label: str = "") -> Iterator[Result]:
        """``work`` of each item, in order. ``label`` names the task in a progress display."""
        return map(work, items)

    def total(self, work: Callable[[Item], tuple[Any, ...]], items: Sequence[Item], label: str = "") -> list[Array]:
        """Sum the statistics of the items in float64 and in order, so that the workers' number has no effect."""
        totals: list[Array] = []
        for parts in self.map(work, items, label):
            totals = totals or [np.zeros(np.shape(part)) for part in parts]
            for total, part in zip(totals, parts, strict=True):
                total += part
        return totals

    def iterate(self, label: str, state: State, step: Callable[[State, int], State], count: int) -> State:
        """Apply ``step(state, iteration)`` ``count`` times. The state is all that a resumed run needs."""
        for iteration in range(count):
            state = step(state, iteration)
        return state

    def keep(self, name: str, parts: Iterable[Array]) -> Matrix:
        """Join rows that grow with the corpus. A later call with the same name replaces them."""
        return np.concatenate(list(parts))


SERIAL = Engine()


def blocks_of(vectors: Array, labels: Array | None = None, size: int = 8192) -> list[Block]:
    """Blocks over arrays in memory."""
    numbers = np.zeros(len(vectors), int) if labels is None else labels

    def block(rows: slice) -> Block:
        return lambda: (vectors[rows], numbers[rows])

    return [block(rows) for rows in slices(len(vectors), size)]


def mapped(blocks: Sequence[Block], change: Callable[[Array, Array], tuple[Array, Array]]) -> list[Block]:
    """Blocks whose vectors and class numbers pass through ``change`` as they load."""

    def changed(block: Block) -> Block:
        return lambda: change(*block())

    return [changed(block) for block in blocks]
