"""Layering a preset, a file and flags into one `Settings`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, reduce
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from raysys.config.presets import PRESETS, default_preset
from raysys.config.settings import Settings
from raysys.errors import UserError


@dataclass(frozen=True)
class SettingsOverrides:
    """What the user named. `overrides` has dotted keys, such as `fame.steps`."""

    preset: str | None = None
    config: str | Path | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)

    def resolve(
        self, stored: Mapping[str, Any] | None = None, stored_preset: str | None = None
    ) -> Settings:
        """Defaults, the workspace's preset, its `stored` values, a named preset, file and flags."""
        layers = [
            Settings().model_dump(),
            {} if self.preset else _preset(stored_preset or default_preset()),
            *(_nested(key, value) for key, value in (stored or {}).items()),
            _preset(self.preset) if self.preset else {},
            self.by_hand,
        ]
        try:
            return Settings.model_validate(reduce(_merge, layers))
        except ValidationError as error:
            first = error.errors()[0]
            key = ".".join(map(str, first["loc"]))
            if first["type"] == "extra_forbidden":
                raise UserError(
                    f"There is no setting {key}: `raysys settings` lists them."
                ) from None
            value = "that" if isinstance(first["input"], dict) else repr(first["input"])
            raise UserError(f"The setting {key} cannot be {value}: {first['msg']}.") from None

    @cached_property
    def by_hand(self) -> dict[str, Any]:
        """The file's values with the flags' over them, in sections."""
        flags = (_nested(key, value) for key, value in self.overrides.items())
        return reduce(_merge, flags, dict(_read(Path(self.config))) if self.config else {})

    @cached_property
    def named(self) -> frozenset[str]:
        """The dotted names of the settings that the preset, the file and the flags give."""
        return frozenset(flattened(_merge(PRESETS.get(self.preset or "", {}), self.by_hand)))


def _preset(name: str) -> dict[str, Any]:
    if name not in PRESETS:
        raise UserError(f"There is no preset '{name}': choose {', '.join(PRESETS)}.")
    return PRESETS[name]


def flattened(values: Mapping[str, Any]) -> dict[str, Any]:
    """Nested settings by dotted name. A mapping whose own keys have dots stays one value."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, Mapping) and not any("." in name for name in value):
            flat |= {f"{key}.{name}": inner for name, inner in flattened(value).items()}
        else:
            flat[key] = value
    return flat


def parse_yaml(text: str | bytes, origin: str) -> Any:
    try:
        return yaml.safe_load(text)
    except (yaml.YAMLError, ValueError) as error:
        raise UserError(f"{origin} is not valid YAML: {' '.join(str(error).split())}.") from None


def _read(path: Path) -> Mapping[str, Any]:
    if not path.is_file():
        raise UserError(f"There is no settings file {path}: check --config.")
    content = parse_yaml(path.read_bytes(), str(path)) or {}
    if not isinstance(content, dict):
        raise UserError(f"{path} must be YAML or JSON with sections, as `raysys settings` prints.")
    return content


def _nested(key: str, value: Any) -> dict[str, Any]:
    head, _, rest = key.partition(".")
    return {head: _nested(rest, value) if rest else value}


def _merge(base: Mapping[str, Any], layer: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in layer.items():
        both = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        merged[key] = _merge(base[key], value) if both else value
    return merged
