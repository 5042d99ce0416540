"""Joins Semantic Scholar's datasets by corpus id.

`papers` is filtered first. Every shard is then read once, and its rows about the papers that are
left are sorted into buckets, each of which is small enough to join in memory.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from raysys.config.sources import Selection
from raysys.corpus.clean.columns import ColumnFinder
from raysys.corpus.clean.dates import Published
from raysys.corpus.clean.identifiers import SEMANTIC_SCHOLAR
from raysys.corpus.clean.selection import OVER_LIMIT, at_random, ruled_out
from raysys.corpus.readers.dialects import s2_aliases, s2_types
from raysys.corpus.readers.files import File
from raysys.corpus.readers.record import Origin, RawRecord
from raysys.corpus.shards.reading import read_additions, read_paper_shard
from raysys.corpus.steps import IngestStep, run_steps
from raysys.runtime.running import Shared
from raysys.runtime.tasks import run_task
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import digest, tally

Ids = npt.NDArray[np.int64]

BUCKET_PAPERS = 10_000
_HELD_BYTES = 2**28


@dataclass(frozen=True)
class Shard:
    file: File
    kind: str
    digest: str


@dataclass(frozen=True)
class Bucket:
    """The rows of every dataset about one range of corpus ids, which are read as whole papers."""

    folder: Folder
    parts: dict[str, list[str]]
    """The bucket's files, by dataset."""
    identity: str
    with_references: bool
    counted_on: date | None
    name: str = "Semantic Scholar datasets"
    bulk: bool = True

    def digest(self) -> str:
        return self.identity

    def records(self, finder: ColumnFinder) -> Iterator[RawRecord]:
        abstracts = self._values("s2orc", "abstract") | self._values("abstracts", "abstract")
        texts = self._values("s2orc", "full_text") | self._values("s2orc_v2", "full_text")
        vectors, cited = self._values("vectors", "embedding"), self._cited()
        for table in self._tables("papers"):
            for paper in table.to_pylist():
                key, day = paper["corpusid"], paper["published"]
                external = paper["externalids"] or {}
                listed = self.with_references and (key in cited or paper["referencecount"])
                cells = {
                    "id": str(key),
                    "title": paper["title"],
                    "abstract": abstracts.get(key),
                    "published": day and str(Published(day, paper["precision"])),
                    "citationcount": paper["citationcount"],
                    "influentialcitationcount": paper["influentialcitationcount"],
                    "references": cited.get(key, []) if listed else None,
                    "type": s2_types(paper.get("publicationtypes")),
                    "authors": paper.get("authors"),
                    "doi": external.get("DOI"),
                    "full_text": texts.get(key),
                    "embedding": vectors.get(key),
                    "counted_on": self.counted_on,
                    **{name: paper[name] for name in ("venue", "fields", "open_access")},
                }
                names = s2_aliases(external | {"CorpusId": key})
                yield RawRecord(key, cells, origin=Origin(SEMANTIC_SCHOLAR, names))

    def _tables(self, kind: str) -> Iterator[pa.Table]:
        return map(self.folder.read_table, self.parts.get(kind, ()))

    def _values(self, kind: str, column: str) -> dict[int, Any]:
        values: dict[int, Any] = {}
        for table in self._tables(kind):
            table = table.select(["corpusid", column]).drop_null()
            values.update(zip(table["corpusid"].to_pylist(), table[column].to_numpy(), strict=True))
        return values

    def _cited(self) -> dict[int, list[str]]:
        """Lists each paper's references once, though a release repeats its edges."""
        if not self.parts.get("citations"):
            return {}
        edges = pa.concat_tables(self._tables("citations"))
        lists = edges.group_by("corpusid", use_threads=False).aggregate([("cited", "distinct")])
        cited = lists["cited_distinct"].cast(pa.list_(pa.string()))
        return dict(zip(lists["corpusid"].to_pylist(), cited.to_pylist(), strict=True))


