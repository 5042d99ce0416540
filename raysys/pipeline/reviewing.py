"""The `review` command, and the `Reviewer` of the Python API."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from raysys.config.load import SettingsOverrides
from raysys.corpus.drafts import DraftSource, read_drafts_with_notes
from raysys.errors import UserError
from raysys.llm.budget.estimates import DryRun
from raysys.llm.budget.gate import Gate
from raysys.llm.budget.spending import UsageReport
from raysys.llm.client import LlmClient
from raysys.llm.specs import named_llm
from raysys.notices import Kind, Notice
from raysys.pipeline.paying import REVIEW_READINGS, paying_for
from raysys.pipeline.settings import settings_for
from raysys.report.review import review_page
from raysys.review import reviewer
from raysys.review.results import Reviews
from raysys.review.verdicts import add_verdicts
from raysys.workspace.manifest import digest
from raysys.workspace.store import Workspace

if TYPE_CHECKING:
    from raysys.pipeline.results import DryRunResult

MOST_DRAFTS = 5_000
_NAME_WORDS = 6


class ReviewResult(Reviews):
    usage: UsageReport | None = None
    report: str | None = None

    def to_html(self) -> str:
        """One self-contained page."""
        return review_page(self)


class Reviewer:
    """Reviews drafts against a workspace, or a copy of its `model/` folder. It starts no Ray."""

    def __init__(self, workspace: str | Path = "workspace") -> None:
        self._workspace = Workspace(workspace)
        self._reviewer = reviewer.Reviewer(self._workspace)

    def review(
        self,
        drafts: DraftSource,
        *,
        title: str | None = None,
        text: str | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> ReviewResult:
        """Reviews a manuscript or a table, a list of `Path`s, a DataFrame, or texts or mappings.

        Order is kept. `title` and `text` correct what is read from a single draft. `settings` has
        dotted keys, such as `ingest.columns`, or `llm.model` and `calls.max_cost` for verdicts.
        """
        overrides = SettingsOverrides(overrides=settings or {})
        result = _review(self._workspace, self._reviewer, overrides, drafts, title, text)
        if not isinstance(result, ReviewResult):
            raise UserError("A dry run gives no review: run `raysys review --dry-run` for a price.")
        return result


def review(
    workspace: Workspace,
    overrides: SettingsOverrides,
    source: DraftSource,
    title: str | None = None,
    text: str | None = None,
    html: Path | None = None,
) -> "ReviewResult | DryRunResult":
    """Also writes the page: to `html`, or else here, since others may read the workspace."""
    if html and (html.suffix.lower() not in (".html", ".htm") or not html.parent.is_dir()):
        raise UserError(f"The page cannot be written to {html}: name a .html file in a folder.")
    result = _review(workspace, None, overrides, source, title, text)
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


def _review(
    workspace: Workspace,
    opened: reviewer.Reviewer | None,
    overrides: SettingsOverrides,
    source: DraftSource,
    title: str | None,
    text: str | None,
) -> "ReviewResult | DryRunResult":
    settings = settings_for(workspace, overrides)
    llm, client = named_llm(settings), LlmClient(workspace, settings, "review")
    read = read_drafts_with_notes(source, settings.ingest, most=MOST_DRAFTS, title=title, text=text)
    opened = opened or reviewer.Reviewer(workspace)
    gate = client if llm else Gate(settings.calls)  # without verdicts, nothing is stored
    with suppress(DryRun), paying_for(read.drafts, workspace, gate, REVIEW_READINGS):
        result = ReviewResult(**dict(opened.review(read.drafts)), usage=None)
        result.notices = [*read.notices, *result.notices]
        if llm:
            with workspace.writing():
                add_verdicts(result, opened, client, llm)
        result.usage = gate.finish() if llm or gate.estimates else None
    if settings.calls.dry_run:
        from raysys.pipeline.results import DryRunResult

        return DryRunResult.of_calls(gate.estimates).model_copy(update={"notices": read.notices})
    return result


def _page_name(result: Reviews) -> str:
    """The same drafts get the same name, so that reviewing them again leaves one page."""
    first, drafts = result.reviews[0], [(draft.title, draft.abstract) for draft in result.reviews]
    words = re.findall(r"[a-z0-9]{1,20}", (first.title or first.abstract).lower())[:_NAME_WORDS]
    return "-".join(["review", *words, digest(drafts)[:6]]) + ".html"
