"""A model's branches: the embeddings that it has side by side, each under a name."""

from dataclasses import dataclass

import numpy as np

from acoustic_plda.arrays import runs_with
from acoustic_plda.audio.spool import replayable
from acoustic_plda.audio.waveform import AudioFormat
from acoustic_plda.data.steps import Chain, apply_steps, as_vectors, audio_format_of, embedding_steps, waveform_steps
from acoustic_plda.features.quality import Condition
from acoustic_plda.levels import AnyVectors, Batch, BranchVectors, Level, Vectors, Waveforms
from acoustic_plda.store.records import equal

# An embedding's branch has the embedding's name. The companions are other views of the same speech.
ENCODER = "encoder"
DEVICE = "device"
TELEPHONE = "telephone"


@dataclass(frozen=True, eq=False)
class Branch:
    """Its ``steps`` give vectors of ``width`` values."""

    name: str
    steps: Chain
    width: int


def _apply_branches(branches: dict[str, Chain], batch: Batch) -> dict[str, Vectors]:
    """Each named branch's vectors. Branches that start with the same step share its result."""
    results = {name: as_vectors(batch) for name, steps in branches.items() if not steps}
    for name, steps in branches.items():
        if name in results:
            continue
        head = waveform_steps(steps) or steps[:1]  # a waveform is used up as it is read, so its steps go together
        tails = {other: theirs[len(head) :] for other, theirs in branches.items() if equal(theirs[: len(head)], head)}
        results |= _apply_branches(tails, apply_steps(head, batch))
    return results


@dataclass(frozen=True, eq=False)
class Branches:
    """The step that passes a batch down several branches, and lays their vectors side by side.

    Steps with which two branches both start, such as the UBM, are applied once.
    """

    branches: tuple[Branch, ...]

    gives = Level.VECTORS

    @property
    def name(self) -> str:
        return " + ".join(branch.name for branch in self.branches)

    @property
    def takes(self) -> Level:
        return self.branches[0].steps[0].takes

    @property
    def audio_format(self) -> AudioFormat:
        """Only for branches that take audio. Training has made sure that they agree."""
        return audio_format_of(self.branches[0].steps)

    @property
    def columns(self) -> dict[str, slice]:
        widths = np.array([branch.width for branch in self.branches])
        return {branch.name: run for branch, run in zip(self.branches, runs_with(widths), strict=True)}

    def apply(self, batch: Batch) -> Vectors:
        if isinstance(batch, Waveforms):
            batch = Waveforms([replayable(waveform) for waveform in batch])
        results = _apply_branches({branch.name: branch.steps for branch in self.branches}, batch)
        return np.hstack([results[branch.name] for branch in self.branches])

    def split(self, vectors: Vectors) -> dict[str, Vectors]:
        """What ``apply`` gave, by branch."""
        return {name: vectors[:, columns] for name, columns in self.columns.items()}


def fused_branches(steps: Chain) -> Branches | None:
    """The step that ends the chain of a fusion. None for a chain with one embedding."""
    return steps[-1] if isinstance(steps[-1], Branches) else None


def branches_of(steps: Chain) -> dict[str, Chain]:
    """Each branch's whole chain, by its name. A chain that ends in frames has none."""
    if fused := fused_branches(steps):
        return {branch.name: (*steps[:-1], *branch.steps) for branch in fused.branches}
    embedding = embedding_steps(steps)
    return {embedding[-1].name: steps} if embedding else {}


def columns_by_branch(steps: Chain, width: int) -> dict[str, slice]:
    """Say where each branch's values lie in the vectors of this ``width`` that a chain gives."""
    if fused := fused_branches(steps):
        return fused.columns
    return {next(iter(branches_of(steps)), ""): slice(0, width)}


def flat(batch: AnyVectors) -> Vectors:
    """One vector for each input, as ``transform`` gives it and sketches are made of it.

    Those of a fusion lie side by side. With a telephone branch, they end with 1 for a narrow-band input and else 0.
    """
    if not isinstance(batch, BranchVectors):
        return batch
    is_narrow = (batch.conditions == Condition.TELEPHONE)[:, None]
    return np.hstack([*batch.by_branch.values(), *([is_narrow] if TELEPHONE in batch.by_branch else [])])
