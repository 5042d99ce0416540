"""Reads tables: CSV and TSV with any common separator, spreadsheets, and Parquet."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineWorkbook, SheetVisibleEnum

from raysys.corpus.clean.columns import ColumnFinder
from raysys.corpus.readers.headers import (
    SEARCH_ROWS,
    UNNAMED,
    Header,
    Row,
    filled,
    find_header,
    heads_titles,
    under_header,
)
from raysys.corpus.readers.record import (
    HIDDEN,
    MAX_CELL,
    NO_HEADER,
    RawRecord,
    check_whole,
    lines_of,
    open_bytes,
)
from raysys.errors import UserError

# The first never occurs in text, so a file with one column keeps its commas.
_SEPARATORS = "\x1f,\t;|"
_LONGEST_HEADER = 100_000
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


def read_delimited(path: Path, finder: ColumnFinder) -> Iterator[RawRecord]:
    csv.field_size_limit(MAX_CELL)
    with closing(lines_of(path)) as file:
        top = list(islice(file, SEARCH_ROWS))
        if not any(line.strip() for line in top):
            return
        splits = {mark: _split(top, mark) for mark in _SEPARATORS}
        headers = {mark: find_header([row for _, row in splits[mark]], finder) for mark in splits}

        separator = max(_SEPARATORS, key=lambda mark: _merit(mark, headers[mark], splits[mark]))
        header, top_rows = headers[separator], splits[separator]
        if not header.strength:
            raise finder.no_header(path, header.names)
        start = top_rows[header.place][0]
        lines = chain(top[start - 1 :], file)
        if separator == "\t" and {"PT", "TI"} <= set(header.names):
            rows = _unquoted_rows(lines, start)
        else:
            rows = _quoted_rows(path, lines, separator, start, len(header.names))
        yield from under_header(path, header, chain(top_rows[: header.place], rows), finder)


def _merit(separator: str, header: Header, rows: list[tuple[int, list[str]]]) -> tuple[int, ...]:
    """With no known header, the best separator gives even rows and is the least usual in prose."""
    if header.strength and not (header.is_data and all(map(UNNAMED.fullmatch, header.names))):
        return 2, header.strength, len(header.names)
    widths = [len(row) for _, row in rows[header.place :] if row]
    is_even = widths.count(len(header.names)) >= 0.8 * len(widths)
    return is_even, "\x1f,;|\t".index(separator) if len(header.names) > 1 else 0


def _split(lines: list[str], separator: str) -> list[tuple[int, list[str]]]:
    """Splits the first lines into rows, each with the number of the line on which it starts."""
    cut = (line[:_LONGEST_HEADER].rstrip("\r\n") + "\n" for line in lines)
    reader = csv.reader(cut, delimiter=separator, skipinitialspace=True)
    rows, start = [], 1
    for row in reader:
        rows.append((start, row))
        start = reader.line_num + 1
    return rows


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
            is_one_line = first + reader.line_num == number + 1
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
    """Reads every visible sheet that has a title or abstract column. Other rows come last."""
    check_whole(path, "save it as CSV")
    with open_bytes(path) as file:
        content = io.BytesIO(file.read())
    with suppress(zipfile.BadZipFile, NotImplementedError), zipfile.ZipFile(content) as archive:
        check_whole(path, "save it as CSV", sum(part.file_size for part in archive.infolist()))
    content.seek(0)
    book = CalamineWorkbook.from_filelike(content)
    sheets, unread = dict[str, Sequence[Row]](), dict[str, str]()
    for sheet in book.sheets_metadata:
        rows = book.get_sheet_by_name(sheet.name).to_python(skip_empty_area=False)
        if any(map(filled, rows)):
            sheets[sheet.name] = rows
            if sheet.visible != SheetVisibleEnum.Visible:
                unread[sheet.name] = HIDDEN
    visible = {name: rows[:SEARCH_ROWS] for name, rows in sheets.items() if name not in unread}
    tables = _tables(path, visible, finder) if visible else {}
    for name, header in tables.items():
        records = under_header(path, header, enumerate(sheets[name], 1), finder)
        yield from (replace(row, sheet=name) for row in records) if len(sheets) > 1 else records
    for name in (name for name in sheets if name not in tables):
        for number, row in enumerate(sheets[name], 1):
            if cells := filled(row):
                yield RawRecord(number, {"(cells)": cells}, unread.get(name, NO_HEADER), sheet=name)


def _tables(path: Path, tops: dict[str, Sequence[Row]], finder: ColumnFinder) -> dict[str, Header]:
    """Chooses the sheets that are tables, by their first rows."""
    headers = {name: find_header(top, finder) for name, top in tops.items()}
    # Lines of instructions look like titles with no header.
    named = {n: h for n, h in headers.items() if not h.is_data or len(filled(h.names)) > 1}
    headers = named or headers
    best = max(headers.values(), key=lambda header: (not header.is_data, header.strength))
    if not any(header.strength for header in headers.values()):
        widest = sorted(headers.values(), key=lambda header: -len(filled(header.names)))
        raise finder.no_header(path, dict.fromkeys(n for header in widest for n in header.names))
    return {
        name: header
        for name, header in headers.items()
        if header.strength > 1
        or (header.strength and set(header.names) <= {"", *best.names})
        or (header.strength and heads_titles(header, tops[name], finder))
    }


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
