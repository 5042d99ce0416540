"""The first pass of ingest: each source to parts of clean rows and of dropped rows."""

import json
from collections.abc import Mapping
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from raysys.config.settings import IngestSettings
from raysys.corpus.columns import ColumnFinder, listed
from raysys.corpus.rows import RowReader
from raysys.corpus.schema import DROPPED, STAGED
from raysys.corpus.sources import Source
from raysys.corpus.values import Rejected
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


def stage(source: Source, number: int, settings: IngestSettings, build: Folder) -> None:
    finder = ColumnFinder(settings.columns)
    reader = RowReader(source.name, lambda: source.records(finder), finder, settings.date_order)
    records = source.records(finder)
    part = 0
    while batch := list(islice(records, PART_ROWS)):
        kept, dropped = [], []
        for record in batch:
            try:
                kept.append(reader.paper(record))
            except Rejected as error:
                dropped.append(dropped_row(source.name, record.row, error, record.cells))
        name = f"{number:05}-{part:05}.parquet"
        for folder, rows, schema in (("staged", kept, STAGED), ("dropped", dropped, DROPPED)):
            if rows:
                (build / folder).write_table(name, pa.Table.from_pylist(rows, schema))
        part += 1


def dropped_row(source: str, row: int, why: Rejected, cells: Mapping[str, Any]) -> dict[str, Any]:
    record = json.dumps(
        cells, default=lambda v: v.tolist() if isinstance(v, np.ndarray) else str(v)
    )
    return {
        "source": source,
        "row": row,
        "reason": why.reason,
        "detail": why.detail,
        "record": record,
    }
