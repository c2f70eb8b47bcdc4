"""Tell speakers, scenes and other sound classes apart with PLDA.

The names in ``__all__`` are the whole public API; every submodule is private.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from acoustic_plda.api.estimators import PLDA, LocalPLDA, MixturePLDA
    from acoustic_plda.api.saved_model import SavedModel, load
    from acoustic_plda.errors import ApldaError

__version__ = "0.2.0"
__all__ = ["PLDA", "ApldaError", "LocalPLDA", "MixturePLDA", "SavedModel", "load"]

_MODULE_OF = {
    "PLDA": "api.estimators",
    "LocalPLDA": "api.estimators",
    "MixturePLDA": "api.estimators",
    "SavedModel": "api.saved_model",
    "load": "api.saved_model",
    "ApldaError": "errors",
}


def __getattr__(name: str) -> Any:
    # On first use, so that the command line does not wait for scikit-learn.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
