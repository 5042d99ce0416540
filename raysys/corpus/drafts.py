"""Reads drafts to score. Each needs a title or text, and may have a date or references."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from raysys.config.settings import IngestSettings
from raysys.corpus.clean.columns import ColumnFinder
from raysys.corpus.clean.references import split_references
from raysys.corpus.clean.text import paper_text
from raysys.corpus.clean.values import Rejected, as_token, as_vector
from raysys.corpus.readers import read_records
from raysys.corpus.readers.record import RawRecord
from raysys.corpus.readers.rows import RowReader
from raysys.errors import UserError
from raysys.workspace.remote import local_file

MAX_DRAFTS = 100_000

DraftSource = str | Path | Iterable[str | Mapping[str, Any]]


@dataclass(frozen=True)
class Draft:
    id: str
    title: str
    abstract: str
    published: date | None
    vector: npt.NDArray[np.float32] | None
    references: tuple[str, ...] = ()
    """The draft's references as they were written, not yet matched to papers."""

    @property
    def text(self) -> str:
        return paper_text(self.title, self.abstract)


def read_drafts(
    source: DraftSource, settings: IngestSettings, strict: bool = True, most: int = MAX_DRAFTS
) -> list[Draft]:
    """Reads a file, or texts and mappings. A bad row is an error, so no draft goes unscored.

    `strict` is off when `settings.columns` was chosen for the corpus, and may not apply here.
    """
    finder = ColumnFinder(settings.columns)
    if isinstance(source, str | Path):
        name, found = str(source), read_records(local_file(source), finder)
    else:
        name, found = "the drafts", _records([source] if isinstance(source, Mapping) else source)
    records = list(islice(found, most + 1))
    if not records:
        raise UserError(f"There are no drafts in {name}: give at least one title or text.")
    if len(records) > most:
        raise UserError(f"There are more than {most:,} drafts in {name}: split them up.")
    header = dict.fromkeys(key for record in records for key in record.cells)
    if strict:
        finder.check_named(header)
    if not finder.strength(header) and not records[0].fault:
        raise finder.no_header(Path(name), header)

    reader = RowReader(name, lambda: iter(records), finder, settings.date_order)
    drafts = []
    for number, record in enumerate(records, 1):
        cells = reader.cells(record)
        try:
            title, abstract = reader.text(record, cells)
            published = reader.published(cells)
            vector = as_vector(cells.get("embedding"), "embedding")
        except Rejected as error:
            raise UserError(f"Row {record.row} of {name}, {error}: mend or remove it.") from None
        day = published.middle if published else None
        name_of_draft = as_token(cells.get("id")) or str(number)
        references = tuple(split_references(cells.get("references")) or ())
        drafts.append(Draft(name_of_draft, title, abstract, day, vector, references))
    return drafts


def _records(items: Iterable[Any]) -> Iterator[RawRecord]:
    for number, item in enumerate(items, 1):
        if isinstance(item, str):
            yield RawRecord(number, {"text": item})
        elif isinstance(item, Mapping):
            yield RawRecord(number, {str(key): value for key, value in item.items()})
        else:
            yield RawRecord(number, {}, "neither text nor a mapping")
