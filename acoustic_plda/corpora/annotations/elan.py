"""ELAN's .eaf, whose tiers may depend on each other."""

import itertools
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from acoustic_plda.corpora.annotations.annotation import Annotation
from acoustic_plda.corpora.annotations.tiers import Tier
from acoustic_plda.errors import ApldaError

_ALIGNED = "ANNOTATION/ALIGNABLE_ANNOTATION"
_REFERRING = "ANNOTATION/REF_ANNOTATION"


def _parents_first(tiers: list[Element]) -> list[Element]:
    parents = {tier.attrib["TIER_ID"]: tier.get("PARENT_REF") for tier in tiers}

    def depth(name: str | None) -> int:
        return 1 + depth(parents[name]) if name else 0

    return sorted(tiers, key=lambda tier: depth(tier.attrib["TIER_ID"]))


def _slots_of(annotation: Element) -> tuple[str, str]:
    return annotation.attrib["TIME_SLOT_REF1"], annotation.attrib["TIME_SLOT_REF2"]


def _slot_times(document: Element, tiers: list[Element]) -> dict[str, float]:
    """Give each time slot's milliseconds. Slots without a value lie evenly between their neighbours."""
    values = {slot.attrib["TIME_SLOT_ID"]: slot.get("TIME_VALUE") for slot in document.iter("TIME_SLOT")}
    times = {slot: float(value) for slot, value in values.items() if value}
    for tier in tiers:
        following = dict(map(_slots_of, tier.iterfind(_ALIGNED)))
        for first in [slot for slot in following if slot in times]:
            chain = [first, following.pop(first)]
            while chain[-1] not in times and chain[-1] in following:
                chain.append(following.pop(chain[-1]))
            if chain[-1] in times:
                times |= zip(chain, np.linspace(times[first], times[chain[-1]], len(chain)).tolist(), strict=True)
    # A slot that no chain of annotations reaches has only its place in the document's order.
    known = {place: times[slot] for place, slot in enumerate(values) if slot in times}
    if len(known) < len(values):
        by_place = np.interp(range(len(values)), list(known), list(known.values())).tolist()
        times = dict(zip(values, by_place, strict=True)) | times
    return times


def _annotation_times(document: Element, tiers: list[Element]) -> dict[str, tuple[float, float]]:
    """Give each annotation's start and end by its id. Those that refer to the same one share its time evenly."""
    slots, times = _slot_times(document, tiers), {}
    for tier in tiers:
        for annotation in tier.iterfind(_ALIGNED):
            start, end = _slots_of(annotation)
            times[annotation.attrib["ANNOTATION_ID"]] = slots[start], slots[end]
        children: dict[str, list[str]] = {}
        for annotation in tier.iterfind(_REFERRING):
            children.setdefault(annotation.attrib["ANNOTATION_REF"], []).append(annotation.attrib["ANNOTATION_ID"])
        for parent, ids in children.items():
            bounds = np.linspace(*times[parent], len(ids) + 1).tolist()
            times |= zip(ids, itertools.pairwise(bounds), strict=True)
    return times


def _tiers_in(document: Element) -> list[Tier]:
    if document.tag != "ANNOTATION_DOCUMENT":
        raise ValueError(f"it holds {document.tag[:40]}")
    media = sorted(document.iter("MEDIA_DESCRIPTOR"), key=lambda medium: "audio" not in medium.get("MIME_TYPE", ""))
    medium = media[0].attrib if media else {}
    origin = float(medium.get("TIME_ORIGIN", 0))
    recording = unquote(medium.get("RELATIVE_MEDIA_URL") or medium.get("MEDIA_URL", "")).removeprefix("file://")
    elements = list(document.iter("TIER"))
    times = _annotation_times(document, _parents_first(elements))

    def mark(annotation: Element) -> Annotation:
        start, end = ((origin + time) / 1000 for time in times[annotation.attrib["ANNOTATION_ID"]])
        return Annotation(recording, start, end, annotation.findtext("ANNOTATION_VALUE", "").strip())

    tiers = []
    for element in elements:
        marks = list(map(mark, element.iterfind("ANNOTATION/*")))
        is_dependent = bool(element.get("PARENT_REF")) or element.find(_REFERRING) is not None
        subdivides = is_dependent and element.find(_ALIGNED) is not None
        tiers.append(Tier(element.attrib["TIER_ID"], marks, is_dependent, subdivides))
    return tiers


def read_eaf(path: Path) -> list[Tier]:
    """Read the tiers, with a time for every mark."""
    try:
        return _tiers_in(ElementTree.parse(path).getroot())
    except (ElementTree.ParseError, LookupError, ValueError, RecursionError) as error:
        raise ApldaError(f"{path} is not a whole ELAN file ({error}); save it from ELAN again") from None
