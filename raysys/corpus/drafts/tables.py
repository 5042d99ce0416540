"""Reads drafts from the rows of a table."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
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
from raysys.corpus.readers.record import RawRecord
from raysys.corpus.readers.rows import RowReader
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


def read_table(
    name: str,
    found: Iterator[RawRecord],
    settings: IngestSettings,
    strict: bool,
    most: int,
    label: str = "",
) -> ReadDrafts:
    """`label` goes before the numbers of rows that have no id."""
    finder = DraftColumnFinder(settings.columns)
    records = list(islice(found, most + 1))
    check_count(len(records), most, name)
    header = tuple(dict.fromkeys(key for record in records for key in record.cells))
    if strict:
        finder.check_named(header)
    if not finder.strength(header) and not records[0].fault:
        raise finder.no_header(Path(name), header)

    reader = RowReader(name, lambda: iter(records), finder, settings.date_order)
    drafts, unread = [], []
    for number, record in enumerate(records, 1):
        cells = reader.cells(record)
        try:
            title, abstract = reader.text(record, cells)
            published = reader.published(cells)
            vector = as_vector(cells.get("embedding"), "embedding")
        except Rejected as error:
            raise UserError(f"Row {record.row} of {name}, {error}: mend or remove it.") from None
        day = published.middle if published else None
        own_id = as_token(cells.get("id")) or (f"{label}:{number}" if label else str(number))
        references = tuple(split_references(cells.get("references")) or ())
        try:
            count = _count(reader, record)
        except (Rejected, AmbiguousDate) as error:  # its text is scored all the same
            count = None
            unread += [f"Row {record.row}: {str(error).rstrip('.')}"] if published else []
        drafts.append(Draft(own_id, title, abstract, day, vector, references, count=count))
    taken = {key: finder.find(header)[key] for key in _FIELDS if key in finder.find(header)}
    columns = TableColumns(taken, list(filter(None, header)))
    notices = _table_notices(name, len(drafts), columns)
    if unread:
        said = f"The citations of {counted(len(unread), 'row')} of {name} were left out."
        notices.append(Notice(Kind.INPUT, f"{said} {unread[0]}."))
    return ReadDrafts(drafts, notices, columns)


def _count(reader: RowReader, record: RawRecord) -> CitationCount | None:
    cells, database = reader.cells(record), reader.database(record)
    if (citations := reader.citations(cells, database)) is None:
        return None
    published = reader.published(cells, database)
    return CitationCount(citations, published and published.middle, reader.counted_on(cells))


def _table_notices(name: str, count: int, columns: TableColumns) -> list[Notice]:
    taken = ", ".join(f"{_FIELDS[key]} from {head!r}" for key, head in columns.taken.items())
    notices = [Notice(Kind.INPUT, f"Read {counted(count, 'draft')} in {name}: {taken}.")]
    unused = [head for head in columns.headers if head not in columns.taken.values()]
    if unused and "abstract" not in columns.taken:
        advice = (
            f"If abstracts are in {listed(unused)}, name the column with --column abstract=NAME."
        )
        notices.append(Notice(Kind.SETTINGS, f"Only titles were read from {name}. {advice}"))
    return notices


def as_records(items: Iterable[Any]) -> Iterator[RawRecord]:
    for number, item in enumerate(items, 1):
        if isinstance(item, str):
            yield RawRecord(number, {"text": item})
        elif isinstance(item, Mapping):
            yield RawRecord(number, {str(key): value for key, value in item.items()})
        else:
            yield RawRecord(number, {}, "neither text nor a mapping")
