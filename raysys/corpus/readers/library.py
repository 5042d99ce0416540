"""What the readers of reference managers' formats share: records by lines, and databases' notes."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from raysys.corpus.clean.columns import ColumnFinder
from raysys.corpus.clean.identifiers import SCOPUS, WEB_OF_SCIENCE, aliases, arxiv_id_in
from raysys.corpus.clean.text import match_key
from raysys.corpus.readers.record import MAX_CELL, Origin, RawRecord, lines_of, too_long

Cells = dict[str, Any]

_NOTES = {
    "citations": r"(?:Times Cited(?: in Web of Science Core Collection)?|\b[Cc]ited [Bb]y"
    r"(?: \(since \d+\))?) ?:? *(\d{1,3}(?:,\d{3})+|\d+)\b",
    "counted on": r"(?:Export Date|Query date): *(\d\d? \w+ \d{4}|\d{4}-\d\d-\d\d)",
    "pubmed id": r"\bPMID: *(\d+)",
}
_IDS = {
    WEB_OF_SCIENCE: re.compile(r"\b(?:WOS|ISI):\w{15}\b"),
    SCOPUS: re.compile(r"\b2-s2\.0-\d+"),
}


def blocks(
    path: Path, start: re.Pattern[str], end: re.Pattern[str] | None = None
) -> Iterator[tuple[int, list[str]]]:
    """Yields each run of lines that begins with `start` or follows `end`, and its line number."""
    first, block, size = 0, list[str](), 0
    for number, line in enumerate(map(str.rstrip, lines_of(path)), 1):
        is_new = bool(start.match(line))
        if end and line:  # lines before `start` then belong to the record
            is_second_start = is_new and any(map(start.match, block))
            is_new = is_second_start or not block or bool(end.match(block[-1]))
        if is_new:
            if block:
                yield first, block
            first, block, size = number, [], 0
        if first and line:
            block.append(line)
            if (size := size + len(line)) > MAX_CELL:
                raise too_long(path, first)
    if block:
        yield first, block


def from_notes(notes: str, links: str) -> tuple[Cells, Origin]:
    """Finds the counts and ids that databases write into a record's notes and links."""
    cells = {name: found[1] for name, form in _NOTES.items() if (found := re.search(form, notes))}
    database = WEB_OF_SCIENCE if "Times Cited in Web of Science" in notes else None
    for name, form in _IDS.items():
        if found := form.search(links):
            database, cells["id"] = name, found[0]
    if database == SCOPUS and "counted on" in cells:
        cells.setdefault("citations", 0)  # its older exports leave a zero out
    return cells, Origin(database, aliases(arxiv=arxiv_id_in(links)))


def library_record(
    row: int, cells: Cells, origin: Origin, fields: Mapping[str, Any], finder: ColumnFinder
) -> RawRecord:
    """Makes a record of `cells`, and of those of the entry's own `fields` that --column names."""
    wanted = set(map(match_key, finder.named.values()))
    named = {name: value for name, value in fields.items() if match_key(name) in wanted}
    known = {name: value for name, value in cells.items() if value not in (None, "", [])}
    return RawRecord(row, {"title": "", "year": ""} | known | named, origin=origin)
