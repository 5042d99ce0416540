"""Reads drafts from the rows of a table or a DataFrame."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import pyarrow as pa

from raysys.config.settings import IngestSettings
from raysys.corpus.clean.columns import ColumnFinder, DraftColumnFinder, listed
from raysys.corpus.clean.references import split_references
from raysys.corpus.clean.values import Rejected, as_token, as_vector
from raysys.corpus.drafts.records import (
    CitationCount,
    Draft,
    ReadDrafts,
    TableColumns,
    check_count,
    counted,
)
from raysys.corpus.readers.headers import header_of
from raysys.corpus.readers.record import OUTSIDE_TABLE, RawRecord, bad_row
from raysys.corpus.readers.rows import NO_TEXT, RowReader
from raysys.errors import AmbiguousDate, UserError
from raysys.notices import Kind, Notice

_FIELDS = {
    "id": "ids",
    "title": "titles",
    "abstract": "abstracts",
    "published": "dates",
    "year": "years",
    "references": "references",
    "embedding": "vectors",
}
_TOLERATED = {
    NO_TEXT: "passed over, having no title or abstract",
    "unreadable date": "taken as undated, since the date cannot be read",
}


@runtime_checkable
class Frame(Protocol):
    """A pandas or polars DataFrame, an Arrow table, or one of their columns."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


def rows_of(frame: Any) -> Iterator[Any]:
    """Yields a mapping for each row of a `Frame`, or the values themselves if it is one column."""
    if not hasattr(frame, "notna"):
        for chunk in pa.chunked_array(frame).chunks:
            yield from chunk.to_pylist()
    elif frame.ndim == 1:
        yield from frame
    else:  # pandas allows columns of mixed types, which Arrow refuses
        if not frame.columns.is_unique:
            twice = frame.columns[frame.columns.duplicated()][0]
            raise UserError(f"The DataFrame has two columns named '{twice}': rename or remove one.")
        if frame.index.name is not None and frame.index.name not in frame.columns:
            frame = frame.reset_index()
        for row in frame.astype(object).where(frame.notna(), None).to_dict("records"):
            yield {
                key: cell.tolist() if hasattr(cell, "tolist") else cell for key, cell in row.items()
            }


def read_table(
    name: str,
    rows: Iterator[RawRecord],
    settings: IngestSettings,
    strict: bool,
    most: int,
    label: str = "",
    file: str | None = None,
    first: int = 1,
) -> ReadDrafts:
    """`label` goes before the numbers of rows that have no id, which begin at `first`.

    A `file` may have a row with no text, or a date to come. From a program, either is a mistake.
    """
    finder = DraftColumnFinder(settings.columns)
    remarks: dict[str, list[RawRecord]] = defaultdict(list)
    records: list[RawRecord] = []
    for record in rows:
        if record.fault in OUTSIDE_TABLE:
            remarks[f"not read, being {record.fault}"].append(record)
        else:
            records.append(record)
            check_count(len(records), most, name)
    check_count(len(records), most, name)
    header = header_of(records)
    if strict:
        finder.check_named(key for record in records for key in record.cells)
    if not finder.strength(header) and not records[0].fault:
        raise finder.no_header(Path(name), header)

    reader = RowReader(name, lambda: iter(records), finder, settings.date_order)
    drafts, bad_counts = [], []
    for number, record in enumerate(records, first):
        cells, published, count = reader.cells(record), None, None
        try:
            title, abstract = reader.text(record, cells)
            vector = as_vector(cells.get("embedding"), "embedding")
            published = reader.published(cells)
        except Rejected as error:
            if not (file and error.reason in _TOLERATED):
                raise bad_row(record, name, error) from None
            remarks[_TOLERATED[error.reason]].append(record)
            if error.reason == NO_TEXT:
                continue
        try:
            count = _count(reader, record)
        except (Rejected, AmbiguousDate) as error:  # its text is scored all the same
            if published:
                bad_counts.append(f"Row {record.row}: {str(error).rstrip('.')}")
        day = published.middle if published else None
        draft_id = as_token(cells.get("id")) or (f"{label}:{number}" if label else str(number))
        references = tuple(split_references(cells.get("references")) or ())
        drafts.append(Draft(draft_id, title, abstract, day, vector, references, file, count=count))
    check_count(len(drafts), most, name)

    taken = {field: finder.find(header)[field] for field in _FIELDS if field in finder.find(header)}
    sources = ", ".join(f"{_FIELDS[field]} from {column!r}" for field, column in taken.items())
    notices = [Notice(Kind.INPUT, f"Read {counted(len(drafts), 'draft')} in {name}: {sources}.")]
    notices += _titles_alone(name, records, finder)
    notices += [_remark(name, remarked, remark) for remark, remarked in remarks.items()]
    if bad_counts:
        message = f"The citations of {counted(len(bad_counts), 'row')} of {name} were left out."
        notices.append(Notice(Kind.INPUT, f"{message} {bad_counts[0]}."))
    return ReadDrafts(drafts, notices, TableColumns(taken, list(header)))


def _count(reader: RowReader, record: RawRecord) -> CitationCount | None:
    cells, database = reader.cells(record), reader.database(record)
    if (citations := reader.citations(cells, database)) is None:
        return None
    published = reader.published(cells, database)
    return CitationCount(citations, published and published.middle, reader.counted_on(cells))


def _titles_alone(name: str, records: list[RawRecord], finder: ColumnFinder) -> Iterator[Notice]:
    for sheet, rows in groupby(records, lambda record: record.sheet):
        header = header_of(rows)
        taken = finder.find(header)
        used = [column for field, column in taken.items() if field in (*_FIELDS, "subtitle")]
        if "abstract" not in taken and (unused := [key for key in header if key not in used]):
            table = f"the sheet {sheet!r} of {name}" if sheet else name
            yield Notice(
                Kind.SETTINGS,
                f"Only titles were read from {table}. If abstracts are in {listed(unused)}, "
                "name the column with --column abstract=NAME.",
            )


def _remark(name: str, rows: list[RawRecord], remark: str) -> Notice:
    places = []
    for sheet, group in groupby(rows, lambda record: record.sheet):
        numbers = [str(record.row) for record in group]
        shown = ", ".join(numbers[:10]) + (" and more" if len(numbers) > 10 else "")
        place = f"rows {shown}" if len(numbers) > 1 else f"row {shown}"
        places.append(f"{place} of the sheet {sheet!r}" if sheet else place)
    subject = f"{counted(len(rows), 'row')} of {name} {'was' if len(rows) == 1 else 'were'}"
    return Notice(Kind.SKIPPED, f"{subject} {remark}: {'; '.join(places)}.")
