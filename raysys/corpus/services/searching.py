"""Fetches `openalex:QUERY`, `arxiv:QUERY` and `s2:QUERY` once, to be read like files."""

import gzip
import json
import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import islice
from typing import Any

import pyarrow as pa

from raysys.config.settings import Settings
from raysys.config.sources import Selection, ServiceSettings
from raysys.corpus.clean.columns import ColumnFinder
from raysys.corpus.clean.selection import at_random
from raysys.corpus.readers.dialects import translated
from raysys.corpus.readers.record import RawRecord
from raysys.corpus.services import arxiv, openalex, semantic_scholar
from raysys.corpus.services.client import Incomplete, RequestFailed, ServiceClient, Throttled, say
from raysys.corpus.services.queries import Page, Search
from raysys.corpus.services.samples import Fetched, RecentPart, shortfall
from raysys.errors import UserError
from raysys.notices import Kind, Notice
from raysys.runtime.progress import progress
from raysys.workspace.checksums import discard_damaged
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import content_key, digest
from raysys.workspace.migrations.fetches import earlier_fetch

QUERY = re.compile(r"(openalex|arxiv|s2):(.*)", re.DOTALL)

_SERVICES = {
    "openalex": (openalex.ACCESS, openalex.search),
    "arxiv": (arxiv.ACCESS, arxiv.search),
    "s2": (semantic_scholar.ACCESS, semantic_scholar.search),
}
_LONGEST_QUERY = 1000
_FILE_RECORDS = 5000
_MANY = 5000
"""A fetch of more matches than this is announced."""
_BEGUN, _DONE, _EARLIER, _SO_FAR = "begun.json", "done.json", "earlier.json", "so-far.json"
_RESUMABLE = timedelta(14)
"""How long `refresh` lets an unfinished fetch go on, since a day's allowance may not cover it."""


class NoPapers(UserError):
    """A query matches nothing."""


@dataclass(frozen=True)
class QuerySource:
    """One file of a query's papers."""

    folder: Folder
    file: str
    name: str
    size: int
    identity: str
    fetched_on: date | None = None
    """None while the fetch is unfinished."""
    bulk: bool = False

    def digest(self) -> str:
        return self.identity

    def records(self, finder: ColumnFinder) -> Iterator[RawRecord]:
        papers = json.loads(gzip.decompress(self.folder.read(self.file)))
        return (translated(RawRecord(number, cells)) for number, cells in enumerate(papers, 1))


def search(
    name: str, settings: Settings, fetched: Folder, is_corpus: bool = True
) -> tuple[list[QuerySource], list[Notice]]:
    """Returns a query's papers, and a notice if they are not all that match.

    The notice tells what a sample costs only if the papers are to be learnt from: `is_corpus`.
    """
    service, _, typed = name.partition(":")
    query = " ".join(typed.split())
    if not any(map(str.isalnum, query)) or len(query) > _LONGEST_QUERY or not query.isprintable():
        raise UserError(
            f"{service}: needs a query of up to {_LONGEST_QUERY:,} characters: "
            f'write it as "{service}:time series forecasting".'
        )
    rules, selection, label = settings.services, settings.select, f"{service}:{query}"
    folder, limit, recent_first = _place(fetched, service, query, rules, selection)
    discard_damaged(folder)
    day, notices = begun_on(folder, rules.refresh), []
    if not (fetch := _read(folder, _DONE)):
        access, pages = _SERVICES[service]
        may_pay = bool(selection.limit) or rules.prepaid
        with closing(ServiceClient(access, rules, access.key, may_pay)) as client:
            run = Search(client, folder / "pages", query, selection, limit, day, recent_first)
            fetch = _fetch(run, pages(run), folder)
        if not fetch.stopped:
            _finish(folder, fetch, access.title)
        elif better := _better_answer(folder, fetch):
            notices.append(f"{label} was not refreshed, and keeps its papers. {fetch.stopped}")
            fetch = better.model_copy(update={"stopped": better.stopped and fetch.stopped})
        else:
            folder.write(_SO_FAR, fetch.model_dump_json().encode())

    unlimited = selection.model_copy(update={"limit": None})
    can_lift = fetch.matches <= _place(fetched, service, query, rules, unlimited)[1]
    how = "Leaving out --limit" if can_lift else f"--limit {_above(fetch.matches)}"
    notices += shortfall(fetch, label, limit, f"{how} takes them all, in a new fetch.", is_corpus)
    if fetch.stopped:  # said at once, since the corpus may yet be refused as too small
        say(f"{fetch.stopped} Going on with {fetch.papers:,} papers.")
    identity, sizes = digest(fetch.files), folder.sizes()
    ended = None if fetch.stopped else fetch.days[0] if fetch.days else day
    parts = [QuerySource(folder, f, label, sizes[f], f"{identity}-{f}", ended) for f in fetch.files]
    return parts, [Notice(Kind.PARTIAL, text) for text in notices]


