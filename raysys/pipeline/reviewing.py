"""The `review` and `search` commands, and the `Reviewer` of the Python API."""

import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field, ValidationError

from raysys.config.advice import for_python
from raysys.config.load import SettingsOverrides
from raysys.corpus.drafts import Draft, DraftSource, read_drafts_with_notes
from raysys.corpus.manuscripts.manuscript import decoded
from raysys.errors import UserError
from raysys.forecast.trends.trends import TrendsResult
from raysys.llm.budget.estimates import DryRun
from raysys.llm.budget.gate import Gate
from raysys.llm.budget.spending import UsageReport
from raysys.llm.client import LlmClient
from raysys.llm.specs import named_llm
from raysys.notices import Kind, Notice, wrapped
from raysys.pipeline.paying import REVIEW_READINGS, paying_for
from raysys.pipeline.settings import settings_for
from raysys.records import Json, Record
from raysys.report.bibliography import BIBTEX_HEADER, bibtex, papers_csv, papers_to_cite
from raysys.report.review import review_page
from raysys.review import reviewer
from raysys.review.changes import changes
from raysys.review.queries import Query
from raysys.review.results import CorpusPaper, Review, Reviews, SearchResults
from raysys.review.verdicts import add_verdicts, disclosure
from raysys.workspace.manifest import digest
from raysys.workspace.store import Workspace

if TYPE_CHECKING:
    from raysys.pipeline.results import DryRunResult

MOST_DRAFTS = 5_000
_NAME_WORDS = 6


class _Printed(Record):
    """The CSV that a command is to print, and where it saved its BibTeX."""

    csv: str | None = None
    bib: str | None = None


class ReviewResult(Reviews, _Printed):
    usage: UsageReport | None = None
    report: str | None = None

    def to_html(self) -> str:
        """One self-contained page."""
        return review_page(self)

    def to_bibtex(self) -> str:
        """The missing citations, and the other prior work that is not cited."""
        return bibtex([paper for _, paper in papers_to_cite(self)])

    def to_csv(self) -> str:
        return papers_csv(papers_to_cite(self))


class SearchResult(SearchResults, _Printed):
    def to_bibtex(self) -> str:
        return bibtex(self.papers)

    def to_csv(self) -> str:
        return papers_csv([({}, paper) for paper in self.papers])


