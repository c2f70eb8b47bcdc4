"""Turn dataclasses into JSON and arrays, and back. Only types in the caller's table are ever built."""

import zlib
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.store.container import digest


def encode(value: Any, types: Mapping[str, type], arrays: dict[str, Array]) -> Any:
    """JSON for ``value``. Its arrays are added to ``arrays``, under the names that the JSON gives them."""
    if isinstance(value, np.ndarray):
        name = f"a{len(arrays)}"
        arrays[name] = value
        return {"array": name}
    if is_dataclass(value):
        kind = next(name for name, known in types.items() if type(value) is known)
        return {"type": kind, "fields": {f.name: encode(getattr(value, f.name), types, arrays) for f in fields(value)}}
    if isinstance(value, tuple | list):
        return [encode(item, types, arrays) for item in value]
    if isinstance(value, dict):
        return {"json": value}
    return value.item() if isinstance(value, np.generic) else value


def decode(value: Any, types: Mapping[str, type], arrays: Mapping[str, Array]) -> Any:
    if isinstance(value, list):
        return tuple(decode(item, types, arrays) for item in value)
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return arrays[value["array"]]
    if "json" in value:
        return value["json"]
    return types[value["type"]](**{name: decode(item, types, arrays) for name, item in value["fields"].items()})


def fingerprint(value: Any, types: Mapping[str, type]) -> str:
    arrays: dict[str, Array] = {}
    content = encode(value, types, arrays)
    return digest(content, [(array.shape, zlib.crc32(array.tobytes())) for array in arrays.values()])
