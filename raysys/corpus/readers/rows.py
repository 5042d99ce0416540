"""Turns one raw record of a source into one clean paper."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import date
from functools import cached_property, lru_cache
from typing import Any

from raysys.corpus.clean import identifiers, kinds, values
from raysys.corpus.clean.authors import as_authors
from raysys.corpus.clean.columns import ColumnFinder, database_of
from raysys.corpus.clean.dates import Published, order_shown_by, read_date
from raysys.corpus.clean.identifiers import IEEE, OPENALEX, SCOPUS, WEB_OF_SCIENCE, arxiv_id
from raysys.corpus.clean.references import split_references
from raysys.corpus.clean.text import abstract_key, clean, clean_abstract, match_key, with_subtitle
from raysys.corpus.clean.values import Rejected, as_count, as_doi, as_names, as_text, as_token
from raysys.corpus.readers.record import Cells, RawRecord
from raysys.errors import AmbiguousDate
from raysys.workspace.manifest import content_key

OTHER_YEAR, DAMAGED_ID = "other year", "damaged id"
NO_TEXT = "no title or abstract"
_YEARS_ONLINE = 3
"""How long before the year of its issue a paper may well have come out."""
_NUMBERS: dict[str, Callable[[Any, str], Any]] = {
    "influential_citations": as_count,
    "github_stars": as_count,
    "altmetric": values.as_amount,
    "citations_by_year": values.as_yearly_counts,
    "embedding": values.as_vector,
}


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
        self.doubts: Counter[str] = Counter()
        """How many papers had each kind of cell that may have been damaged."""
        self.examples: dict[str, str] = {}

    def database(self, record: RawRecord) -> str | None:
        return record.origin.database if record.origin else self._database(tuple(record.cells))

    def cells(self, record: RawRecord) -> Cells:
        """Returns the record's cells by field, rather than by column name."""
        columns = self._finder.find(tuple(record.cells))
        return {field: record.cells[name] for field, name in columns.items()}

    def text(self, record: RawRecord, cells: Cells) -> tuple[str, str]:
        if record.fault:
            raise Rejected(record.fault, record.sheet and f"sheet {record.sheet!r}")
        title = with_subtitle(*(clean(as_text(cells.get(name))) for name in ("title", "subtitle")))
        abstract = clean_abstract(as_text(cells.get("abstract")))
        if not any(map(str.isalnum, title + abstract)):
            raise Rejected(NO_TEXT)
        return title, abstract

    def published(self, cells: Cells, database: str | None = None) -> Published | None:
        """Returns when the paper first came out, as precisely as the row says."""
        return self._dated(cells, database)[0]

    def _dated(self, cells: Cells, database: str | None) -> tuple[Published | None, str | None]:
        """Returns the row's date, and how its cells contradict each other if they do."""
        errors, doubt = list[Rejected](), None

        def read(cell: Any, year: Published | None = None) -> Published | None:
            try:
                return read_date(cell, self._order, year.start.year if year else None)
            except Rejected as error:
                errors.append(error)
                return None

        year, month = read(cells.get("year")), cells.get("month")
        if number := re.fullmatch(r"(\d\d?)(?:\.0)?", as_token(month)):
            month = f"{as_token(cells.get('year'))[:4]}-{number[1]}"
        published = read(cells.get("published"), year) or read(month, year) or year
        if published and year and (early := year.start.year - published.start.year):
            doubt = f"{published} and {year}"
            # Web of Science's dates have no year but the one that a spreadsheet gives them.
            if database == WEB_OF_SCIENCE or not 0 < early <= _YEARS_ONLINE:
                published = year
        if published and database == OPENALEX and str(published).endswith("-01-01"):
            published = Published(published.start, "year")  # how it writes an unknown month
        online_year = read(cells.get("early_access_year"))
        online = read(cells.get("early_access"), online_year) or online_year
        if online and (not published or _is_first(online, published)):
            published = online
        if errors and not published:
            raise errors[0]
        return published, doubt

    def citations(self, cells: Cells, database: str | None) -> int | None:
        if database in (SCOPUS, IEEE) and "citations" in cells and not as_text(cells["citations"]):
            return 0  # their exports leave a zero blank
        return as_count(cells.get("citations"), "citations")

    def counted_on(self, cells: Cells) -> date | None:
        counted = read_date(cells.get("counted_on"), self._order)
        return counted.start if counted else None

    def facts(self, record: RawRecord) -> Cells:
        """Reads the fields that a selection looks at, without the cost of cleaning the text."""
        cells, published = self.cells(record), None
        with suppress(Rejected):
            published = self.published(cells, self.database(record))
        return {
            "published": published and published.start,
            "precision": published.precision if published else "day",
            "open_access": values.as_access(cells.get("open_access")),
            "fields": as_names(cells.get("fields")),
            "venue": as_token(cells.get("venue")),
        }

    def paper(self, record: RawRecord) -> Cells:
        """Returns the record as a row of the `STAGED` schema."""
        cells = self.cells(record)
        title, abstract = self.text(record, cells)
        origin, database = record.origin, self.database(record)
        types, comment = as_names(cells.get("kind")) or [], as_text(cells.get("comment"))
        if database == OPENALEX and types == ["other"]:  # news, obituaries, whole issues and media
            types = ["OpenAlex other"]
        if kind := kinds.other_kind(title, abstract, comment, types):
            raise Rejected(kinds.NOT_A_PAPER, kind)
        is_marked = values.is_yes(cells.get("retracted"))
        retracted = is_marked or kinds.is_retracted(title, abstract, types)
        title = kinds.without_retraction(title) if retracted else title
        published, doubt = self._dated(cells, database)
        if published is None:
            raise Rejected("no date")
        if doubt:
            self._doubt(OTHER_YEAR, f"row {record.row} has {doubt}, and is dated {published}")
        id_column = match_key(self._finder.find(tuple(record.cells)).get("id", ""))
        given_id = self._id(record.row, cells.get("id"), "arxiv" in id_column)
        doi = as_doi(cells.get("doi")) or as_doi(given_id)
        venue = clean(as_text(cells.get("venue")))
        page = as_token(cells.get("page")) or as_token(cells.get("article_number"))
        preprint = arxiv_id(doi) or arxiv_id(self._id(record.row, cells.get("arxiv"), True))
        names = identifiers.aliases(arxiv=preprint, pmid=values.as_pmid(cells.get("pmid")))
        year = published.start.year
        return {
            "id": given_id or doi or content_key(match_key(f"{title}{abstract}{year}")),
            "title": title,
            "abstract": abstract or None,
            "published": published.start,
            "precision": published.precision,
            "references": split_references(cells.get("references")),
            "citations": self.citations(cells, database),
            **{field: read(cells.get(field), field) for field, read in _NUMBERS.items()},
            "venue": venue or None,
            "authors": as_authors(cells.get("authors")),
            "doi": doi,
            "full_text": as_text(cells.get("full_text")).encode(errors="ignore").decode() or None,
            "survey": kinds.is_survey(title, types),
            "fields": as_names(cells.get("fields")),
            "open_access": values.as_access(cells.get("open_access")),
            "source": self._source,
            "row": record.row,
            "title_key": match_key(title) or None,
            "abstract_key": abstract_key(abstract),
            "journals": list(filter(None, [venue, as_token(cells.get("journal_abbreviation"))])),
            "volume": as_token(cells.get("volume")).lower() or None,
            "page": re.split(r"[-\u2013]", page.lower())[0].strip() or None,
            "database": database,
            "aliases": list(dict.fromkeys([*(origin.aliases if origin else ()), *names])) or None,
            "retracted": retracted or None,
            "repositories": identifiers.repositories_in(comment) or None,
            "counted_on": self.counted_on(cells),
            "preprint": kinds.is_preprint(types),
            "loose_id": not given_id or id_column == "key" or as_doi(given_id) is not None,
        }

    def _id(self, row: int, cell: Any, is_arxiv: bool) -> str:
        """Reads an id. An arXiv id that a spreadsheet took for a number gets its zeros back."""
        text = as_token(cell)
        restored = identifiers.restored_arxiv_id(text) or text
        if restored != text and not (is_arxiv or isinstance(cell, float)):
            self._doubt(DAMAGED_ID, f"row {row} has {text}, for {restored}")
            return text
        return restored

    def _doubt(self, kind: str, example: str) -> None:
        self.doubts[kind] += 1
        self.examples.setdefault(kind, example)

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
        dates = ("published", "year", "early_access", "counted_on")
        rows = map(self.cells, self._records())
        return order_shown_by(cells.get(field) for cells in rows for field in dates)


def _is_first(online: Published, issue: Published) -> bool:
    """Whether a paper was online before its issue, or says more exactly when that came out."""
    if online.start < issue.start:
        return issue.start.year - online.start.year <= 10
    return issue.precision != "day" and str(online).startswith(str(issue))
