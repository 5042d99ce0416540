"""The second pass of ingest: merging duplicates and resolving references, one part at a time."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.corpus.duplicates import KEY_COLUMNS, Groups, Rows, group_rows, merge
from raysys.corpus.references import INDEX_COLUMNS, Resolver
from raysys.corpus.schema import DROPPED, PAPERS, STAGED
from raysys.corpus.staging import dropped_row
from raysys.corpus.text import paper_text
from raysys.corpus.values import Rejected
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import content_key

ID_TAKEN = "id used by another paper"

# Later stages depend on one facet each, so new counts do not cost new vectors or edges.
FACETS = {
    "text": ["id", "text_key", "embedding"],
    "links": ["id", "published", "precision", "references"],
    "rest": [n for n in PAPERS.names if n not in ("abstract", "embedding", "references")],
}


@dataclass(frozen=True)
class Plan:
    """What becomes of every staged row. Rows are numbered through the parts in order."""

    parts: list[str]
    starts: Rows
    index: pa.Table
    groups: Groups
    excluded: np.ndarray

    @classmethod
    def of(cls, staged: Folder, exclude_surveys: bool) -> "Plan":
        parts = list(staged.sizes())
        columns = sorted({*KEY_COLUMNS, *INDEX_COLUMNS, "database", "counted_on"})
        tables = [staged.read_table(part, columns) for part in parts]
        index = pa.concat_tables(tables).combine_chunks()
        groups = group_rows(index)
        excluded = index["survey"].to_numpy()[groups.keeper] & exclude_surveys
        return cls(parts, np.cumsum([0, *map(len, tables)]), index, groups, excluded)

    def rejection(self, row: int) -> Rejected:
        kept_id = self.index["id"][self.groups.keeper[row]].as_py()
        if self.groups.id_taken[row]:
            return Rejected(ID_TAKEN, kept_id)
        return Rejected("survey") if self.excluded[row] else Rejected("duplicate", f"of {kept_id}")

    @property
    def usable(self) -> np.ndarray:
        return np.asarray(~(self.groups.id_taken | self.excluded))


def finish(plan: Plan, number: int, build: Folder) -> dict[str, Any]:
    """Writes one part's papers and dropped rows, and returns their counts and digests."""
    name = plan.parts[number]
    table = (build / "staged").read_table(name).cast(STAGED)
    rows = np.arange(plan.starts[number], plan.starts[number + 1])
    kept = (plan.groups.keeper[rows] == rows) & plan.usable[rows]

    dropped = [
        dropped_row(cells["source"], cells["row"], plan.rejection(row), cells)
        for row, cells in zip(rows[~kept], table.filter(~kept).to_pylist(), strict=True)
    ]
    if dropped:
        (build / "dropped").write_table(f"merged-{name}", pa.Table.from_pylist(dropped, DROPPED))

    papers = _with_duplicates_merged(plan, table.filter(kept), rows[kept], build / "staged")
    references = _resolved(plan, papers)
    keys = map(paper_text, papers["title"].to_pylist(), papers["abstract"].to_pylist())
    made = {"references": references, "text_key": [content_key(text) for text in keys]}
    papers = pa.table({n: made.get(n, papers[n]) for n in PAPERS.names}, PAPERS)
    if len(papers):
        (build / "papers").write_table(name, papers)
    widths = pc.list_value_length(papers["embedding"]).drop_null()
    return {
        "done": 1,
        "edges": len(references.flatten()),
        "no_abstract": papers["abstract"].null_count,
        "vectors": len(widths),
        "widths": ",".join(map(str, widths.unique().to_pylist())),
        **{facet: str(_digest(papers.select(columns))) for facet, columns in FACETS.items()},
    }


def _with_duplicates_merged(plan: Plan, table: pa.Table, rows: Rows, staged: Folder) -> pa.Table:
    keeper = plan.groups.keeper
    repeated = np.bincount(keeper, minlength=len(keeper))[rows] > 1
    members = np.flatnonzero(np.isin(keeper, rows[repeated]))
    part_of = np.searchsorted(plan.starts, members, side="right") - 1
    groups = defaultdict(list)
    for part in np.unique(part_of):
        here = members[part_of == part]
        found = staged.read_table(plan.parts[part]).take(here - plan.starts[part]).to_pylist()
        for row, cells in zip(here, found, strict=True):
            groups[keeper[row]].append((plan.groups.rank[row], cells))
    merged = [merge([cells for _, cells in sorted(group)]) for group in groups.values()]
    return pa.concat_tables([table.filter(~repeated), pa.Table.from_pylist(merged, STAGED)])


def _resolved(plan: Plan, papers: pa.Table) -> pa.Array:
    """Each paper's references as sorted ids of other kept papers."""
    written = papers["references"].combine_chunks()
    rows = Resolver(plan.index).rows(written.flatten())
    found = (rows >= 0) & plan.usable[rows]
    edges = pa.table(
        {
            "citing": pc.list_parent_indices(written).filter(found),
            "cited": plan.index["id"].take(plan.groups.keeper[rows[found]]),
        }
    )
    edges = edges.filter(pc.not_equal(edges["cited"], papers["id"].take(edges["citing"])))
    edges = edges.group_by(["citing", "cited"]).aggregate([])
    edges = edges.sort_by([("citing", "ascending"), ("cited", "ascending")])
    offsets = np.searchsorted(edges["citing"].to_numpy(), np.arange(len(papers) + 1))
    return pa.ListArray.from_arrays(
        pa.array(offsets, pa.int32()), edges["cited"].combine_chunks(), mask=written.is_null()
    )


def _digest(table: pa.Table) -> int:
    """A sum over rows, so that neither their order nor their division into parts matters."""
    columns = [
        [None if v is None else v.tobytes().hex() for v in column.to_numpy()]
        if name == "embedding"
        else column.to_pylist()
        for name, column in zip(table.column_names, table.columns, strict=True)
    ]
    return sum(int(content_key(repr(row)), 16) for row in zip(*columns, strict=True))
