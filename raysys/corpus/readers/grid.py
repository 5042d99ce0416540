"""Rows of cells under a header that may have other lines above it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from raysys.corpus.clean.columns import ColumnFinder
from raysys.corpus.readers.record import RawRecord
from raysys.errors import UserError

HEADER_SEARCH_ROWS = 50
_EXPORTED = re.compile(r"About the data: Exported on (\w{3,9} \d\d?, +\d{4})")  # by Dimensions

Row = Sequence[Any]


def find_header(rows: Sequence[Row], finder: ColumnFinder) -> tuple[int, int]:
    """The strength and place of the row that looks most like a header; strength 0 if none does."""
    strengths = [finder.strength(map(str, row)) for row in rows]
    return max(strengths), strengths.index(max(strengths))


def under_header(
    path: Path,
    above: Sequence[Row],
    header: Row,
    rows: Iterable[tuple[int, Row]],
    finder: ColumnFinder,
) -> Iterator[RawRecord]:
    exported = _EXPORTED.search(", ".join(str(cell) for row in above for cell in row))
    noted = {"counted_on": exported[1]} if exported else {}
    names = [str(name).strip() for name in header]
    while not names[-1]:
        names.pop()
    for field, name in finder.find(tuple(names)).items():
        if names.count(name) > 1 and field != "comment":
            raise UserError(f"{path} has two columns named '{name}': rename or remove one.")
    for number, row in rows:
        if not any(character.isalnum() for cell in row for character in str(cell)):
            continue
        if [str(cell).strip('\ufeff" ') for cell in row[: len(names)]] == names:
            continue  # files that were joined repeat their header
        cells = noted | dict.fromkeys(names) | dict(zip(names, row, strict=False))
        beyond = [cell for cell in row[len(header) :] if str(cell).strip()]
        if beyond:
            yield RawRecord(
                number, cells | {"(beyond the header)": beyond}, "more cells than columns"
            )
        else:
            yield RawRecord(number, cells)
