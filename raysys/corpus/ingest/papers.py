"""The `ingested` stage turns the named sources into one clean corpus."""

from typing import Any

from pydantic import Field, InstanceOf

from raysys.config.settings import Settings
from raysys.config.sources import Selection
from raysys.corpus.clean.selection import day_range
from raysys.corpus.ingest.building import REVISION, CorpusBuild
from raysys.corpus.ingest.history import History, read_history, write_history
from raysys.corpus.ingest.sources import find_sources, is_fetched
from raysys.corpus.ingest.staging import check_columns
from raysys.corpus.ingest.stored import StoredCorpus, ingest_settings
from raysys.corpus.schema import SIGNALS_ASKED, PapersSummary
from raysys.errors import UserError
from raysys.notices import Kind, Notice
from raysys.runtime.cluster import connect, is_own
from raysys.runtime.progress import progress
from raysys.stage import Context, Result, Stage
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, Rows
from raysys.workspace.migrations.demo import is_same_earlier_demo
from raysys.workspace.store import Workspace


class IngestResult(PapersSummary, Rows, Result):
    dropped_rows: str | None


class _IngestRecipe(Recipe):
    corpus: InstanceOf[CorpusBuild] = Field(exclude=True)
    """Finding the sources can take minutes, so the build does not do it again."""


def recipe(context: Context) -> Recipe:
    """A corpus whose sources are unchanged keeps the signals that were added to it."""
    workspace, settings, named = context.workspace, _settings(context), context.arguments.sources
    if not named:
        return workspace.require("papers", "ingest SOURCE")
    day_range(settings.select.since, settings.select.until)
    sources = find_sources(named, workspace, settings)
    selection = settings.select.over(settings.shards.funnel) if sources.bulk else settings.select
    inputs = sources.inputs()
    chosen = settings.sections("ingest")
    if selection != Selection():
        chosen["select"] = selection.recorded()

    is_demo = sources.synthetic and len(inputs) == 1  # no rule has changed for it
    revision = 1 if is_demo else REVISION
    wanted = Recipe(name="papers", revision=revision, settings=chosen, inputs=inputs)
    stored, before = None, workspace.manifest("papers")
    asked = before and before.settings.get(SIGNALS_ASKED)
    if before and context.arguments.add:
        stored = StoredCorpus(workspace.require("papers", "ingest"), workspace.folder(before))
        if not (unread := stored.unread(wanted)):
            return before
        if sources.synthetic:
            raise UserError("`demo` is synthetic and cannot join other papers: leave out --add.")
        sources.keep(unread)
        wanted = stored.recipe_with(unread)
    elif before and is_same_earlier_demo(before, wanted) and workspace.is_whole(before):
        return before
    elif before and asked and before.inputs == inputs and ingest_settings(before) == chosen:
        if before.revision == revision and workspace.is_whole(before):
            return before
        wanted.settings[SIGNALS_ASKED] = asked | {"answers": {}}  # added again from the answers
    corpus = CorpusBuild(sources, stored, settings.ingest, selection, _scratch(context, wanted))
    return _IngestRecipe(**dict(wanted), corpus=corpus)


def build(context: Context, recipe: Recipe, folder: Folder) -> Outcome:
    assert isinstance(recipe, _IngestRecipe)
    workspace, corpus = context.workspace, recipe.corpus
    if files := [source for source in corpus.sources.whole if not source.bulk]:
        check_columns(files, corpus.settings)
    if corpus.needs_ray or not is_own(context.settings.ray):  # a named cluster is always checked
        connect(context.settings.ray, workspace.root)
    with progress("Reading papers", quiet=corpus.needs_ray):
        outcome = corpus.run(folder)
    before, stored = workspace.manifest("papers"), corpus.stored
    if not corpus.sources.synthetic:
        history = read_history(stored.manifest, stored.folder) if stored else History()
        named = context.arguments.sources
        write_history(folder, history, named, corpus.sources, _settings(context))
    if before and before.settings.get(SIGNALS_ASKED):
        text = "The corpus has changed: `raysys signals` adds its signals again."
        if corpus.stored:
            text = "The added papers have not been looked up: `raysys signals` does that."
        outcome.notices.append(Notice(Kind.STALE, text))
    return outcome


def ingest_result(workspace: Workspace, papers: Manifest, **fields: Any) -> IngestResult:
    has_dropped = any(name.startswith("dropped/") for name in papers.files)
    dropped_rows = f"{workspace.folder(papers)}/dropped" if has_dropped else None
    return IngestResult.from_stage(papers, dropped_rows=dropped_rows, **fields)


def result(context: Context) -> IngestResult:
    papers = context["ingested"]
    return ingest_result(context.workspace, papers, notices=papers.notices)


def _fetches(context: Context) -> bool:
    return any(map(is_fetched, context.arguments.sources))


def _scratch(context: Context, _: Recipe) -> Folder:
    return context.workspace.cache / "ingest"


def _settings(context: Context) -> Settings:
    """For a command that goes on to draw a sample, only what may be drawn is fetched."""
    settings = context.settings
    if "sample" not in context.offered or not _fetches(context):
        return settings
    wanted = settings.sample.model_dump(include={"since", "until", "fields", "open_access"})
    return settings.model_copy(update={"select": settings.select.over(Selection(**wanted))})


STAGE = Stage(
    settings=("ingest", "select", "shards", "services"),
    recipe=recipe,
    build=build,
    result=result,
    fetches=_fetches,
    scratch=_scratch,
    refusable=True,
)
