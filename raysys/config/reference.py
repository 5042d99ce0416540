"""The reference of settings, written from their declarations.

python -m raysys.config.reference > docs/settings.md
"""

import json
from collections.abc import Iterator
from typing import Any

from raysys.config.section import Section
from raysys.config.settings import Settings

_INTRODUCTION = """\
# Settings

Change a setting with `--set KEY=VALUE`, as in `--set fame.steps=600`, or in a YAML file that you
give to `--config`. `null` leaves a setting unset. [Commands](commands.md#settings) explains presets
and which value wins. The defaults here are the `laptop` preset's, and
`raysys settings --preset NAME` prints another's.

This page is generated from the code by `python -m raysys.config.reference > docs/settings.md`.
"""
_HEADER = "| Setting | Default | Takes | Meaning |\n|---|---|---|---|"
_TYPES = {
    "string": "text",
    "integer": "whole number",
    "number": "number",
    "boolean": "`true` or `false`",
    "object": "mapping",
    "null": "`null`",
}
_BOUNDS = {
    "minimum": "≥",
    "exclusiveMinimum": ">",
    "maximum": "≤",
    "exclusiveMaximum": "<",
    "multipleOf": "a multiple of",
}


def _takes(schema: dict[str, Any]) -> str:
    """The values that a JSON schema allows, in words."""
    if "anyOf" in schema:
        return ", or ".join(map(_takes, schema["anyOf"]))
    if "enum" in schema:
        return ", ".join(f"`{choice}`" for choice in schema["enum"])
    if schema["type"] == "array":
        return f"list of {_takes(schema['items'])}"
    bounds = ", ".join(f"{sign} {schema[key]:,}" for key, sign in _BOUNDS.items() if key in schema)
    return f"{schema.get('format') or _TYPES[schema['type']]} {bounds}".strip()


def _rows(prefix: str, section: Section, context: str = "") -> Iterator[str]:
    """A row for each setting. `context` describes the group that a nested section stands for."""
    schemas, defaults = section.model_json_schema()["properties"], section.model_dump(mode="json")
    for name, field in type(section).model_fields.items():
        key, value = f"{prefix}.{name}", getattr(section, name)
        if not field.description:
            raise ValueError(f"The setting {key} has no docstring.")
        meaning = " ".join(f"{context} {field.description}".split())
        if isinstance(value, Section):
            yield from _rows(key, value, meaning)
            continue
        default = json.dumps(defaults[name]).replace('"', "")
        yield f"| `{key}` | `{default}` | {_takes(schemas[name])} | {meaning} |"


def reference() -> str:
    """The page, in Markdown."""
    parts = [_INTRODUCTION]
    for name, section in Settings():
        if isinstance(section, Section):
            about = [f"{type(section).__doc__}\n"] if type(section).__doc__ else []
            parts += [f"## {name}\n", *about, _HEADER, *_rows(name, section), ""]
        else:
            parts += [f"## {name}\n", f"{Settings.model_fields[name].description}\n"]
    return "\n".join(parts)


if __name__ == "__main__":
    print(reference(), end="")
