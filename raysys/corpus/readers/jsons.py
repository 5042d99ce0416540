"""Reads JSON and JSON Lines, which are told apart by content, since either goes by either name."""

import json
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from raysys.corpus.clean.columns import ColumnFinder
from raysys.corpus.readers.dialects import is_page, unwrapped
from raysys.corpus.readers.record import (
    RawRecord,
    check_whole,
    lines_of,
    open_text,
    suffix_of,
)
from raysys.errors import UserError

_INVALID = "not valid JSON"
_decode = json.JSONDecoder(parse_float=str).decode  # the id 0704.0010 is not a number


def read_json(path: Path, finder: ColumnFinder) -> Iterator[RawRecord]:
    top, overlong = list[str](), None
    try:
        top.extend(islice((line.rstrip() for line in lines_of(path) if line.strip()), 3))
    except UserError as error:  # only a whole document may be on so long a line
        if suffix_of(path) in (".jsonl", ".ndjson") or any(_is_object(path, own) for own in top):
            raise
        overlong = error
    objects = sum(_is_object(path, line) for line in top)
    if len(top) > 1 and objects >= len(top) - 1 and top[0][0] != "[":
        for number, line in enumerate(lines_of(path), 1):
            if line.strip():
                yield from _line(path, number, line)
    elif top or overlong:
        items = _items(_document(path, overlong), finder)
        for number, item in enumerate(chain.from_iterable(map(unwrapped, items)), 1):
            yield _record(number, item)


def _is_object(path: Path, line: str) -> bool:
    return line.lstrip().startswith("{") and all(r.fault != _INVALID for r in _line(path, 0, line))


def _line(path: Path, number: int, line: str) -> list[RawRecord]:
    try:
        decoded = _decoded(path, line.strip())
    except ValueError:
        return [RawRecord(number, {"line": line}, _INVALID)]
    return [_record(number, item) for item in unwrapped(decoded)]


def _decoded(path: Path, text: str) -> Any:
    try:
        return _decode(text)
    except RecursionError:
        raise UserError(
            f"{path} has lists or objects nested too deep to read: give each field as plain text."
        ) from None


def _record(number: int, item: Any) -> RawRecord:
    if isinstance(item, str):
        return RawRecord(number, {"text": item})
    if isinstance(item, dict):
        return RawRecord(number, item)
    return RawRecord(number, {"value": item}, "not a JSON object")


def _document(path: Path, overlong: UserError | None) -> Any:
    check_whole(path, "save it as JSON Lines, with one paper a line")
    with open_text(path) as file:
        text = file.read()
    try:
        return _decoded(path, text)
    except ValueError as error:
        if overlong and "Extra data" in str(error):
            raise overlong from None
        raise UserError(
            f"{path} is not valid JSON ({error}): mend it, or export it again."
        ) from None


def _items(document: Any, finder: ColumnFinder) -> list[Any]:
    """Finds the records in a list, an object that wraps one, a table by column, or one record."""
    if isinstance(document, list):
        return document
    if not isinstance(document, dict) or not document:
        return []
    if is_page(document):
        return [document]
    for value in document.values():
        wraps = isinstance(value, list) and value and isinstance(value[0], dict)
        if wraps and finder.strength(value[0]) > finder.strength(document):
            return list(value)
    columns = list(document.values())
    if finder.strength(document) and all(isinstance(column, dict) for column in columns):
        return [{name: column.get(key) for name, column in document.items()} for key in columns[0]]
    if all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns):
        return [dict(zip(document, row, strict=True)) for row in zip(*columns, strict=True)]
    return [document]
