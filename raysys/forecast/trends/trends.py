"""The `trends` artefact: a field's topics, and those whose share of its papers has changed."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from threadpoolctl import threadpool_limits

from raysys.corpus.ingest.checks import MIN_PAPERS
from raysys.corpus.schema import PapersSummary
from raysys.errors import UserError
from raysys.forecast.data.topics import assign
from raysys.forecast.embeddings.embed import StoredLlm
from raysys.forecast.inputs import FIELD, corpus_of
from raysys.forecast.topics.finding import Topics, find_topics
from raysys.forecast.topics.phrases import FEWEST_PAPERS, FEWEST_TITLES
from raysys.forecast.trends.growth import FEWEST_IN_PERIOD, LEVEL, Counts, Periods, directions
from raysys.forecast.trends.listing import Listing
from raysys.forecast.trends.naming import ask_names
from raysys.forecast.trends.results import Direction, Topic, Trends
from raysys.llm.specs import Llm
from raysys.notices import Kind, Notice
from raysys.records import Record
from raysys.runtime.progress import progress
from raysys.stage import ASKS, Context, Result, Stage
from raysys.stats import Floats, Indices
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, Rows
from raysys.workspace.store import Workspace

FILE, MEMBERS = "trends.json", "members.parquet"
_DIRECTIONS: dict[int, Direction] = {1: "rising", 0: "unclear", -1: "fading"}
_ORDER = list(_DIRECTIONS.values())
_BLOCK = 8192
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


class Census(NamedTuple):
    """Each paper's topic and its cosine with that centre, and three counts of each topic."""

    topic: Indices
    closeness: Floats
    members: Counts
    nearby: Counts
    """The papers near its centre, whichever topic they are in."""
    with_phrase: Counts


def read_trends(workspace: Workspace, manifest: Manifest) -> Trends:
    return Trends.model_validate_json(workspace.folder(manifest).read(FILE))


class TrendsResult(Trends, Result):
    members: str


def recipe(context: Context) -> Recipe:
    llm = _namer(context)
    chosen = context.settings.sections("trends", "topics", "impact") | {"llm": llm and llm.identity}
    return Recipe(name="trends", revision=3, settings=chosen, inputs=context.inputs(*FIELD))


def build(context: Context, recipe: Recipe, folder: Folder) -> Outcome:
    corpus, settings, llm = corpus_of(context), context.settings, _namer(context)
    periods, listing = Periods.of(corpus.calendar), Listing(corpus, settings.impact)
    # With one thread, as in `fit`, both add in the same order and so find the same topics.
    with progress("Finding topics"), threadpool_limits(1):
        papers = corpus.field(context["embeddings"], None).store
        topics = find_topics(papers, settings.topics.count)
        _require_some(topics, len(papers.days))
        census = take_census(topics, papers.vectors, periods.number)
    described = _described(topics, census, periods, listing, settings.trends.key_papers)
    summary = TrendsSummary(topics=len(described))
    notices = [] if census.members.span else [Notice(Kind.INPUT, _ONE_PERIOD)]
    if llm:
        names, answers = ask_names(
            context.client, llm, topics.each, papers.titles, listing.retracted
        )
        for topic, name in zip(described, names, strict=True):
            topic.llm_name = name
        summary.llm, summary.failed = llm, answers.failed
        notices += answers.notices()
    result = Trends(
        field=corpus.name,
        papers=len(papers.days),
        period=periods.unit,
        periods=periods.labels,
        papers_by_period=census.members.totals.tolist(),
        span=census.members.span,
        topics=sorted(described, key=lambda t: (_ORDER.index(t.direction), -(t.growth or 0))),
        trust=_TRUST,
        named_by=llm.model if llm else None,
    )
    folder.write(FILE, result.model_dump_json().encode())
    members = {"id": corpus.index["id"], "topic": pa.array(topics.names).take(census.topic)}
    folder.write_table(MEMBERS, pa.table(members))
    rows = Rows(read=result.papers, kept=result.papers)
    return Outcome(rows=rows, summary=summary, models=[llm.model] if llm else [], notices=notices)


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
    has_counts = papers and PapersSummary.of(papers).with_counts >= MIN_PAPERS
    return bool(has_counts and "model" in context.stored)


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


def take_census(topics: Topics, vectors: Floats, period: Indices) -> Census:
    topic, totals = assign(vectors, topics.centroids), np.bincount(period)
    closeness = np.empty(len(vectors))
    members, nearby = np.zeros((2, len(topics.each), len(totals)), np.int64)
    np.add.at(members, (topic, period), 1)
    for start in range(0, len(vectors), _BLOCK):
        block = slice(start, start + _BLOCK)
        cosines = topics.cosines(vectors[block])
        closeness[block] = cosines.max(axis=1)
        paper, centre = np.nonzero(cosines >= topics.reach)
        np.add.at(nearby, (centre, period[block][paper]), 1)
    with_phrase = np.array([np.bincount(period[t.seeds], None, len(totals)) for t in topics.each])
    counts = (Counts(papers, totals) for papers in (members, nearby, with_phrase))
    return Census(topic, closeness, *counts)


def _require_some(topics: Topics, papers: int) -> None:
    if not topics.each:
        raise UserError(
            f"No topic was found in {papers:,} papers, since a topic needs a phrase that "
            f"{FEWEST_PAPERS} similar papers use, {FEWEST_TITLES} of them in the title: add more "
            "papers with titles, in a language that puts spaces between words."
        )


def _described(
    topics: Topics, census: Census, periods: Periods, listing: Listing, key_papers: int
) -> list[Topic]:
    counts, described = census.members, []
    calls, span = directions(counts, census.nearby, census.with_phrase), counts.span
    for number, topic in enumerate(topics.each):
        rows = np.flatnonzero(census.topic == number)
        age = len(periods.labels) - 1 - periods.number[rows]
        described.append(
            Topic(
                name=topic.name,
                phrase=topic.phrase,
                keywords=topic.keywords,
                papers=len(rows),
                recent_papers=int((age < max(span, 1)).sum()),
                growth=round(float(counts.growth()[number]), 3) if calls[number] else None,
                direction=_DIRECTIONS[calls[number]],
                impact=listing.impact(rows),
                recent_impact=listing.impact(rows[age < max(2 * span, 1)]),
                by_period=counts.papers[number].tolist(),
                key_papers=listing.key_papers(rows, census.closeness, key_papers),
            )
        )
    return described
