"""Keep held-out labels away from the steps that made the vectors.

Held-out scores are honest only if nothing in the chain has learned from the labels of the held-out rows. The
UBM and the extractor use no labels, and the projections are trained again in each fold. That leaves the PLDA transform.
"""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.data.dataset import Dataset
from acoustic_plda.data.steps import Chain
from acoustic_plda.models.projections import Projection
from acoustic_plda.system.branches import Branches
from acoustic_plda.system.frame_level import PerFrame
from acoustic_plda.training.stages import Stages

log = logging.getLogger(__name__)

# Takes some rows, and those among them that are held out. Gives the rows' vectors, made without the held-out labels.
Reembed: TypeAlias = Callable[[Manifest, Manifest], Dataset]


def learns_from_labels(steps: Chain) -> bool:
    """Tell whether any step of a chain, in any branch, is one that is trained on labels."""
    return any(
        any(learns_from_labels(branch.steps) for branch in step.branches)
        if isinstance(step, Branches)
        else isinstance(step, PerFrame | Projection)
        for step in steps
    )


def chain_has_seen_labels(data: Dataset) -> bool:
    """Tell whether a step that the data has already passed may have been trained on its classes."""
    if not learns_from_labels(data.steps):
        return False
    return not data.learned_classes or not set(data.learned_classes).isdisjoint(data.rows.label)


def reembedder(stages: Stages, data: Dataset) -> Reembed:
    """Make what trains the stages again without some labels, for a chain with the PLDA transform of frames."""

    def reembed(rows: Manifest, held_out: Manifest) -> Dataset:
        log.info("training the stages again without the labels of %d held-out inputs", held_out.originals.sum())
        vectors = replace(stages, held_out=frozenset(held_out.keys())).vectors(data)
        index_of = {key: index for index, key in enumerate(zip(vectors.rows.keys(), vectors.rows.copy, strict=True))}
        return vectors[np.array([index_of[key] for key in zip(rows.keys(), rows.copy, strict=True)])]

    return reembed
