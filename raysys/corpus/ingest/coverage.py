"""Tells which columns of a table were read, and which seem to have been missed."""

import re
from collections import Counter
from collections.abc import Iterator

from raysys.corpus.clean.columns import (
    LIKELY_FIELDS,
    ColumnFinder,
    is_vague,
    likely_columns,
    listed,
)
from raysys.corpus.clean.identifiers import IEEE, SCOPUS
from raysys.corpus.clean.values import as_token
from raysys.corpus.readers.record import RawRecord
from raysys.corpus.readers.rows import DAMAGED_ID, OTHER_YEAR, RowReader
from raysys.records import Record

_SAMPLED_ROWS = 2000
_NOT_FOR_PAPERS = ("goal", "idea", "label")
_DOUBTS = {
    OTHER_YEAR: "a date and a year that disagree ({}). If one column is wrong, ignore it with "
    "--column published= or --column year=",
    DAMAGED_ID: "an id like an arXiv id that lost its zeros ({}). If they are such, head the "
    "column 'arxiv id'.",
}


class Reading(Record):
    """What a user should know of how one source was read."""

    source: str
    columns: dict[str, str]
    remarks: list[str]


class Coverage:
    """Counts the filled cells of each column, in rows that are spread over the whole table."""

    def __init__(self, source: str, finder: ColumnFinder, reader: RowReader) -> None:
        self._source, self._finder, self._reader = source, finder, reader
        self._seen, self._rows = 0, 0
        self._database: str | None = None
        self._filled, self._numbers = Counter[str](), Counter[str]()

    def watched(self, records: Iterator[RawRecord]) -> Iterator[RawRecord]:
        for record in records:
            self._seen += 1
            is_table = not record.origin or record.origin.is_table
            if is_table and not record.fault and not self._seen % (self._seen // _SAMPLED_ROWS + 1):
                self._count(record)
            yield record

    def _count(self, record: RawRecord) -> None:
        self._rows, self._database = self._rows + 1, self._reader.database(record)
        for name, cell in record.cells.items():
            text = _start_of(cell)
            self._filled[name] += bool(text)
            self._numbers[name] += bool(re.fullmatch(r"\d[\d,. ]*", text))

    def reading(self) -> Reading:
        columns = self._finder.find(tuple(self._filled))
        taken = {field: name for field, name in columns.items() if field not in _NOT_FOR_PAPERS}
        remarks = [text for field in LIKELY_FIELDS if (text := self._remark(field, taken))]
        for kind, count in self._reader.doubts.items():
            rows = f"{count:,} rows of {self._source} have"
            rows = rows if count > 1 else f"1 row of {self._source} has"
            remarks.append(f"{rows} {_DOUBTS[kind].format(self._reader.examples[kind])}")
        return Reading(source=self._source, columns=taken, remarks=remarks)

    def _remark(self, field: str, taken: dict[str, str]) -> str | None:
        if not self._rows or self._finder.named.get(field) == "":
            return None
        column = taken.get(field) or (taken.get("year") if field == "published" else None)
        filled = self._filled[column] if column else 0
        blank_is_zero = field == "citations" and self._database in (SCOPUS, IEEE)
        is_sparse = filled < self._rows / 2 and not (column and blank_is_zero)
        if column and not is_sparse and (field in self._finder.named or not is_vague(column)):
            return None
        least = filled if is_sparse else 0
        named_alike = likely_columns(field, self._filled, taken)
        likely = [name for name in named_alike if self._fitting_cells(field, name) > least]
        advice = f"If it is in {listed(likely)}, name that with --column {field}=NAME."
        if column and is_sparse and (likely or field not in ("doi", "published")):
            empty = f"{1 - filled / self._rows:.0%} empty"
            remark = f"The column {column!r} of {self._source}, read as `{field}`, is {empty}."
        elif column and likely:
            remark = f"The column {column!r} of {self._source} was read as `{field}`."
        elif not column and (likely or field == "title"):
            remark = f"No column of {self._source} was read as `{field}`."
        else:
            return None
        return f"{remark} {advice}" if likely else remark

    def _fitting_cells(self, field: str, column: str) -> int:
        """Counts must be numbers, and a column of nothing but numbers is no title or DOI."""
        if field == "citations":
            return self._numbers[column]
        has_text = self._numbers[column] < self._filled[column]
        return self._filled[column] if has_text or field == "published" else 0


def _start_of(cell: object) -> str:
    if isinstance(cell, str):
        return as_token(cell[:100])
    return as_token(cell) if cell is None or isinstance(cell, int | float) else "x"
