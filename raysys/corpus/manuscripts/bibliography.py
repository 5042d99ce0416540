"""Writes out the entries that a manuscript cites from its BibTeX or CSL files."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from raysys.corpus.manuscripts.manuscript import (
    MAX_BIBLIOGRAPHY,
    MAX_REFERENCES,
    MAX_SOURCE,
    SourceFolder,
    check_size,
    decoded,
)
from raysys.corpus.readers import bibtex
from raysys.errors import UserError

_START = re.compile(r"(?m)^(?=[ \t]*@\w+\s*[{(])")
_KEY = re.compile(r"\s*@(\w+)\s*[{(]\s*([^\s,=]*)")


def cited_entries(keys: Sequence[str], files: Sequence[Path], folder: SourceFolder) -> list[str]:
    """Returns the cited entries, in the order of citing. The key `*` cites all."""
    files = list(dict.fromkeys(files))
    check_size(sum(file.stat().st_size for file in files), MAX_BIBLIOGRAPHY, "of bibliography")
    wanted = dict.fromkeys(key.lower() for key in keys)
    found: dict[str, str] = {}
    for file in files:
        if file.suffix.lower() in (".json", ".yaml", ".yml"):
            found = dict(csl_entries(_csl(file))) | found
        else:
            found = dict(_bibtex(decoded(file), set(wanted), folder)) | found
    return list(found.values()) if "*" in wanted else [found[key] for key in wanted if key in found]


def _bibtex(source: str, wanted: set[str], folder: SourceFolder) -> Iterator[tuple[str, str]]:
    # A shared library may hold 100,000 entries, so only the cited ones are parsed.
    blocks = [(block, key) for block in _START.split(source) if (key := _KEY.match(block))]
    strings = [block for block, key in blocks if key[1].lower() == "string"]
    cited = {
        key[2].lower(): block for block, key in reversed(blocks) if wanted & {"*", key[2].lower()}
    }
    chosen = [*reversed(cited.values())][: MAX_REFERENCES + 1]
    for _, fields in bibtex.entries(enumerate(map(str.splitlines, [*strings[:5000], *chosen]))):
        if isinstance(fields, str):
            key = _KEY.match(fields)
            folder.unread[f"the entry {key[2] if key else fields[:20]}"] = "not valid BibTeX"
            continue
        authors = re.split(r"\s+and\s+", fields.get("author") or fields.get("editor") or "")
        venue = next(
            filter(None, map(fields.get, ("journal", "journaltitle", "booktitle", "publisher"))), ""
        )
        parts = [
            _names(authors),
            fields.get("title", ""),
            fields.get("subtitle", ""),
            venue,
            fields.get("year") or fields.get("date", ""),
        ]
        eprint = fields.get("eprint", "")
        links = [
            fields.get("doi", ""),
            re.match(r"\d{4}\.\d{4}", eprint) and f"arXiv:{eprint}",
            fields.get("url", ""),
        ]
        link = next(filter(None, links), "").replace("\\", "").replace("{", "").replace("}", "")
        texts = [bibtex.plain(part[:1000]) for part in parts]
        yield fields["entrykey"].lower(), _written([*texts, link[:1000]])


def _csl(file: Path) -> Any:
    check_size(
        file.stat().st_size,
        MAX_BIBLIOGRAPHY if file.suffix == ".json" else MAX_SOURCE,
        "of bibliography",
    )
    try:
        text = decoded(file)
        items = json.loads(text) if file.suffix == ".json" else yaml.load(text, yaml.CBaseLoader)
    except (ValueError, yaml.YAMLError):
        raise UserError(f"has a bibliography, {file.name}, that cannot be read: mend it.") from None
    return items.get("references") if isinstance(items, dict) else items


def csl_entries(items: Any) -> Iterator[tuple[str, str]]:
    for item in _objects(items):
        authors = [
            _string(a.get("family") or a.get("literal")) for a in _objects(item.get("author"))
        ]
        issued = item.get("issued")
        while issued and isinstance(issued, dict | list):
            issued = (
                issued[0]
                if isinstance(issued, list)
                else issued.get("date-parts") or issued.get("year") or issued.get("raw")
            )
        parts = [
            item.get("title"),
            item.get("container-title"),
            issued,
            item.get("DOI") or item.get("URL"),
        ]
        yield _string(item.get("id")).lower(), _written([_names(authors), *map(_string, parts)])


def _objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _string(value: Any) -> str:
    return str(value)[:1000] if isinstance(value, str | int) else ""


def _names(authors: list[str]) -> str:
    return f"{authors[0]} et al" if len(authors) > 3 else " and ".join(authors)


def _written(parts: list[str]) -> str:
    return ". ".join(part.strip(". ") for part in parts if part.strip(". "))
