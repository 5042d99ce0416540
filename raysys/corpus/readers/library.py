"""What the readers of reference managers' formats share, and Web of Science's plain text."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from raysys.corpus.clean.columns import ColumnFinder
from raysys.corpus.clean.identifiers import SCOPUS, WEB_OF_SCIENCE, aliases, arxiv_id_in
from raysys.corpus.clean.text import match_key
from raysys.corpus.readers.record import CUT_SHORT, Cells, Origin, RawRecord, check_length, lines_of

WEB_OF_SCIENCE_START = re.compile(r"PT [A-Z]\s*$")
_NOTES = {
    "citations": r"(?:Times Cited(?: in Web of Science Core Collection)?|\b[Cc]ited [Bb]y"
    r"(?: \(since \d+\))?) ?:? *(\d{1,3}(?:,\d{3})+|\d+)\b",
    "counted on": r"(?:Export Date|Query date): *(\d\d? \w+ \d{4}|\d{4}-\d\d-\d\d)",
    "pubmed id": r"\bPMID: *(\d+)",
}
_LISTS = ("CR", "AU", "AF")
_IDS = {WEB_OF_SCIENCE: r"\b(?:WOS|ISI):\w{15}\b", SCOPUS: r"\b2-s2\.0-\d+"}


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
            size += len(line)
            check_length(size, path, first)
    if block:
        yield first, block


def first_of(fields: Mapping[str, str], names: str) -> str:
    """Returns the first field that is filled, of those whose names are listed with spaces."""
    return next(filter(None, map(fields.get, names.split())), "")


def from_notes(notes: str, links: str, provider: str = "") -> tuple[Cells, Origin]:
    """Finds the counts and ids that databases write into a record's notes and links."""
    cells = {name: match[1] for name, form in _NOTES.items() if (match := re.search(form, notes))}
    database = WEB_OF_SCIENCE if "Times Cited in Web of Science" in notes else None
    for name, form in _IDS.items():
        if match := re.search(form, links):
            database, cells["id"] = name, match[0]
    if database == SCOPUS and "counted on" in cells:
        cells.setdefault("citations", 0)  # its older exports leave a zero out
    database = SCOPUS if provider == SCOPUS else database
    return cells, Origin(database, aliases(arxiv=arxiv_id_in(links)))


def library_record(
    row: int, cells: Cells, origin: Origin, fields: Cells, finder: ColumnFinder
) -> RawRecord:
    """Makes a record of `cells`, and of those of the entry's own `fields` that --column names."""
    wanted = set(map(match_key, finder.named.values()))
    named = {name: value for name, value in fields.items() if match_key(name) in wanted}
    known = {name: value for name, value in cells.items() if value not in (None, "", [])}
    return RawRecord(row, {"title": "", "year": ""} | known | named, origin=origin)


def read_web_of_science(path: Path, finder: ColumnFinder) -> Iterator[RawRecord]:
    """Each field starts with a two-letter tag, and ER ends a record."""
    for row, lines in blocks(path, WEB_OF_SCIENCE_START):
        fields, tag = dict[str, list[str]](), ""
        for line in lines:
            if line[0].strip():
                tag, line = line[:2], line[2:]
            if tag == "ER":
                break
            fields.setdefault(tag, []).append(line.strip())
        cells = {
            name: texts if name in _LISTS else " ".join(texts) for name, texts in fields.items()
        }
        yield RawRecord(row, cells, None if tag == "ER" else CUT_SHORT)
