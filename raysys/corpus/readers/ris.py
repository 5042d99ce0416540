"""Reads RIS, as EndNote, Zotero, Mendeley, Scopus and Web of Science write it."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from rispy import RisParser

from raysys.corpus.clean.columns import ColumnFinder
from raysys.corpus.clean.identifiers import SCOPUS
from raysys.corpus.clean.values import as_doi
from raysys.corpus.readers.library import blocks, first_of, from_notes, library_record
from raysys.corpus.readers.record import CUT_SHORT, RawRecord

START = re.compile(r"\s*TY\s+[-\u2013\u2014]")
_END = re.compile(r"\s*ER(?:\s+[-\u2013\u2014]|$)")
_TAG = re.compile(r"^([A-Z][A-Z0-9])\s{2,}[-\u2013\u2014]\s*")
_LOOSE_TAG = re.compile(r"^\s*([A-Z][A-Z0-9])\s+[-\u2013\u2014]\s*")
_TAGS = {
    "title": "TI T1 CT",
    "abstract": "AB N2",
    "venue": "JF T2 JO JA BT J2",
    "journal abbreviation": "J9 J2 JA",
    "volume": "VL",
    "page start": "SP C7",
    "early access date": "C6",
}


class _Parser(RisParser):  # type: ignore[misc]
    """Keeps the lines of every tag as they are, since each tool gives tags its own meaning."""

    UNKNOWN_TAG = "others"
    DEFAULT_MAPPING = {"TY": "type", "others": "tags"}


def read_ris(path: Path, finder: ColumnFinder) -> Iterator[RawRecord]:
    parser = _Parser()
    for row, lines in blocks(path, START, _END):
        # Copying from a page changes spaces and dashes, but a line of text may start "UV - ".
        tag = _TAG if any(map(_TAG.match, filter(START.match, lines))) else _LOOSE_TAG
        first = next((place for place, line in enumerate(lines) if tag.match(line)), len(lines))
        tagged = [tag.sub(r"\1  - ", line) for line in lines[first:]]
        if not (fields := [line for line in tagged if not (START.match(line) or _END.match(line))]):
            continue
        kind = next(filter(START.match, tagged), "TY  - JOUR")
        entry = parser.parse_lines(iter([kind, *fields, "ER  -"]))[0]
        record = _record(row, entry["type"], dict(entry.get("tags", {})), finder)
        yield record if _END.match(lines[-1]) else replace(record, fault=CUT_SHORT)


def _record(row: int, kind: str, tags: dict[str, list[str]], finder: ColumnFinder) -> RawRecord:
    fields = {tag: "\n".join(filter(None, lines)) for tag, lines in tags.items() if tag}
    first = partial(first_of, fields)
    notes, _, cited = fields.get("N1", "").partition("References: ")
    links = " ".join(fields.get(tag, "") for tag in ("AN", "UR", "L2", "L3"))
    cells, origin = from_notes(notes, links, first("DB"))
    issued, dated = (_date(first(names)) for names in ("PY Y1", "DA Y1"))
    cells |= {name: first(names) for name, names in _TAGS.items()}
    if "ebsco" in first("DP").lower():  # its T2 is another title of the paper
        cells["venue"] = first("JF JO JA T2")
    doi_links = [link for link in links.split() if "doi.org/" in link]
    doi_places = [*map(fields.get, ("DO", "DI", "M3", "L3")), *doi_links[:1]]
    cells |= {
        "year": issued[:4] if issued[:4].isdigit() else issued,
        "published": max(dated, issued, key=len) if dated[:4].isdigit() else dated or issued,
        "authors": tags.get("AU") or tags.get("A1"),
        "doi": next(filter(None, map(as_doi, doi_places)), None),
        "references": tags.get("CR") or (cited if origin.database == SCOPUS else None),
        "type": [kind, *first("M3").split(";")] if kind != "JOUR" else first("M3"),
    }
    if origin.database == SCOPUS and first("C2"):
        cells["pubmed id"] = first("C2")
    elif first("DP DB").lower() in ("nlm", "pubmed") and first("AN"):
        cells["pubmed id"] = first("AN")
    return library_record(row, cells, origin, fields, finder)


def _date(text: str) -> str:
    """Shortens YYYY/MM/DD/other, in which any part after the year may be blank."""
    match = re.match(r"\d{4}(?:/\d\d?){0,2}(?=/)", f"{text}/")
    return re.sub(r"/00.*", "", match[0]) if match else text
