"""Reads JSON and JSON Lines, which are told apart by content, since either goes by either name."""

import json
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from raysys.corpus.clean.columns import ColumnFinder
from raysys.corpus.readers.record import RawRecord, check_whole, lines_of, open_text, suffix_of
from raysys.errors import UserError

_INVALID = "not valid JSON"
_decode = json.JSONDecoder(parse_float=str).decode  # the id 0704.0010 is not a number


def read_json(path: Path, finder: ColumnFinder) -> Iterator[RawRecord]:
    try:
        if _is_json_lines(path):
            for number, line in enumerate(lines_of(path), 1):
                if line.strip():
                    yield from _line(number, line)
        else:
            items = chain.from_iterable(map(_unwrapped, _items(_document(path), finder)))
            yield from (_record(number, item) for number, item in enumerate(items, 1))
    except RecursionError:
        raise UserError(
            f"{path} has lists or objects nested too deep to read: give each field as plain text."
        ) from None


def _is_json_lines(path: Path) -> bool:
    """Whether the first lines are each an object. One of them may be damaged."""
    top: list[str] = []
    try:
        top.extend(islice(filter(None, map(str.strip, lines_of(path))), 3))
    except UserError:  # only a whole document may be on so long a line
        return suffix_of(path) in (".jsonl", ".ndjson") or any(map(_is_object, top))
    if len(top) == 1 or (top and top[0][0] == "["):
        return False
    return sum(map(_is_object, top)) >= len(top) - 1


def _is_object(line: str) -> bool:
    return line[0] == "{" and all(record.fault != _INVALID for record in _line(0, line))


def _line(number: int, line: str) -> list[RawRecord]:
    try:
        items = _unwrapped(_decode(line.strip()))
    except ValueError:
        return [RawRecord(number, {"line": line}, _INVALID)]
    return [_record(number, item) for item in items]


def _record(number: int, item: Any) -> RawRecord:
    if isinstance(item, str):
        return RawRecord(number, {"text": item})
    if isinstance(item, dict):
        return RawRecord(number, item)
    return RawRecord(number, {"value": item}, "not a JSON object")


def _document(path: Path) -> Any:
    check_whole(path, "save it as JSON Lines, with one paper a line")
    with open_text(path) as file:
        text = file.read()
    try:
        return _decode(text)
    except ValueError as error:
        raise UserError(f"{path} is {_INVALID} ({error}): mend it, or export it again.") from None


def _items(document: Any, finder: ColumnFinder) -> list[Any]:
    """Finds the records in a list, an object that wraps one, a table by column, or one record."""
    if not isinstance(document, dict) or not document:
        return document if isinstance(document, list) else []
    if _page_items(document) is not None:
        return [document]
    columns = list(document.values())
    for column in columns:
        wraps = isinstance(column, list) and column and isinstance(column[0], dict)
        if wraps and finder.strength(column[0]) > finder.strength(document):
            return list(column)
    if finder.strength(document) and all(isinstance(column, dict) for column in columns):
        return [{name: column.get(key) for name, column in document.items()} for key in columns[0]]
    if all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns):
        return [dict(zip(document, row, strict=True)) for row in zip(*columns, strict=True)]
    return [document]


def _unwrapped(item: Any) -> list[Any]:
    papers = _page_items(item) if isinstance(item, dict) else None
    return [item] if papers is None else papers


def _page_items(page: dict[str, Any]) -> list[Any] | None:
    """The papers of a saved answer of Crossref, OpenAlex or Semantic Scholar, if it is one."""
    if page.get("message-type") in ("work", "work-list") and isinstance(page.get("message"), dict):
        return list(page["message"].get("items", [page["message"]]))
    if isinstance(page.get("results"), list):
        return page["results"] if "meta" in page else None
    if not (isinstance(page.get("data"), list) and page.keys() & {"token", "offset", "total"}):
        return None
    return list(map(_linked_paper, page["data"]))


def _linked_paper(entry: Any) -> Any:
    linked = isinstance(entry, dict) and (entry.get("citedPaper") or entry.get("citingPaper"))
    return linked or entry
