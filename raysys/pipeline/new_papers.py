"""`score "arxiv:QUERY" --since 7d`: the latest papers, ranked against a workspace's field."""

import re
from dataclasses import replace
from datetime import date, timedelta
from tempfile import TemporaryDirectory

from raysys.config.load import SettingsOverrides
from raysys.config.settings import IngestSettings
from raysys.corpus.clean.columns import DraftColumnFinder
from raysys.corpus.drafts import MAX_DRAFTS
from raysys.corpus.drafts.tables import read_table
from raysys.corpus.services.searching import QUERY, search
from raysys.errors import UserError
from raysys.forecast.scoring.scorer import open_model
from raysys.notices import Kind, Notice
from raysys.pipeline.api import ScoreResult
from raysys.workspace.folder import Folder
from raysys.workspace.store import Workspace

_USUAL_SINCE = "7d"
_DAYS = {"d": 1, "w": 7}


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
    if not query.startswith("arxiv:"):
        raise UserError("`score` searches only arXiv: write the query as arxiv:QUERY.")
    first = _first_day(since or overrides.resolve().select.since or _USUAL_SINCE)
    chosen = {"select.since": first} | ({"select.limit": limit} if limit else {})
    settings = replace(overrides, overrides={**overrides.overrides, **chosen}).resolve()
    model = open_model(Workspace(location))  # a missing model is refused before arXiv is asked
    with TemporaryDirectory() as folder:
        parts, notices = search(query, settings, Folder.at(folder), is_corpus=False)
        records = (record for part in parts for record in part.records(DraftColumnFinder({})))
        drafts = read_table(query, records, IngestSettings(), False, MAX_DRAFTS).drafts
    found = Notice(Kind.INPUT, f"Papers of {query} submitted since {first}: {len(drafts):,}.")
    return ScoreResult(
        scores=model.score(drafts),
        notices=[found, *notices, *model.notices],
        field=model.field,
        trust=model.trust,
    )


def _first_day(since: str) -> str:
    if ago := re.fullmatch(r"(\d{1,4}) ?([dw])", since.strip().lower()):
        return str(date.today() - timedelta(int(ago[1]) * _DAYS[ago[2]]))
    if not re.fullmatch(r"\d{4}(-\d\d){0,2}", since):
        raise UserError(f"--since {since} is not understood: give 7d, 2w or a date, as 2025-03-01.")
    return since
