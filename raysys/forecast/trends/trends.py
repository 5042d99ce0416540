"""The `trends` artefact: a field's topics, and those whose share of its papers has changed."""

from dataclasses import replace

import pyarrow as pa
from threadpoolctl import threadpool_limits

from raysys.config.settings import Settings
from raysys.corpus.ingest.checks import can_be_fitted
from raysys.errors import UserError
from raysys.forecast.data.loading import Corpus
from raysys.forecast.embeddings.embed import StoredLlm
from raysys.forecast.inputs import FIELD, corpus_of
from raysys.forecast.topics.finding import find_topics
from raysys.forecast.topics.phrases import FEWEST_PAPERS, FEWEST_TITLES
from raysys.forecast.trends.census import Listing, describe, take_census
from raysys.forecast.trends.growth import FEWEST_IN_PERIOD, LEVEL, Periods
from raysys.forecast.trends.naming import ask_names, titles_to_show
from raysys.forecast.trends.results import Trends
from raysys.llm.specs import Llm
from raysys.notices import Kind, Notice
from raysys.records import Record
from raysys.runtime.tasks import run_task
from raysys.stage import ASKS, Context, Result, Stage
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, Rows
from raysys.workspace.store import Workspace

FILE, MEMBERS = "trends.json", "members.parquet"
_TRUST = (
    "Rising and fading say what has happened, and are no forecast. A topic is listed only if its "
    f"share changed beyond chance, with at most {LEVEL:.0%} of the listed topics expected to be "
    "flukes. The papers near it, whichever topic they are in, must have changed the same way."
)
_ONE_PERIOD = (
    f"Growth needs two periods with {FEWEST_IN_PERIOD} papers each: add papers from other years."
)


class TrendsSummary(Record):
    topics: int
    failed: int = 0
    llm: StoredLlm | None = None


def read_trends(workspace: Workspace, manifest: Manifest) -> Trends:
    return Trends.model_validate_json(workspace.folder(manifest).read(FILE))


class TrendsResult(Trends, Result):
    members: str


def recipe(context: Context) -> Recipe:
    llm = _namer(context)
    chosen = context.settings.sections("trends", "topics", "impact") | {"llm": llm and llm.identity}
    return Recipe(name="trends", revision=3, settings=chosen, inputs=context.inputs(*FIELD))


def build(context: Context, recipe: Recipe, folder: Folder) -> Outcome:
    corpus = replace(corpus_of(context), workspace=Workspace(context.workspace.root))  # no lease
    arguments = corpus, context["embeddings"], context.settings, folder
    trends, titles = run_task("Finding topics", _find_trends, *arguments)
    summary, llm = TrendsSummary(topics=len(trends.topics)), _namer(context)
    notices = [] if trends.span else [Notice(Kind.INPUT, _ONE_PERIOD)]
    if llm:
        names, answers = ask_names(context.client, llm, titles)
        for topic in trends.topics:
            topic.llm_name = names[topic.phrase]
        trends.named_by, summary.llm, summary.failed = llm.model, llm, answers.failed
        notices += answers.notices()
    folder.write(FILE, trends.model_dump_json().encode())
    rows = Rows(read=trends.papers, kept=trends.papers)
    return Outcome(rows=rows, summary=summary, models=[llm.model] if llm else [], notices=notices)


def _find_trends(
    corpus: Corpus, embeddings: Manifest, settings: Settings, folder: Folder
) -> tuple[Trends, dict[str, str]]:
    """Writes each paper's topic. Also gives the titles that each topic would be named by."""
    field, periods = corpus.field(embeddings, None), Periods.of(corpus.calendar)
    with threadpool_limits(1):  # as in `fit`, so both add in one order and find the same topics
        topics = find_topics(field.store, settings.topics.count)
        if not topics.each:
            raise UserError(
                f"No topic was found in {len(field.vectors):,} papers, since a topic needs a "
                f"phrase that {FEWEST_PAPERS} similar papers use, {FEWEST_TITLES} of them in the "
                "title: add more papers with titles, in a language that puts spaces between words."
            )
        census = take_census(topics, field.vectors, periods.number)
    members = {"id": corpus.index["id"], "topic": pa.array(topics.names).take(census.topic)}
    folder.write_table(MEMBERS, pa.table(members))
    listing = Listing(corpus, field, settings.impact)
    trends = Trends(
        field=corpus.name,
        papers=len(field.vectors),
        period=periods.unit,
        periods=periods.labels,
        papers_by_period=census.members.totals.tolist(),
        span=census.members.span,
        topics=describe(topics, census, periods, listing, settings.trends.key_papers),
        trust=_TRUST,
        named_by=None,
    )
    titles = {t.phrase: titles_to_show(t, field.titles, listing.retracted) for t in topics.each}
    return trends, titles


def result(context: Context) -> TrendsResult:
    return TrendsResult(
        **dict(read_trends(context.workspace, context["trends"])),
        members=f"{context.folder('trends')}/{MEMBERS}",
        notices=context.notices_about_counts() + context["trends"].notices,
    )


def _namer(context: Context) -> Llm | None:
    return context.llm_of("trends", takes_flag=True)


def _can_refit(context: Context) -> bool:
    """A model is kept up to date, so that scores name the same topics."""
    papers = context.stored.get("papers")
    return bool(papers and can_be_fitted(papers) and "model" in context.stored)


STAGE = Stage(
    needs=FIELD,
    may_need={"model": _can_refit},
    settings=("trends", "topics", *ASKS),
    recipe=recipe,
    build=build,
    result=result,
    llms=lambda context: [_namer(context)],
    side_by_side=True,
    in_report=True,
)
