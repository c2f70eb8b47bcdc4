"""Tell speakers, scenes and other sound classes apart with PLDA.

The names in ``__all__`` are the whole public API; every submodule is private.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from acoustic_plda.api.audio_classifier import AudioClassifier
    from acoustic_plda.api.estimators import PLDA, LocalPLDA, MixturePLDA
    from acoustic_plda.api.monitoring import count, search, survey
    from acoustic_plda.api.saved_model import SavedModel, load
    from acoustic_plda.api.stream import EventStream
    from acoustic_plda.api.training import import_encoder, train, train_normal
    from acoustic_plda.api.trials import TrialRow
    from acoustic_plda.errors import ApldaError, ApldaWarning
    from acoustic_plda.tasks.cluster import GroupRow
    from acoustic_plda.tasks.count import CountRow
    from acoustic_plda.tasks.score import ScoreRow
    from acoustic_plda.tasks.search.ranking import HitRow
    from acoustic_plda.tasks.survey.findings import SurveyRow
    from acoustic_plda.tasks.timeline import TimelineRow

__version__ = "0.3.0"
__all__ = [
    "PLDA",
    "ApldaError",
    "ApldaWarning",
    "AudioClassifier",
    "CountRow",
    "EventStream",
    "GroupRow",
    "HitRow",
    "LocalPLDA",
    "MixturePLDA",
    "SavedModel",
    "ScoreRow",
    "SurveyRow",
    "TimelineRow",
    "TrialRow",
    "count",
    "import_encoder",
    "load",
    "search",
    "survey",
    "train",
    "train_normal",
]

_MODULE_OF = {
    "AudioClassifier": "api.audio_classifier",
    "PLDA": "api.estimators",
    "LocalPLDA": "api.estimators",
    "MixturePLDA": "api.estimators",
    "SavedModel": "api.saved_model",
    "load": "api.saved_model",
    "EventStream": "api.stream",
    "import_encoder": "api.training",
    "count": "api.monitoring",
    "CountRow": "tasks.count",
    "search": "api.monitoring",
    "HitRow": "tasks.search.ranking",
    "survey": "api.monitoring",
    "SurveyRow": "tasks.survey.findings",
    "train_normal": "api.training",
    "train": "api.training",
    "TrialRow": "api.trials",
    "ApldaError": "errors",
    "ApldaWarning": "errors",
    "GroupRow": "tasks.cluster",
    "ScoreRow": "tasks.score",
    "TimelineRow": "tasks.timeline",
}


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def __getattr__(name: str) -> Any:
    # On first use, so that the command line does not wait for scikit-learn.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
