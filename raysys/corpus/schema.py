"""How papers are stored, and the corpus's summary. An unknown value is null, never zero."""

from datetime import date

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from raysys.notices import Notice
from raysys.records import Record
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest
from raysys.workspace.store import Workspace

SIGNALS = ("citations", "influential_citations", "github_stars", "altmetric")

PROVENANCE = ("database", "aliases", "repositories")

PAPERS = pa.schema(
    {
        "id": pa.string(),
        "title": pa.string(),
        "abstract": pa.string(),
        "published": pa.date32(),  # the first day of the year or month, if only that is known
        "precision": pa.string(),  # year, month or day
        "references": pa.list_(pa.string()),  # ids of papers in the same corpus
        "citations": pa.int64(),
        "influential_citations": pa.int64(),
        "github_stars": pa.int64(),
        "altmetric": pa.float64(),
        "citations_by_year": pa.list_(pa.struct({"year": pa.int16(), "count": pa.int64()})),
        "venue": pa.string(),
        "doi": pa.string(),
        "full_text": pa.string(),
        "survey": pa.bool_(),
        "fields": pa.list_(pa.string()),
        "open_access": pa.bool_(),
        "embedding": pa.list_(pa.float32()),
        "text_key": pa.string(),  # a hash of the text that encoders read
        "database": pa.string(),  # that gave `citations`; else that gave the paper
        "aliases": pa.list_(pa.string()),  # see identifiers.py
        "repositories": pa.list_(pa.string()),  # those named in its source's comment
    }
)

# Rows before duplicates are merged. Here `references` still holds what the source wrote.
STAGED = pa.schema(
    [
        *PAPERS,
        ("source", pa.string()),
        ("row", pa.int64()),
        ("title_key", pa.string()),
        ("abstract_key", pa.string()),
        ("journals", pa.list_(pa.string())),
        ("volume", pa.string()),
        ("page", pa.string()),
        ("counted_on", pa.date32()),
    ]
)

DROPPED = pa.schema(
    {
        "source": pa.string(),
        "row": pa.int64(),
        "reason": pa.string(),
        "detail": pa.string(),
        "record": pa.string(),  # the row as JSON
    }
)


class CitationCounts(Record):
    """When a corpus's citations were counted, and how many papers each database counted."""

    counted_on: date
    counted_on_from: str
    counted_by: dict[str, int] = {}


class FunnelStep(Record):
    step: str
    papers: int


class CorpusFacts(CitationCounts):
    """The part of the summary that cannot be worked out from the stored papers."""

    sources: list[str]
    synthetic: bool
    source_notices: list[Notice] = []
    funnel: list[FunnelStep] = []
    ingested: CitationCounts | None = None
    """The counts before `signals` ran. This field and those below are set by `signals`."""
    lookups: dict[str, dict[str, int]] = {}
    """How the look-ups ended, by SERVICE.SIGNAL."""
    counts_from: str | None = None
    failed: int = 0


class PapersSummary(CorpusFacts):
    databases: list[str]
    first_year: int
    last_year: int
    signals: dict[str, int]
    """How many papers have each signal."""
    with_counts: int
    surveys: int
    edges: int
    no_abstract: int
    vectors: int
    full_texts: int = 0
    vector_sizes: list[int]


def paper_parts(workspace: Workspace, papers: Manifest) -> Folder:
    return workspace.folder(papers) / "papers"


def read_part(folder: Folder, name: str) -> pa.Table:
    """Papers, with null in the columns that the release which stored them did not have."""
    table = folder.read_table(name)
    columns = [
        table[f.name] if f.name in table.schema.names else pa.nulls(len(table), f.type)
        for f in PAPERS
    ]
    return pa.table(columns, schema=PAPERS)


def read_parts(folder: Folder, schema: pa.Schema, columns: list[str] | None = None) -> pa.Table:
    empty = schema.empty_table().select(columns or schema.names)
    parts = [folder.read_table(name, columns).cast(empty.schema) for name in folder.sizes()]
    return pa.concat_tables([empty, *parts])


def rows_in(column: pa.ChunkedArray, wanted: pa.Array | pa.ChunkedArray) -> npt.NDArray[np.int64]:
    """The first row that has each wanted value, or -1.

    It hashes the batch, where Arrow's `index_in` would hash the column again for every batch.
    """
    distinct = wanted.unique().drop_null()
    rows = np.full(len(distinct) + 1, -1)
    if len(distinct):
        which = pc.index_in(column, distinct).fill_null(-1).to_numpy()
        found = np.flatnonzero(which >= 0)[::-1]
        rows[which[found]] = found
    return np.asarray(rows[pc.index_in(wanted, distinct).fill_null(-1).to_numpy()])
