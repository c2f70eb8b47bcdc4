"""Build a config from a preset or a file, the settings of earlier stages, and overrides."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from acoustic_plda.config.schema import Config, Section
from acoustic_plda.errors import UsageError, suggest
from acoustic_plda.store.shipped import locate
from acoustic_plda.store.yaml_files import parse_yaml, read_yaml

Settings = dict[str, Any]  # by dotted key
_MAX_EXTENDS = 10


def known_keys(kind: type[Section] = Config, prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    for name, field in kind.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
            yield from known_keys(field.annotation, f"{prefix}{name}.")
        else:
            yield prefix + name, field


_KEYS = dict(known_keys())
_SECTIONS = {name.split(".")[0] for name in _KEYS if "." in name}


def spelled(name: str) -> str:
    """A key as the schema spells it."""
    return name.strip().lower().replace("-", "_").replace(" ", "_")


def flatten(tree: Any, source: str, prefix: str = "") -> Settings:
    """Nested or dotted keys as dotted ones, each checked against the schema."""
    if not isinstance(tree, Mapping):
        raise UsageError(f"{source}: expected keys with values, found {str(tree)[:40]!r}; write lines like 'seed: 1'")
    settings: Settings = {}
    for typed, value in tree.items():
        name = prefix + spelled(typed)
        if name in _SECTIONS:
            found = flatten({} if value is None else value, f"{source}, {name}", f"{name}.")
        elif name in _KEYS:
            found = {name: value}
        else:
            raise UsageError(f"{source}: unknown key {name}; {suggest(name, [*_KEYS, *_SECTIONS])}")
        if twice := settings.keys() & found.keys():
            raise UsageError(f"{source}: {min(twice)} is set twice; keep one")
        settings |= found
    return settings


def overlaid(base: Settings, changes: Settings) -> Settings:
    """``base`` with the ``changes``. A size or an edge that a change leaves no room for follows it down."""
    settings = base | changes
    for limit, size in (("mfcc.mel_bands", "mfcc.coefficients"), ("mfcc.coefficients", "frames.coefficients")):
        with suppress(TypeError, ValueError, ArithmeticError):
            if size not in changes and int(base.get(size, "")) > int(settings.get(limit, "")):
                settings[size] = settings[limit]
    if "mfcc.sample_rate" in changes and "mfcc.high_hz" not in changes:
        with suppress(TypeError, ValueError, ArithmeticError):  # there is no edge, or the schema will name the fault
            edge, rate = float(base.get("mfcc.high_hz", "")), float(changes["mfcc.sample_rate"])
            if edge > rate / 2 > 0:
                earlier_rate = float(base.get("mfcc.sample_rate", _KEYS["mfcc.sample_rate"].default))
                settings["mfcc.high_hz"] = edge * rate / earlier_rate
    return settings


def read_settings(name: str, base: Path = Path(), depth: int = 0) -> Settings:
    """The settings of a preset or a file, over those of the one that it ``extends``."""
    path = locate(name, "configs", base)
    tree = read_yaml(path)
    if tree is None:
        raise UsageError(f"{path} holds no settings; 'aplda config show' prints some to start from")
    if depth > _MAX_EXTENDS:
        raise UsageError(f"{path}: more than {_MAX_EXTENDS} configs extend each other; break the loop")
    inherited: Settings = {}
    for typed in list(tree) if isinstance(tree, dict) else []:
        if spelled(typed) == "extends" and (parent := tree.pop(typed)):
            inherited = read_settings(str(parent), path.parent, depth + 1)
    return overlaid(inherited, flatten(tree, str(path)))


def parse_assignments(assignments: Sequence[str]) -> dict[str, Any]:
    """``KEY=VALUE`` texts, whose values are YAML."""
    parsed = {}
    for text in assignments:
        name, equals, value = text.partition("=")
        if not equals or not value.strip():
            raise UsageError(f"--set {text} has no value; write it like --set ubm.mixtures=64")
        parsed[spelled(name)] = parse_yaml(value, f"--set {name}")
    return parsed


def explain(error: ValidationError, source: str) -> UsageError:
    """The first fault that pydantic found, as one line."""
    fault = error.errors()[0]
    # A union adds its members' type names to the location.
    place = ".".join(str(part) for part in fault["loc"] if not {"-", "["} & set(str(part)))
    message = fault["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    value = "" if isinstance(fault["input"], Mapping) else f" is {str(fault['input'])[:40]!r}"
    return UsageError(f"{source}: {place}{value}: {message}" if place else f"{source}: {message}")


def validate_settings(settings: Settings, source: str) -> Config:
    """Check each setting against the schema. ``source`` names them in a message."""
    tree: dict[str, Any] = {}
    for name, value in settings.items():
        first, dot, rest = name.partition(".")
        if dot:
            tree.setdefault(first, {})[rest] = value
        else:
            tree[name] = value
    try:
        return Config.model_validate(tree)
    except ValidationError as error:
        raise explain(error, source) from None


def settings_of(config: Config) -> Settings:
    return flatten(config.model_dump(mode="json"), "config")
