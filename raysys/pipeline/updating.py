"""`update`: adds what a field's sources have gained, and rebuilds all that rests on its papers."""

from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

import pyarrow as pa

from raysys.config.load import SettingsOverrides, flattened
from raysys.corpus.clean.columns import ColumnFinder
from raysys.corpus.ingest.history import SourceRead, read_history
from raysys.corpus.ingest.sources import Source, find_sources, is_fetched
from raysys.corpus.readers.files import FileSource, files_at
from raysys.corpus.schema import PapersSummary, rows_in
from raysys.corpus.services.searching import QUERY, NoPapers, id_of, search
from raysys.forecast.data.loading import Corpus
from raysys.notices import Kind, Notice
from raysys.pipeline.commands import Sources, execute, refresh_report
from raysys.pipeline.settings import settings_for
from raysys.stage import Arguments, Context, Result
from raysys.workspace.folder import Folder
from raysys.workspace.store import Workspace

REBUILT = ("embeddings", "graph", "model", "backtest", "trends")
_INDEXED_LATE = timedelta(60)
"""A service may list a paper so long after the date that it gives it."""


class UpdateResult(Result):
    field: str
    added: int
    papers: int
    rebuilt: list[str]


@dataclass
class _News:
    """What a corpus's sources have gained."""

    steps: list[tuple[Arguments, SettingsOverrides]] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    fetched: list[Folder] = field(default_factory=list)
    """Whole answers for recent days. They are not kept, so that the next update asks again."""


def update(workspace: Workspace, overrides: SettingsOverrides, more: Sources = ()) -> Result:
    """`more` are sources to add beside those that the corpus has."""
    before = workspace.require("papers", "forecast SOURCE")
    stored = workspace.manifests()
    with workspace.writing():
        news = _news(workspace, overrides, may_replace=not more)
    if more:
        news.steps.append((Arguments(more, add=True), overrides))

    def describe(context: Context) -> UpdateResult:
        papers, now = context["papers"], workspace.manifests()
        rebuilt = [name for name in REBUILT if name in now and now[name] != stored.get(name)]
        if rebuilt and "reward" in now:
            message = "The models for ideas were not trained again: `raysys align` does that."
            news.notices.append(Notice(Kind.SKIPPED, message))
        return UpdateResult(
            field=Corpus(workspace, papers).name,
            added=papers.rows.kept - before.rows.kept,
            papers=papers.rows.kept,
            rebuilt=rebuilt,
            notices=[*news.notices, *(n for n in papers.notices if n not in before.notices)],
            report=refresh_report(context) if "model" in now else None,
        )

    *earlier, (arguments, last) = news.steps or [(Arguments(), overrides)]
    for adding, chosen in earlier:
        execute(workspace, chosen, "update", ["papers"], lambda _: Result(), adding)
    targets = ["papers", *(name for name in REBUILT if name in stored)]
    result = execute(workspace, last, "update", targets, describe, arguments)
    for folder in news.fetched:
        folder.remove()
    return result


def _news(workspace: Workspace, overrides: SettingsOverrides, may_replace: bool) -> _News:
    papers, news = workspace.require("papers", "forecast SOURCE"), _News()
    if PapersSummary.of(papers).synthetic:
        return _News(notices=[Notice(Kind.SYNTHETIC, "A synthetic field gains no papers.")])
    history = read_history(papers, workspace.folder(papers))
    settings, home = settings_for(workspace, overrides), Path(workspace.root.path)
    known, changed, unseen = set(history.contents), list[tuple[list[str], SourceRead]](), []
    for name, read in history.sources.items():
        if QUERY.fullmatch(name):
            _ask(workspace, overrides, name, read, news)
        elif is_fetched(name) or not files_at(name, home)[0]:
            unseen.append(name)
        elif (sources := find_sources([name], workspace, settings)).shards:  # all or none
            changed += [([name], read)] if set(sources.inputs().values()) - known else []
        elif new := [file for file, digest in sources.digests.items() if digest not in known]:
            known |= set(sources.digests.values())
            changed.append(([_address(file) for file in new], read))
    if unseen:
        message = f"Not looked at, as it is gone or is a download: {', '.join(unseen)}."
        news.notices.append(Notice(Kind.SKIPPED, f"{message} `raysys update SOURCE` adds one."))
    reads = list(history.sources.values())
    is_one_ingest = all(_settings_of(read) == _settings_of(reads[0]) for read in reads)
    is_files = not (unseen or any(map(is_fetched, history.sources)))
    if changed and may_replace and is_files and is_one_ingest:  # so corrections count too
        news.steps.append(
            (Arguments(list(history.sources), is_update=True), _with(overrides, reads[0]))
        )
    else:
        news.steps += [(Arguments(new, add=True), _with(overrides, read)) for new, read in changed]
    return news


def _ask(
    workspace: Workspace, overrides: SettingsOverrides, query: str, read: SourceRead, news: _News
) -> None:
    """Fetches a query's papers since it was last fetched, or the rest of an unfinished fetch."""
    since, until = read.select.since, read.select.until
    if read.day:
        since = max(since or "", str(read.day - _INDEXED_LATE))
        if until and until < since[: len(until)]:
            news.notices.append(Notice(Kind.SKIPPED, f"{query} was asked only up to {until}."))
            return
    chosen = _with(overrides, read, {"select.since": since})
    asking = _with(chosen, read, {"services.refresh": bool(read.day)})
    try:
        parts, _ = search(query, settings_for(workspace, asking), workspace.fetched)
    except NoPapers:
        return
    news.fetched += [parts[0].folder] if read.day and parts[0].fetched_on else []
    ids = [id_of(record.cells) for part in parts for record in part.records(ColumnFinder({}))]
    corpus = Corpus(workspace, workspace.require("papers", "forecast SOURCE"))
    if not read.day or (rows_in(corpus.index["id"], pa.array(ids)) < 0).any():
        news.steps.append((Arguments([query], add=True), chosen))


def _settings_of(read: SourceRead) -> dict[str, Any]:
    """How a source was read, but for the day of its counts, which new papers do not share."""
    ingest = read.ingest.model_dump(exclude_defaults=True, exclude={"counted_on"})
    select = read.select.model_dump(exclude_defaults=True)
    return flattened({"ingest": ingest, "select": select})


def _with(
    overrides: SettingsOverrides, read: SourceRead, more: dict[str, Any] | None = None
) -> SettingsOverrides:
    return replace(
        overrides, overrides={**_settings_of(read), **overrides.overrides, **(more or {})}
    )


def _address(file: Source) -> str:
    return str(file.path) if isinstance(file, FileSource) else file.name
