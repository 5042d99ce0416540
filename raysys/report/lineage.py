"""The part of the graph that fits in the report: the lineage of as many papers as possible."""

from collections.abc import Sequence
from typing import Any

import networkx as nx
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.errors import UserError
from raysys.forecast.data.loading import Corpus
from raysys.forecast.graph.edges import edge_table
from raysys.records import Record
from raysys.workspace.manifest import Manifest

_MOST_EDGES = 8_000


class Lineage(Record):
    """The data of lineage.js. The first `whole` papers, of `linked`, have all of their edges."""

    whole: int
    linked: int
    papers: list[tuple[str, str, int, int | None]]
    edges: list[tuple[int, int, float, float | None, str]]


def lineage(
    corpus: Corpus, graph: Manifest, traced: Sequence[str], near: Sequence[str]
) -> Lineage | None:
    """The lineages that fit: those of `traced`, then of `near`, then of the most cited papers."""
    ids = corpus.index["id"]
    named = pc.index_in(pa.array([*traced, *near], pa.string()), ids)
    for identifier, row in zip(traced, named.to_pylist(), strict=False):
        if row is None:
            raise UserError(f"No paper has the id '{identifier}': check --lineage.")
    table = edge_table(corpus, graph)
    if not len(table):
        return None
    edges = corpus.rows_of(table)
    degree = np.bincount(edges.ravel(), minlength=len(ids))
    cited = np.argsort(-np.nan_to_num(corpus.signals["citations"]), kind="stable")
    order = np.concatenate([named.drop_null().to_numpy(), cited])
    order = order[np.sort(np.unique(order, return_index=True)[1])]
    order = order[(degree[order] > 0) | (np.arange(len(order)) < len(set(traced)))]

    # Each paper has an edge and each edge two papers, so no later paper can be reached.
    reachable = order[: 2 * _MOST_EDGES + len(traced) + 1]
    touching = np.flatnonzero(np.isin(edges, reachable).any(axis=0))
    network = nx.DiGraph()
    network.add_nodes_from(reachable.tolist())
    network.add_edges_from(
        zip(*edges[:, touching].tolist(), table.take(touching).to_pylist(), strict=True)
    )
    whole, shown = _walk(network, reachable.tolist())

    rows = [*whole, *sorted({row for edge in shown for row in edge} - set(whole))]
    place = {row: number for number, row in enumerate(rows)}
    papers = corpus.index.take(rows).select(["id", "title", "published", "citations"]).to_pylist()
    return Lineage(
        whole=len(whole),
        linked=len(order),
        papers=[
            (p["id"], (p["title"] or p["id"])[:200], p["published"].year, p["citations"])
            for p in papers
        ],
        edges=[(place[a], place[b], *_details(network.edges[a, b])) for a, b in shown],
    )


def _walk(network: nx.DiGraph, order: list[int]) -> tuple[list[int], list[tuple[int, int]]]:
    """The first papers whose edges fit, and those edges. The very first keeps its closest."""
    shown: dict[tuple[int, int], None] = {}
    for count, paper in enumerate(order):
        new = [e for e in (*network.in_edges(paper), *network.out_edges(paper)) if e not in shown]
        if count and len(shown) + len(new) > _MOST_EDGES:
            return order[:count], list(shown)
        new.sort(key=lambda edge: (-network.edges[edge]["similarity"], edge[::-1]))
        shown |= dict.fromkeys(new[:_MOST_EDGES])
    return order, list(shown)


def _details(edge: dict[str, Any]) -> tuple[float, float | None, str]:
    return round(edge["similarity"], 2), edge.get("confidence"), edge.get("rationale", "")[:400]
