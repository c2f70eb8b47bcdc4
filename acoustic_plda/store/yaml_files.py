"""Read YAML within limits. Scalars stay text, for a schema to convert, so ``no`` and ``007`` mean what they say."""

from pathlib import Path
from typing import Any

import yaml

from acoustic_plda.errors import UsageError
from acoustic_plda.store.text import read_text

MAX_BYTES = 2**17
MAX_DEPTH = 20
MAX_VALUES = 50_000  # with aliases expanded


def read_yaml(path: Path) -> Any:
    if path.stat().st_size > MAX_BYTES:
        raise UsageError(f"{path} has {path.stat().st_size} bytes, and a YAML file may have {MAX_BYTES}; shorten it")
    return parse_yaml(read_text(path), str(path))


def parse_yaml(text: str, source: str) -> Any:
    too_deep = UsageError(f"{source} nests more than {MAX_DEPTH} levels deep; flatten it")
    values = 0

    def convert(node: yaml.Node, depth: int) -> Any:
        nonlocal values
        values += 1
        if values > MAX_VALUES:
            raise UsageError(f"{source} expands to more than {MAX_VALUES} values; use fewer aliases")
        if depth > MAX_DEPTH:
            raise too_deep
        where = f"{source}:{node.start_mark.line + 1}"
        if not node.tag.startswith("tag:yaml.org,2002:") or "python" in node.tag:
            raise UsageError(f"{where}: the tag {node.tag} is not supported; write a plain value")
        if isinstance(node, yaml.ScalarNode):
            return None if node.tag.endswith(":null") else node.value.strip()
        if isinstance(node, yaml.SequenceNode):
            return [convert(item, depth + 1) for item in node.value]
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, item in node.value:
            name, value = convert(key, depth + 1), convert(item, depth + 1)
            if not isinstance(name, str) or name in own:
                raise UsageError(f"{source}:{key.start_mark.line + 1}: the key {name!r} is repeated or no word; fix it")
            if name == "<<" and isinstance(value, dict):
                merged |= value
            else:
                own[name] = value
        return merged | own

    try:
        depth = 0
        for event in yaml.parse(text, yaml.SafeLoader):  # the composer recurses, so measure first
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise too_deep
        documents = [convert(node, 0) for node in yaml.compose_all(text, yaml.SafeLoader)]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UsageError(f"{source}:{line}: {error.problem}; fix the YAML, which is indented with spaces") from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        if isinstance(error, UsageError):
            raise
        raise UsageError(f"{source}: {str(error).splitlines()[0]}; fix the YAML") from None
    documents = [document for document in documents if document is not None]
    if len(documents) > 1:
        raise UsageError(f"{source} holds {len(documents)} YAML documents; remove the --- between them")
    return documents[0] if documents else None
