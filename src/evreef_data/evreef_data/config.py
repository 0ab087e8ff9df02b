"""Frozen settings, and reading them from YAML."""

import math
import re
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
import yaml

from evreef_data.errors import InputError

MAX_YAML_BYTES = 1 << 18
MAX_YAML_DEPTH = 32

Positive = Annotated[float, msgspec.Meta(gt=0)]
NonNegative = Annotated[float, msgspec.Meta(ge=0)]
Seed = Annotated[int, msgspec.Meta(ge=0, lt=2**63 - 1)]


class Config(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Base of all settings. Subclasses state their ranges with `Annotated`."""


C = TypeVar("C", bound=Config)


class _Loader(yaml.SafeLoader):
    """PyYAML lets the last of two equal keys win, which would drop a setting in silence."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        None, None, f"`{key.value}` is set twice", key.start_mark
                    )
                seen.add(key.value)
        return node


def read_yaml(path: Path, ignored: bytes = b"") -> Any:
    """The plain values in a YAML file; an empty file is an empty mapping.

    Text that matches the pattern `ignored` is left out.
    """
    if path.stat().st_size > MAX_YAML_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_YAML_BYTES} bytes")
    text = re.sub(ignored, b"", path.read_bytes()) if ignored else path.read_bytes()
    try:
        depth = 0
        for event in yaml.parse(text, yaml.SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_YAML_DEPTH:
                raise InputError(f"{path}: nested deeper than the limit of {MAX_YAML_DEPTH}")
        values = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line}: not valid YAML: {error.problem}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path}: not valid YAML: {str(error).splitlines()[0]}") from None
    return {} if values is None else values


def to_config(values: Any, kind: type[C], source: object) -> C:
    """Check plain values against `kind`. `source` names where they came from, for the message."""
    try:
        config = msgspec.convert(values, kind, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"{source}: {str(error).replace('$.', '')}") from None
    _require_finite(msgspec.to_builtins(config), source, "")
    return config


def read_config(path: Path, kind: type[C]) -> C:
    return to_config(read_yaml(path), kind, path)


def _require_finite(value: Any, source: object, key: str) -> None:
    if isinstance(value, float) and not math.isfinite(value):
        raise InputError(f"{source}: `{key}` must be a finite number, got {value}")
    if isinstance(value, dict):
        for name, item in value.items():
            _require_finite(item, source, f"{key}.{name}".lstrip("."))
    elif isinstance(value, list | tuple):
        for item in value:
            _require_finite(item, source, key)
