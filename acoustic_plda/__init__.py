"""Tell speakers, scenes and other sound classes apart with PLDA.

The names in ``__all__`` are the whole public API; every submodule is private.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from acoustic_plda.errors import ApldaError
    from acoustic_plda.estimators import PLDA, LocalPLDA, MixturePLDA
    from acoustic_plda.saved_model import SavedModel, load

__version__ = "0.1.0"
__all__ = ["PLDA", "ApldaError", "LocalPLDA", "MixturePLDA", "SavedModel", "load"]

_MODULES = {"ApldaError": "errors", "SavedModel": "saved_model", "load": "saved_model"}


def __getattr__(name: str) -> Any:
    # On first use, so that the command line does not wait for scikit-learn.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES.get(name, 'estimators')}"), name)
