"""Fetches `openalex:QUERY`, `arxiv:QUERY` and `s2:QUERY` once, to be read like files."""

import gzip
import json
import re
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import count, islice
from typing import Any

import pyarrow as pa

from raysys.config.settings import Settings
from raysys.corpus.clean.columns import ColumnFinder
from raysys.corpus.clean.selection import at_random
from raysys.corpus.readers.dialects import translated
from raysys.corpus.readers.record import RawRecord
from raysys.corpus.services import arxiv, openalex, semantic_scholar
from raysys.corpus.services.client import Incomplete, ServiceClient, Throttled, say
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
_BEGUN, _DONE, _EARLIER = "begun.json", "done.json", "earlier.json"
_RESUMABLE = timedelta(7)
"""How long `refresh` lets an unfinished fetch go on, since a day's allowance may not cover it."""


class _Fetched(Record):
    query: str
    matches: int
    papers: int
    files: dict[str, str]
    stopped: str | None = None
    """Why the fetch is unfinished, and how to finish it."""
    by_date: bool = False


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
    label, day = f"{service}:{query}", begun_on(folder, rules.refresh)
    notices: list[str] = []
    if folder.exists(_DONE):
        done = _Fetched.model_validate_json(folder.read(_DONE))
    else:
        with closing(ServiceClient(access, rules)) as client:
            done = _store(
                Search(client, folder / "pages", query, chosen, limit, day), pages, folder
            )
        if done.stopped and folder.exists(_EARLIER):
            notices.append(f"{label} was not refreshed, and keeps its papers. {done.stopped}")
            done = _Fetched.model_validate_json(folder.read(_EARLIER))
        elif not done.stopped:
            _finish(folder, done, access.title)
    notices += _shortfall(done, label, limit)
    if done.stopped:  # said at once, since the corpus may yet be refused as too small
        say(f"{done.stopped} Going on with {done.papers:,} papers.")
    identity, size = digest(done.files), done.papers // len(done.files)
    found = [QuerySource(folder, file, label, size, f"{identity}-{file}") for file in done.files]
    return found, [Notice(Kind.PARTIAL, text) for text in notices]


def begun_on(folder: Folder, refresh: bool, finished: str = _DONE) -> date:
    """Returns the day when a folder's fetch began. `refresh` begins an earlier day's again.

    The file `finished` marks a whole answer. It is set aside, to serve until the new one is whole.
    """
    today = date.today()
    if folder.exists(_BEGUN):
        begun = date.fromisoformat(json.loads(folder.read(_BEGUN)))
        is_whole = folder.exists(finished)
        if not refresh or begun >= (today if is_whole else today - _RESUMABLE):
            return begun
        if is_whole:
            folder.write(_EARLIER, folder.read(finished))
        (folder / "pages").remove()
    folder.write(_BEGUN, json.dumps(str(today)).encode())
    folder.delete(finished)
    return today


def _finish(folder: Folder, done: _Fetched, service: str) -> None:
    """Marks a fetch as whole, and removes all that it no longer needs."""
    if not done.papers:
        (folder / "pages").remove()
        folder.delete(_BEGUN)
        raise UserError(f"{service} has no paper for '{done.query}': loosen it or its filters.")
    folder.write(_DONE, done.model_dump_json().encode())
    (folder / "pages").remove()
    for name in folder.sizes().keys() - {_BEGUN, _DONE, *done.files}:
        folder.delete(name)


def _shortfall(done: _Fetched, label: str, limit: int) -> Iterator[str]:
    matches = f"{label} matches {done.matches:,} papers"
    if done.stopped:
        which = "the earliest" if done.by_date else "a random"
        yield f"{matches}, and the fetch stopped with {which} {done.papers:,}. {done.stopped}"
    elif done.papers < min(done.matches, limit):
        yield (
            f"{matches} by the service's count, but it gave only {done.papers:,}: "
            "--refresh asks again, from tomorrow."
        )
    elif done.matches > limit:
        yield (
            f"{matches}. The corpus has a sample of {done.papers:,}, drawn without regard to "
            "citations: --limit takes more."
        )


def _store(run: Search, pages: Callable[[Search], Iterator[Page]], out: Folder) -> _Fetched:
    """Goes through the pages twice: to fetch them, and to keep the chosen papers.

    If the service stops giving pages, the papers so far are kept, and marked as unfinished.
    """
    ids: dict[str, None] = {}
    matches = shown = fetched = 0
    stopped, by_date = None, False
    with progress(f"Asking {run.client.access.title}", 100) as advance:
        try:
            for page in pages(run):
                matches, fetched, by_date = max(matches, page.total, 1), fetched + 1, page.by_date
                ids |= dict.fromkeys(map(_id_of, page.records))
                percent = max(shown, min(100 * len(ids) // min(matches, run.limit), 100))
                advance(percent - shown)
                shown = percent
        except (Throttled, Incomplete) as error:
            if not (ids or out.exists(_EARLIER)):
                raise
            stopped = str(error)
    listed = pa.array(ids, pa.string())
    wanted = set(listed.filter(at_random(listed, run.limit, run.selection.seed)).to_pylist())
    papers = len(wanted)

    def chosen() -> Iterator[dict[str, Any]]:
        for record in (record for page in islice(pages(run), fetched) for record in page.records):
            if _id_of(record) in wanted:
                wanted.remove(_id_of(record))
                yield record | {"counted_on": str(run.day)}

    files, records = {}, chosen()
    for number in count():
        if not (part := list(islice(records, _FILE_RECORDS))):
            break
        text = json.dumps(part)
        file = f"{run.day}-{number:05}{'-unfinished' if stopped else ''}.json.gz"
        out.write(file, gzip.compress(text.encode(), 3))
        files[file] = content_key(text)
    counts = {"matches": matches, "papers": papers}
    return _Fetched(query=run.query, files=files, stopped=stopped, by_date=by_date, **counts)


def _id_of(record: dict[str, Any]) -> str:
    return str(record.get("id") or record.get("paperId"))
