"""Defines how papers are stored, and their summary. An unknown value is null, never zero."""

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

SERVICE_COLUMNS = [*SIGNALS, "citations_by_year", "references", "database"]
"""The columns that `signals` may change. It keeps their first values under `ingested/`."""
UNNAMED = "an unnamed database"
SIGNALS_ASKED = "signals"
"""The key of the recipe's settings under which `signals` records what it added."""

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
        "retracted": pa.bool_(),  # true or null; corpora of earlier releases lack the column
        "authors": pa.list_(pa.string()),  # see authors.py; they lack this one too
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
        ("preprint", pa.bool_()),  # by its document type
        ("loose_id", pa.bool_()),  # a hash, a DOI or a citation key, which two papers may share
    ]
)

# What `ingest --add` needs of each paper's staged row. It is stored under `origins/`, part by part.
ORIGINS = ["id", "references", "source", "row", "journals", "volume", "page", "counted_on"]
ORIGINS += ["doi", "preprint", "loose_id"]  # the row's own; earlier releases kept none of these

# The rows of a stored corpus are staged again with more columns.
RESTAGED = pa.schema(
    [
        *STAGED,
        ("stored_id", pa.string()),  # of the stored paper that the row is, or was merged into
        ("merged_by", pa.string()),  # the reason for that merge
        ("signals", pa.string()),  # what `signals` changed, as JSON
    ]
)

# What a bibliography prints of a paper, beside its title and year.
IMPRINTS = pa.schema(map(STAGED.field, ["authors", "venue", "journals", "volume", "page"]))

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
    counted_since: date | None = None
    """The day of the oldest counts. It is set once papers have been added to the corpus."""


class FunnelStep(Record):
    step: str
    papers: int


class Merge(Record):
    source: str
    row: int | None
    into: str
    reason: str


class CorpusFacts(CitationCounts):
    """The part of the summary that cannot be worked out from the stored papers."""

    sources: list[str]
    synthetic: bool
    source_notices: list[Notice] = []
    funnel: list[FunnelStep] = []
    columns: dict[str, dict[str, str]] = {}
    """The column that was taken for each field, by the first table that had those columns."""
    merges: list[Merge] = []
    """The first merges. All are among the dropped rows."""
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
    total_citations: int | None = None
    retracted: int = 0
    surveys: int
    edges: int
    no_abstract: int
    vectors: int
    full_texts: int = 0
    vector_sizes: list[int]

    def counts_as_ingested(self) -> CitationCounts:
        return self.ingested or CitationCounts(**self.model_dump(exclude_unset=True))


def paper_parts(workspace: Workspace, papers: Manifest) -> Folder:
    return workspace.folder(papers) / "papers"


def conform(table: pa.Table, schema: pa.Schema, **columns: object) -> pa.Table:
    """Fits a table to a schema, with `columns` in place of its own and null in any it lacks."""
    known = dict(zip(table.column_names, table.columns, strict=True)) | columns
    return pa.table(
        [known[f.name] if f.name in known else pa.nulls(len(table), f.type) for f in schema],
        schema=schema,
    )


def read_ingested(corpus: Folder, name: str) -> pa.Table:
    """Reads one part of a corpus as it was before any signals were added."""
    table, ingested = (corpus / "papers").read_table(name), corpus / "ingested"
    first = ingested.read_table(name) if ingested.exists(name) else table.select([])
    return conform(table, PAPERS, **{column: first[column] for column in first.column_names})


def copy_parts(corpus: Folder, out: Folder, *kinds: str) -> None:
    for kind in kinds:
        for name in (corpus / kind).sizes():
            (out / kind).write(name, (corpus / kind).read(name))


def read_parts(folder: Folder, schema: pa.Schema, columns: list[str] | None = None) -> pa.Table:
    """Reads every part. A column that an earlier release did not store is null."""
    empty = schema.empty_table().select(columns or schema.names)
    parts = [conform(folder.read_table(name, columns), empty.schema) for name in folder.sizes()]
    return pa.concat_tables([empty, *parts])


def rows_in(column: pa.ChunkedArray, wanted: pa.Array | pa.ChunkedArray) -> npt.NDArray[np.int64]:
    """Returns the first row of a whole corpus's column that has each wanted value, or -1.

    It hashes the batch, where Arrow's `index_in` would hash the column again for every batch.
    """
    distinct = wanted.unique().drop_null()
    rows = np.full(len(distinct) + 1, -1)
    if len(distinct):
        which = pc.index_in(column, distinct).fill_null(-1).to_numpy()
        matched = np.flatnonzero(which >= 0)[::-1]
        rows[which[matched]] = matched
    return np.asarray(rows[pc.index_in(wanted, distinct).fill_null(-1).to_numpy()])
