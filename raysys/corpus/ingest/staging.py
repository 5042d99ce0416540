"""The first pass of ingest stages each source as parts of clean rows and of dropped rows."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa

from raysys.config.settings import IngestSettings
from raysys.config.sources import Selection
from raysys.corpus.clean.columns import ColumnFinder, likely_columns, listed
from raysys.corpus.clean.kinds import NOT_A_PAPER
from raysys.corpus.clean.selection import FACTS, NOT_CORE, filters, ruled_out
from raysys.corpus.clean.values import Rejected
from raysys.corpus.ingest.coverage import Coverage
from raysys.corpus.ingest.sources import DemoSource, Source
from raysys.corpus.readers.record import RawRecord
from raysys.corpus.readers.rows import RowReader
from raysys.corpus.schema import DROPPED, PAPERS, STAGED
from raysys.errors import UserError
from raysys.workspace.folder import Folder

PART_ROWS = 10_000
READING = "reading.json"
_PEEK_ROWS = 200


def check_columns(sources: Sequence[Source], settings: IngestSettings) -> None:
    """Refuses what the first rows already show to be unusable, before Ray starts."""
    finder = ColumnFinder(settings.columns)
    peeked = {s.name: list(islice(s.records(finder), _PEEK_ROWS)) for s in sources}
    if not any(peeked.values()):
        raise UserError(f"{sources[0].name} has no rows: export the papers again.")
    headers = {
        name: tuple(dict.fromkeys(key for r in records if not r.fault for key in r.cells))
        for name, records in peeked.items()
    }
    if any(headers.values()):
        finder.check_named(name for header in headers.values() for name in header)
    for name, header in headers.items():
        taken = finder.find(header)
        for fields in (("title", "abstract"), ("published", "year", "early_access")):
            if header and taken.keys().isdisjoint(fields):
                likely = likely_columns(fields[0], header, taken)
                raise UserError(
                    f"{name} has no {fields[0]} or {fields[1]} column (found "
                    f"{listed(dict.fromkeys([*likely, *header]))}): "
                    f"name one with --column {fields[0]}=NAME."
                )


def stage(
    source: Source, settings: IngestSettings, selection: Selection, out: Folder
) -> Mapping[str, int]:
    """Stages one source, and returns the counts of unselected rows, which are not stored."""
    finder = ColumnFinder(settings.columns)
    reader = RowReader(source.name, lambda: source.records(finder), finder, settings.date_order)
    left_out: Counter[str] = Counter()
    coverage = Coverage(source.name, finder, reader)
    records = coverage.watched(source.records(finder))
    if source.bulk:
        records = _core(records, left_out)
    if filters(selection):
        records = _selected(records, reader, selection, left_out)
    for part, first in enumerate(records):
        kept, dropped = [], []
        for record in chain([first], islice(records, PART_ROWS - 1)):
            try:
                kept.append(reader.paper(record))
            except Rejected as error:
                if source.bulk and error.reason == NOT_A_PAPER:  # too many to store
                    left_out[NOT_A_PAPER] += 1
                else:
                    dropped.append(dropped_row(source.name, record.row, error, record.cells))
        for folder, rows, schema in (("staged", kept, STAGED), ("dropped", dropped, DROPPED)):
            if rows:
                (out / folder).write_table(f"{part:05}.parquet", pa.Table.from_pylist(rows, schema))
    if not (source.bulk or isinstance(source, DemoSource)):
        out.write(READING, coverage.reading().model_dump_json().encode())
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
