"""Mark the names of the public API."""

from typing import TypeVar

Definition = TypeVar("Definition")


def public(definition: Definition) -> Definition:
    """Let pickles name a class or a function as ``acoustic_plda.NAME``, which no later release will move."""
    definition.__module__ = "acoustic_plda"
    return definition
