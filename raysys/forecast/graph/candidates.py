"""FAME's retrieval step: the earlier papers that may have inspired each paper.

They are found among its references on Ray Data, or else among its nearest neighbours.
"""

from collections import Counter
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.config.settings import GraphSettings, Settings
from raysys.corpus.schema import paper_parts, rows_in
from raysys.forecast.data.field import Calendar, Mask
from raysys.forecast.data.impact import month_numbers
from raysys.forecast.data.loading import EDGES, Corpus
from raysys.runtime.progress import progress
from raysys.runtime.running import Shared, drain, read_papers
from raysys.stats import Floats, Indices, Vectors
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Rows

_Papers = tuple[pa.ChunkedArray, Vectors, Calendar]
_BLOCK = 4096
_PAPERS_A_TASK = 20_000
_LINKS = 32
_SEARCH_WIDTH = 96


def retrieve(corpus: Corpus, settings: Settings, embeddings: Manifest, out: Folder) -> Rows:
    """Writes the candidate edges, and counts what became of the pairs that were looked at."""
    options, read = settings.graph, corpus.summary.edges
    dropped: Counter[str] = Counter()
    if not read and options.candidates != "neighbours":
        return Rows(read=0, kept=0)
    papers = (corpus.index["id"], corpus.vectors(embeddings), corpus.calendar)
    if options.candidates == "neighbours":
        pairs = earlier_neighbours(*papers[1:], options)
        read = pairs.shape[1]
        dropped.update(_write(pairs, papers, options, out, "neighbours"))
    elif corpus.papers.rows.kept <= _PAPERS_A_TASK:
        lists = corpus.references
        pairs = np.stack([lists.flatten().to_numpy(), pc.list_parent_indices(lists).to_numpy()])
        dropped.update(_write(pairs, papers, options, out, "cited"))
    else:
        shared = Shared(papers)
        del papers  # the object store has its own copy of the vectors
        citing = read_papers(paper_parts(corpus.workspace, corpus.papers), ["id", "references"])
        find = partial(_write_cited, papers=shared, settings=options, out=out)
        found = citing.map_batches(find, batch_size=_PAPERS_A_TASK, batch_format="pyarrow")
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


def candidate_edges(
    citations: Indices, vectors: Vectors, calendar: Calendar, settings: GraphSettings
) -> tuple[Indices, Floats, dict[str, int]]:
    """The (cited, citing) columns that are kept, their similarity, and the dropped counts by rule.

    All of a paper's references must be in one call. The cost is linear in their number.
    """
    earlier = citations[:, _precedes(citations, calendar, settings.min_days)]
    similarity = np.empty(earlier.shape[1], np.float32)
    for start in range(0, len(similarity), _BLOCK):
        cited, citing = earlier[:, start : start + _BLOCK]
        similarity[start : start + _BLOCK] = np.einsum("ij,ij->i", vectors[cited], vectors[citing])
    similar = np.flatnonzero(similarity > settings.min_similarity)
    order = similar[np.lexsort((earlier[0, similar], -similarity[similar], earlier[1, similar]))]
    place = np.arange(len(order)) - np.searchsorted(earlier[1, order], earlier[1, order])
    kept = order[place < settings.top_k]
    dropped = {
        "not early enough": citations.shape[1] - earlier.shape[1],
        "not similar enough": earlier.shape[1] - len(similar),
        "beyond the closest": len(similar) - len(kept),
    }
    return earlier[:, kept], similarity[kept], dropped


def _precedes(citations: Indices, calendar: Calendar, min_days: int) -> Mask:
    """Whether each cited paper is early enough. If either date is a year, the years must differ."""
    cited, citing = citations
    days = calendar.days
    years = month_numbers(days) // 12
    by_year = calendar.year_only[cited] | calendar.year_only[citing]
    gap = days[citing] - days[cited]
    return np.asarray(np.where(by_year, years[cited] < years[citing], gap > min_days))


def earlier_neighbours(vectors: Vectors, calendar: Calendar, settings: GraphSettings) -> Indices:
    """Each paper's approximate nearest neighbours before it, as (earlier, later) columns.

    The index grows in order of date, so no later paper has a say in an earlier one's neighbours.
    """
    import faiss

    index = faiss.IndexHNSWFlat(vectors.shape[1], _LINKS, faiss.METRIC_INNER_PRODUCT)
    index.hnsw.efSearch = max(_SEARCH_WIDTH, 2 * settings.top_k)
    latest = np.where(calendar.year_only, calendar.start, calendar.days - settings.min_days)
    eligible = calendar.end.searchsorted(latest)
    order = np.argsort(eligible, kind="stable")
    counts, starts = np.unique(eligible[order], return_index=True)
    pairs = [np.zeros((2, 0), np.int64)]
    with progress("Finding neighbours", len(vectors)) as advance:
        for count, later in zip(counts, np.split(order, starts[1:]), strict=True):
            threads = faiss.omp_get_max_threads()
            faiss.omp_set_num_threads(1)  # threads would link papers differently in each run
            index.add(vectors[index.ntotal : count])
            faiss.omp_set_num_threads(threads)
            if count:
                found = index.search(vectors[later], settings.top_k)[1]
                pairs.append(np.stack([found[found >= 0], later[np.nonzero(found >= 0)[0]]]))
            advance(len(later))
    return np.concatenate(pairs, axis=1)
