"""CSV and TSV with any common separator, including Web of Science's tab-delimited export."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from raysys.corpus.clean.columns import ColumnFinder
from raysys.corpus.readers.grid import (
    HEADER_SEARCH_ROWS,
    find_header,
    under_header,
)
from raysys.corpus.readers.record import RawRecord, open_text
from raysys.errors import UserError

# The first never occurs in text, so a file with one column keeps its commas.
_SEPARATORS = "\x1f,\t;|"
_MAX_CELL = 2**26
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


def read_delimited(path: Path, finder: ColumnFinder) -> Iterator[RawRecord]:
    csv.field_size_limit(_MAX_CELL)
    with open_text(path) as file:
        top = list(islice(file, HEADER_SEARCH_ROWS))
        if not any(line.strip() for line in top):
            return
        splits = {mark: [_split(line, mark) for line in top] for mark in _SEPARATORS}
        found = {mark: find_header(rows, finder) for mark, rows in splits.items()}

        def merit(mark: str) -> tuple[int, int]:
            strength, place = found[mark]
            return strength, len(splits[mark][place])

        separator = max(_SEPARATORS, key=merit)
        strength, place = found[separator]
        if not strength:
            widest = max(splits[separator][:5], key=len)
            raise finder.no_header(path, widest)
        header = splits[separator][place]
        lines = chain(top[place + 1 :], file)
        if separator == "\t" and {"PT", "TI"} <= set(top[place].split()):
            rows = _unquoted_rows(lines, place + 2)
        else:
            rows = _quoted_rows(path, lines, separator, place + 2)
        yield from under_header(path, splits[separator][:place], header, rows, finder)


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line.rstrip("\r\n")], delimiter=separator, skipinitialspace=True), [])


def _quoted_rows(
    path: Path, lines: Iterator[str], separator: str, first: int
) -> Iterator[tuple[int, list[str]]]:
    trimmed = (line.rstrip(" \r\n") + "\n" for line in lines)
    reader = csv.reader(trimmed, delimiter=separator, skipinitialspace=True, strict=True)
    number = first
    try:
        for row in reader:
            yield number, row
            number = first + reader.line_num
    except csv.Error as error:
        raise UserError(
            f"{path}, line {number}, has a misplaced quotation mark or is cut short ({error}): "
            "put the whole cell in quotes, and double the quotes inside it."
        ) from None


def _unquoted_rows(lines: Iterator[str], first: int) -> Iterator[tuple[int, list[str]]]:
    """Web of Science quotes nothing, but a spreadsheet that saves the file again quotes cells."""
    for number, line in enumerate(lines, first):
        cells = [(cell, _QUOTED.fullmatch(cell)) for cell in line.rstrip("\r\n").split("\t")]
        yield number, [quoted[1].replace('""', '"') if quoted else cell for cell, quoted in cells]
