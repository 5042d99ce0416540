"""Stored papers, vectors and edges as a `Field`, in an order that does not depend on the files."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.corpus.clean.dates import periods
from raysys.corpus.clean.text import paper_text
from raysys.corpus.schema import PAPERS, SIGNALS, PapersSummary, paper_parts, read_parts
from raysys.errors import UserError
from raysys.forecast.data.field import Calendar, Field, Mask, day_number
from raysys.forecast.data.labels import DatedCitations
from raysys.forecast.data.texts import PackedTexts
from raysys.forecast.embeddings.embed import load_vectors
from raysys.stats import Floats, Indices, Vectors
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest
from raysys.workspace.store import Workspace

EDGES = pa.schema({"earlier": pa.string(), "later": pa.string(), "similarity": pa.float32()})
VERIFIED_EDGES = pa.schema([*EDGES, ("confidence", pa.float64()), ("rationale", pa.string())])
_MOST_IN_FULL_PRECISION = 250_000


@dataclass(frozen=True)
class Corpus:
    """A workspace's papers. Each column is read when it is first needed."""

    workspace: Workspace
    papers: Manifest
    horizon: int | None = None
    """If given, the only signal is citations within this many years."""
    uncounted: tuple[str, ...] = ()
    """The ids of papers whose counts are hidden, so that nothing learns from them."""

    def __reduce__(self) -> tuple[Any, ...]:
        """A task is sent where the papers are, and reads the columns itself."""
        return _reopened, (self.workspace.root, self.papers, self.horizon, self.uncounted)

    @cached_property
    def summary(self) -> PapersSummary:
        return PapersSummary.of(self.papers)

    @property
    def name(self) -> str:
        """What results call the field."""
        first, *others = self.summary.sources
        named = f"{first} and {len(others)} more" if others else first
        return "a synthetic field" if self.summary.synthetic else named

    @cached_property
    def index(self) -> pa.Table:
        """The small columns, by last possible date and then id. `stored` is the row on disk."""
        columns = ["id", "title", "published", "precision", "text_key", *SIGNALS]
        table = read_parts(paper_parts(self.workspace, self.papers), PAPERS, columns)
        table = table.append_column("stored", pa.array(np.arange(len(table))))
        table = table.append_column("end", pa.array(periods(table)[1]))
        return table.sort_by([("end", "ascending"), ("id", "ascending")]).combine_chunks()

    @cached_property
    def calendar(self) -> Calendar:
        start, end = periods(self.index)
        has_signal = ~np.isnan(list(self.signals.values())).all(axis=0)
        is_hidden = pc.is_in(self.index["id"], pa.array(self.uncounted, pa.string())).to_numpy()
        return Calendar(
            start=start.astype(np.float64),
            end=end.astype(np.float64),
            year_only=pc.equal(self.index["precision"], "year").to_numpy(),
            counted=has_signal & ~is_hidden,
            counted_on=day_number(self.summary.counted_on),
        )

    @cached_property
    def signals(self) -> dict[str, Floats]:
        if self.horizon:
            return {"citations": self.require_dated("--horizon").before(np.inf)}
        return {name: self.index[name].to_numpy().astype(np.float64) for name in SIGNALS}

    @cached_property
    def references(self) -> pa.ListArray:
        """The rows of `index` that each paper cites."""
        stored = read_parts(paper_parts(self.workspace, self.papers), PAPERS, ["references"])[0]
        rows = pc.index_in(pc.list_flatten(stored), self.index["id"]).combine_chunks()
        lengths = pc.list_value_length(stored).fill_null(0).to_numpy()
        offsets = pa.array(np.append(0, lengths.cumsum()), pa.int32())
        lists = pa.ListArray.from_arrays(offsets, rows, mask=stored.is_null().combine_chunks())
        return lists.take(self.index["stored"].combine_chunks())

    @cached_property
    def dated(self) -> DatedCitations | None:
        """Yearly counts if most papers have them, else the corpus's own references, if any."""
        yearly, end = self.column("citations_by_year"), self.index["end"].to_numpy()
        days = end.astype("M8[D]").astype(np.float64)
        if yearly.null_count < len(yearly) / 2:
            dated = DatedCitations.yearly(yearly, day_number(self.summary.counted_on))
        elif self.summary.edges:
            dated = DatedCitations.inside(self.references, days)
        else:
            return None
        return dated.within(self.horizon, days) if self.horizon else dated

    def require_dated(self, purpose: str) -> DatedCitations:
        if self.dated is None:
            raise UserError(
                f"{purpose} needs citations with dates: give most papers a citations_by_year "
                "column, or references to each other."
            )
        return self.dated

    @cached_property
    def has_abstract(self) -> Mask:
        """Is read a part at a time, since one Arrow column cannot hold over 2 GiB of text."""
        parts = paper_parts(self.workspace, self.papers)
        masks = [parts.read_table(n, ["abstract"])[0].is_valid().to_numpy() for n in parts.sizes()]
        return np.asarray(np.concatenate(masks)[self.index["stored"].to_numpy()])

    def column(self, name: str) -> pa.Array:
        """A stored column of short values, in the order of `index`. `texts` gives long ones."""
        stored = read_parts(paper_parts(self.workspace, self.papers), PAPERS, [name])[name]
        return stored.take(self.index["stored"]).combine_chunks()

    def field_inputs(self, embeddings: Manifest, graph: Manifest | None) -> dict[str, str]:
        """The recipe inputs of anything that is made from `field`."""
        return self.papers.as_input() | embeddings.as_input() | (graph.as_input() if graph else {})

    def vectors(self, embeddings: Manifest) -> Vectors:
        return load_vectors(self.workspace, self.papers, embeddings, self.index)

    def field(self, embeddings: Manifest, graph: Manifest | None) -> Field:
        references, dated = self.references, self.dated  # first, since making them takes room
        pa.default_memory_pool().release_unused()
        dtype = np.float16 if len(self.index) > _MOST_IN_FULL_PRECISION else np.float32
        field = Field(
            calendar=self.calendar,
            texts=PackedTexts.of(self._stored_texts(), self.index["stored"].to_numpy()),
            vectors=load_vectors(self.workspace, self.papers, embeddings, self.index, dtype),
            signals=self.signals,
            edges=self.edges(graph) if graph else np.zeros((2, 0), np.int64),
            titles=self.index["title"].combine_chunks(),
            references=references,
            dated=dated,
        )
        pa.default_memory_pool().release_unused()
        return field

    def texts(self) -> pa.Array:
        stored = pa.concat_arrays(list(self._stored_texts()))
        return stored.take(self.index["stored"].combine_chunks())

    def _stored_texts(self) -> Iterator[pa.Array]:
        parts = paper_parts(self.workspace, self.papers)
        for name in parts.sizes():
            columns = parts.read_table(name, ["title", "abstract"]).to_pydict().values()
            yield pa.array(map(paper_text, *columns), pa.large_string())

    def edges(self, graph: Manifest) -> Indices:
        edges = self.rows_of(read_parts(self.workspace.folder(graph), EDGES, ["earlier", "later"]))
        return edges[:, np.lexsort(edges)]

    def rows_of(self, edges: pa.Table) -> Indices:
        """Two rows: the places in `index` of the earlier and the later papers."""
        ends = (pc.index_in(edges[end], self.index["id"]) for end in ("earlier", "later"))
        return np.stack([places.to_numpy() for places in ends])


def _reopened(root: Folder, *fields: Any) -> Corpus:
    return Corpus(Workspace(root), *fields)
