"""Lets pickles of earlier releases load. They name their classes by the modules of their own release.

A pickle's first such name imports ``estimators``, ``saved_model`` or ``pipeline``, and each of those installs the rest.
"""

import sys
from dataclasses import make_dataclass
from types import ModuleType
from typing import Any

from acoustic_plda.arrays import Array
from acoustic_plda.data import steps
from acoustic_plda.features import frames, pooled
from acoustic_plda.features.front_end import FrontEnd
from acoustic_plda.models import class_gmms
from acoustic_plda.models.embeddings import ivector, supervector
from acoustic_plda.models.plda import classifier, dense, kaldi, local, mixture
from acoustic_plda.store import records
from acoustic_plda.system import frame_level
from acoustic_plda.system.migrations import completed, model_from_format_1
from acoustic_plda.system.model import Model
from acoustic_plda.system.storage import stored_types
from acoustic_plda.tasks import cluster, score, timeline


def _former(name: str, field_names: str) -> type:
    """A stand-in for a class whose fields have changed since."""
    return make_dataclass(name, field_names.split())


# By their names in a file of format 1.
_FORMER_TYPES = {
    "model": _former("Model", "steps config inputs classifier classes criterion calibration estimate strangers seen"),
    "branches": _former("Branches", "branches widths"),
    "fusion": _former("Fusion", "parts"),
    "fused_part": _former("FusedPart", "start stop steps classifier weight"),
}
_FORMER_CLASSES = {kind.__name__: kind for kind in _FORMER_TYPES.values()}

# What each former module held.
_MODULES: dict[str, dict[str, Any]] = {
    "frontend.frames": vars(frames),
    "frontend.mfcc": {"Mfcc": FrontEnd},
    "frontend.pooled": vars(pooled),
    "models.criteria": vars(classifier),
    "models.frame_level": vars(frame_level) | vars(class_gmms),
    "models.ivector": vars(ivector),
    "models.kaldi_scoring": vars(kaldi),
    "models.local_plda": vars(local),
    "models.mixture_plda": vars(mixture),
    "models.reference": vars(dense),
    "models.supervector": vars(supervector),
    "pipeline.chain": vars(steps) | _FORMER_CLASSES,
    "pipeline.fusion": _FORMER_CLASSES,
    "pipeline.inference": {},
    "pipeline.inference.grouping": vars(cluster),
    "pipeline.inference.scoring": vars(score),
    "pipeline.inference.timelines": {},
    "pipeline.inference.timelines.records": vars(timeline),
}


def install_former_modules() -> None:
    for name, members in _MODULES.items():
        module = sys.modules.setdefault(f"acoustic_plda.{name}", ModuleType(f"acoustic_plda.{name}"))
        vars(module).update({key: value for key, value in members.items() if isinstance(value, type)})


def model_of_first_release(pickled: object) -> Model:
    """That release pickled a model's objects. They are written out as its files were, and read as those are."""
    arrays: dict[str, Array] = {}
    content = records.encode(pickled, {**stored_types(), **_FORMER_TYPES}, arrays)
    return completed(records.decode(model_from_format_1(content, arrays), stored_types(), arrays))
