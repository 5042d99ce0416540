"""The `graph` artefact: the candidate edges, or those of them that a language model confirmed."""

from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from raysys.corpus.schema import PapersSummary, read_parts
from raysys.forecast.data.loading import EDGES, VERIFIED_EDGES, Corpus
from raysys.forecast.embeddings.embed import StoredLlm
from raysys.forecast.graph.candidates import retrieve
from raysys.forecast.graph.verification import VerdictsSummary, verifier
from raysys.notices import Kind, Notice
from raysys.stage import ASKS, Context, Result, Stage
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, Rows


class GraphSummary(VerdictsSummary):
    candidates: int
    edges: int
    verified: bool
    llm: StoredLlm | None = None


class GraphResult(GraphSummary, Result):
    citations: int
    dropped: dict[str, int]
    neighbours: int | None = None
    verdicts: str | None = None
    graphml: str | None = None


def recipe(context: Context) -> Recipe:
    inputs = context["papers"].as_input("links") | context.inputs("embeddings", "verdicts")
    return Recipe(name="graph", settings=context.settings.sections("graph"), inputs=inputs)


def build(context: Context, recipe: Recipe, folder: Folder) -> Outcome:
    corpus = Corpus(context.workspace, context["papers"])  # edges do not depend on a horizon
    settings, verdicts = context.settings, context.get("verdicts")
    if verdicts:
        stored = corpus.workspace.folder(verdicts)
        rows = _confirm(verdicts, stored, settings.graph.min_confidence, folder)
        summary = GraphSummary(
            candidates=verdicts.rows.kept,
            edges=rows.kept,
            verified=True,
            llm=verifier(context),
            **verdicts.summary,
        )
    else:
        rows = retrieve(corpus, settings, context["embeddings"], folder)
        summary = GraphSummary(candidates=rows.kept, edges=rows.kept, verified=False, failed=0)
    models, notices = (verdicts.models, list(verdicts.notices)) if verdicts else ([], [])
    if rows.read and not summary.candidates:
        text = "No pair passed the graph's rules: see graph.min_similarity."
        notices.append(Notice(Kind.INPUT, text))
    return Outcome(rows=rows, summary=summary, models=models, notices=notices)


def result(context: Context) -> GraphResult:
    graph, cited = context["graph"], PapersSummary.of(context["papers"]).edges
    described = GraphResult.from_stage(
        graph, citations=cited, dropped=graph.rows.dropped, notices=graph.notices
    )
    if context.settings.graph.candidates == "neighbours":
        described.neighbours = graph.rows.read
    elif not cited:
        advice = "The corpus has no references: try --candidates neighbours."
        described.notices.append(Notice(Kind.INPUT, advice))
    if described.verified:
        described.verdicts = str(context.folder("verdicts"))
    return described


def edge_table(corpus: Corpus, graph: Manifest) -> pa.Table:
    schema = VERIFIED_EDGES if GraphSummary.of(graph).verified else EDGES
    return read_parts(corpus.workspace.folder(graph), schema)


def _confirm(verdicts: Manifest, stored: Folder, least: float, out: Folder) -> Rows:
    dropped = Counter(verdicts.rows.dropped | {"no verdict": VerdictsSummary.of(verdicts).failed})
    for name in verdicts.files:
        part = stored.read_table(name)
        inspired = part.filter(part["is_inspired"])
        sure = inspired.filter(pc.field("confidence") >= least)
        out.write_table(name, sure.select(VERIFIED_EDGES.names))
        dropped["not inspired"] += len(part) - part["is_inspired"].null_count - len(inspired)
        dropped["not confident enough"] += len(inspired) - len(sure)
    read = verdicts.rows.read
    return Rows(read=read, kept=read - dropped.total(), dropped=dict(+dropped))


STAGE = Stage(
    needs=("papers", "embeddings"),
    may_need={"verdicts": verifier},
    settings=("graph", *ASKS),
    offers=("embeddings",),
    recipe=recipe,
    build=build,
    result=result,
    side_by_side=True,
)
