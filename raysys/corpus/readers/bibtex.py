"""Reads BibTeX and BibLaTeX, an entry at a time."""

import logging
import re
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from raysys.corpus.clean.columns import ColumnFinder
from raysys.corpus.clean.identifiers import WEB_OF_SCIENCE
from raysys.corpus.clean.text import MAX_TEXT, match_key
from raysys.corpus.readers.library import blocks, first_of, from_notes, library_record
from raysys.corpus.readers.record import RawRecord

START = re.compile(r"[ \t]*@[A-Za-z]+[ \t]*[{(]")
_TEXTS = {
    "title": "title",
    "subtitle": "subtitle",
    "abstract": "abstract",
    "venue": "journal journaltitle booktitle",
    "journal abbreviation": "journaliso abbrevsourcetitle shortjournal",
}
_VALUES = {
    "year": "year",
    "month": "month",
    "published": "date",
    "early access date": "earlyaccessdate",
    "citations": "timescited citations citationcount citedby",
    "doi": "doi",
    "pubmed id": "pmid pubmedid",
    "volume": "volume",
    "pages": "pages articlenumber artnumber",
    "research areas": "researchareas",
}
_NO_ENTRY = re.compile("@(?:comment|preamble)", re.IGNORECASE)
_COMMENT = re.compile(r"%.*")
_LAST_COMMENT = re.compile(r'(?<=[}"\w])\s*%[^{}"]*$')
_NAME = re.compile(r"[\w.:+/&() \xa0-]+")
_CLOSED = re.compile(r'\{.*\}|".*"|[^={}"]*', re.DOTALL)
_MARK = re.compile(r'\\.|[{}"#]', re.DOTALL)
_AND = re.compile(r"\sand\s(?![^{}]{0,200}\})")
_ESCAPE = re.compile(r"\\([%&_#$])|[{}]")
_COMMAND = re.compile(r"\\[^%&_#$]|(?<!\\)\$[^\s\d$][^$]*\$")

Fields = dict[str, str]


def read_bibtex(path: Path, finder: ColumnFinder) -> Iterator[RawRecord]:
    """An entry that takes its year from another by `crossref` comes last, as that may follow it."""
    parents, waiting = dict[str, Fields](), list[tuple[int, Fields]]()
    for row, fields in entries(blocks(path, START)):
        if isinstance(fields, str):
            yield RawRecord(row, {"entry": fields}, "not valid BibTeX")
            continue
        dated = {name: fields[name] for name in ("year", "month", "date") if name in fields}
        if fields["entrytype"] not in ("article", "inproceedings"):
            venue = fields.get("booktitle") or fields.get("title", "")
            parents[fields["entrykey"].lower()] = dated | {"booktitle": venue}
        if "crossref" in fields and not dated.keys() - {"month"}:
            waiting.append((row, fields))
        else:
            yield _record(row, fields, finder)
    for row, fields in waiting:
        yield _record(row, parents.get(fields["crossref"].lower(), {}) | fields, finder)


def entries(numbered: Iterable[tuple[int, list[str]]]) -> Iterator[tuple[int, Fields | str]]:
    """Yields each entry's fields, or its text if it cannot be parsed."""
    from bibtexparser.entrypoint import parse_string
    from bibtexparser.model import Entry, ParsingFailedBlock, String

    logging.getLogger("bibtexparser").setLevel(logging.CRITICAL)
    strings: Fields = {}
    for row, lines in numbered:
        for parsed in parse_string("\n".join(_without_comments(lines)), parse_stack=[]).blocks:
            block = getattr(parsed, "ignore_error_block", None) or parsed  # it repeats a field
            if isinstance(block, String):
                strings[block.key.lower()] = _value(block.value, strings)
            elif isinstance(block, Entry):
                yield row, _fields(block, strings) or block.raw or ""
            elif isinstance(block, ParsingFailedBlock) and not _NO_ENTRY.match(block.raw or ""):
                yield row, block.raw or ""


def _fields(entry: Any, strings: Fields) -> Fields | None:
    """Returns None for stray text or a missing comma, which the library takes into a field."""
    fields = {"entrytype": entry.entry_type.lower(), "entrykey": entry.key}
    for field in entry.fields:
        name = _COMMENT.sub("", field.key).strip()
        value = _LAST_COMMENT.sub("", field.value) if "%" in field.value else field.value
        if not _NAME.fullmatch(name) or not (_CLOSED.fullmatch(value) or "#" in value):
            return None
        fields.setdefault(match_key(name), _value(value, strings))
    return fields


def _without_comments(lines: list[str]) -> Iterator[str]:
    """Leaves out the lines that start with %, unless they are inside a value."""
    depth = 0
    for line in lines:
        if depth > 1 or not line.lstrip().startswith("%"):
            depth += line.count("{") - line.count("}")
            yield line


def _value(raw: str, strings: Fields) -> str:
    """Joins the parts between # signs: each is in braces or quotes, or names a string."""
    parts, start, depth, quoted = [], 0, 0, False
    for mark in _MARK.finditer(raw) if "#" in raw else ():
        depth += {"{": 1, "}": -1}.get(mark[0], 0)
        quoted ^= mark[0] == '"' and not depth
        if mark[0] == "#" and not (depth or quoted):
            parts.append(raw[start : mark.start()])
            start = mark.end()
    value = ""
    for part in map(str.strip, [*parts, raw[start:]]):
        is_literal = part.startswith(("{", '"'))
        value += part[1:-1] if is_literal else strings.get(part.lower(), part)[:MAX_TEXT]
    return value


def _record(row: int, fields: Fields, finder: ColumnFinder) -> RawRecord:
    first = partial(first_of, fields)
    preprint = f"arXiv:{fields.get('eprint', '')} {first('journal')} {first('url')}"
    notes = _bare("\n".join(fields.get(name, "") for name in ("note", "annote", "annotation")))
    links = _bare(f"{first('uniqueid entrykey')} {preprint}")
    cells, origin = from_notes(notes, links, first("source"))
    if origin.database == WEB_OF_SCIENCE:
        cells["counted on"] = _bare(first("da"))
    cells |= {name: plain(first(names)) for name, names in _TEXTS.items()}
    cells |= {name: value for name, names in _VALUES.items() if (value := _bare(first(names)))}
    cited = _bare(first("citedreferences")).splitlines()
    cells["authors"] = list(map(plain, _AND.split(first("author")[:MAX_TEXT])))
    cells["key"] = fields["entrykey"]
    cells["references"] = cited or " ".join(_bare(first("references")).split())
    cells["type"] = _bare(first("documenttype type")).split(";")
    if fields["entrytype"] != "article":  # exports call almost anything that
        cells["type"].append(fields["entrytype"])
    if "doi" not in cells and "doi.org/" in first("url"):
        cells["doi"] = _bare(first("url"))
    named = {name: _bare(value) for name, value in fields.items()} if finder.named else {}
    return library_record(row, cells, origin, named, finder)


def _bare(value: str) -> str:
    return _ESCAPE.sub(lambda mark: mark[1] or "", value).strip()


def plain(value: str) -> str:
    """Turns TeX into plain text. Most values need no converter, which is slow."""
    value = value.replace("``", '"').replace("''", '"').replace("---", "\u2014")
    value = re.sub(r"(?<=[\w.])~(?=\w)", " ", value.replace("--", "\u2013"))
    if not _COMMAND.search(value[:MAX_TEXT]):
        return _bare(value)
    from raysys.corpus.clean.tex import tex_to_text

    return tex_to_text(value)
