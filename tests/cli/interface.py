"""The interface that users rely on, as one fact a line.

With a release's checkout as the only PYTHONPATH, running this file prints that release's facts.
"""

import dataclasses
import inspect
import json
from unittest.mock import patch

import typer

import raysys
from raysys.cli.main import app
from raysys.config import load
from raysys.config.settings import Settings
from raysys.serve.api import create_api

OVERRIDES = getattr(load, "SettingsOverrides", None) or load.Choices
EXAMPLES = {int: "3", float: "0.5", "seconds": "3"}
"""Values for flags, by a flag's name or else its type."""
ANY_TEXT = "A=b,Cy"  # shows what a flag does to case, commas, '=' and a final 'y'


class Parsed(BaseException):
    pass


def overrides_of(command, arguments):
    """What the arguments ask for. The command is stopped before it does anything."""

    def stop(_, preset=None, config=None, overrides=None):
        raise Parsed({"preset": preset, "config": config, **(overrides or {})})

    try:
        with patch.object(OVERRIDES, "__init__", stop):
            command.main(arguments, standalone_mode=False)
    except Parsed as parsed:
        return {key: value for key, value in parsed.args[0].items() if value is not None}
    raise AssertionError(f"{arguments} did not reach the settings")


def flags():
    root = typer.main.get_command(app)
    yield from (f"raysys {name}" for option in root.params for name in option.opts)
    for name, command in root.commands.items():
        positional = [own for own in command.params if own.param_type_name == "argument"]
        for place, own in enumerate(positional, 1):
            yield f"raysys {name}: argument {place}"
            if own.nargs == -1:
                yield f"raysys {name}: argument {place} repeats"
        needed = ["x" for own in positional if own.required]
        for count in range(len(needed), len(positional) + 1):  # to need fewer breaks no one
            yield f"raysys {name}: needs {count} arguments"
        for option in (own for own in command.params if own not in positional):
            kind = option.type_descriptor.annotation
            example = EXAMPLES.get(option.name) or EXAMPLES.get(kind, ANY_TEXT)
            value = [] if option.is_flag else [example]
            for flag in option.opts:
                sets = overrides_of(command, [*needed, flag, *value])
                said = " ".join(["raysys", name, flag, *value]) + " (repeats)" * option.multiple
                yield said + (f" sets {json.dumps(sets)}" if sets else "")


def key_paths(value, prefix=""):
    """Every key of a JSON document, as `scores[].nearest[].id`."""
    if isinstance(value, dict):
        for key, own in value.items():
            path = f"{prefix}.{key}" if prefix else key
            yield path
            yield from key_paths(own, path)
    elif isinstance(value, list):
        for own in value:
            yield from key_paths(own, f"{prefix}[]")


def settings():
    return (f"setting {key}" for key in key_paths(Settings().model_dump(mode="json")))


def routes():
    api = create_api(None, "digest").openapi()

    def fields(schema, prefix=""):
        if "$ref" in schema:
            schema = api["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
        for choice in schema.get("anyOf", ()):
            yield from fields(choice, prefix)
        if "items" in schema:
            yield from fields(schema["items"], f"{prefix}[]")
        for name, own in schema.get("properties", {}).items():
            yield f"{prefix}.{name}", name in schema.get("required", ())
            yield from fields(own, f"{prefix}.{name}")

    def body(message):
        return fields(message.get("content", {}).get("application/json", {}).get("schema", {}))

    for path, methods in api["paths"].items():
        for method, own in methods.items():
            route = f"{method.upper()} {path}"
            yield route
            yield from (f"{route} takes ?{given['name']}" for given in own.get("parameters", ()))
            for name, required in body(own.get("requestBody", {})):
                yield f"{route} takes {name}"
                if not required:
                    yield f"{route} does without {name}"
            for status in ("200", "422"):
                given = body(own["responses"][status])
                yield from (f"{route} gives {status} {name}" for name, _ in given)


def python():
    yield from (f"raysys.{name}" for name in raysys.__all__)
    scorers = (raysys.Scorer, raysys.RewardModel)
    callables = {"run_forecast": raysys.run_forecast} | {own.__name__: own for own in scorers}
    callables |= {f"{own.__name__}.score": own.score for own in scorers}
    for name, function in callables.items():
        for place, own in enumerate(inspect.signature(function).parameters.values()):
            where = "by name" if own.kind is own.KEYWORD_ONLY else f"at {place}"
            default = "" if own.default is own.empty else f"={own.default!r}"
            yield f"raysys.{name} takes {own.name}{default} {where}"
    for own in scorers:
        [result] = inspect.signature(own.score, eval_str=True).return_annotation.__args__
        for field in dataclasses.fields(result):
            yield f"raysys.{own.__name__}.score gives .{field.name}"


def facts():
    return [*flags(), *settings(), *routes(), *python()]


if __name__ == "__main__":
    print(*facts(), sep="\n")
