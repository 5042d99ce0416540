"""Reads tables: CSV and TSV with any common separator, spreadsheets, and Parquet."""

import csv
import io
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineWorkbook, SheetVisibleEnum

from raysys.corpus.clean.columns import ColumnFinder
from raysys.corpus.readers.record import (
    MAX_CELL,
    RawRecord,
    check_whole,
    lines_of,
    open_bytes,
    too_long,
)
from raysys.errors import UserError

_HEADER_SEARCH_ROWS = 50
_EXPORTED = re.compile(r"About the data: Exported on (\w{3,9} \d\d?, +\d{4})")  # by Dimensions

Row = Sequence[Any]


def _find_header(rows: Sequence[Row], finder: ColumnFinder) -> tuple[int, int]:
    """Returns the strength and place of the row most like a header. Strength 0 means none is."""
    strengths = [finder.strength(map(str, row)) for row in rows]
    return max(strengths), strengths.index(max(strengths))


def _under_header(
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


# The first never occurs in text, so a file with one column keeps its commas.
_SEPARATORS = "\x1f,\t;|"
_LONGEST_HEADER = 100_000
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


def read_delimited(path: Path, finder: ColumnFinder) -> Iterator[RawRecord]:
    csv.field_size_limit(MAX_CELL)
    with closing(lines_of(path)) as file:
        top = list(islice(file, _HEADER_SEARCH_ROWS))
        if not any(line.strip() for line in top):
            return
        splits = {mark: [_split(line, mark) for line in top] for mark in _SEPARATORS}
        found = {mark: _find_header(rows, finder) for mark, rows in splits.items()}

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
            rows = _quoted_rows(path, lines, separator, place + 2, len(header))
        yield from _under_header(path, splits[separator][:place], header, rows, finder)


def _split(line: str, separator: str) -> list[str]:
    start = line[:_LONGEST_HEADER].rstrip("\r\n")
    return next(csv.reader([start], delimiter=separator, skipinitialspace=True), [])


def _quoted_rows(
    path: Path, lines: Iterator[str], separator: str, first: int, width: int
) -> Iterator[tuple[int, list[str]]]:
    last = ""
    trimmed = (last := line.rstrip(" \r\n") + "\n" for line in lines)
    reader = csv.reader(trimmed, delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        number = first + reader.line_num
        try:
            row = next(reader, None)
        except csv.Error as error:
            if "field limit" in str(error):
                raise too_long(path, number) from None
            is_one_line = first + reader.line_num == number + 1 and "expected after" in str(error)
            row = _undoubled(last.rstrip("\n"), separator) if is_one_line else []
            if len(row) < width:
                raise UserError(
                    f"{path}, line {number}, has a misplaced quotation mark or is cut short "
                    f"({error}): put the whole cell in quotes, and double the quotes inside it."
                ) from None
        if row is None:
            return
        yield number, row


def _undoubled(line: str, separator: str) -> list[str]:
    """Splits a line whose cells hold quotes that are not doubled, as IEEE Xplore writes them."""
    cells, start, mark = [], 0, re.escape(separator)
    end_of_quoted, end_of_plain = re.compile(rf'"(?:{mark}(?! )|$)'), re.compile(f"{mark}|$")
    while True:
        is_quoted = line.startswith('"', start)
        end = (end_of_quoted if is_quoted else end_of_plain).search(line, start + is_quoted)
        if not end:
            return []
        cells.append(line[start + is_quoted : end.start()])
        if not end[0].endswith(separator):
            return cells
        start = end.end()


def _unquoted_rows(lines: Iterator[str], first: int) -> Iterator[tuple[int, list[str]]]:
    """Web of Science quotes nothing, but a spreadsheet that saves the file again quotes cells."""
    for number, line in enumerate(lines, first):
        cells = [(cell, _QUOTED.fullmatch(cell)) for cell in line.rstrip("\r\n").split("\t")]
        yield number, [quoted[1].replace('""', '"') if quoted else cell for cell, quoted in cells]


def read_excel(path: Path, finder: ColumnFinder) -> Iterator[RawRecord]:
    """Reads every visible sheet that has a title or abstract column."""
    check_whole(path, "save it as CSV")
    with open_bytes(path) as file:
        content = io.BytesIO(file.read())
    with suppress(zipfile.BadZipFile, NotImplementedError), zipfile.ZipFile(content) as archive:
        check_whole(path, "save it as CSV", sum(part.file_size for part in archive.infolist()))
    content.seek(0)
    book = CalamineWorkbook.from_filelike(content)
    sheets = [
        book.get_sheet_by_name(sheet.name).to_python(skip_empty_area=False)
        for sheet in book.sheets_metadata
        if sheet.visible == SheetVisibleEnum.Visible
    ]
    sheets = [rows for rows in sheets if rows]
    headers = [_find_header(rows[:_HEADER_SEARCH_ROWS], finder) for rows in sheets]
    if not sheets:
        return
    best, _ = max(headers)
    if not best:
        raise finder.no_header(path, sheets[0][0])
    for rows, (strength, place) in zip(sheets, headers, strict=True):
        # A sheet of notes may well have a cell that says "Title" or "Description".
        if strength >= min(best, 2):
            body = enumerate(rows[place + 1 :], place + 2)
            yield from _under_header(path, rows[:place], rows[place], body, finder)


def read_parquet(path: Path, finder: ColumnFinder) -> Iterator[RawRecord]:
    if path.suffix.lower() == ".gz":
        check_whole(path, "unpack it")
    with open_bytes(path) as file:
        source = pa.BufferReader(file.read()) if path.suffix.lower() == ".gz" else file
        table = pq.ParquetFile(source, buffer_size=2**20, pre_buffer=False)
        names = table.schema_arrow.names
        if not finder.strength(names):
            raise finder.no_header(path, names)
        vectors = finder.find(tuple(names)).get("embedding")
        number = 0
        for batch in table.iter_batches(batch_size=1024):
            columns = [
                batch[name].to_numpy(zero_copy_only=False)
                if name == vectors
                else batch[name].to_pylist()
                for name in names
            ]
            for row in zip(*columns, strict=True):
                number += 1
                yield RawRecord(number, dict(zip(names, row, strict=True)))
