"""An answer's JSON schema: its Arrow type, and its bounds, which servers may refuse or ignore."""

import json
import re
from collections.abc import Callable
from typing import Any

import pyarrow as pa

Schema = dict[str, Any]

_TYPES = {"string": "string", "integer": "int64", "number": "float64", "boolean": "bool"}
_BOUND = re.compile(r"(min|max)(imum|Length|Items)|exclusive(Min|Max)imum|multipleOf")
_LONGEST_REPEAT = 1999  # in a grammar of llama.cpp, which Ollama and LM Studio use too
# A chat template may have opened the tag already. JSON starts no line with one.
_THOUGHTS = re.compile(r"(?ms)\A(\s*<th\w+>.*?|.*?^)</(think|thinking|thought)>")


def without_bounds(schema: Schema) -> Schema:
    return _without(schema, lambda keyword, _: bool(_BOUND.fullmatch(keyword)))


def without_long_bounds(schema: Schema) -> Schema:
    return _without(schema, lambda keyword, n: keyword == "maxLength" and n > _LONGEST_REPEAT)


def answer_json(text: str, schema: Schema) -> str:
    """The JSON object in a model's reply, without the thoughts, fence or prose around it.

    Strings and arrays end at their bounds, as they would if decoded under the schema. Text with no
    such object is returned as it is.
    """
    answer = _THOUGHTS.sub("", text)
    try:
        value = json.loads(answer[answer.index("{") : answer.rindex("}") + 1], strict=False)
        return json.dumps(_shortened(value, schema, schema))
    except (ValueError, RecursionError):
        return text


def arrow_type(schema: Schema, root: Schema | None = None) -> pa.DataType:
    root = root or schema
    schema = _resolved(schema, root)
    if schema["type"] == "object":
        return pa.struct({name: arrow_type(p, root) for name, p in schema["properties"].items()})
    if schema["type"] == "array":
        return pa.list_(arrow_type(schema["items"], root))
    return pa.type_for_alias(_TYPES[schema["type"]])


def _resolved(schema: Schema, root: Schema) -> Schema:
    """Looks through a reference, and through a choice between a type and null."""
    if "$ref" in schema:
        return _resolved(root["$defs"][schema["$ref"].rpartition("/")[2]], root) | schema
    return _resolved(schema["anyOf"][0], root) | schema if "anyOf" in schema else schema


def _without(schema: Schema, unwanted: Callable[[str, Any], bool]) -> Schema:
    kept = {keyword: value for keyword, value in schema.items() if not unwanted(keyword, value)}
    for named in kept.keys() & {"properties", "$defs"}:
        kept[named] = {name: _without(part, unwanted) for name, part in kept[named].items()}
    if "anyOf" in kept:
        kept["anyOf"] = [_without(part, unwanted) for part in kept["anyOf"]]
    if "items" in kept:
        kept["items"] = _without(kept["items"], unwanted)
    return kept


def _shortened(value: Any, schema: Schema, root: Schema) -> Any:
    schema = _resolved(schema, root)
    if isinstance(value, str):
        return value[: schema.get("maxLength")]
    if isinstance(value, list):
        items = value[: schema.get("maxItems")]
        return [_shortened(item, schema.get("items", {}), root) for item in items]
    if isinstance(value, dict):
        fields = schema.get("properties", {})
        return {key: _shortened(item, fields.get(key, {}), root) for key, item in value.items()}
    return value
