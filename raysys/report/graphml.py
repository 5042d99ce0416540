"""The inspiration graph as a GraphML file, written by networkx."""

import re
from pathlib import Path
from typing import Any

from raysys.corpus.clean.dates import Published
from raysys.forecast.data.loading import Corpus
from raysys.forecast.graph.edges import GraphSummary, edge_table
from raysys.workspace.folder import replacing
from raysys.workspace.manifest import Manifest

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def write_graphml(corpus: Corpus, graph: Manifest, path: Path) -> str:
    import networkx as nx

    network = nx.DiGraph(verified=GraphSummary.of(graph).verified)
    papers = corpus.index.select(["id", "title", "published", "precision", "citations"])
    for paper in map(_writable, papers.to_pylist()):
        paper["published"] = str(Published(paper["published"], paper.pop("precision")))
        network.add_node(paper.pop("id"), **paper)
    for edge in map(_writable, edge_table(corpus, graph).to_pylist()):
        edge["similarity"] = round(edge["similarity"], 4)
        network.add_edge(edge.pop("earlier"), edge.pop("later"), **edge)
    with replacing(path) as file:
        nx.write_graphml(network, file, named_key_ids=True)
    return str(path.resolve())


def _writable(row: dict[str, Any]) -> dict[str, Any]:
    """The row without its nulls, and with a space for each character that XML cannot hold."""
    known = ((name, value) for name, value in row.items() if value is not None)
    return {name: _NOT_XML.sub(" ", v) if isinstance(v, str) else v for name, v in known}
