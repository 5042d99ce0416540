"""Writing a corpus's candidate edges, from its references on Ray Data or from its neighbours."""

from collections import Counter
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.config.settings import GraphSettings, Settings
from raysys.corpus.schema import paper_parts, rows_in
from raysys.forecast.data.field import Calendar
from raysys.forecast.data.loading import EDGES, Corpus
from raysys.forecast.graph.candidates import candidate_edges
from raysys.forecast.graph.neighbours import earlier_neighbours
from raysys.runtime.cluster import connect
from raysys.runtime.running import Shared, drain, read_papers
from raysys.stats import Indices, Vectors
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Rows

_Papers = tuple[pa.ChunkedArray, Vectors, Calendar]


def retrieve(corpus: Corpus, settings: Settings, embeddings: Manifest, out: Folder) -> Rows:
    """Returns how many pairs were looked at, and what became of them."""
    options, read = settings.graph, corpus.papers.summary["edges"]
    dropped: Counter[str] = Counter()
    if options.candidates == "neighbours":
        papers = (corpus.index["id"], corpus.vectors(embeddings), corpus.calendar)
        pairs = earlier_neighbours(*papers[1:], options)
        read = pairs.shape[1]
        dropped.update(_write(pairs, papers, options, out, "neighbours"))
    elif read:
        connect(settings.ray, corpus.workspace.root)
        shared = Shared((corpus.index["id"], corpus.vectors(embeddings), corpus.calendar))
        citing = read_papers(paper_parts(corpus.workspace, corpus.papers), ["id", "references"])
        find = partial(_write_cited, papers=shared, settings=options, out=out)
        found = citing.map_batches(find, batch_size=20_000, batch_format="pyarrow")
        for receipt in drain(found, "Finding candidate edges", corpus.papers.rows.kept):
            dropped.update(receipt["dropped"])
    return Rows(read=read, kept=read - dropped.total(), dropped=dict(+dropped))


def _write_cited(
    batch: pa.Table, papers: Shared[_Papers], settings: GraphSettings, out: Folder
) -> pa.Table:
    ids, references = papers.value[0], batch["references"].combine_chunks()
    rows = rows_in(ids, batch["id"])
    cited = rows_in(ids, references.flatten())
    citations = np.stack([cited, rows[pc.list_parent_indices(references).to_numpy()]])
    name = f"{rows.min():09}"  # a retried task writes the same file
    dropped = _write(citations, papers.value, settings, out, name)
    return pa.table({"done": [len(batch)], "dropped": [dropped]})


def _write(
    pairs: Indices, papers: _Papers, settings: GraphSettings, out: Folder, name: str
) -> dict[str, int]:
    ids, vectors, calendar = papers
    edges, similarity, dropped = candidate_edges(pairs, vectors, calendar, settings)
    table = pa.table([ids.take(edges[0]), ids.take(edges[1]), similarity], schema=EDGES)
    out.write_table(f"{name}.parquet", table)
    return dropped
