"""Decides which rows are the same paper, and merges them into one."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from raysys.corpus.clean.dates import periods
from raysys.corpus.clean.identifiers import OPENALEX
from raysys.corpus.schema import SIGNALS
from raysys.stats import Indices

KEY_COLUMNS = ["id", "doi", "title_key", "abstract_key", "published", "precision", "survey"]
KEY_COLUMNS += ["aliases", "stored_id"]
_DISTINCT_TITLE = 20
_COMPARED = 20
_ARXIV_DOI = "10.48550/"


@dataclass(frozen=True)
class Groups:
    keeper: Indices
    """For each row, the earliest row of the same paper, into which it is merged."""
    namer: Indices
    """For each row, the row that gives its paper's id: the earliest stored one, else the keeper."""
    rank: Indices
    """Each row's place when rows are ordered by date, whatever their order in the files."""
    id_taken: npt.NDArray[np.bool_]
    """Rows of papers whose id already belongs to another paper."""


def group_rows(keys: pa.Table, apart: npt.NDArray[np.bool_]) -> Groups:
    """Groups the rows by paper. A row that is marked `apart` is merged with no other."""
    ids, doi, title, abstract = (_codes(keys[name]) for name in KEY_COLUMNS[:4])
    stored = _codes(keys["stored_id"])
    start, end = periods(keys)
    year = start.astype("M8[Y]").astype(np.int64)

    # A shared title alone is weak evidence: it must be long, close in time, and not under two DOIs.
    long_title = pc.utf8_length(keys["title_key"]).fill_null(0).to_numpy() >= _DISTINCT_TITLE
    final_doi = ~pc.starts_with(keys["doi"], _ARXIV_DOI).fill_null(True).to_numpy()
    left, right = _neighbours(year, np.where(long_title, title, -1))
    close = (year[right] - year[left] <= 1) & ~(final_doi[left] & final_doi[right])

    named = pc.list_parent_indices(keys["aliases"]).to_numpy()
    links = np.hstack(
        [
            np.stack([left[close], right[close]]),
            _neighbours(year, doi),
            _neighbours(year, stored),
            named[_neighbours(year[named], _codes(pc.list_flatten(keys["aliases"])))],
            _neighbours(year, title, abstract),
            _neighbours(year, ids, title),
            _neighbours(year, ids, abstract),
        ]
    )
    links = links[:, ~apart[links].any(axis=0)]
    graph = coo_array((np.ones(links.shape[1]), tuple(links)), shape=(len(keys), len(keys)))
    _, paper = connected_components(graph, directed=False)

    order = np.lexsort((abstract, title, ids, abstract < 0, end))
    keeper = order[np.unique(paper[order], return_index=True)[1]][paper]
    stored_first = order[np.argsort(stored[order] < 0, kind="stable")]
    _, first = np.unique(paper[stored_first], return_index=True)
    namer, namers = stored_first[first][paper], stored_first[np.sort(first)]
    names = _codes(pc.coalesce(keys["stored_id"], keys["id"])) if stored.max() >= 0 else ids
    owners = namers[np.unique(names[namers], return_index=True)[1]]
    return Groups(keeper, namer, np.argsort(order), ~np.isin(namer, owners))


def merge(rows: Sequence[dict[str, Any]], databases: Sequence[str | None]) -> dict[str, Any]:
    """Returns the first row with its gaps filled, every row's references and the highest counts.

    Citations are those of the first of `databases` that has any for this paper.
    """
    rows = [row for row in rows if not any(_replaces(other, row) for other in rows[:_COMPARED])]
    known = {name: [row[name] for row in rows if row[name] not in (None, "")] for name in rows[0]}
    merged = {name: values[0] if values else rows[0][name] for name, values in known.items()}
    merged |= {name: max(known[name], default=None) for name in SIGNALS}
    if counted := [row for row in rows if row["citations"] is not None]:
        best = min(counted, key=lambda row: (databases.index(row["database"]), -row["citations"]))
        merged |= {"citations": best["citations"], "database": best["database"]}
    for name in ("references", "aliases", "repositories"):
        if known[name]:
            merged[name] = list(dict.fromkeys(item for listed in known[name] for item in listed))
    return merged


def _replaces(new: dict[str, Any], old: dict[str, Any]) -> bool:
    """Whether `new` is a later state of the same work, as OpenAlex's snapshot can hold."""
    same = new["id"] == old["id"] and new["database"] == old["database"] == OPENALEX
    return bool(same and (new["counted_on"] or date.min) > (old["counted_on"] or date.min))


def _codes(column: pa.ChunkedArray) -> Indices:
    """Numbers the values in sorted order, so that equal values get equal codes. Null gets -1."""
    ranks = pc.rank(column, tiebreaker="dense").to_numpy().astype(np.int64)
    return np.where(column.is_null().to_numpy(), -1, ranks)


def _neighbours(year: Indices, *codes: Indices) -> Indices:
    """Returns the pairs of rows, next to each other in time, that agree on all of `codes`."""
    order = np.lexsort((year, *codes))
    left, right = order[:-1], order[1:]
    same = np.all([(code[left] == code[right]) & (code[left] >= 0) for code in codes], axis=0)
    return np.stack([left[same], right[same]])