def _place(
    fetched: Folder, service: str, query: str, rules: ServiceSettings, selection: Selection
) -> tuple[Folder, int, bool]:
    """Returns a query's folder, its limit, and whether its latest years come first."""
    url, limit = getattr(rules, service).url, selection.limit or rules.limit
    recorded = selection.recorded() | {"limit": limit}
    is_default = not selection.limit and limit == ServiceSettings().limit
    if earlier := earlier_fetch(fetched / service, url, query, recorded, is_default):
        return *earlier, False
    plan = "evenly" if selection.limit else "recent first"
    return fetched / service / digest([url, query, recorded, plan]), limit, not selection.limit


def _above(matches: int) -> int:
    """Rounds up to two digits, which leaves room for the papers that will be added."""
    unit = 10 ** max(len(str(matches)) - 2, 0)
    return int((matches // unit + 1) * unit)


def _better_answer(folder: Folder, unfinished: Fetched) -> Fetched | None:
    """Returns an answer from before a refresh, if it was whole or has more papers."""
    so_far = _read(folder, _SO_FAR)
    fuller = so_far if so_far and so_far.papers > unfinished.papers else None
    return _read(folder, _EARLIER) or fuller


def _read(folder: Folder, name: str) -> Fetched | None:
    """Returns the record of a fetch, unless some of its files are lost."""
    if not folder.exists(name):
        return None
    fetch = Fetched.model_validate_json(folder.read(name))
    return fetch if all(map(folder.exists, fetch.files)) else None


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


def _finish(folder: Folder, fetch: Fetched, service: str) -> None:
    """Marks a fetch as whole, and removes all that it no longer needs."""
    if not fetch.papers:
        (folder / "pages").remove()
        folder.delete(_BEGUN)
        raise NoPapers(f"{service} has no paper for '{fetch.query}': loosen it or its filters.")
    folder.write(_DONE, fetch.model_dump_json().encode())
    (folder / "pages").remove()
    for name in folder.sizes().keys() - {_BEGUN, _DONE, *fetch.files}:
        folder.delete(name)


def _fetch(run: Search, pages: Iterator[Page], out: Folder) -> Fetched:
    """Fetches the pages, and then writes the chosen papers to files.

    If the service stops giving pages, the papers so far are kept, and marked as unfinished.
    """
    years: dict[str, int] = {}
    """Each paper's year by its id, where the service gives it as OpenAlex does."""
    page_files: list[str] = []
    page, matches, shown, stopped = Page(0, []), 0, 0, None
    so_far, title = _read(out, _SO_FAR), run.client.access.title
    has_answer = bool(so_far) or out.exists(_EARLIER)
    with progress(f"Asking {title}", 100) as advance:
        try:
            for page in pages:
                matches = max(matches, page.total, 1)
                if not (page_files or has_answer) and run.recent_first and matches > _MANY:
                    taken = "all of them" if matches <= run.limit else f"{run.limit:,}"
                    say(
                        f"{title} has {matches:,} matches. Fetching {taken}, as far as it allows. "
                        "A fetch that is stopped resumes, and --limit N takes fewer."
                    )
                page_files.append(page.file)
                years |= {id_of(work): work.get("publication_year") or 0 for work in page.records}
                percent = max(shown, min(100 * len(years) // min(matches, run.limit), 100))
                advance(percent - shown)
                shown = percent
        except (Throttled, Incomplete) as error:
            if not (years or has_answer):
                raise
            stopped = str(error)
        except RequestFailed as error:  # what an earlier run went on with must work offline
            if not has_answer or run.client.rules.refresh:
                raise
            stopped = str(error)

    ids = pa.array(list(years), pa.string())
    wanted = set(ids.filter(at_random(ids, run.limit, run.selection.seed)).to_pylist())
    files = _write(_chosen(run, page_files, wanted), run.day, stopped, out)
    fetch = Fetched(query=run.query, matches=matches, papers=len(wanted), files=files)
    fetch.stopped, fetch.by_date, fetch.newest_first = stopped, page.by_date, run.recent_first
    if page.recent:
        since, recent_matches = page.recent
        held = sum(years[key] >= since for key in wanted)
        fetch.recent = RecentPart(since=since, matches=recent_matches, papers=held)
    fetch.days = run.day, date.today()
    if so_far and so_far.days and (so_far.papers, so_far.days[0]) == (fetch.papers, run.day):
        fetch.days = so_far.days  # it has gained nothing today
    return fetch


def _chosen(run: Search, page_files: list[str], wanted: set[str]) -> Iterator[dict[str, Any]]:
    """Yields each wanted paper once, from the stored pages."""
    missing = set(wanted)
    for name in page_files:
        for record in run.stored(name).records:
            if id_of(record) in missing:
                missing.remove(id_of(record))
                yield record | {"counted_on": str(run.day)}


def _write(
    records: Iterator[dict[str, Any]], day: date, stopped: str | None, out: Folder
) -> dict[str, str]:
    """Returns the digest of each file, by its name."""
    files: dict[str, str] = {}
    while part := list(islice(records, _FILE_RECORDS)):
        name = f"{day}-{len(files):05}{'-unfinished' if stopped else ''}.json.gz"
        text = json.dumps(part)
        out.write(name, gzip.compress(text.encode(), 3))
        files[name] = content_key(text)
    return files


def id_of(record: dict[str, Any]) -> str:
    return str(record.get("id") or record.get("paperId"))
