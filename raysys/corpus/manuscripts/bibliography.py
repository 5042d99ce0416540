"""Writes out the entries that a manuscript cites from its BibTeX or CSL files."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from raysys.corpus.manuscripts import manuscript
from raysys.corpus.manuscripts.manuscript import MAX_FILE, SourceFolder, check_size, decoded
from raysys.corpus.manuscripts.reference_list import Reference
from raysys.corpus.readers import bibtex
from raysys.corpus.readers.library import first_of
from raysys.errors import UserError

_START = re.compile(r"(?m)^(?=[ \t]*@\w+\s*[{(])")
_KEY = re.compile(r"\s*@(\w+)\s*[{(]\s*([^\s,=]*)")
_BIBTEX_PARTS = ("title", "subtitle", "journal journaltitle booktitle publisher", "year date")
_LONGEST_PART = 1000


def cited_entries(
    keys: Sequence[str], files: Sequence[Path], folder: SourceFolder
) -> list[Reference]:
    """Returns the cited entries, in the order of citing. The key `*` cites all."""
    files = list(dict.fromkeys(files))
    check_size(sum(file.stat().st_size for file in files), MAX_FILE, "of bibliography")
    wanted = dict.fromkeys(key.lower() for key in keys)
    known: dict[str, str] = {}
    for file in files:
        is_csl = file.suffix.lower() in (".json", ".yaml", ".yml")
        entries = csl_entries(_csl(file)) if is_csl else _bibtex(decoded(file), set(wanted), folder)
        known = dict(entries) | known
    cited = known if "*" in wanted else wanted
    return [Reference(key, known[key]) for key in cited if key in known]


def _bibtex(source: str, wanted: set[str], folder: SourceFolder) -> Iterator[tuple[str, str]]:
    # A shared library may hold 100,000 entries, so only the cited ones are parsed.
    strings, cited = [], dict[str, str]()
    for block in _START.split(source):
        start = _KEY.match(block)
        if start and start[1].lower() == "string":
            strings.append(block)
        elif start and wanted & {"*", start[2].lower()}:
            cited.setdefault(start[2].lower(), block)
    chosen = strings[:5000] + list(cited.values())[: manuscript.MAX_REFERENCES + 1]
    for _, fields in bibtex.entries(enumerate(map(str.splitlines, chosen))):
        if isinstance(fields, str):
            start = _KEY.match(fields)
            folder.unread[f"the entry {start[2] if start else fields[:20]}"] = "not valid BibTeX"
            continue
        authors = re.split(r"\s+and\s+", first_of(fields, "author editor"))
        parts = [_names(authors), *(first_of(fields, names) for names in _BIBTEX_PARTS)]
        if re.match(r"\d{4}\.\d{4}", fields.get("eprint", "")):
            fields["url"] = f"arXiv:{fields['eprint']}"
        link = re.sub(r"[\\{}]", "", first_of(fields, "doi url"))
        texts = [bibtex.plain(part[:_LONGEST_PART]) for part in parts]
        yield fields["entrykey"].lower(), _written([*texts, link])


def _csl(file: Path) -> Any:
    try:
        if file.suffix == ".json":
            items = json.loads(decoded(file))
        else:
            check_size(file.stat().st_size, manuscript.MAX_SOURCE, "of bibliography")
            items = yaml.load(decoded(file), yaml.CBaseLoader)
    except (ValueError, yaml.YAMLError):
        raise UserError(f"has a bibliography, {file.name}, that cannot be read: mend it.") from None
    return items.get("references") if isinstance(items, dict) else items


def csl_entries(items: Any) -> Iterator[tuple[str, str]]:
    for item in _objects(items):
        authors = [
            _string(first_of(name, "family literal")) for name in _objects(item.get("author"))
        ]
        issued = item.get("issued")
        while issued and isinstance(issued, dict | list):
            issued = (
                issued[0] if isinstance(issued, list) else first_of(issued, "date-parts year raw")
            )
        parts = [item.get("title"), item.get("container-title"), issued, first_of(item, "DOI URL")]
        yield _string(item.get("id")).lower(), _written([_names(authors), *map(_string, parts)])


def _objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _string(value: Any) -> str:
    return str(value) if isinstance(value, str | int) else ""


def _names(authors: list[str]) -> str:
    return f"{authors[0]} et al" if len(authors) > 3 else " and ".join(authors)


def _written(parts: list[str]) -> str:
    return ". ".join(filter(None, (part[:_LONGEST_PART].strip(". ") for part in parts)))
