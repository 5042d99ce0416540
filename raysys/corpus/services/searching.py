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

QUERY = re.compile(r"(openalex|arxiv|s2):(.*)", re.DOTALL)

_SERVICES = {
    "openalex": (openalex.ACCESS, openalex.search),
    "arxiv": (arxiv.ACCESS, arxiv.search),
    "s2": (semantic_scholar.ACCESS, semantic_scholar.search),
}
_LONGEST_QUERY = 1000
_FILE_RECORDS = 5000
_FORMER_LIMIT = 5000
"""The default of `services.limit` in earlier releases, whose folders are named after it."""
_BEGUN, _DONE, _EARLIER, _SO_FAR = "begun.json", "done.json", "earlier.json", "so-far.json"
_RESUMABLE = timedelta(14)
"""How long `refresh` lets an unfinished fetch go on, since a day's allowance may not cover it."""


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
    name: str, settings: Settings, fetched: Folder, is_corpus: bool = True
) -> tuple[list[QuerySource], list[Notice]]:
    """Returns a query's papers, and a notice if they are not all that match.

    The notice tells what a sample costs only if the papers are to be learnt from: `is_corpus`.
    """
    service, _, written = name.partition(":")
    query, (access, pages) = " ".join(written.split()), _SERVICES[service]
    if not any(map(str.isalnum, query)) or len(query) > _LONGEST_QUERY or not query.isprintable():
        raise UserError(
            f"{service}: needs a query of up to {_LONGEST_QUERY:,} characters: "
            f'write it as "{service}:time series forecasting".'
        )
    rules, chosen = settings.services, settings.select
    folder, limit, is_inherited = _place(fetched, service, query, rules, chosen)
    discard_damaged(folder)
    label, day = f"{service}:{query}", begun_on(folder, rules.refresh)
    notices: list[str] = []
    if not (done := _read(folder, _DONE)):
        recent_first = not (chosen.limit or is_inherited)
        with closing(ServiceClient(access, rules, bool(chosen.limit) or rules.prepaid)) as client:
            run = Search(
                client, folder / "pages", query, chosen, limit, day, recent_first, is_inherited
            )
            done = _store(run, pages, folder)
        so_far = _read(folder, _SO_FAR)
        fuller = so_far if so_far and so_far.papers > done.papers else None
        if not done.stopped:
            _finish(folder, done, access.title)
        elif earlier := _read(folder, _EARLIER) or fuller:
            notices.append(f"{label} was not refreshed, and keeps its papers. {done.stopped}")
            done = earlier.model_copy(update={"stopped": earlier.stopped and done.stopped})
        else:
            folder.write(_SO_FAR, done.model_dump_json().encode())
    unlimited = _place(fetched, service, query, rules, chosen.model_copy(update={"limit": None}))
    can_lift = done.matches <= unlimited[1]
    how = "Leaving out --limit" if can_lift else f"--limit {_above(done.matches)}"
    remedy = f"{how} takes them all, in a new fetch."
    notices += shortfall(done, label, limit, remedy, is_corpus)
    if done.stopped:  # said at once, since the corpus may yet be refused as too small
        say(f"{done.stopped} Going on with {done.papers:,} papers.")
    identity, size = digest(done.files), done.papers // len(done.files)
    found = [QuerySource(folder, file, label, size, f"{identity}-{file}") for file in done.files]
    return found, [Notice(Kind.PARTIAL, text) for text in notices]


def _place(
    fetched: Folder, service: str, query: str, rules: ServiceSettings, chosen: Selection
) -> tuple[Folder, int, bool]:
    """Returns a query's folder, its limit, and whether an earlier release fetched into it.

    What an earlier release fetched for the same command is kept, with the limit that it had.
    """

    def folder(limit: int, *plan: str) -> Folder:
        asked = [getattr(rules, service).url, query, chosen.recorded() | {"limit": limit}, *plan]
        return fetched / f"{service}/{digest(asked)}"

    limit = chosen.limit or rules.limit
    is_default = not chosen.limit and limit == ServiceSettings().limit
    for then in [limit, _FORMER_LIMIT] if is_default else [limit]:
        if folder(then).sizes().keys() - {_BEGUN}:
            return folder(then), then, True
    return folder(limit, "evenly" if chosen.limit else "recent first"), limit, False


