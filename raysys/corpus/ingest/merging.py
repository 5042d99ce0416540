"""The second pass of ingest merges duplicates and resolves references, one part at a time."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from itertools import count

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.config.sources import Selection
from raysys.corpus.clean.duplicates import KEY_COLUMNS, TEXT_COLUMNS, Groups, group_rows, merge
from raysys.corpus.clean.references import INDEX_COLUMNS, Resolver, reference_lists
from raysys.corpus.clean.sameness import EARLIER, REASONS
from raysys.corpus.clean.selection import Mask, at_random
from raysys.corpus.clean.text import paper_text
from raysys.corpus.clean.values import Rejected
from raysys.corpus.ingest.checks import DELETED, ID_TAKEN, merge_detail
from raysys.corpus.ingest.receipts import Receipt
from raysys.corpus.ingest.staging import dropped_row
from raysys.corpus.readers.files import File
from raysys.corpus.schema import (
    DROPPED,
    ORIGINS,
    PAPERS,
    RESTAGED,
    SERVICE_COLUMNS,
    STAGED,
    conform,
)
from raysys.corpus.shards.reading import deleted_works
from raysys.stats import Indices
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import content_key, tally


@dataclass(frozen=True)
class MergePlan:
    """Records what becomes of every staged row. Rows are numbered through the parts in order."""

    work: Folder
    parts: list[tuple[str, str]]
    """Each part's name in the corpus, and its file in `work`."""
    starts: Indices
    index: pa.Table
    groups: Groups
    survey: Mask
    deleted: Mask
    over_limit: Mask
    databases: list[str | None]
    """The databases that gave counts, the commonest first."""
    counted_on: date | None
    """The latest day on which a new source says that it counted citations."""
    has_new_counts: bool

    def ids(self, rows: Indices) -> pa.ChunkedArray:
        """Returns the id of each row's paper."""
        named = self.index.select(["name", "id"]).take(self.groups.namer[rows])
        return pc.coalesce(*named.columns)

    def read(self, number: int) -> tuple[pa.Table, Indices]:
        table = conform(self.work.read_table(self.parts[number][1]), RESTAGED)
        return table, np.arange(self.starts[number], self.starts[number + 1])

    def rejection(self, row: int, merged_by: str | None) -> Rejected:
        """Says why a row is dropped. `merged_by` is the reason that an earlier ingest gave."""
        kept_id = self.ids(np.array([row]))[0].as_py()
        if self.deleted[row]:
            return Rejected(DELETED)
        if self.groups.id_taken[row]:
            return Rejected(ID_TAKEN, kept_id)
        if self.survey[row]:
            return Rejected("survey")
        reason = REASONS[self.groups.reason[row]]
        if reason == EARLIER and merged_by:
            reason = merged_by
        return Rejected("duplicate", merge_detail(kept_id, reason))

    def usable(self, rows: Indices) -> Mask:
        marks = (self.groups.id_taken, self.survey, self.deleted, self.over_limit)
        return np.asarray(~np.any([mark[rows] for mark in marks], axis=0))

    def is_repeat(self, rows: Indices) -> Mask:
        """Marks the rows that are merged into another row."""
        return np.asarray((self.groups.keeper[rows] != rows) & self.usable(rows))

    @property
    def has_repeats(self) -> bool:
        return bool(self.is_repeat(np.arange(len(self.index))).any())


