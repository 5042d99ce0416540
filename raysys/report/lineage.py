"""The part of the graph that fits in the report: the lineage of as many papers as possible."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.errors import UserError
from raysys.forecast.data.loading import Corpus
from raysys.workspace.manifest import Manifest

_MOST_EDGES = 8_000


def lineage(
    corpus: Corpus, graph: Manifest, traced: Sequence[str], near: Sequence[str]
) -> dict[str, Any] | None:
    """Papers come in this order while their edges fit: `traced`, `near`, then the most cited."""
    ids = corpus.index["id"]
    named = pc.index_in(pa.array([*traced, *near], pa.string()), ids)
    for identifier, row in zip(traced, named.to_pylist(), strict=False):
        if row is None:
            raise UserError(f"No paper has the id '{identifier}': check --lineage.")
    table = corpus.edge_table(graph)
    if not len(table):
        return None
    edges = corpus.rows_of(table)
    degree = np.bincount(edges.ravel(), minlength=len(ids))
    cited = np.argsort(-np.nan_to_num(corpus.signals["citations"]), kind="stable")
    order = np.concatenate([named.drop_null().to_numpy(), cited])
    order = order[np.sort(np.unique(order, return_index=True)[1])]
    order = order[(degree[order] > 0) | (np.arange(len(order)) < len(set(traced)))]

    rank = np.full(len(ids), len(ids))
    rank[order] = np.arange(len(order))
    needed_by = rank[edges].min(axis=0)
    shown = np.lexsort((*edges, -table["similarity"].to_numpy(), needed_by))
    whole = len(order) if len(shown) <= _MOST_EDGES else max(int(needed_by[shown[_MOST_EDGES]]), 1)
    shown = shown[:_MOST_EDGES][needed_by[shown[:_MOST_EDGES]] < whole]

    rows = np.concatenate([order[:whole], np.setdiff1d(edges[:, shown], order[:whole])])
    renumbered = np.zeros(len(ids), np.int64)
    renumbered[rows] = np.arange(len(rows))
    papers = corpus.index.take(rows).select(["id", "title", "published", "citations"])
    details = table.take(shown).to_pylist()
    return {
        "whole": whole,
        "linked": len(order),
        "papers": [
            [p["id"], (p["title"] or p["id"])[:200], p["published"].year, p["citations"]]
            for p in papers.to_pylist()
        ],
        "edges": [
            [*pair, round(e["similarity"], 2), e.get("confidence"), e.get("rationale", "")[:400]]
            for pair, e in zip(renumbered[edges[:, shown]].T.tolist(), details, strict=True)
        ],
    }