def join(
    shards: list[Shard], selection: Selection, counted_on: date | None, work: Folder
) -> tuple[list[Bucket], Counter[str]]:
    """Returns the buckets, and how many papers were left out for each reason."""
    if not shards:
        return [], Counter()
    filtering = [
        IngestStep(
            digest([shard.digest, selection.recorded()]),
            partial(_filter, shard.file, selection),
            shard.file,
        )
        for shard in shards
        if shard.kind == "papers"
    ]
    left_out = run_steps(filtering, work, "Filtering papers", on_ray=True)
    filtered = [work / step.key for step in filtering]
    ids, left_out[OVER_LIMIT] = run_task("Choosing papers", _choose, filtered, selection)
    if not len(ids):
        return [], +left_out

    choice, wanted = digest(sorted(step.key for step in filtering)), Shared(ids)
    sorting: list[tuple[str, IngestStep]] = []
    for step in filtering:
        sort = partial(_sort_papers, work / step.key, wanted)
        sorting.append(("papers", IngestStep(digest([choice, step.key]), sort)))
    for shard in shards:
        if shard.kind != "papers":
            sort = partial(_sort, shard, wanted)
            sorting.append(
                (shard.kind, IngestStep(digest([choice, shard.digest]), sort, shard.file))
            )
    run_steps([step for _, step in sorting], work, "Sorting shards by paper", on_ray=True)

    identity = digest([[step.key for _, step in sorting], counted_on])
    with_references = any(shard.kind == "citations" for shard in shards)
    buckets = [
        Bucket(work, {}, f"{identity}-{number}", with_references, counted_on)
        for number in range(math.ceil(len(ids) / BUCKET_PAPERS))
    ]
    for kind, step in sorting:
        for name in _parts(work / step.key):
            bucket = buckets[int(name.partition("-")[0])]
            bucket.parts.setdefault(kind, []).append(f"{step.key}/{name}")
    return buckets, +left_out


def _choose(filtered: list[Folder], selection: Selection) -> tuple[Ids, int]:
    """Returns the corpus ids within the limit, in order, and the number of rows beyond it."""
    tables = (f.read_table(name, ["corpusid"]) for f in filtered for name in _parts(f))
    rows = np.concatenate([np.zeros(0, np.int64), *(table[0].to_numpy() for table in tables)])
    ids = np.unique(rows)
    ids = ids[at_random(pa.array(ids), selection.limit, selection.seed)]
    return ids, int((~np.isin(rows, ids)).sum())


def _parts(folder: Folder) -> list[str]:
    return [name for name in folder.sizes() if name.endswith(".parquet")]


def _filter(file: File, selection: Selection, out: Folder) -> Mapping[str, int]:
    left_out: Counter[str] = Counter()

    def kept() -> Iterator[pa.Table]:
        for table in read_paper_shard(file):
            left_out["no corpus id"] += table["corpusid"].null_count
            table = table.filter(table["corpusid"].is_valid())
            reasons = ruled_out(table, selection)
            left_out.update(tally(reasons))
            yield table.filter(reasons.is_null())

    for number, table in enumerate(_gathered(kept())):
        out.write_table(f"{number:05}.parquet", table)
    return +left_out


def _sort_papers(filtered: Folder, ids: Shared[Ids], out: Folder) -> None:
    tables = map(filtered.read_table, _parts(filtered))
    chosen = (table.filter(_among(ids.value, table["corpusid"])) for table in tables)
    _write_buckets(chosen, ids.value, out)


def _sort(shard: Shard, ids: Shared[Ids], out: Folder) -> None:
    chosen = read_additions(shard.kind, shard.file, partial(_among, ids.value))
    _write_buckets(chosen, ids.value, out)


def _among(ids: Ids, column: pa.ChunkedArray) -> npt.NDArray[np.bool_]:
    keys = column.fill_null(-1).to_numpy()
    return np.asarray(ids[np.minimum(ids.searchsorted(keys), len(ids) - 1)] == keys)


def _write_buckets(tables: Iterable[pa.Table], ids: Ids, out: Folder) -> None:
    for number, table in enumerate(_gathered(tables)):
        table = table.sort_by("corpusid")
        starts = table["corpusid"].to_numpy().searchsorted(ids[::BUCKET_PAPERS])
        for bucket, (start, end) in enumerate(zip(starts, [*starts[1:], len(table)], strict=True)):
            if end > start:
                out.write_table(f"{bucket:05}-{number:05}.parquet", table[start:end])


def _gathered(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Concatenates small tables, so that fewer files are written."""
    held, size = [], 0
    for table in filter(len, tables):
        held.append(table)
        size += table.nbytes
        if size > _HELD_BYTES:
            yield pa.concat_tables(held)
            held, size = [], 0
    if held:
        yield pa.concat_tables(held)
