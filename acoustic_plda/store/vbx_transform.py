"""The transform.h5 that VBx keeps beside each of its PLDA models."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.errors import ApldaError

_MAX_VALUES = 2**24


class VbxTransform(NamedTuple):
    """Subtract ``mean1``, scale to length 1, multiply by ``lda`` (in, out), subtract ``mean2``, and scale again."""

    mean1: Array
    lda: Array
    mean2: Array


def read_vbx_transform(path: Path) -> VbxTransform:
    try:
        import h5py
    except ImportError:
        raise ApldaError(f"{path} needs h5py to be read; in aplda's source folder, run: pip install '.[vbx]'") from None
    try:
        with h5py.File(path, "r") as file:
            if max(file[name].size for name in VbxTransform._fields) > _MAX_VALUES:
                raise ValueError("an array is too large")
            found = VbxTransform(*(np.array(file[name], float) for name in VbxTransform._fields))
        if found.lda.shape != (*found.mean1.shape, *found.mean2.shape) or found.lda.ndim != 2:
            raise ValueError("its shapes do not fit together")
    except (OSError, KeyError, ValueError, TypeError, AttributeError) as error:
        raise ApldaError(
            f"{path} cannot be read ({error}); give VBx's transform.h5, with mean1, lda and mean2"
        ) from None
    return found
