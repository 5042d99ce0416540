"""The first pass of ingest stages each source as parts of clean rows and of dropped rows."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import count, islice
from typing import Any

import numpy as np
import pyarrow as pa

from raysys.config.settings import IngestSettings
from raysys.config.sources import Selection
from raysys.corpus.clean.columns import ColumnFinder, listed
from raysys.corpus.clean.selection import FACTS, NOT_CORE, filters, ruled_out
from raysys.corpus.clean.values import Rejected
from raysys.corpus.ingest.sources import Source
from raysys.corpus.readers.record import RawRecord
from raysys.corpus.readers.rows import RowReader
from raysys.corpus.schema import DROPPED, PAPERS, STAGED
from raysys.errors import UserError
from raysys.workspace.folder import Folder

PART_ROWS = 10_000
_PEEK_ROWS = 200


def check_columns(sources: list[Source], settings: IngestSettings) -> None:
    """Refuses what the first rows already show to be unusable, before Ray starts."""
    finder = ColumnFinder(settings.columns)
    headers = {}
    for source in sources:
        records = list(islice(source.records(finder), _PEEK_ROWS))
        if records:
            headers[source.name] = tuple(dict.fromkeys(key for r in records for key in r.cells))
    if not headers:
        raise UserError(f"{sources[0].name} has no rows: export the papers again.")
    finder.check_named(name for header in headers.values() for name in header)
    for name, header in headers.items():
        found = finder.find(header).keys()
        for fields in (("title", "abstract"), ("published", "year")):
            if found.isdisjoint(fields):
                raise UserError(
                    f"{name} has no {fields[0]} or {fields[1]} column (found {listed(header)}): "
                    f"name one with --column {fields[0]}=NAME."
                )


def stage(
    source: Source, settings: IngestSettings, selection: Selection, out: Folder
) -> Mapping[str, int]:
    """Stages one source, and returns the counts of unselected rows, which are not stored."""
    finder = ColumnFinder(settings.columns)
    reader = RowReader(source.name, lambda: source.records(finder), finder, settings.date_order)
    left_out: Counter[str] = Counter()
    records = source.records(finder)
    if source.bulk:
        records = _core(records, left_out)
    if filters(selection):
        records = _selected(records, reader, selection, left_out)
    for part in count():
        kept, dropped = [], []
        for record in islice(records, PART_ROWS):
            try:
                kept.append(reader.paper(record))
            except Rejected as error:
                dropped.append(dropped_row(source.name, record.row, error, record.cells))
        if not (kept or dropped):
            break
        for folder, rows, schema in (("staged", kept, STAGED), ("dropped", dropped, DROPPED)):
            if rows:
                (out / folder).write_table(f"{part:05}.parquet", pa.Table.from_pylist(rows, schema))
    return left_out


def _core(records: Iterator[RawRecord], left_out: Counter[str]) -> Iterator[RawRecord]:
    """Leaves out the works that OpenAlex's snapshot includes but its API hides."""
    for record in records:
        if record.cells.get("is_xpac"):
            left_out[NOT_CORE] += 1
        else:
            yield record


def _selected(
    records: Iterator[RawRecord], reader: RowReader, selection: Selection, left_out: Counter[str]
) -> Iterator[RawRecord]:
    """Applies the selection. A damaged row passes, so that it is reported as damaged."""
    schema = pa.schema(map(PAPERS.field, FACTS))
    while batch := list(islice(records, _PEEK_ROWS)):
        facts = pa.Table.from_pylist(list(map(reader.facts, batch)), schema)
        for record, reason in zip(batch, ruled_out(facts, selection).to_pylist(), strict=True):
            if reason and not record.fault:
                left_out[reason] += 1
            else:
                yield record


def dropped_row(source: str, row: int, why: Rejected, cells: Mapping[str, Any]) -> dict[str, Any]:
    record = json.dumps(
        cells, default=lambda v: v.tolist() if isinstance(v, np.ndarray) else str(v)
    )
    return dict(zip(DROPPED.names, (source, row, why.reason, why.detail, record), strict=True))
