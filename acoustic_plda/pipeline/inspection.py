"""Describe an artifact."""

from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from acoustic_plda.pipeline.artifacts import DATA_KINDS, dataset_of, record_of
from acoustic_plda.pipeline.chain import Model
from acoustic_plda.store.container import FORMAT, damaged, read_container


def _outline(value: Any) -> Any:
    """Plain values as they are, and arrays as their shapes."""
    if isinstance(value, np.ndarray):
        return f"array({' x '.join(map(str, value.shape))})"
    if is_dataclass(value):
        named = {"name": value.name} if hasattr(value, "name") else {}
        return named | {field.name: _outline(getattr(value, field.name)) for field in fields(value)}
    return [_outline(item) for item in value] if isinstance(value, tuple) else value


def describe(path: Path) -> dict[str, Any]:
    container = read_container(path)
    model = record_of(path, container)
    if not isinstance(model, Model):
        raise damaged(path, "it holds no chain")
    facts: dict[str, Any] = {"kind": container.kind, "format": FORMAT, "fingerprint": container.fingerprint}
    facts["written_by"] = container.written_by
    if container.kind in DATA_KINDS.values():
        data = dataset_of(path, container)
        facts |= {"rows": len(data.rows), "failed": int((~data.rows.ok).sum()), data.level: len(data.data)}
        facts |= {"dimensions": data.width, "classes": sorted(set(data.rows.label) - {""})}
    outline = {name: value for name, value in _outline(model).items() if value and name != "config"}
    return facts | outline | {"config": model.config}
