"""What every pretrained network offers."""

import importlib
import textwrap
from types import ModuleType
from typing import Protocol

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.errors import ApldaError

BIRDNET_SAMPLES = 144_000  # 3 s at 48 kHz, which its makers fill up with zeros


class Network(Protocol):
    """A frozen dataclass. ``source`` says where it came from, and ``sha256`` is the hash of its files."""

    @property
    def source(self) -> str: ...

    @property
    def sha256(self) -> str: ...

    @property
    def sample_rate(self) -> int: ...

    @property
    def max_samples(self) -> int | None:
        """The longest signal that it takes, if there is a limit."""

    @property
    def n_layers(self) -> int:
        """The inner layers that it gives to choose from, or 0 if it gives one output that was made to be compared."""

    @property
    def front_end(self) -> str:
        """What it is given, in words."""

    def run(self, samples: Array) -> Array:
        """From float32 (samples,) with a full scale of 1, to (layers, frames, values). An embedding is one frame.

        Raises SegmentError if this signal cannot be encoded.
        """


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ApldaError(
            f"this encoder needs {module}, which cannot be imported ({error}); "
            f"in aplda's source folder, run: pip install '.[{extra}]'"
        ) from None


def filled(samples: Array, length: int, *, with_zeros: bool) -> Array:
    """Bring a signal to the length that a network takes, by adding zeros or by repeating it."""
    return np.pad(samples[:length], (0, max(length - len(samples), 0))) if with_zeros else np.resize(samples, length)


def first_line(error: Exception) -> str:
    """Give the first line of a runtime's message, which may fill a page, without cutting a word."""
    return textwrap.shorten((str(error).strip().splitlines() or [type(error).__name__])[0], 300, placeholder=" ...")
