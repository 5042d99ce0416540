"""Groups the rows that are the same paper, and merges each group into one.

Keys that rows share find the few suspects. Only those are compared, by the rules of `sameness`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from datetime import date
from itertools import pairwise, product
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from raysys.corpus.clean.dates import periods
from raysys.corpus.clean.identifiers import OPENALEX, is_preprint_doi
from raysys.corpus.clean.sameness import (
    DISTINCT_TITLE,
    EARLIER,
    REASONS,
    Row,
    differ,
    reason_to_merge,
)
from raysys.corpus.schema import SIGNALS
from raysys.stats import Indices

TEXT_COLUMNS = ["title", "abstract"]
"""These are read only for suspects."""
KEY_COLUMNS = [f.name for f in fields(Row) if f.name not in ("year", *TEXT_COLUMNS)]
KEY_COLUMNS += ["published", "precision"]
_COMPARED = 20
"""A row is compared with this many neighbours that share a key, so that no key costs n squared."""
_BATCH = 20_000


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
    reason: npt.NDArray[np.int8]
    """For each row that is merged, the place in `REASONS` of the reason why."""


def group_rows(
    keys: pa.Table, apart: npt.NDArray[np.bool_], texts: Callable[[Indices], pa.Table]
) -> Groups:
    """Groups the rows by paper. A row that is marked `apart` is merged with no other.

    `texts` gives the `TEXT_COLUMNS` of the rows that it is asked for, which are in order.
    """
    ids, doi, title, abstract, stored = (
        _codes(keys[name]) for name in ("id", "doi", "title_key", "abstract_key", "stored_id")
    )
    start, end = periods(keys)
    long_title = pc.utf8_length(keys["title_key"]).fill_null(0).to_numpy() >= DISTINCT_TITLE
    named = pc.list_parent_indices(keys["aliases"]).to_numpy()
    kept, kept_names = ~apart, ~apart[named]
    links = np.hstack(
        [
            *(_neighbours(kept, code) for code in (doi, stored, abstract)),
            _neighbours(kept & (long_title | (abstract >= 0)), title),
            _neighbours(kept, ids, title),
            named[_neighbours(kept_names, _codes(pc.list_flatten(keys["aliases"])))],
        ]
    )
    graph = coo_array((np.ones(links.shape[1]), tuple(links)), shape=(len(keys), len(keys)))
    _, family = connected_components(graph, directed=False)

    places = (_codes(keys[name]) for name in ("page", "volume"))
    order = np.lexsort((*places, doi, abstract, title, ids, abstract < 0, end))
    rank, suspects = np.argsort(order), np.unique(links)
    keeper, reason = np.arange(len(keys)), np.zeros(len(keys), np.int8)
    if len(suspects):
        years = start[suspects].astype("M8[Y]").astype(np.int64) + 1970
        facts = keys.take(suspects).append_column("year", [years])
        for name, column in zip(TEXT_COLUMNS, texts(suspects).columns, strict=True):
            facts = facts.append_column(name, column)
        for members, rows in _families(facts, family[suspects], rank[suspects]):
            numbers = suspects[members]
            for place, (earliest, why) in _papers(rows).items():
                keeper[numbers[place]], reason[numbers[place]] = numbers[earliest], why

    stored_first = order[np.argsort(stored[order] < 0, kind="stable")]
    _, first, paper = np.unique(keeper[stored_first], return_index=True, return_inverse=True)
    namer, namers = np.empty_like(keeper), stored_first[np.sort(first)]
    namer[stored_first] = stored_first[first][paper]
    names = _codes(pc.coalesce(keys["stored_id"], keys["id"])) if stored.max() >= 0 else ids
    owners = namers[np.unique(names[namers], return_index=True)[1]]
    return Groups(keeper, namer, rank, ~np.isin(namer, owners), reason)


def _families(
    facts: pa.Table, family: Indices, rank: Indices
) -> Iterator[tuple[Indices, list[Row]]]:
    """Yields each set of rows that keys connect, by date, with their places in `facts`."""
    order = np.lexsort((rank, family))
    ordered = facts.select([field.name for field in fields(Row)]).take(order)
    rows = (Row(**cells) for batch in ordered.to_batches(_BATCH) for cells in batch.to_pylist())
    for members in np.split(order, np.flatnonzero(np.diff(family[order])) + 1):
        yield members, [next(rows) for _ in members]


def _papers(rows: Sequence[Row]) -> dict[int, tuple[int, int]]:
    """Gives each row that is merged the first row of its paper, and the reason.

    The best matches are taken first. Two papers join only if no row of one differs from a row of
    the other, so a row that resembles two papers cannot make them one.
    """
    matches = []
    for a, b in _pairs(rows):
        if reason := reason_to_merge(rows[a], rows[b]):
            lacks_doi, gap = not (rows[a].doi and rows[b].doi), abs(rows[a].year - rows[b].year)
            matches.append((REASONS.index(reason), lacks_doi, gap, a, b))
    papers, reasons = [[place] for place in range(len(rows))], dict[int, int]()
    for why, _, _, a, b in sorted(matches):
        larger, smaller = sorted((papers[a], papers[b]), key=len, reverse=True)
        if larger is smaller:
            continue
        across = product(larger[: 5 * _COMPARED], smaller[: 5 * _COMPARED])
        if REASONS[why] == EARLIER or not any(differ(rows[x], rows[y]) for x, y in across):
            # Each paper's first row stands first, and the later of the two is the one merged now.
            larger[0], smaller[0] = sorted((larger[0], smaller[0]))
            reasons[smaller[0]] = why
            for place in (larger[0], *smaller):
                papers[place] = larger
            larger += smaller
    return {place: (papers[place][0], why) for place, why in reasons.items()}


def _pairs(rows: Sequence[Row]) -> set[tuple[int, int]]:
    """Returns the pairs of rows that are worth comparing."""
    if len(rows) <= _COMPARED:
        return {(a, b) for b in range(len(rows)) for a in range(b)}
    sharing, pairs = defaultdict(list), set[tuple[int, int]]()
    for place, row in enumerate(rows):
        keys = {"title": row.title_key, "abstract": row.abstract_key, "stored": row.stored_id}
        for key in (keys | row.names).items():
            if key[1]:
                sharing[key].append(place)
                sharing[*key, row.title_key, row.place].append(place)  # type: ignore[index]
        sharing["id", f"{row.id} {row.title_key}"].append(place)
    for places in sharing.values():
        pairs.update(pairwise(places))
        if len(places) <= 5 * _COMPARED:
            pairs.update((a, b) for n, a in enumerate(places) for b in places[n + 1 :][:_COMPARED])
    return pairs


def merge(rows: Sequence[dict[str, Any]], databases: Sequence[str | None]) -> dict[str, Any]:
    """Returns the first row with its gaps filled, every row's references and the highest counts.

    Citations are those of the first of `databases` that has any for this paper, and the counts by
    year are from the same row. The DOI and venue are those of the published version.
    """
    rows = [row for row in rows if not any(_replaces(other, row) for other in rows[:_COMPARED])]
    known = {name: [row[name] for row in rows if row[name] not in (None, "")] for name in rows[0]}
    merged = {name: values[0] if values else rows[0][name] for name, values in known.items()}
    merged |= {name: max(known[name], default=None) for name in SIGNALS}
    if counted := [row for row in rows if row["citations"] is not None]:
        database = min((row["database"] for row in counted), key=databases.index)
        counted = [row for row in counted if row["database"] == database]
        best = max(counted, key=lambda row: (row["citations"], bool(row["citations_by_year"])))
        merged |= {name: best[name] for name in ("citations", "citations_by_year", "database")}
    for row in reversed(rows):
        if row["doi"] and not is_preprint_doi(row["doi"]):
            merged |= {"doi": row["doi"], "venue": row["venue"] or merged["venue"]}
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


def _neighbours(among: npt.NDArray[np.bool_], *codes: Indices) -> Indices:
    """Returns pairs that link up all the rows of `among` that agree on all of `codes`."""
    order = np.lexsort(codes)
    order = order[among[order]]
    left, right = order[:-1], order[1:]
    same = np.all([(code[left] == code[right]) & (code[left] >= 0) for code in codes], axis=0)
    return np.stack([left[same], right[same]])
