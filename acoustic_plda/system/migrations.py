"""Bring a model of an earlier release up to date. No other module needs to know what those releases stored."""

import itertools
import math
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.data.steps import Json
from acoustic_plda.features.quality import Condition
from acoustic_plda.models.calibration import Anchor
from acoustic_plda.store import records
from acoustic_plda.store.container import Container, damaged
from acoustic_plda.system.branches import DEVICE, ENCODER, TELEPHONE
from acoustic_plda.system.model import Model, Origin, Task

Record: TypeAlias = dict[str, Any]  # {"type": NAME, "fields": {...}}


def upgraded(container: Container) -> Container:
    """Rewrite the content of an artifact of format 1 as that of today's format."""
    arrays = dict(container.arrays)
    try:
        return replace(container, content=model_from_format_1(container.content, arrays), arrays=arrays)
    except records.MALFORMED as error:
        raise damaged(container.path, f"it holds {error}, which this aplda does not know") from error


def completed(model: Model) -> Model:
    """Work out what the releases of format 1 did not record. A later release may have saved such a model again."""
    return _with_anchor(_with_sketch_owners(model))


def _with_sketch_owners(model: Model) -> Model:
    """Mark sketches whose class was not recorded as nobody's, so that removing any class removes them too."""
    if model.sketches is None or model.sketch_owners:
        return model
    return replace(model, sketch_owners=("",) * len(model.sketches))


def _with_anchor(model: Model) -> Model:
    """Derive how the threshold rises with the number of classes, from its values for one class and for all."""
    calibration = model.calibration
    n_classes = len(model.classes)
    if calibration is None or calibration.anchor or calibration.stale or n_classes < 2:
        return model
    if calibration.threshold is None or calibration.trial_threshold is None:
        return model
    tail = max(calibration.threshold - calibration.trial_threshold, 0) / math.log(n_classes)
    anchor = Anchor(n_classes, calibration.threshold, calibration.trial_threshold, tail)
    return replace(model, calibration=replace(calibration, anchor=anchor))


def _record(type_name: str, **fields: Any) -> Record:
    return {"type": type_name, "fields": fields}


def model_from_format_1(record: Record, arrays: dict[str, Array]) -> Record:
    """Work out the task, the origin and the branches' names, which format 1 left out. It may add ``arrays``."""
    fields = dict(record["fields"])
    config, classifier = fields["config"]["json"], fields.get("classifier")
    kind = classifier and classifier["type"]
    fields["task"] = _task(fields.pop("is_speech", None), config, kind)
    if kind and (kind == "cosine" or not config):
        fields["origin"] = Origin.IMPORTED_ENCODER if config else Origin.IMPORTED_PLDA
    fields["sketches"] = fields.pop("seen", None)
    if config:
        fields["config"] = {"json": config | {"task": _task_setting(config)}}
    name_at_column = {0: ""}
    if fields["steps"][-1]["type"] == "branches":
        branches = _named_branches(fields["steps"][-1]["fields"], len(config["embedding"]))
        fields["steps"] = [*fields["steps"][:-1], _record("branches", branches=branches)]
        names, widths = ([branch["fields"][key] for branch in branches] for key in ("name", "width"))
        name_at_column = dict(zip(itertools.accumulate([0, *widths]), names, strict=False))
        fields["classifier"] = _fusion(fields["classifier"], names, len(fields["classes"]), arrays)
    if fields.get("profile"):
        profile = dict(fields["profile"]["fields"])
        for name, of_reverberation in {"usual": np.inf, "limits": np.inf, "penalties": 0, "far_penalties": 0}.items():
            arrays[profile[name]["array"]] = np.append(arrays[profile[name]["array"]], of_reverberation)
        fields["profile"] = _record("profile", branch=name_at_column[profile.pop("start")], **profile)
    return _record(record["type"], **fields)


def _task(is_speech: bool | None, config: Json, classifier: str | None) -> Task:
    if is_speech is None:  # an imported encoder, or a model of the first release, whose preset speaker drops pauses
        drops_pauses = config.get("frames", {}).get("silence_db") and "pooled" not in config["embedding"]
        is_speech = bool(drops_pauses) or classifier == "cosine" or bool(classifier and not config)
    return Task.SPEAKERS if is_speech else Task.SOUNDS


def _task_setting(config: Json) -> str:
    detects_speech = config.get("speech", {}).get("detect", False)
    if detects_speech == ("pooled" in config["embedding"]):
        return "auto"
    return Task.SPEAKERS.value if detects_speech else Task.SOUNDS.value


def _named_branches(stored: dict[str, Any], n_embeddings: int) -> list[Record]:
    """Name the branches by their order: the config's embeddings, the companions, and a step for the bandwidth."""
    chains = [steps for steps in stored["branches"] if steps[-1]["type"] != "bandwidth"]
    names = [ENCODER if steps[-1]["type"] == "layer_axes" else steps[-1]["type"] for steps in chains[:n_embeddings]]
    names = [name + "'" * names[:place].count(name) for place, name in enumerate(names)]  # one may be there twice
    names += [DEVICE] * (len(chains) - n_embeddings)
    if len(chains) < len(stored["branches"]):
        names[-1] = TELEPHONE
    return [
        _record("branch", name=name, steps=steps, width=width)
        for name, steps, width in zip(names, chains, stored["widths"], strict=False)
    ]


def _fusion(classifier: Record, names: list[str], n_classes: int, arrays: dict[str, Array]) -> Record:
    """Rewrite a fusion, or the band switch around one, as a fusion with weights for each condition."""
    switch = classifier["fields"] if classifier["type"] == "band_switch" else None
    fusion = switch["fusion"] if switch else classifier
    parts = dict(zip(names, (part["fields"] for part in fusion["fields"]["parts"]), strict=True))
    by_branch = {name: part["weight"] for name, part in parts.items()}
    floors = {name: part["floor"] for name, part in parts.items() if part.get("floor") is not None}
    weights = [_record("weights", by_branch={"json": by_branch}, floors={"json": floors})]
    if switch:
        narrow = {TELEPHONE: 1.0}
        if switch.get("encoder") is not None:
            narrow[names[switch["encoder"]]] = switch["encoder_weight"]
        weights.append(_record("weights", by_branch={"json": narrow}, scale=switch["weight"], offset=switch["offset"]))
    else:  # with one set of weights, the counts have no effect
        arrays["counts"] = np.zeros((n_classes, len(Condition)))
    back_ends = [
        _record("back_end", branch=name, steps=part["steps"], classifier=part["classifier"])
        for name, part in parts.items()
    ]
    return _record(
        "fusion", parts=back_ends, weights=weights, counts=switch["counts"] if switch else {"array": "counts"}
    )