def plan_merge(
    parts: Mapping[str, str],
    work: Folder,
    exclude_surveys: bool,
    selection: Selection,
    deletions: Sequence[File],
) -> MergePlan:
    """Plans the merge. Surveys and the limit drop only new papers, never stored ones."""
    columns = sorted({*KEY_COLUMNS, *INDEX_COLUMNS, "survey", "citations", "counted_on"})
    schema = pa.schema(map(RESTAGED.field, columns))
    tables = [conform(work.read_table(file, columns), schema) for file in parts.values()]
    starts, index = np.cumsum([0, *map(len, tables)]), pa.concat_tables(tables).combine_chunks()
    del tables
    deleted = _deleted(index["id"], deletions)
    groups = group_rows(index, deleted, partial(_texts, work, list(parts.values()), starts))
    names, groups = _names(index, groups)
    is_new = index["stored_id"].is_null().to_numpy()
    new_paper = is_new[groups.namer]
    survey = index["survey"].to_numpy()[groups.keeper] & exclude_surveys & new_paper
    papers = (groups.keeper == np.arange(len(index))) & new_paper
    papers &= ~(groups.id_taken | survey | deleted)
    over_limit = papers.copy()
    over_limit[papers] = ~at_random(index["id"].filter(papers), selection.limit, selection.seed)
    counted = tally(index["database"].filter(index["citations"].is_valid()).fill_null(""))
    kept = index.select(INDEX_COLUMNS).append_column("name", names)
    return MergePlan(
        work,
        list(parts.items()),
        starts,
        kept.append_column("pmid", _pmids(index["aliases"])),
        groups,
        survey,
        deleted,
        over_limit[groups.keeper],
        databases=[name or None for name in sorted(counted, key=lambda name: -counted[name])],
        counted_on=pc.max(index["counted_on"].filter(is_new)).as_py(),
        has_new_counts=pc.count(index["citations"].filter(is_new)).as_py() > 0,
    )


def gather_repeats(number: int, plan: MergePlan, build: Folder) -> None:
    """Files one part's repeated rows under the parts of the rows that they are merged into."""
    rows = np.arange(plan.starts[number], plan.starts[number + 1])
    if (repeats := plan.is_repeat(rows)).any():
        table = plan.read(number)[0].append_column("number", pa.array(rows)).filter(repeats)
        homes = plan.starts.searchsorted(plan.groups.keeper[rows[repeats]], "right") - 1
        for home in np.unique(homes):
            build.write_table(f"repeats/{home}/{number}.parquet", table.filter(homes == home))


def finish(number: int, plan: MergePlan, build: Folder, has_signals: bool) -> Receipt:
    """Writes one part's papers and dropped rows, and returns its receipt."""
    name, (table, rows) = plan.parts[number][0], plan.read(number)
    kept = (plan.groups.keeper[rows] == rows) & plan.usable(rows)
    listed = ~kept & ~plan.over_limit[rows]
    gone = table.filter(listed)
    reasons = map(plan.rejection, rows[listed], gone["merged_by"].to_pylist())
    dropped = [
        dropped_row(cells["source"], cells["row"], why, cells)
        for why, cells in zip(reasons, conform(gone, STAGED).to_pylist(), strict=True)
    ]
    if dropped:
        (build / "dropped").write_table(f"merged-{name}", pa.Table.from_pylist(dropped, DROPPED))

    merged, rows = _merged(plan, table.filter(kept), rows[kept], build / f"repeats/{number}")
    origins = conform(merged, RESTAGED, doi=plan.index["doi"].take(rows)).select(ORIGINS)
    papers, tables = _linked(plan, merged), {"origins": origins}
    if has_signals:
        tables["ingested"] = papers.select(SERVICE_COLUMNS)
        papers = _linked(plan, _with_signals(merged))
    if len(papers):
        for kind, part in (tables | {"papers": papers}).items():
            (build / kind).write_table(name, part)
    return Receipt.of_part(papers)


def _merged(
    plan: MergePlan, table: pa.Table, rows: Indices, repeats: Folder
) -> tuple[pa.Table, Indices]:
    """Returns the papers, with each one's final id as its `stored_id`, and their rows."""
    groups = defaultdict(list)
    for name in repeats.sizes():
        for cells in repeats.read_table(name).to_pylist():
            row = cells.pop("number")
            groups[plan.groups.keeper[row]].append((plan.groups.rank[row], cells))
    repeated = np.isin(rows, list(groups))
    merged = []
    for row, first in zip(rows[repeated], table.filter(repeated).to_pylist(), strict=True):
        group = [first, *(cells for _, cells in sorted(groups[row]))]
        signals = next((cells["signals"] for cells in group if cells["signals"]), None)
        merged.append(merge(group, plan.databases) | {"signals": signals})
    table = pa.concat_tables([table.filter(~repeated), pa.Table.from_pylist(merged, RESTAGED)])
    rows = np.concatenate([rows[~repeated], rows[repeated]])
    return conform(table, RESTAGED, stored_id=plan.ids(rows)), rows


