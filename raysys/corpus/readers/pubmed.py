"""Reads PubMed's exports: its own tagged format (`.nbib`, or `.txt` from Save), and its XML."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from raysys.corpus.clean.columns import ColumnFinder
from raysys.corpus.clean.identifiers import PUBMED
from raysys.corpus.readers.library import blocks, library_record
from raysys.corpus.readers.record import Origin, RawRecord

START = re.compile(r"PMID\s?[-\u2013\u2014]\s")
RECORDS = ("PubmedArticle", "PubmedBookArticle")
_TAG = re.compile(r"([A-Z]{2,4})\s*[-\u2013\u2014](?:\s|$)")
_ORIGIN = Origin(PUBMED, [])


def read_nbib(path: Path, finder: ColumnFinder) -> Iterator[RawRecord]:
    from Bio import Medline

    for row, lines in blocks(path, START):
        tags = next(Medline.parse(map(_aligned, lines)))
        fields = {tag: v if isinstance(v, str) else " ".join(v) for tag, v in tags.items()}
        doi = re.search(
            r"(\S+) \[doi\]", f"{fields.get('AID', '')[:2000]} {fields.get('LID', '')[:2000]}"
        )
        cells = {
            "pmid": fields["PMID"].strip().partition(" ")[0],
            "title": _title(fields.get("TI") or fields.get("BTI", "")),
            "abstract": fields.get("AB") or fields.get("OAB"),
            "published": fields.get("DP"),
            "early access date": fields.get("DEP"),
            "venue": fields.get("JT"),
            "journal abbreviation": fields.get("TA"),
            "volume": fields.get("VI"),
            "pages": fields.get("PG"),
            "doi": doi and doi[1],
            "type": tags.get("PT"),
            "retracted": "RIN" in tags or None,
        }
        yield library_record(row, cells, _ORIGIN, fields, finder)


def _aligned(line: str) -> str:
    """Puts a line's text in the seventh column, where an editor may not have left it."""
    tag = _TAG.match(line)
    return f"{tag[1]:4}- {line[tag.end() :].strip()}" if tag else f"      {line.strip()}"


def xml_record(row: int, article: Any, finder: ColumnFinder) -> RawRecord:
    def text(*paths: str, under: Any = article) -> str:
        found = (node for path in paths for node in under.iterfind(path))
        return next(filter(None, map(_text, found)), "")

    def day(path: str) -> str:
        parts = [text(f"{path}/{part}") for part in ("Year", "Month", "Day")]
        joint = "-" if parts[1].isdigit() else " "
        return joint.join(filter(None, parts)) or text(f"{path}/MedlineDate")

    def cited(node: Any) -> str:
        doi = text("*/ArticleId[@IdType='doi']", under=node)
        return f"{text('Citation', under=node)} {doi}".strip()

    parts = article.findall(".//Abstract/AbstractText") or article.findall(".//AbstractText")
    pmids = article.iterfind(".//Reference/*/ArticleId[@IdType='pubmed']")
    cells = {
        "pmid": text("*/PMID"),
        "title": _title(text(".//ArticleTitle", ".//VernacularTitle", ".//BookTitle")),
        "abstract": " ".join(map(_labelled, parts)),
        "published": day(".//PubDate"),
        "early access date": day(".//ArticleDate"),
        "venue": text(".//Journal/Title"),
        "journal abbreviation": text(".//ISOAbbreviation", ".//MedlineTA"),
        "volume": text(".//JournalIssue/Volume"),
        "pages": text(".//StartPage", ".//MedlinePgn"),
        "doi": text("*/ArticleIdList/ArticleId[@IdType='doi']", ".//ELocationID[@EIdType='doi']"),
        "type": list(map(_text, article.iterfind(".//PublicationType"))),
        "retracted": bool(text(".//CommentsCorrections[@RefType='RetractionIn']")) or None,
        "references": [
            *(f"pmid:{_text(node)}" for node in pmids),
            *map(cited, article.iterfind(".//Reference")),
        ],
    }
    return library_record(row, cells, _ORIGIN, {}, finder)


def _text(node: Any) -> str:
    return " ".join("".join(node.itertext()).split())


def _labelled(part: Any) -> str:
    label = part.get("Label", "")
    return f"{label}: {_text(part)}" if label and label != "UNLABELLED" else _text(part)


def _title(title: str) -> str:
    """PubMed ends each title with a full stop, and puts a translated one in brackets."""
    title = title.strip().removesuffix(".")
    return title[1:-1] if re.fullmatch(r"\[[^][]*\]", title) else title
