"""Layering a preset, a file and flags into one `Settings`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from raysys.config.presets import PRESETS, default_preset
from raysys.config.settings import Settings
from raysys.errors import UserError

# A workspace may have these from an earlier release's defaults, and not from a preset.
_ONCE_DEFAULT = [("reward.method", "lora")]


@dataclass(frozen=True)
class SettingsOverrides:
    """What the user named. `overrides` has dotted keys, such as `fame.steps`."""

    preset: str | None = None
    config: str | Path | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)

    def resolve(self, stored: Mapping[str, Any] | None = None) -> Settings:
        """Defaults, then the workspace's `stored` settings, a named preset, the file and the flags.

        A named preset also undoes the stored values that are another preset's.
        """
        if self.preset is not None and self.preset not in PRESETS:
            raise UserError(f"There is no preset '{self.preset}': choose {', '.join(PRESETS)}.")
        presets = list(map(flattened, PRESETS.values())) if self.preset else []
        undone = [own for preset in presets for own in preset.items() if own not in _ONCE_DEFAULT]
        kept = [own for own in (stored or {}).items() if own not in undone]
        layers = [
            Settings().model_dump(),
            {} if self.preset else PRESETS[default_preset()],
            *(_nested(key, value) for key, value in kept),
            PRESETS[self.preset] if self.preset else {},
            _read(Path(self.config)) if self.config else {},
            *(_nested(key, value) for key, value in self.overrides.items()),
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


def flattened(values: Mapping[str, Any]) -> dict[str, Any]:
    """Nested settings by dotted name. A mapping whose own keys have dots stays one value."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, Mapping) and not any("." in name for name in value):
            flat |= {f"{key}.{name}": own for name, own in flattened(value).items()}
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
