"""Lets pickles of the estimators from release 0.1.0 load. They name their classes by the modules of that release."""

import sys

from acoustic_plda.api.estimators import PLDA, LocalPLDA, MixturePLDA
from acoustic_plda.models.plda import classifier, local, mixture

__all__ = ["PLDA", "LocalPLDA", "MixturePLDA"]

# A pickle names the estimator first, so this module is imported before these are looked for.
sys.modules["acoustic_plda.models.criteria"] = classifier
sys.modules["acoustic_plda.models.local_plda"] = local
sys.modules["acoustic_plda.models.mixture_plda"] = mixture
