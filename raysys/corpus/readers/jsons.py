"""Reads JSON and JSON Lines, which are told apart by content, since either goes by either name."""

import json
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from raysys.corpus.clean.columns import ColumnFinder
from raysys.corpus.readers.dialects import is_page, unwrapped
from raysys.corpus.readers.record import RawRecord, open_text
from raysys.errors import UserError

_INVALID = "not valid JSON"
_decode = json.JSONDecoder(parse_float=str).decode  # the id 0704.0010 is not a number


def read_json(path: Path, finder: ColumnFinder) -> Iterator[RawRecord]:
    with open_text(path) as file:
        top = list(islice((line.rstrip() for line in file if line.strip()), 3))
        file.seek(0)
        if len(top) > 1 and sum(map(_is_object, top)) >= len(top) - 1 and top[0][0] != "[":
            for number, line in enumerate(file, 1):
                if line.strip():
                    yield from _line(number, line)
        elif top:
            items = _items(_document(path, file.read()), finder)
            for number, item in enumerate(chain.from_iterable(map(unwrapped, items)), 1):
                yield _record(number, item)


def _is_object(line: str) -> bool:
    faults = {record.fault for record in _line(0, line)}
    return _INVALID not in faults and line.lstrip().startswith("{")


def _line(number: int, line: str) -> list[RawRecord]:
    try:
        decoded = _decode(line.strip().removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        return [RawRecord(number, {"line": line}, _INVALID)]
    return [_record(number, item) for item in unwrapped(decoded)]


def _record(number: int, item: Any) -> RawRecord:
    if isinstance(item, str):
        return RawRecord(number, {"text": item})
    if isinstance(item, dict):
        return RawRecord(number, item)
    return RawRecord(number, {"value": item}, "not a JSON object")


def _document(path: Path, text: str) -> Any:
    try:
        return _decode(text)
    except (ValueError, RecursionError) as error:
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
