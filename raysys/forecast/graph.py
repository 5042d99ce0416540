"""The `graph` artefact: candidate inspiration edges, found on Ray Data."""

from collections import Counter
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.config.settings import GraphSettings, Settings
from raysys.corpus.schema import paper_parts
from raysys.forecast.candidates import candidate_edges
from raysys.forecast.loading import EDGES, Corpus
from raysys.runtime.cluster import connect
from raysys.runtime.running import drain, read_papers
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, Rows


def build_graph(corpus: Corpus, settings: Settings, embeddings: Manifest) -> Manifest:
    def build(folder: Folder) -> Outcome:
        cited = corpus.papers.summary["edges"]
        dropped = _find(corpus, settings, embeddings, folder) if cited else {}
        kept = cited - sum(dropped.values())
        notices = []
        if cited and not kept:
            notices.append("No citation passed the graph's rules: see graph.min_similarity.")
        return Outcome(
            rows=Rows(read=cited, kept=kept, dropped=dropped),
            summary={"candidates": kept, "edges": kept, "verified": False, "failed": 0},
            notices=notices,
        )

    inputs = corpus.papers.as_input("links") | embeddings.as_input()
    recipe = Recipe(name="graph", settings=settings.sections("graph"), inputs=inputs)
    return corpus.workspace.ensure(recipe, build)


def _find(corpus: Corpus, settings: Settings, embeddings: Manifest, out: Folder) -> dict[str, int]:
    connect(settings.ray, corpus.workspace.root)
    import ray

    shared = ray.put((corpus.index["id"], corpus.vectors(embeddings), corpus.calendar))
    papers = read_papers(paper_parts(corpus.workspace, corpus.papers), ["id", "references"])
    find = partial(_write_edges, shared=shared, settings=settings.graph, out=out)
    found = papers.map_batches(find, batch_size=20_000, batch_format="pyarrow")
    dropped: Counter[str] = Counter()
    for receipt in drain(found, "Finding candidate edges", corpus.papers.rows.kept):
        dropped.update(receipt["dropped"])
    return dict(+dropped)


def _write_edges(batch: pa.Table, shared: Any, settings: GraphSettings, out: Folder) -> pa.Table:
    import ray

    ids, vectors, calendar = ray.get(shared)
    references = batch["references"].combine_chunks()
    rows = pc.index_in(batch["id"], ids).to_numpy()
    cited = pc.index_in(references.flatten(), ids).to_numpy()
    citations = np.stack([cited, rows[pc.list_parent_indices(references).to_numpy()]])
    edges, similarity, dropped = candidate_edges(citations, vectors, calendar, settings)
    table = pa.table([ids.take(edges[0]), ids.take(edges[1]), similarity], schema=EDGES)
    out.write_table(f"{rows.min():09}.parquet", table)  # a retried task writes the same file
    return pa.table({"done": [len(batch)], "dropped": [dropped]})
