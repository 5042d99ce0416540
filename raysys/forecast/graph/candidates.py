"""FAME's retrieval step: the earlier papers that may have inspired each paper.

They are found among its references, or else among its nearest neighbours.
"""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.config.settings import GraphSettings, Settings
from raysys.forecast.data.field import Calendar, Mask
from raysys.forecast.data.impact import month_numbers
from raysys.forecast.data.loading import EDGES, Corpus
from raysys.forecast.jobs import run_within
from raysys.runtime.scaling import capacity
from raysys.stats import Floats, Indices, Vectors
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Rows

_BLOCK = 4096
_PAPERS_A_FILE = 20_000
_BYTES_A_PAPER = 3500
_LINKS = 32
_SEARCH_WIDTH = 96


def retrieve(corpus: Corpus, settings: Settings, embeddings: Manifest, out: Folder) -> Rows:
    """Writes the candidate edges, and counts what became of the pairs that were looked at."""
    options = settings.graph
    searches = options.candidates == "neighbours"
    if not (searches or corpus.summary.edges):
        return Rows(read=0, kept=0)
    label, memory = "Linking to earlier papers", corpus.papers.rows.kept * _BYTES_A_PAPER
    cpus = max(1, *capacity("CPU")) if searches else 1
    return run_within(memory, label, _write, corpus, options, embeddings, out, cpus, cpus=cpus)


def _write(
    corpus: Corpus, options: GraphSettings, embeddings: Manifest, out: Folder, threads: int
) -> Rows:
    ids, vectors, calendar = corpus.index["id"], corpus.vectors(embeddings), corpus.calendar
    if options.candidates == "neighbours":
        blocks = iter([earlier_neighbours(vectors, calendar, options, threads)])
    else:
        blocks = _citations(corpus.references)
    read, dropped = 0, Counter[str]()
    for number, pairs in enumerate(blocks):
        edges, similarity, by_rule = candidate_edges(pairs, vectors, calendar, options)
        table = pa.table([ids.take(edges[0]), ids.take(edges[1]), similarity], schema=EDGES)
        out.write_table(f"{number:06}.parquet", table)
        read += pairs.shape[1]
        dropped.update(by_rule)
    return Rows(read=read, kept=read - dropped.total(), dropped=dict(+dropped))


def _citations(references: pa.ListArray) -> Iterator[Indices]:
    """The (cited, citing) columns of a block of citing papers at a time."""
    for start in range(0, len(references), _PAPERS_A_FILE):
        lists = references[start : start + _PAPERS_A_FILE]
        citing = start + pc.list_parent_indices(lists).to_numpy()
        yield np.stack([lists.flatten().to_numpy(), citing])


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


def earlier_neighbours(
    vectors: Vectors, calendar: Calendar, settings: GraphSettings, threads: int = 1
) -> Indices:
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
    for count, later in zip(counts, np.split(order, starts[1:]), strict=True):
        faiss.omp_set_num_threads(1)  # threads would link papers differently in each run
        index.add(vectors[index.ntotal : count])
        faiss.omp_set_num_threads(threads)
        if count:
            nearest = index.search(vectors[later], settings.top_k)[1]
            pairs.append(np.stack([nearest[nearest >= 0], later[np.nonzero(nearest >= 0)[0]]]))
    return np.concatenate(pairs, axis=1)
