"""Fetches `openalex:QUERY`, `arxiv:QUERY` and `s2:QUERY` once, to be read like files."""

import gzip
import json
import re
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import date
from itertools import count, islice
from typing import Any

import pyarrow as pa

from raysys.config.settings import Settings
from raysys.corpus.clean.columns import ColumnFinder
from raysys.corpus.clean.selection import at_random
from raysys.corpus.readers.dialects import translated
from raysys.corpus.readers.record import RawRecord
from raysys.corpus.services import arxiv, openalex, semantic_scholar
from raysys.corpus.services.client import ServiceClient
from raysys.corpus.services.queries import Page, Search
from raysys.errors import UserError
from raysys.notices import Kind, Notice
from raysys.records import Record
from raysys.runtime.progress import progress
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import content_key, digest

QUERY = re.compile(r"(openalex|arxiv|s2):(.*)", re.DOTALL)

_SERVICES = {
    "openalex": (openalex.ACCESS, openalex.search),
    "arxiv": (arxiv.ACCESS, arxiv.search),
    "s2": (semantic_scholar.ACCESS, semantic_scholar.search),
}
_LONGEST_QUERY = 1000
_FILE_RECORDS = 10_000
_BEGUN, _DONE = "begun.json", "done.json"


class _Fetched(Record):
    query: str
    matches: int
    papers: int
    files: dict[str, str]


@dataclass(frozen=True)
class QuerySource:
    """One file of a query's papers."""

    folder: Folder
    file: str
    name: str
    size: int
    identity: str
    bulk: bool = False

    def digest(self) -> str:
        return self.identity

    def records(self, finder: ColumnFinder) -> Iterator[RawRecord]:
        found = json.loads(gzip.decompress(self.folder.read(self.file)))
        return (translated(RawRecord(number, cells)) for number, cells in enumerate(found, 1))


def search(
    name: str, settings: Settings, fetched: Folder
) -> tuple[list[QuerySource], list[Notice]]:
    """Returns a query's papers, and a notice if they are not all that match."""
    service, _, written = name.partition(":")
    query, (access, pages) = " ".join(written.split()), _SERVICES[service]
    if not any(map(str.isalnum, query)) or len(query) > _LONGEST_QUERY or not query.isprintable():
        raise UserError(
            f"{service}: needs a query of up to {_LONGEST_QUERY:,} characters: "
            f'write it as "{service}:time series forecasting".'
        )
    rules, chosen = settings.services, settings.select
    limit = chosen.limit or rules.limit
    asked = [getattr(rules, service).url, query, chosen.recorded() | {"limit": limit}]
    folder = fetched / f"{service}/{digest(asked)}"
    day = begun_on(folder, rules.refresh)
    if not folder.exists(_DONE):
        with closing(ServiceClient(access, rules)) as client:
            run = Search(client, folder / "pages", query, chosen, limit, day)
            done = _store(run, pages, folder)
        if not done.papers:
            folder.remove()
            raise UserError(f"{access.title} has no paper for '{query}': loosen it or its filters.")
        folder.write(_DONE, done.model_dump_json().encode())
        run.folder.remove()
    done = _Fetched.model_validate_json(folder.read(_DONE))
    identity, label = digest(done.files), f"{service}:{query}"
    size = done.papers // len(done.files)
    found = [QuerySource(folder, file, label, size, f"{identity}-{file}") for file in done.files]
    partial = (
        f"{label} matches {done.matches:,} papers. The corpus has a sample of "
        f"{done.papers:,}, drawn without regard to citations: --limit takes more."
    )
    return found, [Notice(Kind.PARTIAL, partial)] if done.matches > limit else []


def begun_on(folder: Folder, refresh: bool) -> date:
    """Returns the day when a folder's fetch began. `refresh` empties a folder from before today."""
    if refresh and folder.exists(_BEGUN) and json.loads(folder.read(_BEGUN)) < str(date.today()):
        folder.delete(_DONE)
        folder.remove()
    if not folder.exists(_BEGUN):
        folder.write(_BEGUN, json.dumps(str(date.today())).encode())
    return date.fromisoformat(json.loads(folder.read(_BEGUN)))


def _store(run: Search, pages: Callable[[Search], Iterator[Page]], out: Folder) -> _Fetched:
    """Goes through the pages twice: to fetch them, and to keep the chosen papers."""
    ids: dict[str, None] = {}
    matches = shown = 0
    with progress(f"Asking {run.client.access.title}", 100) as advance:
        for page in pages(run):
            matches = max(matches, page.total, 1)
            ids |= dict.fromkeys(map(_id_of, page.records))
            percent = max(shown, min(100 * len(ids) // min(matches, run.limit), 100))
            advance(percent - shown)
            shown = percent
    listed = pa.array(ids, pa.string())
    wanted = set(listed.filter(at_random(listed, run.limit, run.selection.seed)).to_pylist())
    papers = len(wanted)

    def chosen() -> Iterator[dict[str, Any]]:
        for record in (record for page in pages(run) for record in page.records):
            if _id_of(record) in wanted:
                wanted.remove(_id_of(record))
                yield record | {"counted_on": str(run.day)}

    files, records = {}, chosen()
    for number in count():
        if not (part := list(islice(records, _FILE_RECORDS))):
            break
        text, file = json.dumps(part), f"{number:05}.json.gz"
        out.write(file, gzip.compress(text.encode(), 3))
        files[file] = content_key(text)
    return _Fetched(query=run.query, matches=matches, papers=papers, files=files)


def _id_of(record: dict[str, Any]) -> str:
    return str(record.get("id") or record.get("paperId"))
