"""Reads PubMed's tagged format (`.nbib`, or `.txt` from Save), and its or arXiv's XML."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from raysys.corpus.clean.columns import ColumnFinder
from raysys.corpus.clean.identifiers import PUBMED
from raysys.corpus.readers.atom import read_atom
from raysys.corpus.readers.library import blocks, first_of, library_record
from raysys.corpus.readers.record import Origin, RawRecord, open_bytes
from raysys.errors import UserError

START = re.compile(r"PMID\s?[-\u2013\u2014]\s")
_TAG = re.compile(r"([A-Z]{2,4})\s*[-\u2013\u2014](?:\s|$)")
_RECORDS = ("PubmedArticle", "PubmedBookArticle")
_ORIGIN = Origin(PUBMED, [])


def read_nbib(path: Path, finder: ColumnFinder) -> Iterator[RawRecord]:
    from Bio import Medline

    for row, lines in blocks(path, START):
        tags = next(Medline.parse(map(_aligned, lines)))
        fields = {tag: v if isinstance(v, str) else " ".join(v) for tag, v in tags.items()}
        doi = re.search(r"(?<!\S)(\S+) \[doi\]", f"{fields.get('AID')} {fields.get('LID')}")
        cells = {
            "pmid": fields["PMID"].strip().partition(" ")[0],
            "title": _title(first_of(fields, "TI BTI")),
            "abstract": first_of(fields, "AB OAB"),
            "published": fields.get("DP"),
            "early access date": fields.get("DEP"),
            "authors": tags.get("FAU") or tags.get("AU"),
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


def read_xml(path: Path, finder: ColumnFinder) -> Iterator[RawRecord]:
    """Reads a record at a time. No DTD is loaded, and no entity expanded."""
    from lxml import etree

    with open_bytes(path) as file:
        if not (start := file.read(4096)).strip():
            return
        file.seek(len(start) - len(start.lstrip()))
        events = etree.iterparse(
            file, ("start", "end"), resolve_entities=False, no_network=True, remove_comments=True
        )
        try:
            root = next(events)[1].tag.rpartition("}")[2]
            if root == "feed":
                yield from read_atom(path)
                return
            if not root.startswith("Pubmed"):
                raise UserError(
                    f"{path} is XML of another kind (<{root[:40]}>) than PubMed's or arXiv's: "
                    "export the papers as RIS, BibTeX or CSV."
                )
            nodes = (node for event, node in events if event == "end" and node.tag in _RECORDS)
            for row, node in enumerate(nodes, 1):
                yield _article(row, node, finder)
                node.clear()
        except etree.XMLSyntaxError as error:
            if error.code == etree.ErrorTypes.ERR_RESOURCE_LIMIT:
                raise UserError(
                    f"{path}, line {error.lineno}, is over XML's limits of 10 MB for a text and "
                    "256 levels: shorten or remove that record."
                ) from None
            message = f"{path} is not whole, valid XML ({error.msg}): save it again."
            raise UserError(message) from None


def _article(row: int, article: Any, finder: ColumnFinder) -> RawRecord:
    def text(*paths: str, under: Any = article) -> str:
        nodes = (node for path in paths for node in under.iterfind(path))
        return next(filter(None, map(_text, nodes)), "")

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
        "authors": [
            f"{text('LastName', 'CollectiveName', under=node)}, {text('ForeName', under=node)}"
            for node in article.iterfind(".//AuthorList/Author")
        ],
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
