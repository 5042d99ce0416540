"""Reads drafts to score. Each needs a title or text, and may have a date or references."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import date
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from raysys.config.settings import IngestSettings
from raysys.corpus.clean.columns import DraftColumnFinder, listed
from raysys.corpus.clean.references import split_references
from raysys.corpus.clean.text import clean, clean_abstract, paper_text
from raysys.corpus.clean.values import Rejected, as_token, as_vector
from raysys.corpus.readers import READERS, read_records
from raysys.corpus.readers.frames import Frame, rows_of
from raysys.corpus.readers.record import RawRecord
from raysys.corpus.readers.rows import RowReader
from raysys.errors import UserError
from raysys.notices import Kind, Notice
from raysys.workspace.remote import local_file

MAX_DRAFTS = 100_000

DRAFT_SUFFIXES = tuple(suffix for suffix in READERS if suffix != ".gz")
_FIELDS = {
    "id": "ids",
    "title": "titles",
    "abstract": "abstracts",
    "published": "dates",
    "year": "years",
    "references": "references",
    "embedding": "vectors",
}

DraftSource = str | Path | Frame | Iterable[str | Path | Mapping[str, Any]]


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


class TableColumns(NamedTuple):
    taken: dict[str, str]
    """The header that each field was read from, in the form of `IngestSettings.columns`."""
    headers: list[str]


class ReadDrafts(NamedTuple):
    drafts: list[Draft]
    notices: list[Notice]
    """What was read from each file. Those of kind `SETTINGS` name a command-line flag."""
    columns: TableColumns | None = None
    """Set if the source was one table."""


def read_drafts(
    source: DraftSource,
    settings: IngestSettings,
    strict: bool = True,
    most: int = MAX_DRAFTS,
    title: str | None = None,
    text: str | None = None,
) -> list[Draft]:
    """The drafts of `read_drafts_with_notes`."""
    return read_drafts_with_notes(source, settings, strict, most, title, text).drafts


def read_drafts_with_notes(
    source: DraftSource,
    settings: IngestSettings,
    strict: bool = True,
    most: int = MAX_DRAFTS,
    title: str | None = None,
    text: str | None = None,
) -> ReadDrafts:
    """Reads a file, a list of `Path`s, a DataFrame, or a list of texts or mappings.

    A bad row is an error, so no draft goes unscored. `strict` is off when `settings.columns` was
    chosen for the corpus, and may not apply here. `title` and `text` replace those of a single
    draft; with an empty list for a source, they are the draft.
    """
    reader = _Reader(settings, strict, most, corrected=bool(title or text))
    if isinstance(source, str | Path):
        read = reader.file(source)
    elif isinstance(source, Frame):
        read = reader.table("the DataFrame", _records(rows_of(source)))
    else:
        items: list[Any] = list(
            islice([source] if isinstance(source, Mapping) else source, most + 1)
        )
        if items and all(isinstance(item, Path) for item in items):
            read = reader.files(items)
        else:
            given = [{"title": title, "abstract": text}] if reader.corrected else []
            read = ReadDrafts(reader.table("the drafts", _records(items or given)).drafts, [])
    if not reader.corrected:
        return read
    if len(read.drafts) > 1:
        raise UserError(
            f"--title and --text correct one draft, and there are {len(read.drafts):,}: "
            "give that one alone."
        )
    draft = read.drafts[0]
    draft = replace(draft, title=clean(title or "") or draft.title)
    draft = replace(draft, abstract=clean_abstract(text or "") or draft.abstract)
    return read._replace(drafts=[draft])


@dataclass(frozen=True)
class _Reader:
    settings: IngestSettings
    strict: bool
    most: int
    corrected: bool

    def files(self, paths: list[Path]) -> ReadDrafts:
        if len(paths) == 1:
            return self.file(paths[0])
        distinct = len({path.name for path in paths}) == len(set(paths))
        drafts, notices = [], []
        for path in dict.fromkeys(paths):
            read = self.file(path, path.name if distinct else str(path))
            drafts += read.drafts
            notices += read.notices
            self._check_count(len(drafts), "these files")
        return ReadDrafts(drafts, notices)

    def file(self, location: str | Path, label: str = "") -> ReadDrafts:
        """Reads one file. `label` sets its drafts' ids apart from those of other files."""
        finder = DraftColumnFinder(self.settings.columns)
        return self.table(str(location), read_records(local_file(location), finder), label)

    def table(self, name: str, found: Iterator[RawRecord], label: str = "") -> ReadDrafts:
        finder = DraftColumnFinder(self.settings.columns)
        records = list(islice(found, self.most + 1))
        self._check_count(len(records), name)
        header = tuple(dict.fromkeys(key for record in records for key in record.cells))
        if self.strict:
            finder.check_named(header)
        if not finder.strength(header) and not records[0].fault:
            raise finder.no_header(Path(name), header)

        reader = RowReader(name, lambda: iter(records), finder, self.settings.date_order)
        drafts = []
        for number, record in enumerate(records, 1):
            cells = reader.cells(record)
            try:
                title, abstract = reader.text(record, cells)
                published = reader.published(cells)
                vector = as_vector(cells.get("embedding"), "embedding")
            except Rejected as error:
                raise UserError(
                    f"Row {record.row} of {name}, {error}: mend or remove it."
                ) from None
            day = published.middle if published else None
            own_id = as_token(cells.get("id")) or (f"{label}:{number}" if label else str(number))
            references = tuple(split_references(cells.get("references")) or ())
            drafts.append(Draft(own_id, title, abstract, day, vector, references))
        taken = {
            field: finder.find(header)[field] for field in _FIELDS if field in finder.find(header)
        }
        columns = TableColumns(taken, list(filter(None, header)))
        return ReadDrafts(drafts, _table_notices(name, len(drafts), columns), columns)

    def _check_count(self, count: int, name: str) -> None:
        if not count:
            raise UserError(f"There are no drafts in {name}: give at least one title or text.")
        if count > self.most:
            raise UserError(f"There are more than {self.most:,} drafts in {name}: split them up.")


def _table_notices(name: str, count: int, columns: TableColumns) -> list[Notice]:
    taken = ", ".join(f"{_FIELDS[field]} from {head!r}" for field, head in columns.taken.items())
    drafts = "1 draft" if count == 1 else f"{count:,} drafts"
    notices = [Notice(Kind.INPUT, f"Read {drafts} in {name}: {taken}.")]
    unused = [head for head in columns.headers if head not in columns.taken.values()]
    if unused and "abstract" not in columns.taken:
        advice = (
            f"If abstracts are in {listed(unused)}, name the column with --column abstract=NAME."
        )
        notices.append(Notice(Kind.SETTINGS, f"Only titles were read from {name}. {advice}"))
    return notices


def _records(items: Iterable[Any]) -> Iterator[RawRecord]:
    for number, item in enumerate(items, 1):
        if isinstance(item, str):
            yield RawRecord(number, {"text": item})
        elif isinstance(item, Mapping):
            yield RawRecord(number, {str(key): value for key, value in item.items()})
        else:
            yield RawRecord(number, {}, "neither text nor a mapping")
