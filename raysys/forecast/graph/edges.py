"""The `graph` artefact: the candidate edges, or those of them that a language model confirmed."""

from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from raysys.config.settings import Settings
from raysys.corpus.schema import read_parts
from raysys.forecast.data.loading import EDGES, VERIFIED_EDGES, Corpus
from raysys.forecast.embeddings.embed import StoredLlm
from raysys.forecast.graph.candidates import retrieve
from raysys.forecast.graph.verification import VerdictsSummary, verify
from raysys.llm.client import LlmClient
from raysys.llm.specs import Llm
from raysys.notices import Kind, Notice
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, Rows


class GraphSummary(VerdictsSummary):
    candidates: int
    edges: int
    verified: bool
    llm: StoredLlm | None = None


def build_graph(
    corpus: Corpus, settings: Settings, embeddings: Manifest, client: LlmClient, llm: Llm | None
) -> Manifest:
    inputs = corpus.papers.as_input("links") | embeddings.as_input()
    verdicts = verify(corpus, settings, embeddings, client, llm) if llm else None

    def build(folder: Folder) -> Outcome:
        if llm and verdicts:
            stored = corpus.workspace.folder(verdicts)
            rows = _confirm(verdicts, stored, settings.graph.min_confidence, folder)
            summary = GraphSummary(
                candidates=verdicts.rows.kept,
                edges=rows.kept,
                verified=True,
                llm=llm,
                **verdicts.summary,
            )
        else:
            rows = retrieve(corpus, settings, embeddings, folder)
            summary = GraphSummary(candidates=rows.kept, edges=rows.kept, verified=False, failed=0)
        models, notices = (verdicts.models, list(verdicts.notices)) if verdicts else ([], [])
        if rows.read and not summary.candidates:
            text = "No pair passed the graph's rules: see graph.min_similarity."
            notices.append(Notice(Kind.INPUT, text))
        return Outcome(rows=rows, summary=summary, models=models, notices=notices)

    if verdicts:
        inputs |= verdicts.as_input()
    recipe = Recipe(name="graph", settings=settings.sections("graph"), inputs=inputs)
    return corpus.workspace.ensure(recipe, build)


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
