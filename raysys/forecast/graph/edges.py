"""The `graph` artefact: the candidate edges, or those of them that a language model confirmed."""

from collections import Counter
from typing import Any

import pyarrow.compute as pc

from raysys.config.settings import Settings
from raysys.forecast.data.loading import VERIFIED_EDGES, Corpus
from raysys.forecast.graph.retrieval import retrieve
from raysys.forecast.graph.verification import verify
from raysys.llm.client import LlmClient
from raysys.llm.specs import Llm
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, Rows


def build_graph(
    corpus: Corpus, settings: Settings, embeddings: Manifest, engine: LlmClient, llm: Llm | None
) -> Manifest:
    inputs = corpus.papers.as_input("links") | embeddings.as_input()
    verdicts = verify(corpus, settings, embeddings, engine, llm) if llm else None

    def build(folder: Folder) -> Outcome:
        if llm and verdicts:
            stored = corpus.workspace.folder(verdicts)
            outcome = _confirmed(verdicts, stored, settings.graph.min_confidence, folder)
            outcome.summary["llm"] = llm.model_dump(mode="json")
        else:
            rows = retrieve(corpus, settings, embeddings, folder)
            summary = {"candidates": rows.kept, "edges": rows.kept, "verified": False, "failed": 0}
            outcome = Outcome(rows=rows, summary=summary)
        if outcome.rows.read and not outcome.summary["candidates"]:
            outcome.notices.append("No pair passed the graph's rules: see graph.min_similarity.")
        return outcome

    if verdicts:
        inputs |= verdicts.as_input()
    recipe = Recipe(name="graph", settings=settings.sections("graph"), inputs=inputs)
    return corpus.workspace.ensure(recipe, build)


def _confirmed(verdicts: Manifest, stored: Folder, least: float, out: Folder) -> Outcome:
    dropped = Counter(verdicts.rows.dropped | {"no verdict": verdicts.summary["failed"]})
    for name in verdicts.files:
        part = stored.read_table(name)
        inspired = part.filter(part["is_inspired"])
        sure = inspired.filter(pc.field("confidence") >= least)
        out.write_table(name, sure.select(VERIFIED_EDGES.names))
        dropped["not inspired"] += len(part) - part["is_inspired"].null_count - len(inspired)
        dropped["not confident enough"] += len(inspired) - len(sure)
    read, candidates = verdicts.rows.read, verdicts.rows.kept
    edges = read - dropped.total()
    summary: dict[str, Any] = {"candidates": candidates, "edges": edges, "verified": True}
    return Outcome(
        rows=Rows(read=read, kept=edges, dropped=dict(+dropped)),
        summary=summary | verdicts.summary,
        models=verdicts.models,
        notices=list(verdicts.notices),
    )
