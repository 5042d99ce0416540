"""The graph as GraphML, written a batch at a time."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from raysys.corpus.clean.dates import Published
from raysys.forecast.data.loading import Corpus
from raysys.report.templating import template
from raysys.workspace.folder import replacing
from raysys.workspace.manifest import Manifest

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def write_graphml(corpus: Corpus, graph: Manifest, path: Path) -> str:
    papers = _rows(corpus.index.select(["id", "title", "published", "precision", "citations"]))
    pieces = template("graph.graphml").generate(
        papers=(p | {"published": Published(p["published"], p["precision"])} for p in papers),
        edges=_rows(corpus.edge_table(graph)),
        verified=graph.summary["verified"],
    )
    with replacing(path) as file:
        file.writelines(_NOT_XML.sub(" ", piece).encode() for piece in pieces)
    return str(path.resolve())


def _rows(table: pa.Table) -> Iterator[dict[str, Any]]:
    for batch in table.to_batches(10_000):
        yield from batch.to_pylist()