def _above(matches: int) -> int:
    """Rounds up to two digits, which leaves room for the papers that will be added."""
    unit = 10 ** max(len(str(matches)) - 2, 0)
    return int((matches // unit + 1) * unit)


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


def _finish(folder: Folder, done: Fetched, service: str) -> None:
    """Marks a fetch as whole, and removes all that it no longer needs."""
    if not done.papers:
        (folder / "pages").remove()
        folder.delete(_BEGUN)
        raise UserError(f"{service} has no paper for '{done.query}': loosen it or its filters.")
    folder.write(_DONE, done.model_dump_json().encode())
    (folder / "pages").remove()
    for name in folder.sizes().keys() - {_BEGUN, _DONE, *done.files}:
        folder.delete(name)


def _store(run: Search, pages: Callable[[Search], Iterator[Page]], out: Folder) -> Fetched:
    """Fetches the pages, and then writes the chosen papers to files.

    If the service stops giving pages, the papers so far are kept, and marked as unfinished.
    """
    ids: dict[str, int] = {}
    """Each paper's year, where the service gives it as OpenAlex does."""
    stored: list[str] = []
    latest, matches, shown, stopped = Page(0, []), 0, 0, None
    so_far, title = _read(out, _SO_FAR), run.client.access.title
    has_answer = bool(so_far) or out.exists(_EARLIER)
    with progress(f"Asking {title}", 100) as advance:
        try:
            for latest in pages(run):
                matches = max(matches, latest.total, 1)
                if not (stored or has_answer) and run.recent_first and matches > _FORMER_LIMIT:
                    say(
                        f"{title} has {matches:,} matches. Fetching "
                        f"{'all of them' if matches <= run.limit else f'{run.limit:,}'}, as far as "
                        "it allows. A fetch that is stopped resumes, and --limit N takes fewer."
                    )
                stored.append(latest.file)
                ids |= {_id_of(own): own.get("publication_year") or 0 for own in latest.records}
                percent = max(shown, min(100 * len(ids) // min(matches, run.limit), 100))
                advance(percent - shown)
                shown = percent
        except (Throttled, Incomplete) as error:
            if not (ids or has_answer):
                raise
            stopped = str(error)
        except RequestFailed as error:  # what an earlier run went on with must work offline
            if not has_answer or run.client.rules.refresh:
                raise
            stopped = str(error)
    listed = pa.array(list(ids), pa.string())
    wanted = set(listed.filter(at_random(listed, run.limit, run.selection.seed)).to_pylist())
    done = Fetched(query=run.query, matches=matches, papers=len(wanted), files={}, stopped=stopped)
    done.by_date, done.newest_first = latest.by_date, run.recent_first
    if latest.recent:
        since, recent = latest.recent
        held = sum(ids[key] >= since for key in wanted)
        done.recent = RecentPart(since=since, matches=recent, papers=held)
    if so_far and so_far.days and (so_far.papers, so_far.days[0]) == (done.papers, run.day):
        done.days = so_far.days
    else:
        done.days = run.day, date.today()

    def chosen() -> Iterator[dict[str, Any]]:
        for record in (record for name in stored for record in run.stored(name).records):
            if _id_of(record) in wanted:
                wanted.remove(_id_of(record))
                yield record | {"counted_on": str(run.day)}

    records = chosen()
    for number in count():
        if not (part := list(islice(records, _FILE_RECORDS))):
            break
        text = json.dumps(part)
        file = f"{run.day}-{number:05}{'-unfinished' if stopped else ''}.json.gz"
        out.write(file, gzip.compress(text.encode(), 3))
        done.files[file] = content_key(text)
    return done


def _id_of(record: dict[str, Any]) -> str:
    return str(record.get("id") or record.get("paperId"))
