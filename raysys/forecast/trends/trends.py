"""The `trends` artefact: a field's topics, where each is heading, and its under-cited papers."""

import zlib
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from raysys.config.settings import Settings
from raysys.errors import UserError
from raysys.forecast.data.loading import Corpus
from raysys.forecast.embeddings.embed import StoredLlm
from raysys.forecast.trends.backtest import backtest, cutoffs_of, trust_sentence
from raysys.forecast.trends.growth import FEWEST_IN_PERIOD, Counts, Periods
from raysys.forecast.trends.keywords import keywords
from raysys.forecast.trends.listing import Listing
from raysys.forecast.trends.naming import ask_names
from raysys.forecast.trends.phrases import FEWEST_PAPERS, FEWEST_TITLES, PhraseReader
from raysys.forecast.trends.results import Direction, Topic, Trends
from raysys.forecast.trends.topics import NO_TOPIC, Timeline, Topics, find_topics
from raysys.forecast.trends.under_cited import under_cited
from raysys.llm.client import LlmClient
from raysys.llm.specs import Llm
from raysys.notices import Kind, Notice
from raysys.records import Record
from raysys.runtime.progress import progress
from raysys.stats import Floats, Indices, Vectors
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, Rows
from raysys.workspace.store import Workspace

FILE, MEMBERS = "trends.json", "members.parquet"
_DIRECTIONS: dict[int, Direction] = {1: "rising", 0: "unclear", -1: "fading"}
_ORDER = list(_DIRECTIONS.values())


class TrendsSummary(Record):
    topics: int
    failed: int = 0
    llm: StoredLlm | None = None


def read_trends(workspace: Workspace, made: Manifest) -> Trends:
    return Trends.model_validate_json(workspace.folder(made).read(FILE))


def timeline_of(corpus: Corpus, vectors: Vectors, periods: Periods) -> Timeline:
    keys = corpus.index["text_key"].cast(pa.binary()).combine_chunks()
    lots = np.fromiter((zlib.crc32(key.as_py()) for key in keys), np.int64, len(keys))
    reader = PhraseReader(corpus.index["title"].combine_chunks(), corpus.texts())
    return Timeline(reader, vectors, periods.number, lots)


def trends(
    corpus: Corpus,
    settings: Settings,
    embeddings: Manifest,
    model: Manifest | None,
    client: LlmClient,
    llm: Llm | None,
) -> Manifest:
    """Without a `model`, no paper is listed as under-cited."""
    options = settings.trends

    def build(folder: Folder) -> Outcome:
        periods, vectors = Periods.of(corpus.calendar), corpus.vectors(embeddings)
        papers, every = timeline_of(corpus, vectors, periods), np.arange(len(vectors))
        listing = Listing(corpus, settings.impact)
        with progress("Finding topics"):
            topics = _required(find_topics(papers, every, options.topics), len(every))
            topic, closeness = topics.assign(vectors, every)
        names, summary, notices = topics.names, TrendsSummary(topics=len(topics.keys)), []
        if llm:
            names, answers = ask_names(client, llm, topics, papers.reader.titles, listing.retracted)
            summary.llm, summary.failed, notices = llm, answers.failed, answers.notices()
        steps = len(cutoffs_of(periods.number))
        with progress("Backtesting trends", steps, quiet=not steps) as advance:
            tested = backtest(papers, periods, options.topics, advance)
        name_of, short = np.array([*names, None], object)[topic], None
        if model:
            with progress("Finding under-cited papers"):
                given = periods, listing, name_of[0], options.under_cited
                short = under_cited(corpus, papers, model, *given)
        counts = Counts.of(topic, periods.number, len(names))
        labels = list(zip(names, keywords(papers, topics, topic), strict=True))
        described = _described(topics, labels, topic, closeness, counts, periods, listing, settings)
        found = Trends(
            field=corpus.name,
            papers=len(every),
            in_no_topic=int((topic == NO_TOPIC).all(axis=0).sum()),
            period=periods.unit,
            periods=periods.labels,
            papers_by_period=counts.totals.tolist(),
            span=counts.span,
            topics=sorted(described, key=lambda t: (_ORDER.index(t.direction), -(t.growth or 0))),
            backtest=tested,
            trust=trust_sentence(tested, periods.unit),
            under_cited=short,
            named_by=llm.model if llm else None,
        )
        folder.write(FILE, found.model_dump_json().encode())
        established, emerging = (pa.array(own, pa.string()) for own in name_of)
        members = {"id": corpus.index["id"], "topic": established, "emerging_topic": emerging}
        folder.write_table(MEMBERS, pa.table(members))
        summary.topics = len(found.topics)
        return Outcome(
            rows=Rows(read=len(every), kept=len(every)),
            summary=summary,
            models=[llm.model] if llm else [],
            notices=[*notices, *_notices(found, model, options.under_cited)],
        )

    chosen = settings.sections("trends", "impact") | {"llm": llm and llm.identity}
    inputs = corpus.field_inputs(embeddings, None) | (model.as_input() if model else {})
    recipe = Recipe(name="trends", revision=2, settings=chosen, inputs=inputs)
    return corpus.workspace.ensure(recipe, build, client.rules.retry_failed)


def _required(topics: Topics, papers: int) -> Topics:
    if not topics.keys:
        raise UserError(
            f"No topic was found in {papers:,} papers, since a topic needs a phrase that "
            f"{FEWEST_PAPERS} similar papers use, {FEWEST_TITLES} of them in the title: add more "
            "papers with titles, in a language that puts spaces between words."
        )
    return topics


def _described(
    topics: Topics,
    labels: list[tuple[str, list[str]]],
    topic: Indices,
    closeness: Floats,
    counts: Counts,
    periods: Periods,
    listing: Listing,
    settings: Settings,
) -> Iterator[Topic]:
    """Each topic that has any paper. `labels` has each one's name and keywords.

    With one period, there is no growth and no call.
    """
    span = counts.span
    growth, calls = (
        (counts.growth(), counts.calls()) if span else (None, np.zeros(len(labels), int))
    )
    for number in np.flatnonzero(counts.papers.any(axis=1)):
        layer = int(number >= topics.established)
        rows = np.flatnonzero(topic[layer] == number)
        age = len(periods.labels) - 1 - periods.number[rows]
        yield Topic(
            name=labels[number][0],
            phrase=topics.names[number],
            keywords=labels[number][1],
            emerging=bool(layer),
            papers=len(rows),
            recent_papers=int((age < max(span, 1)).sum()),
            growth=None if growth is None else round(float(growth[number]), 3),
            direction=_DIRECTIONS[calls[number]],
            impact=listing.impact(rows),
            recent_impact=listing.impact(rows[age < max(2 * span, 1)]),
            by_period=counts.papers[number].tolist(),
            key_papers=listing.key_papers(rows, closeness[layer], settings.trends.key_papers),
        )


def _notices(found: Trends, model: Manifest | None, wanted: int) -> Iterator[Notice]:
    if not found.span:
        yield Notice(
            Kind.INPUT,
            f"Growth needs two periods with {FEWEST_IN_PERIOD} papers each: add papers from other "
            "years.",
        )
    if wanted and not found.under_cited:
        why = "have had a year to be cited" if model else "have counts to fit a model on"
        yield Notice(Kind.SKIPPED, f"No paper is listed as under-cited, since too few {why}.")
