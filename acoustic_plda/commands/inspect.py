"""aplda inspect: describe an artifact."""

from collections import Counter
from dataclasses import fields, is_dataclass
from enum import StrEnum
from pathlib import Path

import numpy as np

from acoustic_plda.corpora.manifest import OK
from acoustic_plda.data.steps import Json, Step
from acoustic_plda.ledger.record import Ledger
from acoustic_plda.ledger.storage import KIND as LEDGER
from acoustic_plda.ledger.storage import ledger_in
from acoustic_plda.models.classifier import Classifier
from acoustic_plda.store.container import read_container
from acoustic_plda.system.artifacts import DATA_KINDS, dataset_in
from acoustic_plda.system.storage import model_in


def _outline(value: object) -> object:
    """Describe a value for JSON, with its shape in the place of each array."""
    if isinstance(value, np.ndarray):
        return f"array({' x '.join(map(str, value.shape))})"
    if isinstance(value, tuple):
        return [_outline(item) for item in value]
    if is_dataclass(value):
        name: dict[str, object] = {"name": value.name} if isinstance(value, Step | Classifier) else {}
        return name | {field.name: _outline(getattr(value, field.name)) for field in fields(value)}
    return str(value) if isinstance(value, StrEnum) else value


def _describe_ledger(ledger: Ledger) -> Json:
    entries = ledger.entries.values()
    seconds = sum(entry.measurements.seconds for entry in entries if entry.measurements)
    return {
        "kind": LEDGER,
        "recordings": len(entries),
        "failed": sum(entry.status != OK for entry in entries),
        "hours": round(seconds / 3600, 3),
        "recordings_by_model": dict(Counter(entry.model for entry in entries)),
        "waiting": sorted(ledger.waiting),
        "people": sorted(ledger.people.voice_ids) if ledger.people else [],
    }


def describe(path: Path) -> Json:
    """Check an artifact or a ledger, and give its outline."""
    container = read_container(path)
    if container.kind == LEDGER:
        return _describe_ledger(ledger_in(path))
    model = model_in(container)
    facts: Json = {
        "kind": container.kind,
        "format": container.format,
        "fingerprint": container.fingerprint,
        "written_by": container.written_by,
    }
    if container.kind in DATA_KINDS:
        data = dataset_in(container)
        facts |= {"rows": len(data), "failed": int((~data.rows.ok).sum()), str(data.level): len(data.data)}
        facts |= {"dimensions": data.width, "classes": sorted(set(data.rows.label) - {""})}
    else:
        facts["branches"] = list(model.branches)
    if model.front_end_of_encoder:
        facts["front_end"] = model.front_end_of_encoder
    outline = {field.name: _outline(getattr(model, field.name)) for field in fields(model) if field.name != "config"}
    return (
        facts
        | {name: value for name, value in outline.items() if value and name not in facts}
        | {"config": model.config}
    )
