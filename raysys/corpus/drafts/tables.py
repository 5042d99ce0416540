"""Reads drafts from the rows of a table."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from pathlib import Path
from typing import Any

from raysys.config.settings import IngestSettings
from raysys.corpus.clean.columns import DraftColumnFinder, listed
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
from raysys.corpus.readers.headers import UNNAMED
from raysys.corpus.readers.record import OUTSIDE_TABLE, RawRecord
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


def read_table(
    name: str,
    found: Iterator[RawRecord],
    settings: IngestSettings,
    strict: bool,
    most: int,
    label: str = "",
    is_file: bool = False,
) -> ReadDrafts:
    """`label` goes before the numbers of rows that have no id.

    A file may have a row with no text, or a date to come. From a program, either is a mistake.
    """
    finder = DraftColumnFinder(settings.columns)
    remarks: dict[str, list[RawRecord]] = defaultdict(list)
    records: list[RawRecord] = []
    for record in found:
        if record.fault in OUTSIDE_TABLE:
            remarks[f"not read, being {record.fault}"].append(record)
        elif len(records) <= most:
            records.append(record)
        else:
            break
    check_count(len(records), most, name)
    header = _header(records)
    if strict:
        finder.check_named(key for record in records for key in record.cells)
    if not finder.strength(header) and not records[0].fault:
        raise finder.no_header(Path(name), header)

    reader = RowReader(name, lambda: iter(records), finder, settings.date_order)
    drafts, unread = [], []
    for number, record in enumerate(records, 1):
        cells, published = reader.cells(record), None
        try:
            title, abstract = reader.text(record, cells)
            vector = as_vector(cells.get("embedding"), "embedding")
            published = reader.published(cells)
        except Rejected as error:
            if not (is_file and error.reason in _TOLERATED):
                raise UserError(
                    f"Row {record.row} of {name}, {error}: mend or remove it."
                ) from None
            remarks[_TOLERATED[error.reason]].append(record)
            if error.reason == NO_TEXT:
                continue
        day = published.middle if published else None
        own_id = as_token(cells.get("id")) or (f"{label}:{number}" if label else str(number))
        references = tuple(split_references(cells.get("references")) or ())
        try:
            count = _count(reader, record)
        except (Rejected, AmbiguousDate) as error:  # its text is scored all the same
            count = None
            unread += [f"Row {record.row}: {str(error).rstrip('.')}"] if published else []
        drafts.append(Draft(own_id, title, abstract, day, vector, references, count=count))
    check_count(len(drafts), most, name)
    taken = {key: finder.find(header)[key] for key in _FIELDS if key in finder.find(header)}
    columns = TableColumns(taken, list(header))
    sources = ", ".join(f"{_FIELDS[key]} from {head!r}" for key, head in taken.items())
    notices = [Notice(Kind.INPUT, f"Read {counted(len(drafts), 'draft')} in {name}: {sources}.")]
    notices += _titles_alone(name, records, finder)
    notices += [_remark(name, rows, remark) for remark, rows in remarks.items()]
    if unread:
        message = f"The citations of {counted(len(unread), 'row')} of {name} were left out."
        notices.append(Notice(Kind.INPUT, f"{message} {unread[0]}."))
    return ReadDrafts(drafts, notices, columns)


def _header(records: Iterable[RawRecord]) -> tuple[str, ...]:
    """The names of the columns, but for those with neither a name nor any content."""
    cells = (pair for record in records for pair in record.cells.items())
    return tuple(dict.fromkeys(key for key, cell in cells if not UNNAMED.fullmatch(key) or cell))


def _count(reader: RowReader, record: RawRecord) -> CitationCount | None:
    cells, database = reader.cells(record), reader.database(record)
    if (citations := reader.citations(cells, database)) is None:
        return None
    published = reader.published(cells, database)
    return CitationCount(citations, published and published.middle, reader.counted_on(cells))


def _titles_alone(
    name: str, records: list[RawRecord], finder: DraftColumnFinder
) -> Iterator[Notice]:
    for sheet, rows in groupby(records, lambda record: record.sheet):
        header = _header(rows)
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
        shown = ", ".join(numbers[:10]) + " and more" * (len(numbers) > 10)
        place = f"row{'s' * (len(numbers) > 1)} {shown}"
        places.append(f"{place} of the sheet {sheet!r}" if sheet else place)
    count = "1 row of {} was" if len(rows) == 1 else f"{len(rows):,} rows of {{}} were"
    return Notice(Kind.SKIPPED, f"{count.format(name)} {remark}: {'; '.join(places)}.")


def as_records(items: Iterable[Any]) -> Iterator[RawRecord]:
    for number, item in enumerate(items, 1):
        if isinstance(item, str):
            yield RawRecord(number, {"text": item})
        elif isinstance(item, Mapping):
            yield RawRecord(number, {str(key): value for key, value in item.items()})
        else:
            yield RawRecord(number, {}, "neither text nor a mapping")
