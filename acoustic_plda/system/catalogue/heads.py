"""The heads that set their own thresholds. One that picks one of several classes is among the classifiers."""

from typing import Any

from acoustic_plda.system.heads.events import Events
from acoustic_plda.system.heads.head import Head
from acoustic_plda.system.heads.independent import IndependentClasses
from acoustic_plda.system.heads.one_class import OneClass

INDEPENDENT = "independent"
ONE_CLASS = "one-class"
EVENTS = "events"

HEADS: dict[str, type[Head[Any, Any]]] = {INDEPENDENT: IndependentClasses, ONE_CLASS: OneClass, EVENTS: Events}
