"""Reads tables: CSV and TSV with any common separator, spreadsheets, and Parquet."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineWorkbook, SheetVisibleEnum

from raysys.corpus.clean.columns import ColumnFinder
from raysys.corpus.readers import headers, record
from raysys.corpus.readers.headers import SEARCH_ROWS, Header
from raysys.corpus.readers.record import RawRecord, check_whole, lines_of, open_bytes
from raysys.errors import UserError

# The first never occurs in text, so a file with one column keeps its commas.
_SEPARATORS = "\x1f,\t;|"
_LONGEST_HEADER = 100_000
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')


class Layout(NamedTuple):
    """The first lines of a text, as one separator divides them."""

    separator: str
    header: Header
    rows: list[tuple[int, list[str]]]
    """Each has the number of the line on which it starts."""

    @property
    def is_even(self) -> bool:
        widths = [len(row) for _, row in self.rows[self.header.place :] if row]
        return widths.count(len(self.header.names)) >= 0.8 * len(widths)

    def merit(self) -> tuple[int, ...]:
        """With no known header, the best gives even rows and has the rarest separator in prose."""
        names = self.header.names
        is_named = not (self.header.is_data and all(map(headers.UNNAMED.fullmatch, names)))
        if self.header.strength and is_named:
            return 2, self.header.strength, len(names)
        return self.is_even, "\x1f,;|\t".index(self.separator) if len(names) > 1 else 0


def find_layout(top: list[str], finder: ColumnFinder) -> Layout:
    csv.field_size_limit(record.MAX_CELL)
    lines = [line[:_LONGEST_HEADER].rstrip("\r\n") + "\n" for line in top]
    layouts = []
    for separator in _SEPARATORS:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows, start = [], 1
        for row in reader:
            rows.append((start, row))
            start = reader.line_num + 1
        header = headers.find_header([row for _, row in rows], finder)
        layouts.append(Layout(separator, header, rows))
    return max(layouts, key=Layout.merit)


def read_delimited(path: Path, finder: ColumnFinder) -> Iterator[RawRecord]:
    with closing(lines_of(path)) as file:
        top = list(islice(file, SEARCH_ROWS))
        if not any(line.strip() for line in top):
            return
        separator, header, top_rows = find_layout(top, finder)
        if not header.strength:
            raise finder.no_header(path, header.names)
        start = top_rows[header.place][0]
        lines = chain(top[start - 1 :], file)
        if separator == "\t" and {"PT", "TI"} <= set(header.names):
            rows = _unquoted_rows(lines, start)
        else:
            rows = _quoted_rows(path, lines, separator, start, len(header.names))
        above = top_rows[: header.place]
        yield from headers.under_header(path, header, chain(above, rows), finder)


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
    mark, line = re.escape(separator), line + separator
    cell = rf'(?>"(.*?)"{mark}(?! )|(?!")(.*?){mark})'  # in quotes, or plain
    is_whole = re.fullmatch(f"{cell}+", line)
    return [quoted or plain for quoted, plain in re.findall(cell, line)] if is_whole else []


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
    sheets, visible = {}, {}
    for sheet in book.sheets_metadata:
        rows = book.get_sheet_by_name(sheet.name).to_python(skip_empty_area=False)
        if any(map(headers.filled, rows)):
            sheets[sheet.name] = rows
            if sheet.visible == SheetVisibleEnum.Visible:
                visible[sheet.name] = rows
    tables = headers.sheet_headers(path, visible, finder) if visible else {}
    for name, header in tables.items():
        records = headers.under_header(path, header, enumerate(sheets[name], 1), finder)
        yield from (replace(row, sheet=name) for row in records) if len(sheets) > 1 else records
    for name in (name for name in sheets if name not in tables):
        fault = record.NO_HEADER if name in visible else record.HIDDEN
        for number, row in enumerate(sheets[name], 1):
            if cells := headers.filled(row):
                yield RawRecord(number, {"(cells)": cells}, fault, sheet=name)


def read_parquet(path: Path, finder: ColumnFinder) -> Iterator[RawRecord]:
    is_packed = path.suffix.lower() == ".gz"
    if is_packed:
        check_whole(path, "unpack it")
    with open_bytes(path) as file:
        source = pa.BufferReader(file.read()) if is_packed else file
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
