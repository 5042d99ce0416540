"""The part of the graph that fits in the report: the lineage of as many papers as possible."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.errors import UserError
from raysys.forecast.data.loading import Corpus
from raysys.forecast.graph.edges import edge_table
from raysys.records import Record
from raysys.stats import Indices
from raysys.workspace.manifest import Manifest

_MOST_PAPERS, _MOST_EDGES, _MOST_CITATIONS = 20_000, 20_000, 100_000


class Lineage(Record):
    """The data of lineage.js. The first `whole` papers, of `total`, have every link."""

    whole: int
    total: int
    papers: list[tuple[str, str, int, int | None, str | None]]
    """The id, title, year, citations and DOI."""
    edges: list[tuple[int, int, float, float | None, str]]
    """The earlier and the later paper, their similarity, and any confidence and rationale."""
    citations: list[tuple[int, int]]
    """The cited and the citing paper, where they are not an edge too."""


def lineage(
    corpus: Corpus, graph: Manifest, traced: Sequence[str], near: Sequence[str]
) -> Lineage | None:
    """The lineages that fit: those of `traced`, then of `near`, then of the most cited papers."""
    order, table = _by_priority(corpus, traced, near), edge_table(corpus, graph)
    table = table.sort_by([("similarity", "descending")])
    edges = corpus.rows_of(table)
    citations = _other_citations(corpus, edges)
    if not (edges.size or citations.size):
        return None

    # A link is needed by the first of its two papers, and a paper by itself or its first link.
    turn = np.argsort(order)
    edge_turn, citation_turn = turn[edges].min(axis=0), turn[citations].min(axis=0)
    paper_turn = turn.copy()
    for links, link_turn in ((edges, edge_turn), (citations, citation_turn)):
        np.minimum.at(paper_turn, links.ravel(), np.tile(link_turn, 2))
    limits = (paper_turn, _MOST_PAPERS), (edge_turn, _MOST_EDGES), (citation_turn, _MOST_CITATIONS)
    over = [np.partition(turns, most)[most] for turns, most in limits if len(turns) > most]
    whole = max(int(min(over, default=len(order))), 1)  # the very first keeps its closest
    kept = np.flatnonzero(edge_turn < whole)[:_MOST_EDGES]
    edges, citations = edges[:, kept], citations[:, citation_turn < whole][:, :_MOST_CITATIONS]

    rows = np.concatenate(
        [order[:whole], np.setdiff1d(np.hstack([edges, citations]), order[:whole])]
    )
    place = np.zeros(len(order), np.int64)
    place[rows] = np.arange(len(rows))
    papers = corpus.index.append_column("doi", corpus.column("doi")).take(rows).to_pylist()
    return Lineage(
        whole=whole,
        total=len(order),
        papers=[
            (p["id"], (p["title"] or p["id"])[:200], p["published"].year, p["citations"], p["doi"])
            for p in papers
        ],
        edges=[
            (*ends, round(e["similarity"], 2), e.get("confidence"), e.get("rationale", "")[:400])
            for ends, e in zip(place[edges].T.tolist(), table.take(kept).to_pylist(), strict=True)
        ],
        citations=place[citations].T.tolist(),
    )


def _by_priority(corpus: Corpus, traced: Sequence[str], near: Sequence[str]) -> Indices:
    named = pc.index_in(pa.array([*traced, *near], pa.string()), corpus.index["id"])
    for identifier, row in zip(traced, named.to_pylist(), strict=False):
        if row is None:
            raise UserError(f"No paper has the id '{identifier}': check --lineage.")
    cited = np.argsort(-np.nan_to_num(corpus.signals["citations"]), kind="stable")
    order = np.concatenate([named.drop_null().to_numpy(), cited])
    return np.asarray(order[np.sort(np.unique(order, return_index=True)[1])])


def _other_citations(corpus: Corpus, edges: Indices) -> Indices:
    """Two rows, as `edges` has: the cited and the citing papers."""
    references, count = corpus.references, len(corpus.index)
    ends = pc.list_flatten(references), pc.list_parent_indices(references)
    citations = np.stack([end.to_numpy().astype(np.int64) for end in ends])
    return citations[:, ~np.isin([count, 1] @ citations, [count, 1] @ edges)]
