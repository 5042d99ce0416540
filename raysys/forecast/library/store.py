"""A library: the papers that a review searches, with their words, vectors and citation graph.

`fit` stores one beside the model. Without that, one is made in memory from the corpus.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from raysys.corpus.schema import IMPRINTS, PAPERS, conform, paper_parts, read_parts
from raysys.forecast.data.field import REFERENCES, Mask
from raysys.forecast.data.loading import Corpus
from raysys.forecast.library.words import MOST_IN_A_BLOCK, WordIndex, index_block
from raysys.stats import Indices, Vectors
from raysys.workspace.folder import Folder, Tensors

_DETAILS = pa.schema(map(PAPERS.field, ["abstract", "aliases"]))
_ROWS_A_GROUP = 128
_IMPRINTS = "imprints.parquet"


class Details:
    """Papers' abstracts and other ids. They stay on disk, and are read a row group at a time."""

    def __init__(self, parts: Folder, stored: Indices) -> None:
        self._parts, self._stored = parts, stored
        self._groups: list[tuple[str, int]] = []
        sizes = []
        for name in parts.sizes():
            layout = pq.read_metadata(parts.path_of(name), filesystem=parts.filesystem)
            self._groups += [(name, group) for group in range(layout.num_row_groups)]
            sizes += [layout.row_group(group).num_rows for group in range(layout.num_row_groups)]
        self._starts = np.cumsum([0, *sizes])

    def take(self, rows: Sequence[int]) -> pa.Table:
        places = self._stored[list(rows)]
        groups = self._starts.searchsorted(places, "right") - 1
        tables = [_DETAILS.empty_table()]
        for group in np.unique(groups):
            name, number = self._groups[group]
            path, filesystem = self._parts.path_of(name), self._parts.filesystem
            with pq.ParquetFile(path, filesystem=filesystem) as file:
                table = conform(file.read_row_group(number, _DETAILS.names), _DETAILS)
            tables.append(table.take(places[groups == group] - self._starts[group]))
        return pa.concat_tables(tables).take(np.argsort(np.argsort(groups, kind="stable")))


@dataclass(frozen=True)
class Library:
    """Everything is in the order of `Corpus.index`, which is oldest first."""

    papers: pa.Table
    """`id`, `title`, `published`, `precision`, `citations`, `doi`, and those of `IMPRINTS`."""
    vectors: Vectors | None
    words: WordIndex
    references: pa.ListArray
    details: Details | None
    """None if only the titles are known."""
    retracted: Mask

    def read(self, rows: Sequence[int]) -> pa.Table:
        """These rows of `papers`, with their `abstract` and `aliases`."""
        papers = self.papers.take(pa.array(rows, pa.int64()))
        details = self.details.take(rows) if self.details else conform(papers, _DETAILS)
        return pa.Table.from_arrays(
            papers.columns + details.columns, papers.column_names + details.column_names
        )


def write_library(folder: Folder, corpus: Corpus) -> None:
    """Holds one part of the corpus at a time."""
    for number, block in enumerate(_blocks(corpus)):
        folder.write_tensors(f"words/{number:06}.safetensors", _indexed(block))
        buffer, details = pa.BufferOutputStream(), conform(block, _DETAILS)
        pq.write_table(details, buffer, _ROWS_A_GROUP, compression="zstd", write_statistics=False)
        folder.write(f"abstracts/{number:06}.parquet", buffer.getvalue())
    graph = {"stored": corpus.index["stored"], "references": corpus.references}
    folder.write_table("graph.parquet", pa.table(graph | {"retracted": corpus.column("retracted")}))
    folder.write_table(_IMPRINTS, imprints_of(corpus))


def imprints_of(corpus: Corpus) -> pa.Table:
    origins = corpus.workspace.folder(corpus.papers) / "origins"
    columns = {name: corpus.column(name) for name in ("authors", "venue")}
    if origins.sizes():
        located = read_parts(origins, IMPRINTS, ["journals", "volume", "page"])
        return conform(located.take(corpus.index["stored"]), IMPRINTS, **columns)
    return conform(pa.table(columns), IMPRINTS)


def stored_imprints(folder: Folder) -> pa.Table | None:
    return folder.read_table(_IMPRINTS) if folder.exists(_IMPRINTS) else None


def with_imprints(papers: pa.Table, imprints: pa.Table | None) -> pa.Table:
    """Unknown imprints are null."""
    imprints = conform(papers.select(["title"]), IMPRINTS) if imprints is None else imprints
    return pa.table(papers.columns + imprints.columns, papers.column_names + IMPRINTS.names)


def read_library(folder: Folder, papers: pa.Table, vectors: Vectors) -> Library:
    graph, words = folder.read_table("graph.parquet"), folder / "words"
    stored = graph["stored"].to_numpy()
    index = WordIndex(list(map(words.read_tensors, words.sizes())), stored)
    references = graph["references"].combine_chunks()
    details = Details(folder / "abstracts", stored)
    return Library(papers, vectors, index, references, details, _marked(graph["retracted"]))


def corpus_library(corpus: Corpus, vectors: Vectors | None) -> Library:
    papers = corpus.index.append_column("doi", corpus.column("doi"))
    papers = with_imprints(papers, imprints_of(corpus))
    stored = papers["stored"].to_numpy()
    index = WordIndex(list(map(_indexed, _blocks(corpus))), stored)
    details = Details(paper_parts(corpus.workspace, corpus.papers), stored)
    retracted = _marked(corpus.column("retracted"))
    return Library(papers, vectors, index, corpus.references, details, retracted)


def title_library(papers: pa.Table, vectors: Vectors) -> Library:
    """All that can be searched of a model that has no library, once its corpus is gone."""
    starts = range(0, len(papers), MOST_IN_A_BLOCK)
    blocks = [_indexed(papers.slice(start, MOST_IN_A_BLOCK)) for start in starts]
    index = WordIndex(blocks, np.arange(len(papers)))
    references = pa.nulls(len(papers), REFERENCES)
    return Library(papers, vectors, index, references, None, np.zeros(len(papers), bool))


def _marked(marks: pa.Array) -> Mask:
    return np.array(marks.fill_null(False), bool)


def _blocks(corpus: Corpus) -> Iterator[pa.Table]:
    parts = paper_parts(corpus.workspace, corpus.papers)
    for name in parts.sizes():
        part = parts.read_table(name, ["title", *_DETAILS.names])
        for start in range(0, len(part), MOST_IN_A_BLOCK):
            yield part.slice(start, MOST_IN_A_BLOCK)


def _indexed(papers: pa.Table) -> Tensors:
    abstracts = conform(papers, _DETAILS)["abstract"]
    return index_block(papers["title"].combine_chunks(), abstracts.combine_chunks())
