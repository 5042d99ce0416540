"""`score "arxiv:QUERY" --since 7d`: a query's latest papers, ranked against a field."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import date, timedelta
from tempfile import TemporaryDirectory

from raysys.config.load import SettingsOverrides
from raysys.config.settings import IngestSettings
from raysys.corpus.clean.columns import DraftColumnFinder
from raysys.corpus.clean.values import Rejected
from raysys.corpus.drafts import MAX_DRAFTS
from raysys.corpus.drafts.tables import read_table
from raysys.corpus.readers.record import RawRecord
from raysys.corpus.readers.rows import RowReader
from raysys.corpus.services.searching import QUERY, search
from raysys.errors import UserError
from raysys.forecast.scoring.scorer import open_model
from raysys.notices import Kind, Notice
from raysys.pipeline.api import ScoreResult, score_drafts
from raysys.pipeline.settings import settings_for
from raysys.workspace.folder import Folder
from raysys.workspace.store import Workspace

_USUAL_SINCE = "7d"
_DAYS = {"d": 1, "w": 7, "m": 30, "y": 365}


def query_in(sources: list[str], has_draft_flags: bool, has_query_flags: bool) -> str | None:
    """The query among the arguments of `score`, if there is one."""
    if not any(map(QUERY.fullmatch, sources)):
        if has_query_flags:
            raise UserError('--since and --limit are for a query: give one, as "arxiv:cat:cs.HC".')
        return None
    if len(sources) > 1 or has_draft_flags:
        raise UserError("A query is scored alone: put it in quotes, with no file, text or goal.")
    return sources[0]


def score_new(
    location: str, overrides: SettingsOverrides, query: str, since: str | None, limit: int | None
) -> ScoreResult:
    """The papers are fetched afresh each time, and the workspace is not written to."""
    if "ingest.counted_on" in overrides.overrides:
        raise UserError("A query's citations are counted as it is fetched: leave out --counted-on.")
    workspace = Workspace(location)
    first = _first_day(since or settings_for(workspace, overrides).select.since or _USUAL_SINCE)
    chosen = {**overrides.overrides, "select.since": first, "ingest.counted_on": None}
    if limit:
        chosen["select.limit"] = limit
    settings = settings_for(workspace, replace(overrides, overrides=chosen))
    model = open_model(workspace)  # a missing model is refused before a service is asked
    with TemporaryDirectory() as folder:
        parts, notices = search(query, settings, Folder.at(folder), is_corpus=False)
        records = [record for part in parts for record in part.records(DraftColumnFinder({}))]
    readable = list(_with_text(query, records))
    drafts = read_table(query, iter(readable), IngestSettings(), False, MAX_DRAFTS).drafts
    summary = f"Papers of {query} since {first}: {len(drafts):,}."
    if bare := len(records) - len(readable):
        summary += f" Left out, with no title or abstract: {bare:,}."
    return score_drafts(workspace, model, settings, drafts, [Notice(Kind.INPUT, summary), *notices])


def _with_text(query: str, records: list[RawRecord]) -> Iterator[RawRecord]:
    """In a file, a row with no text is for the user to mend. Nobody can mend a service's."""
    reader = RowReader(query, lambda: iter(records), DraftColumnFinder({}), None)
    for record in records:
        with suppress(Rejected):
            reader.text(record, reader.cells(record))
            yield record


def _first_day(since: str) -> str:
    if ago := re.fullmatch(r"(\d{1,4}(?= ?[dwm])|\d\d?) ?([dwmy])", since.strip().lower()):
        return str(date.today() - timedelta(int(ago[1]) * _DAYS[ago[2]]))
    if not re.fullmatch(r"\d{4}(-\d\d){0,2}", since):
        raise UserError(
            f"--since {since} is not understood: give 7d, 2w, 6m, 1y or a date, as 2025-03-01."
        )
    return since
