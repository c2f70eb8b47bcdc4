"""Turn dataclasses into JSON and arrays, and back. Only types in the caller's table are ever built."""

import zlib
from collections.abc import Mapping
from dataclasses import Field, fields, is_dataclass
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np

from acoustic_plda.arrays import Array
from acoustic_plda.store.atomic import replacing
from acoustic_plda.store.container import Container, Writer, damaged, digest

Types: TypeAlias = Mapping[str, type]  # by the name that a file gives them

# What reading raises where a header passes its checksum, and still does not describe what it should.
MALFORMED = (KeyError, TypeError, ValueError, AttributeError, IndexError, RecursionError)


def _is_left_out(field: Field[Any], value: Any) -> bool:
    """Tell whether a field that was added later has its default, as in every record from before it."""
    return "added_later" in field.metadata and not isinstance(value, np.ndarray) and value == field.default


def encode(value: Any, types: Types, arrays: dict[str, Array]) -> Any:
    """JSON for ``value``. Its arrays are added to ``arrays``, under the names that the JSON gives them.

    A field marked ``added_later`` is left out at its default, so that fingerprints from earlier releases still match.
    One that has been renamed keeps the name that it is ``stored_as``.
    """
    if isinstance(value, np.ndarray):
        name = f"a{len(arrays)}"
        arrays[name] = value
        return {"array": name}
    if is_dataclass(value):
        type_name = next(name for name, known in types.items() if type(value) is known)
        encoded = {
            field.metadata.get("stored_as", field.name): encode(getattr(value, field.name), types, arrays)
            for field in fields(value)
            if not _is_left_out(field, getattr(value, field.name))
        }
        return {"type": type_name, "fields": encoded}
    if isinstance(value, tuple | list):
        return [encode(item, types, arrays) for item in value]
    if isinstance(value, dict):
        return {"json": value}
    return value.item() if isinstance(value, np.generic) else value


def decode(value: Any, types: Types, arrays: Mapping[str, Array]) -> Any:
    """The inverse of ``encode``, except that every list comes back as a tuple."""
    if isinstance(value, list):
        return tuple(decode(item, types, arrays) for item in value)
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return arrays[value["array"]]
    if "json" in value:
        return value["json"]
    kind = types[value["type"]]
    names = {field.metadata.get("stored_as"): field.name for field in fields(kind)}
    return kind(**{names.get(name, name): decode(item, types, arrays) for name, item in value["fields"].items()})


def fingerprint(value: Any, types: Types) -> str:
    arrays: dict[str, Array] = {}
    content = encode(value, types, arrays)
    return digest(content, [(array.shape, zlib.crc32(array.tobytes())) for array in arrays.values()])


def equal(first: Any, second: Any) -> bool:
    """Whether two dataclasses, or tuples of them, hold the same values."""
    if first is second:
        return True
    if type(first) is not type(second):
        return False
    if isinstance(first, np.ndarray):
        return np.array_equal(first, second)
    if is_dataclass(first):
        return all(equal(getattr(first, field.name), getattr(second, field.name)) for field in fields(first))
    if isinstance(first, tuple):
        return len(first) == len(second) and all(map(equal, first, second))
    return first == second


def write_record(file: IO[bytes], kind: str, value: Any, types: Types) -> str:
    """Write a value as an artifact of this ``kind``, and return its fingerprint."""
    arrays: dict[str, Array] = {}
    content = encode(value, types, arrays)
    return Writer(file).finish(kind, content, arrays)


def save_record(path: Path, kind: str, value: Any, types: Types, *, sync: bool = True) -> str:
    with replacing(path, sync=sync) as file:
        return write_record(file, kind, value, types)


def record_of(container: Container, types: Types) -> Any:
    try:
        return decode(container.content, types, container.arrays)
    except MALFORMED as error:
        raise damaged(container.path, f"it holds {error}, which this aplda does not know") from error
