"""Reads drafts to score. Each needs a title or text, and may have a date or references."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from raysys.config.settings import IngestSettings
from raysys.corpus.clean.columns import listed
from raysys.corpus.clean.text import MAX_TEXT, clean, clean_abstract
from raysys.corpus.drafts.files import DRAFT_SUFFIXES, FileReader, is_table
from raysys.corpus.drafts.records import CUT, Draft, ReadDrafts, TableColumns, counted
from raysys.corpus.drafts.tables import as_records, read_table
from raysys.corpus.readers.frames import Frame, rows_of
from raysys.errors import UserError
from raysys.notices import Kind, Notice

__all__ = [
    "DRAFT_SUFFIXES",
    "Draft",
    "ReadDrafts",
    "TableColumns",
    "is_table",
    "read_drafts",
    "read_drafts_with_notes",
]

MAX_DRAFTS = 100_000

DraftSource = str | Path | Frame | Iterable[str | Path | Mapping[str, Any]]


def read_drafts(
    source: DraftSource,
    settings: IngestSettings,
    strict: bool = True,
    most: int = MAX_DRAFTS,
    title: str | None = None,
    text: str | None = None,
) -> list[Draft]:
    """The drafts of `read_drafts_with_notes`. A notice of what was left out becomes a warning."""
    drafts, notices, _ = read_drafts_with_notes(source, settings, strict, most, title, text)
    for notice in notices:
        if notice.kind in (Kind.SKIPPED, Kind.CUT):
            warnings.warn(notice, stacklevel=3)
    return drafts


def read_drafts_with_notes(
    source: DraftSource,
    settings: IngestSettings,
    strict: bool = True,
    most: int = MAX_DRAFTS,
    title: str | None = None,
    text: str | None = None,
) -> ReadDrafts:
    """Reads a table, a manuscript, a folder, a list of `Path`s, a DataFrame, texts or mappings.

    A damaged row is an error, so no draft goes unscored. `strict` is off when `settings.columns`
    was chosen for the corpus, and may not apply here. `title` and `text` replace those of a
    single draft; with an empty list for a source, they are the draft.
    """
    reader = FileReader(settings, strict, most, clean(title or ""), clean_abstract(text or ""))
    if isinstance(source, str | Path):
        read = reader.file(source)
    elif isinstance(source, Frame):
        read = read_table("the DataFrame", as_records(rows_of(source)), settings, strict, most)
    else:
        items: list[Any] = list(
            islice([source] if isinstance(source, Mapping) else source, most + 1)
        )
        if items and all(isinstance(item, Path) for item in items):
            read = reader.files(items)
        else:
            given = [{"title": title, "abstract": text}] if reader.corrected else []
            rows = as_records(items or given)
            read = ReadDrafts(read_table("the drafts", rows, settings, strict, most).drafts, [])
    if reader.corrected:
        read = _corrected(read, reader)
    if cut := [draft.id for draft in read.drafts if CUT in draft.remarks]:
        message = f"The text of {counted(len(cut), 'draft')} was cut at {MAX_TEXT:,} characters"
        read.notices.append(Notice(Kind.CUT, f"{message}: {listed(cut)}."))
    return read


def _corrected(read: ReadDrafts, reader: FileReader) -> ReadDrafts:
    if len(read.drafts) > 1:
        raise UserError(
            f"--title and --text correct one draft, and there are {len(read.drafts):,}: "
            "give that one alone."
        )
    draft = read.drafts[0]
    draft = replace(
        draft, title=reader.title or draft.title, abstract=reader.text or draft.abstract
    )
    return read._replace(drafts=[draft])