class Reviewer:
    """Reviews drafts against a workspace, or a copy of its `model/` folder. It starts no Ray."""

    @for_python
    def __init__(self, workspace: str | Path = "workspace") -> None:
        self._workspace = Workspace(workspace)
        self._reviewer = reviewer.Reviewer(self._workspace)

    @for_python
    def review(
        self,
        drafts: DraftSource,
        *,
        title: str | None = None,
        text: str | None = None,
        against: DraftSource | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> ReviewResult:
        """Reviews a manuscript or a table, a list of `Path`s, a DataFrame, or texts or mappings.

        Order is kept. `title` and `text` correct what is read from a single draft, and `against`
        is its earlier version. `settings` has dotted keys, such as `ingest.columns`, or
        `llm.model` and `calls.max_cost` for verdicts.
        """
        overrides = SettingsOverrides(overrides=settings or {})
        result = _review(self._workspace, self._reviewer, overrides, drafts, title, text, against)
        if not isinstance(result, ReviewResult):
            raise UserError("A dry run gives no review: run `raysys review --dry-run` for a price.")
        return result

    @for_python
    def search(self, text: str = "", **options: Any) -> SearchResult:
        """Finds papers. The options are `like`, `by`, `since`, `until`, `topic` and `count`."""
        return SearchResult(**dict(self._reviewer.search(Query(text, **options))))


def review(
    workspace: Workspace,
    overrides: SettingsOverrides,
    source: DraftSource,
    title: str | None = None,
    text: str | None = None,
    html: Path | None = None,
    against: Path | None = None,
) -> "ReviewResult | DryRunResult":
    """Also writes the page: to `html`, or else here, since others may read the workspace."""
    if html and (html.suffix.lower() not in (".html", ".htm") or not html.parent.is_dir()):
        raise UserError(f"The page cannot be written to {html}: name a .html file in a folder.")
    result = _review(workspace, None, overrides, source, title, text, against)
    if not isinstance(result, ReviewResult):
        return result
    page = (html or Path(_page_name(result))).resolve()
    try:
        page.write_bytes(result.to_html().encode())
        result.report = str(page)
    except OSError as error:  # the review itself is still shown
        message = f"The page cannot be written to {page} ({error}): name a file with --html."
        result.report, result.notices = None, [*result.notices, Notice(Kind.SKIPPED, message)]
    return result


def search(workspace: Workspace, overrides: SettingsOverrides, query: Query) -> SearchResult:
    with Gate(settings_for(workspace, overrides).calls).open():
        return SearchResult(**dict(reviewer.Reviewer(workspace).search(query)))


class TrendsWithPapers(TrendsResult, _Printed):
    papers_by_topic: list[tuple[Json, CorpusPaper]] = Field(exclude=True)

    @classmethod
    def in_workspace(cls, workspace: Workspace, trends: TrendsResult) -> "TrendsWithPapers":
        """Each topic's key papers, with their authors and venues."""
        opened = reviewer.Reviewer(workspace)
        papers = [
            ({"topic": topic.name, "direction": topic.direction, "growth": topic.growth}, paper)
            for topic in trends.topics
            for paper in opened.papers(opened.rows([key.id for key in topic.key_papers]))
        ]
        given = {name: value for name, value in trends if name in trends.model_fields_set}
        return cls(**given, papers_by_topic=papers)

    def to_bibtex(self) -> str:
        return bibtex([paper for _, paper in self.papers_by_topic])

    def to_csv(self) -> str:
        return papers_csv(self.papers_by_topic)


def check_bib(file: Path | None) -> None:
    """A bibliography that the user keeps must not be replaced."""
    if file and (file.suffix.lower() != ".bib" or not file.parent.is_dir() or file.is_dir()):
        raise UserError(f"BibTeX cannot be written to {file}: name a .bib file in a folder.")
    if file and file.exists() and not BIBTEX_HEADER.encode().startswith(file.read_bytes()[:20]):
        raise UserError(f"{file} was not written by raysys, and would be lost: name a new file.")


def export(
    result: ReviewResult | SearchResult | TrendsWithPapers, bib: Path | None, as_csv: bool
) -> None:
    if bib:
        bib.write_text(result.to_bibtex(), encoding="utf-8")
        result.bib = str(bib)
    if as_csv:
        result.csv = result.to_csv()


def _review(
    workspace: Workspace,
    opened: reviewer.Reviewer | None,
    overrides: SettingsOverrides,
    source: DraftSource,
    title: str | None,
    text: str | None,
    against: DraftSource | None,
) -> "ReviewResult | DryRunResult":
    settings = settings_for(workspace, overrides)
    llm, client = named_llm(settings), LlmClient(workspace, settings, "review")
    read = read_drafts_with_notes(source, settings.ingest, most=MOST_DRAFTS, title=title, text=text)
    saved, earlier = _saved_reviews(against), list[Draft]()
    if against is not None:
        earlier = [] if saved else read_drafts_with_notes(against, settings.ingest).drafts
        if (len(read.drafts), len(saved or earlier)) != (1, 1):
            raise UserError("A comparison is of one draft with one earlier version: give those.")
    opened = opened or reviewer.Reviewer(workspace)
    gate = client if llm else Gate(settings.calls)  # without verdicts, nothing is stored
    if llm:  # said at once, while the user can still stop it
        read.notices.append(disclosure(read.drafts, llm))
        print(wrapped(read.notices[-1]), file=sys.stderr)
    with suppress(DryRun), paying_for([*read.drafts, *earlier], workspace, gate, REVIEW_READINGS):
        result = ReviewResult(**dict(opened.review(read.drafts)), usage=None)
        result.notices = [*read.notices, *result.notices]
        for old in opened.review(earlier).reviews if earlier else saved:
            result.reviews[0].changes = changes(old, result.reviews[0])
        if llm:
            with workspace.writing():
                add_verdicts(result, opened, client, llm)
        result.usage = gate.finish() if llm or gate.estimates else None
    if settings.calls.dry_run:
        from raysys.pipeline.results import DryRunResult

        return DryRunResult.of_calls(gate.estimates).model_copy(update={"notices": read.notices})
    return result


def _saved_reviews(source: DraftSource | None) -> list[Review]:
    """Those of a file that `review --json` printed. Any other source holds a draft."""
    if isinstance(source, str | Path) and Path(source).suffix.lower() == ".json":
        with suppress(OSError, ValidationError):
            saved = Reviews.model_validate_json(decoded(Path(source)))
            day = f"the review of {saved.reviewed_on or 'an earlier day'}"
            return [review.model_copy(update={"origin": day}) for review in saved.reviews]
    return []


def _page_name(result: Reviews) -> str:
    """The same drafts get the same name, so that reviewing them again leaves one page."""
    first, drafts = result.reviews[0], [(draft.title, draft.abstract) for draft in result.reviews]
    words = re.findall(r"[a-z0-9]{1,20}", (first.title or first.abstract).lower())[:_NAME_WORDS]
    return "-".join(["review", *words, digest(drafts)[:6]]) + ".html"
