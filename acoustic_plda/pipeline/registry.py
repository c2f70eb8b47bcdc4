"""Every type that an artifact may hold. The names, and the types' fields, are part of the file format."""

from typing import Any

from acoustic_plda.frontend.frames import Concatenation, Conditioning
from acoustic_plda.frontend.mfcc import Mfcc
from acoustic_plda.models.criteria import PldaClassifier
from acoustic_plda.models.gmm import Gmm
from acoustic_plda.models.ivector import IvectorExtractor
from acoustic_plda.models.projections import LengthNorm, Projection
from acoustic_plda.pipeline.chain import Model
from acoustic_plda.store import records

TYPES: dict[str, type] = {
    "model": Model,
    "mfcc": Mfcc,
    "conditioning": Conditioning,
    "concatenation": Concatenation,
    "gmm": Gmm,
    "ivector": IvectorExtractor,
    "projection": Projection,
    "length_norm": LengthNorm,
    "plda": PldaClassifier,
}


def fingerprint(value: Any) -> str:
    return records.fingerprint(value, TYPES)
