"""Refuse, before the work, what the data or the memory cannot support."""

import logging
import os
from collections import Counter
from contextlib import suppress
from pathlib import Path

from acoustic_plda.corpora.manifest import Manifest
from acoustic_plda.errors import DataError, some

log = logging.getLogger(__name__)


def usable_memory() -> float:
    """Bytes: the machine's memory, or its container's limit."""
    memory = float("inf")
    with suppress(AttributeError, ValueError, OSError):
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        memory = min(memory, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return memory


def check_memory(needed: float, what: str, remedy: str) -> None:
    if needed > usable_memory():
        raise DataError(
            f"{what} needs about {needed / 1e9:.1f} GB, and there are {usable_memory() / 1e9:.1f}; {remedy}"
        )


def check_labelled(rows: Manifest, source: str) -> None:
    if len(unlabelled := rows.id[rows.ok & (rows.label == "")]):
        raise DataError(
            f"{source}: {len(unlabelled)} of {len(rows)} inputs have no label ({some(unlabelled, 3)}); "
            "put each file in a folder named after its class, or give a list with a label column"
        )


def check_classes(rows: Manifest, source: str, *, need_pairs: bool) -> Counter[str]:
    """The number of usable rows in each class. PLDA on vectors ``need_pairs`` from one class."""
    check_labelled(rows, source)
    counts = Counter(rows.label[rows.ok & (rows.copy == 0)].tolist())
    if len(counts) < 2:
        raise DataError(
            f"{source} has {len(counts)} class ({some(counts)}) of {counts.total()} inputs; training needs two or more"
        )
    if need_pairs and max(counts.values()) == 1:
        raise DataError(
            f"{source}: each of the {len(counts)} classes has one input, so nothing shows how a class varies; "
            "add recordings, or cut long ones into segments with start and end in a list"
        )
    return counts


def note_classes(listed: Counter[str], counts: Counter[str]) -> None:
    """``counts`` are the inputs that proved usable."""
    if lost := sorted(listed.keys() - counts.keys()):
        log.warning("no input of %d classes can be used, so the model will not know them: %s", len(lost), some(lost))
    if single := [name for name, count in counts.items() if count == 1]:
        log.warning("%d of %d classes have only one input: %s", len(single), len(counts), some(single))
    spellings = Counter(name.casefold() for name in counts)
    if alike := sorted(name for name in counts if spellings[name.casefold()] > 1):
        log.warning("the labels %s differ only in letter case, and are taken as different classes", some(alike, 6))
