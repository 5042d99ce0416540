"""Finds the header among a table's first rows, and makes records of the rows under it."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from raysys.corpus.clean.columns import ColumnFinder
from raysys.corpus.readers.record import ABOVE_HEADER, RawRecord
from raysys.errors import UserError

SEARCH_ROWS = 50
UNNAMED = re.compile(r"Column \d+|(?:Title|Abstract) \(column \d+\)")
"""The names that are given to columns that have none."""
_EXPORTED = re.compile(r"About the data: Exported on (\w{3,9} \d\d?, +\d{4})")  # by Dimensions
_TITLE_WORDS, _SENTENCE_WORDS, _ABSTRACT_WORDS = 3, 8, 25

Row = Sequence[Any]


class Header(NamedTuple):
    strength: int
    """How many fields it names. With 0, it is only the row most like a header."""
    names: list[str]
    place: int
    is_data: bool = False
    """Whether the row at `place` is a record, as the table has no header of its own."""

    @property
    def width(self) -> int:
        return len(filled(self.names))


def find_header(top: Sequence[Row], finder: ColumnFinder) -> Header:
    strengths = [finder.strength(map(str, row)) for row in top]
    widths = [len(filled(row)) for row in top]
    is_wide = [int(width > max(widths) / 2) for width in widths]
    merits = strengths if any(strengths) else is_wide
    place = merits.index(max(merits))
    names = [str(cell).strip() for cell in top[place]]
    is_usual = strengths[place] and type(finder)({}).strength(names)
    rows = [row for row in top[place:] if filled(row)]
    if is_usual or not _starts_with_data(rows):
        return Header(strengths[place], names, place)
    if not strengths[place]:
        names, place = _names_by_content(rows), 0
    return Header(finder.strength(names), names, place, is_data=True)


def sheet_headers(
    path: Path, sheets: Mapping[str, Sequence[Row]], finder: ColumnFinder
) -> dict[str, Header]:
    """Returns the headers of the sheets that are tables."""
    headers = {name: find_header(rows[:SEARCH_ROWS], finder) for name, rows in sheets.items()}
    # Lines of instructions look like titles with no header.
    lists = [name for name, header in headers.items() if header.is_data and header.width < 2]
    headers = {name: header for name, header in headers.items() if name not in lists} or headers
    if not any(header.strength for header in headers.values()):
        widest = sorted(headers.values(), key=lambda header: -header.width)
        raise finder.no_header(path, dict.fromkeys(n for header in widest for n in header.names))
    best = max(headers.values(), key=lambda header: (not header.is_data, header.strength))

    def is_table(header: Header, rows: Sequence[Row]) -> bool:
        if header.strength != 1 or set(header.names) <= {"", *best.names}:
            return header.strength > 0
        # Notes with "Title", "Owner" and so on down their side have no titles under that word.
        [name] = finder.find(tuple(header.names)).values()
        column = [row[header.names.index(name)] for row in rows[header.place + 1 : SEARCH_ROWS]]
        return _usual_words(column) >= _TITLE_WORDS

    return {name: header for name, header in headers.items() if is_table(header, sheets[name])}


def under_header(
    path: Path, header: Header, rows: Iterable[tuple[int, Row]], finder: ColumnFinder
) -> Iterator[RawRecord]:
    """`rows` are all of the table's, each with its number."""
    names = [name or f"Column {number}" for number, name in enumerate(header.names, 1)]
    for field, name in finder.find(tuple(names)).items():
        if names.count(name) > 1 and field != "comment":
            raise UserError(f"{path} has two columns named '{name}': rename or remove one.")
    noted, above = {}, []
    for place, (number, row) in enumerate(rows):
        if place < header.place:
            if exported := _EXPORTED.search(", ".join(map(str, row))):
                noted = {"counted_on": exported[1]}
            elif len(filled(row)) > 1 and max(map(_words, row)) >= _SENTENCE_WORDS:
                above.append(RawRecord(number, {"(cells)": filled(row)}, ABOVE_HEADER))
            continue
        is_header = [str(cell).strip('" ') for cell in row[: len(names)]] == header.names
        if not filled(row) or (not header.is_data and (is_header or place == header.place)):
            continue  # files that were joined repeat their header
        cells = noted | dict.fromkeys(names) | dict(zip(names, row, strict=False))
        if beyond := [cell for cell in row[len(names) :] if str(cell).strip()]:
            cells["(beyond the header)"] = beyond
        yield RawRecord(number, cells, "more cells than columns" if beyond else None)
    yield from above


def header_of(records: Iterable[RawRecord]) -> tuple[str, ...]:
    """The names of the columns, but for those with neither a name nor any content."""
    cells = (pair for record in records for pair in record.cells.items())
    return tuple(dict.fromkeys(key for key, cell in cells if not UNNAMED.fullmatch(key) or cell))


def filled(row: Row) -> list[Any]:
    return [cell for cell in row if any(map(str.isalnum, str(cell)))]


def _starts_with_data(rows: Sequence[Row]) -> bool:
    """Whether the first row's longest text is like those under it, and not a form's question."""
    if len(rows) < 2:
        return False
    first, *others = max(zip_longest(*rows, fillvalue=""), key=lambda c: _usual_words(c[1:]))
    asks = re.search(r"(?i)\b(?:please|your)\b|\?$", str(first))
    words = _words(first)
    return not asks and words >= 5 and words >= min(_usual_words(others) / 2, _ABSTRACT_WORDS)


def _names_by_content(rows: Sequence[Row]) -> list[str]:
    """The column with the longest texts holds the abstracts, and the next the titles."""
    words = list(map(_usual_words, zip_longest(*rows, fillvalue="")))
    names = [f"Column {number}" for number in range(1, len(words) + 1)]
    texts = [place for place, count in enumerate(words) if count >= _TITLE_WORDS]
    texts.sort(key=words.__getitem__, reverse=True)
    has_abstracts = max(words) >= _ABSTRACT_WORDS or (len(texts) > 1 and max(words) >= 15)
    fields = ["Abstract", "Title"] if has_abstracts else ["Title"]
    for field, place in zip(fields, texts, strict=False):
        names[place] = f"{field} (column {place + 1})"
    return names


def _words(cell: Any) -> int:
    return len(str(cell).split(maxsplit=1000))


def _usual_words(cells: Row) -> float:
    return median(list(map(_words, filled(cells))) or [0])
