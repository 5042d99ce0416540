"""Turns one raw record of a source into one clean paper."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any

from raysys.corpus.clean.columns import ColumnFinder, database_of
from raysys.corpus.clean.dates import Published, order_shown_by, read_date
from raysys.corpus.clean.identifiers import aliases, arxiv_id, repositories_in
from raysys.corpus.clean.kinds import is_retracted
from raysys.corpus.clean.references import split_references
from raysys.corpus.clean.text import abstract_key, clean, clean_abstract, match_key
from raysys.corpus.clean.values import (
    Rejected,
    as_access,
    as_amount,
    as_count,
    as_doi,
    as_names,
    as_pmid,
    as_text,
    as_token,
    as_vector,
    as_yearly_counts,
    is_yes,
)
from raysys.corpus.readers.record import RawRecord
from raysys.errors import AmbiguousDate
from raysys.workspace.manifest import content_key

_SURVEY = re.compile(
    r"(?:^|[:.\-] |\ban? )(?:[\w-]+ ){0,2}(?:survey|review|overview|tutorial)(?: (?:of|on)\b|:|$)"
    r"|\b(?:systematic|literature|scoping) review\b|\bmeta-analysis of\b"
    r"|(?:^|: )(?:the )?state[ -]of[ -]the[ -]art (?:in|of|report)\b",
    re.IGNORECASE,
)
_NOT_A_SURVEY = re.compile(
    r"\b(?:peer|code|user|online|sky|overview\+detail) (?:review|survey)", re.I
)

Cells = dict[str, Any]


class RowReader:
    """Reads the rows of one source, which `records` can go through again."""

    def __init__(
        self,
        source: str,
        records: Callable[[], Iterator[RawRecord]],
        finder: ColumnFinder,
        date_order: str | None,
    ) -> None:
        self._source, self._records = source, records
        self._finder, self._date_order = finder, date_order
        self._database = lru_cache(256)(lambda header: database_of(finder.find(header)))

    def cells(self, record: RawRecord) -> Cells:
        """Returns the record's cells by field, rather than by column name."""
        columns = self._finder.find(tuple(record.cells))
        return {field: record.cells[name] for field, name in columns.items()}

    def text(self, record: RawRecord, cells: Cells) -> tuple[str, str]:
        if record.fault:
            raise Rejected(record.fault)
        title = clean(as_text(cells.get("title")))
        abstract = clean_abstract(as_text(cells.get("abstract")))
        if not any(map(str.isalnum, title + abstract)):
            raise Rejected("no title or abstract")
        return title, abstract

    def published(self, cells: Cells) -> Published | None:
        """Returns the most precise date that the row gives."""
        candidates = [cells.get("published"), cells.get("month"), cells.get("early_access")]
        if month := re.fullmatch(r"(\d\d?)(?:\.0)?", as_token(candidates[1])):
            candidates[1] = f"{as_token(cells.get('year'))[:4]}-{month[1]}"
        year, unreadable = None, None
        try:
            year = read_date(cells.get("year"), self._order)
        except Rejected as error:
            unreadable = error
        for cell in candidates[:2] if year else candidates:
            try:
                if found := read_date(cell, self._order, year.start.year if year else None):
                    return found
            except Rejected as error:
                unreadable = error
        if unreadable and not year:
            raise unreadable
        return year

    def facts(self, record: RawRecord) -> Cells:
        """Reads the fields that a selection looks at, without the cost of cleaning the text."""
        cells, published = self.cells(record), None
        with suppress(Rejected):
            published = self.published(cells)
        return {
            "published": published and published.start,
            "precision": published.precision if published else "day",
            "open_access": as_access(cells.get("open_access")),
            "fields": as_names(cells.get("fields")),
            "venue": as_token(cells.get("venue")),
        }

    def paper(self, record: RawRecord) -> Cells:
        """Returns the record as a row of the `STAGED` schema."""
        cells = self.cells(record)
        title, abstract = self.text(record, cells)
        published = self.published(cells)
        if published is None:
            raise Rejected("no date")
        origin = record.origin
        database = origin.database if origin else self._database(tuple(record.cells))
        counts = {
            field: as_count(cells.get(field), field)
            for field in ("citations", "influential_citations", "github_stars")
        }
        if database == "Scopus" and "citations" in cells and not as_text(cells["citations"]):
            counts["citations"] = 0  # its older exports leave a zero blank
        own_id = as_token(cells.get("id"))
        doi = as_doi(cells.get("doi")) or as_doi(own_id)
        counted = read_date(cells.get("counted_on"), self._order)
        venue = clean(as_text(cells.get("venue")))
        page = as_token(cells.get("page")) or as_token(cells.get("article_number"))
        names = aliases(arxiv=arxiv_id(doi), pmid=as_pmid(cells.get("pmid")))
        types = as_names(cells.get("kind")) or []
        return counts | {
            "id": own_id
            or doi
            or content_key(match_key(f"{title}{abstract}{published.start.year}")),
            "title": title,
            "abstract": abstract or None,
            "published": published.start,
            "precision": published.precision,
            "references": split_references(cells.get("references")),
            "altmetric": as_amount(cells.get("altmetric"), "altmetric"),
            "citations_by_year": as_yearly_counts(
                cells.get("citations_by_year"), "citations_by_year"
            ),
            "venue": venue or None,
            "doi": doi,
            "full_text": as_text(cells.get("full_text")).encode(errors="ignore").decode() or None,
            "survey": _is_survey(title, as_text(cells.get("kind"))),
            "fields": as_names(cells.get("fields")),
            "open_access": as_access(cells.get("open_access")),
            "embedding": as_vector(cells.get("embedding"), "embedding"),
            "source": self._source,
            "row": record.row,
            "title_key": match_key(title) or None,
            "abstract_key": abstract_key(abstract),
            "journals": list(filter(None, [venue, as_token(cells.get("journal_abbreviation"))])),
            "volume": as_token(cells.get("volume")).lower() or None,
            "page": re.split(r"[-\u2013]", page.lower())[0].strip() or None,
            "database": database,
            "aliases": list(dict.fromkeys([*(origin.aliases if origin else ()), *names])) or None,
            "retracted": is_yes(cells.get("retracted")) or is_retracted(title, types) or None,
            "repositories": repositories_in(as_text(cells.get("comment"))) or None,
            "counted_on": counted.start if counted else None,
        }

    def _order(self, value: str) -> str:
        order = self._date_order or self._order_shown
        if order is None:
            raise AmbiguousDate(
                f"The date {value} in {self._source} could be day first or month first",
                "give --date-order dmy or --date-order mdy",
                ["dmy", "mdy"],
            )
        return order

    @cached_property
    def _order_shown(self) -> str | None:
        rows = map(self.cells, self._records())
        return order_shown_by(
            cells.get(field) for cells in rows for field in ("published", "year", "counted_on")
        )


def _is_survey(title: str, kind: str) -> bool:
    if kind.lower().partition(";")[0].strip() in ("review", "short survey"):
        return True
    return bool(_SURVEY.search(title)) and not _NOT_A_SURVEY.search(title)
