"""Stored papers, vectors and edges as a `Field`, in an order that does not depend on the files."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.corpus.dates import periods
from raysys.corpus.schema import PAPERS, SIGNALS, paper_parts, read_parts
from raysys.corpus.text import paper_text
from raysys.forecast.embed import load_vectors
from raysys.forecast.encoder import Vectors
from raysys.forecast.field import Calendar, Field, day_number
from raysys.forecast.impact import Floats, Indices
from raysys.workspace.manifest import Manifest
from raysys.workspace.store import Workspace

EDGES = pa.schema({"earlier": pa.string(), "later": pa.string(), "similarity": pa.float32()})
VERIFIED_EDGES = pa.schema([*EDGES, ("confidence", pa.float64()), ("rationale", pa.string())])


@dataclass(frozen=True)
class Corpus:
    """Reads each column when it is first needed."""

    workspace: Workspace
    papers: Manifest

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
        return Calendar(
            start=start.astype(np.float64),
            end=end.astype(np.float64),
            year_only=pc.equal(self.index["precision"], "year").to_numpy(),
            counted=np.any([self.index[name].is_valid().to_numpy() for name in SIGNALS], axis=0),
            counted_on=day_number(date.fromisoformat(self.papers.summary["counted_on"])),
        )

    @cached_property
    def signals(self) -> dict[str, Floats]:
        return {name: self.index[name].to_numpy().astype(np.float64) for name in SIGNALS}

    def field_inputs(self, embeddings: Manifest, graph: Manifest | None) -> dict[str, str]:
        """The recipe inputs of anything that is made from `field`."""
        return self.papers.as_input() | embeddings.as_input() | (graph.as_input() if graph else {})

    def vectors(self, embeddings: Manifest) -> Vectors:
        return load_vectors(self.workspace, self.papers, embeddings, self.index)

    def field(self, embeddings: Manifest, graph: Manifest | None) -> Field:
        field = Field(
            calendar=self.calendar,
            texts=self.texts(),
            vectors=self.vectors(embeddings),
            signals=self.signals,
            edges=self._edges(graph) if graph else np.zeros((2, 0), np.int64),
        )
        pa.default_memory_pool().release_unused()
        return field

    def texts(self) -> pa.Array:
        parts = paper_parts(self.workspace, self.papers)
        chunks = []
        for name in parts.sizes():
            columns = parts.read_table(name, ["title", "abstract"]).to_pydict().values()
            chunks.append(pa.array(map(paper_text, *columns), pa.large_string()))
        return pa.concat_arrays(chunks).take(self.index["stored"].combine_chunks())

    def _edges(self, graph: Manifest) -> Indices:
        edges = self.rows_of(read_parts(self.workspace.folder(graph), EDGES, ["earlier", "later"]))
        return edges[:, np.lexsort(edges)]

    def edge_table(self, graph: Manifest) -> pa.Table:
        schema = VERIFIED_EDGES if graph.summary["verified"] else EDGES
        return read_parts(self.workspace.folder(graph), schema)

    def rows_of(self, edges: pa.Table) -> Indices:
        """Two rows: the places in `index` of the earlier and the later papers."""
        ends = (pc.index_in(edges[end], self.index["id"]) for end in ("earlier", "later"))
        return np.stack([places.to_numpy() for places in ends])