def _linked(plan: MergePlan, merged: pa.Table) -> pa.Table:
    """Turns merged rows into papers, with each reference resolved to the id of a paper."""
    ids, written = merged["stored_id"], merged["references"].combine_chunks()
    rows = Resolver(plan.index, exported=True).rows(written.flatten())
    is_known = (rows >= 0) & plan.usable(rows)
    citing = pc.list_parent_indices(written).filter(is_known)
    references = reference_lists(ids, citing, plan.ids(rows[is_known]), written.is_null())
    texts = map(paper_text, merged["title"].to_pylist(), merged["abstract"].to_pylist())
    keys = list(map(content_key, texts))
    return conform(merged, PAPERS, id=ids, references=references, text_key=keys)


def _with_signals(merged: pa.Table) -> pa.Table:
    """Puts back the values and the references that `signals` gave to stored papers."""
    rows = merged.select(SERVICE_COLUMNS).to_pylist()
    for row, text in zip(rows, merged["signals"].to_pylist(), strict=True):
        given = json.loads(text or "{}")
        if "references" in given:
            given["references"] += row["references"] or []
        row |= given
    return conform(merged, RESTAGED, **{n: [row[n] for row in rows] for n in SERVICE_COLUMNS})


def _texts(work: Folder, files: Sequence[str], starts: Indices, rows: Indices) -> pa.Table:
    """Reads the start of the title and abstract of a few rows, which are in order."""
    tables = []
    for number, in_part in enumerate(np.split(rows, rows.searchsorted(starts[1:-1]))):
        if len(in_part):
            texts = work.read_table(files[number], TEXT_COLUMNS).take(in_part - starts[number])
            cut = [pc.utf8_slice_codeunits(texts[name], 0, 1000) for name in TEXT_COLUMNS]
            tables.append(pa.table(cut, TEXT_COLUMNS))
    return pa.concat_tables(tables)


def _names(index: pa.Table, groups: Groups) -> tuple[pa.Array, Groups]:
    """Returns the ids that replace rows' own: stored ones, and new ones for a shared loose id.

    Two papers may have one DOI or citation key. The later is then ID#2, and neither is dropped.
    """
    names = index["stored_id"].combine_chunks()
    loose = index["loose_id"].fill_null(False).to_numpy() & names.is_null().to_numpy(False)
    renamed = groups.id_taken & loose[groups.namer]
    if not renamed.any():
        return names, groups
    rows = np.unique(groups.namer[renamed])
    rows = rows[np.argsort(groups.rank[rows])]
    used = pc.coalesce(names, index["id"])
    taken, numbers = set(used.filter(pc.match_substring(used, "#")).to_pylist()), dict[str, int]()
    given = {}
    for row, shared in zip(rows, index["id"].take(rows).to_pylist(), strict=True):
        candidates = count(numbers.get(shared, 1) + 1)
        numbers[shared] = next(n for n in candidates if f"{shared}#{n}" not in taken)
        given[row] = f"{shared}#{numbers[shared]}"
    mask = pa.array(np.isin(np.arange(len(index)), rows))
    names = pc.replace_with_mask(names, mask, pa.array([given[row] for row in sorted(given)]))
    return names, replace(groups, id_taken=groups.id_taken & ~renamed)


def _pmids(aliases: pa.ChunkedArray) -> pa.ChunkedArray:
    """Returns each row's alias `pmid:NUMBER`, by which PubMed's references name papers."""
    flat, places = pc.list_flatten(aliases), np.full(len(aliases), -1)
    pmids = np.flatnonzero(pc.starts_with(flat, "pmid:").to_numpy())
    places[pc.list_parent_indices(aliases).to_numpy()[pmids]] = pmids
    return flat.take(pa.array(places, mask=places < 0))


def _deleted(ids: pa.ChunkedArray, deletions: Sequence[File]) -> Mask:
    deleted = np.zeros(len(ids), bool)
    if deletions:
        digits = pc.extract_regex(ids, r"^https://openalex\.org/W(?P<number>\d{1,18})$")
        works = pc.struct_field(digits, 0).cast(pa.int64())
        for block in (block for file in deletions for block in deleted_works(file)):
            deleted |= pc.is_in(works, block).to_numpy()
    return deleted
