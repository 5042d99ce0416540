"""Spreadsheets: every visible sheet that has a title or abstract column."""

import io
from collections.abc import Iterator
from pathlib import Path

from python_calamine import CalamineWorkbook, SheetVisibleEnum

from raysys.corpus.clean.columns import ColumnFinder
from raysys.corpus.readers.grid import (
    HEADER_SEARCH_ROWS,
    find_header,
    under_header,
)
from raysys.corpus.readers.record import RawRecord, open_bytes


def read_excel(path: Path, finder: ColumnFinder) -> Iterator[RawRecord]:
    with open_bytes(path) as file:
        book = CalamineWorkbook.from_filelike(io.BytesIO(file.read()))
    sheets = [
        book.get_sheet_by_name(sheet.name).to_python(skip_empty_area=False)
        for sheet in book.sheets_metadata
        if sheet.visible == SheetVisibleEnum.Visible
    ]
    sheets = [rows for rows in sheets if rows]
    headers = [find_header(rows[:HEADER_SEARCH_ROWS], finder) for rows in sheets]
    if not sheets:
        return
    best, _ = max(headers)
    if not best:
        raise finder.no_header(path, sheets[0][0])
    for rows, (strength, place) in zip(sheets, headers, strict=True):
        # A sheet of notes may well have a cell that says "Title" or "Description".
        if strength >= min(best, 2):
            body = enumerate(rows[place + 1 :], place + 2)
            yield from under_header(path, rows[:place], rows[place], body, finder)
