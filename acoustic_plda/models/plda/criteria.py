"""PLDA's eight prediction criteria (section III-B): four ways to use a class's vectors, each conditional or joint.

For a test vector y, a conditional criterion is based on log p(y | class) - log p(y), and a joint one on the log
density of y together with the class's vectors.
"""

from dataclasses import dataclass
from enum import Enum, auto

from acoustic_plda.models.classifier import Criterion, ScoreKind


class Pooling(Enum):
    ORDINARY = auto()  # all the class's vectors at once
    ARITHMETIC = auto()  # the arithmetic mean of the likelihoods of y paired with each vector
    GEOMETRIC = auto()  # their geometric mean
    CMAX = auto()  # the likeliest pairs, of all classes, vote


@dataclass(frozen=True, kw_only=True)
class PldaCriterion(Criterion):
    pooling: Pooling
    joint: bool


def _criterion(name: str, pooling: Pooling, kind: ScoreKind, *, joint: bool) -> PldaCriterion:
    needs_vectors = pooling in (Pooling.ARITHMETIC, Pooling.CMAX)
    return PldaCriterion(name, kind, needs_vectors, pooling=pooling, joint=joint)


ORDIN_COND = _criterion("OrdinCond", Pooling.ORDINARY, ScoreKind.RATIO, joint=False)
CRITERIA = (
    ORDIN_COND,
    _criterion("OrdinJoint", Pooling.ORDINARY, ScoreKind.DENSITY, joint=True),
    _criterion("ArithCond", Pooling.ARITHMETIC, ScoreKind.RATIO, joint=False),
    _criterion("GeoCond", Pooling.GEOMETRIC, ScoreKind.RATIO, joint=False),
    _criterion("CmaxCond", Pooling.CMAX, ScoreKind.VOTES, joint=False),
    _criterion("ArithJoint", Pooling.ARITHMETIC, ScoreKind.DENSITY, joint=True),
    _criterion("GeoJoint", Pooling.GEOMETRIC, ScoreKind.DENSITY, joint=True),
    _criterion("CmaxJoint", Pooling.CMAX, ScoreKind.VOTES, joint=True),
)
DEFAULT_VOTERS = 10
