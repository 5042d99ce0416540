"""Reads a user's own (goal, idea) pairs, to score or to train on."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TypeGuard

from raysys.config.settings import IngestSettings
from raysys.corpus.clean.columns import ColumnFinder, DraftColumnFinder, listed
from raysys.corpus.clean.dates import Published
from raysys.corpus.clean.text import MAX_TEXT, clean
from raysys.corpus.clean.values import Rejected, as_count, as_text, as_token
from raysys.corpus.readers import read_records
from raysys.corpus.readers.record import RawRecord, as_records, bad_row
from raysys.corpus.readers.rows import RowReader
from raysys.errors import UserError
from raysys.workspace.remote import local_file

MAX_PAIRS = 1_000_000

PairSource = str | Path | Iterable[Mapping[str, Any] | tuple[str, str]]


@dataclass(frozen=True)
class Pair:
    row: int
    id: str | None
    goal: str
    idea: str
    label: str = ""
    citations: int | None = None
    published: Published | None = None


def has_goals(path: Path, settings: IngestSettings) -> bool:
    finder = DraftColumnFinder(settings.columns)
    first = next(read_records(path.expanduser(), finder), None)
    return first is not None and "goal" in finder.find(tuple(first.cells))


def read_own_pairs(source: PairSource, settings: IngestSettings, labelled: bool) -> Iterator[Pair]:
    """Reads pairs, and with `labelled` their dates, counts and labels. A bad row is an error."""
    finder = ColumnFinder(settings.columns)
    if isinstance(source, str | Path):
        path = local_file(source)
        name, records = str(source), lambda: read_records(path, finder)
    else:
        rows = islice([source] if isinstance(source, Mapping) else source, MAX_PAIRS + 1)
        items = [{"goal": row[0], "idea": row[1]} if _is_pair(row) else row for row in rows]
        name, records = "the pairs", lambda: as_records(items)
    reader, count = RowReader(name, records, finder, settings.date_order), 0
    for count, record in enumerate(records(), 1):
        if count > MAX_PAIRS:
            raise UserError(f"There are more than {MAX_PAIRS:,} pairs in {name}: split them up.")
        if count == 1:
            finder.check_named(record.cells)
        try:
            yield _pair(record, reader, labelled)
        except Rejected as error:
            raise bad_row(record, name, error) from None
    if not count:
        raise UserError(f"There are no pairs in {name}: give at least one goal and idea.")


def _is_pair(row: Any) -> TypeGuard[tuple[str, str]]:
    return isinstance(row, tuple | list) and len(row) == 2


def _pair(record: RawRecord, reader: RowReader, labelled: bool) -> Pair:
    if record.fault:
        raise Rejected(record.fault)
    cells = reader.cells(record)
    cells.setdefault("idea", cells.get("abstract"))
    goal, idea = (_text(record, field, cells.get(field)) for field in ("goal", "idea"))
    pair_id = as_token(cells.get("id")) or None
    if not labelled:
        return Pair(record.row, pair_id, goal, idea)
    label, citations = as_token(cells.get("label")), as_count(cells.get("citations"), "citations")
    return Pair(record.row, pair_id, goal, idea, label, citations, reader.published(cells))


def _text(record: RawRecord, field: str, cell: Any) -> str:
    if len(as_text(cell)) > MAX_TEXT:
        raise Rejected(f"its {field} is over {MAX_TEXT:,} characters")
    if not (text := clean(as_text(cell))):
        raise Rejected(f"no {field} (its columns are {listed(record.cells)})")
    return text
