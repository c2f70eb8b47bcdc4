"""Every type that an artifact may hold. The names, and the types' fields, are part of the file format."""

from typing import Any

from acoustic_plda.frontend.frames import Concatenation, Conditioning
from acoustic_plda.frontend.mfcc import Mfcc
from acoustic_plda.frontend.pooled import Pooled
from acoustic_plda.models.calibration import Calibration
from acoustic_plda.models.criteria import PldaClassifier
from acoustic_plda.models.frame_level import ClassGmms, FrameClassifier, PerFrame
from acoustic_plda.models.gmm import Gmm
from acoustic_plda.models.ivector import IvectorExtractor
from acoustic_plda.models.kaldi_scoring import LengthNormalisedPlda
from acoustic_plda.models.local_plda import LocalPlda, Region
from acoustic_plda.models.mixture_plda import MixturePlda
from acoustic_plda.models.projections import LengthNorm, Projection
from acoustic_plda.models.reference import DensePlda
from acoustic_plda.models.supervector import Supervector
from acoustic_plda.models.svm import Svm
from acoustic_plda.pipeline.chain import Model, OutsideVectors
from acoustic_plda.pipeline.fusion import Branches, FusedPart, Fusion
from acoustic_plda.store import records

TYPES: dict[str, type] = {
    "model": Model,
    "outside_vectors": OutsideVectors,
    "mfcc": Mfcc,
    "conditioning": Conditioning,
    "concatenation": Concatenation,
    "gmm": Gmm,
    "ivector": IvectorExtractor,
    "supervector": Supervector,
    "pooled": Pooled,
    "branches": Branches,
    "per_frame": PerFrame,
    "projection": Projection,
    "length_norm": LengthNorm,
    "plda": PldaClassifier,
    "dense_plda": DensePlda,
    "kaldi_plda": LengthNormalisedPlda,
    "fusion": Fusion,
    "fused_part": FusedPart,
    "calibration": Calibration,
    "local_plda": LocalPlda,
    "region": Region,
    "mixture_plda": MixturePlda,
    "svm": Svm,
    "class_gmms": ClassGmms,
    "frame_classifier": FrameClassifier,
}


def fingerprint(value: Any) -> str:
    return records.fingerprint(value, TYPES)
