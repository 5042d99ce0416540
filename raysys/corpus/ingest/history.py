"""Records where a corpus's papers came from and when, so that `update` can look there again."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path

from raysys.config.settings import IngestSettings, Settings
from raysys.config.sources import Selection
from raysys.corpus.ingest.sources import Sources, is_fetched
from raysys.corpus.schema import PapersSummary
from raysys.records import Record
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest
from raysys.workspace.remote import is_remote

_FILE = "history/sources.json"


class SourceRead(Record):
    ingest: IngestSettings
    select: Selection
    day: date | None
    """When a query was fetched. None for a file, or for a fetch that is unfinished."""


class History(Record):
    sources: dict[str, SourceRead] = {}
    """By query or full path, each as it was last read."""
    contents: list[str] = []
    """The digests of every file that was read."""


def read_history(papers: Manifest, folder: Folder) -> History:
    """An earlier release kept only files' names, which are then looked for in this folder."""
    if folder.exists(_FILE):
        return History.model_validate_json(folder.read(_FILE))
    settings, day = papers.settings, papers.created.date()
    read = SourceRead(ingest=settings["ingest"], select=settings.get("select", {}), day=day)
    sources = dict.fromkeys(PapersSummary.of(papers).sources, read)
    return History(sources=sources, contents=list(papers.inputs.values()))


def write_history(
    out: Folder, before: History, named: Sequence[str | Path], sources: Sources, settings: Settings
) -> None:
    days, reads = {query.name: query.fetched_on for query in sources.queried}, dict(before.sources)
    for name in map(str, named):
        if is_fetched(name):
            service, colon, query = name.partition(":")
            name = service + colon + " ".join(query.split())
        elif not is_remote(name):
            name = str(Path(name).expanduser().absolute())
        reads[name] = SourceRead(ingest=settings.ingest, select=settings.select, day=days.get(name))
    contents = sorted({*before.contents, *sources.inputs().values()})
    out.write(_FILE, History(sources=reads, contents=contents).model_dump_json().encode())
