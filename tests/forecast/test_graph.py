import networkx as nx
import numpy as np
import pytest

from raysys import Scorer, UserError
from raysys.config.load import SettingsOverrides
from raysys.config.settings import GraphSettings
from raysys.forecast.data.field import Calendar
from raysys.forecast.embeddings.encoder import unit
from raysys.forecast.graph.candidates import earlier_neighbours
from raysys.forecast.graph.edges import edge_table
from raysys.report import lineage
from raysys.workspace.store import Workspace
from tests.browser import opened
from tests.llm.server import checksum, completion, error, user_text
from tests.support import choices, commands, planted_papers, write_papers

MARKUP = "</script><img src=x onerror='window.ran=1'> & \x07so"


@pytest.fixture
def workspace(cluster, planted, tmp_path):
    made = Workspace(tmp_path / "workspace")
    commands.ingest(made, SettingsOverrides(), [planted])
    return made


def test_a_verified_graph_from_verdicts_to_export_and_report(workspace, server, tmp_path):
    def respond(body):
        kind = checksum(user_text(body)) % 8
        verdict = {"rationale": MARKUP, "is_inspired": kind > 2, "confidence": kind / 10}
        return completion(body, verdict, refusal=None if kind else "No.")

    server.respond = respond
    named = {"llm__model": "openai:m", "llm__base_url": server.url, "calls__batch": True}
    plain = commands.graph(workspace, SettingsOverrides())
    dry = commands.graph(workspace, choices(calls__dry_run=True, **named))
    assert (dry["calls"], server.calls) == (plain["candidates"], [])
    assert not workspace.manifest("graph").summary["verified"]

    first = commands.graph(workspace, choices(calls__attempts=1, **named))
    kinds = np.bincount([checksum(user_text(body)) % 8 for body in server.calls])
    assert first["verified"]
    assert (first["candidates"], first["failed"]) == (plain["candidates"], kinds[0])
    assert first["edges"] == kinds[6:].sum()
    assert first["edges"] + sum(first["dropped"].values()) == first["citations"]
    assert "--retry-failed" in str(first["notices"])

    server.calls, path = [], tmp_path / "graph.graphml"
    lenient = commands.graph(workspace, choices(graph__min_confidence=0.4), graphml=path)
    assert (lenient["edges"], server.calls) == (kinds[4:].sum(), [])
    graph = nx.read_graphml(path)
    assert (len(graph), graph.size(), graph.graph["verified"]) == (240, lenient["edges"], True)
    for earlier, later, edge in graph.edges(data=True):
        assert graph.nodes[earlier]["published"] < graph.nodes[later]["published"]
        assert edge["rationale"] == MARKUP.replace("\x07", " ")

    paper = max(graph, key=lambda node: min(graph.in_degree(node), graph.out_degree(node)))
    report = commands.report(workspace, SettingsOverrides(), None, [paper])["report"]
    with opened(report) as page:
        assert graph.nodes[paper]["title"] in page.inner_text("#lineage h3")
        sides = [side.locator("li").count() for side in page.locator("#lineage section").all()]
        assert sides == [graph.in_degree(paper), graph.out_degree(paper)]
        assert "</script><img" in page.inner_text("#lineage")
        other = next(graph.successors(paper))
        page.fill("#lineage-search", graph.nodes[other]["title"])
        page.locator("#lineage-found button").first.click()
        assert graph.nodes[other]["title"] in page.inner_text("#lineage h3")
        assert page.evaluate("window.ran") is None

    server.respond = lambda b: completion(
        b, {"rationale": "", "is_inspired": True, "confidence": 1}
    )
    mended = commands.graph(workspace, choices(calls__retry_failed=True, calls__batch=True))
    assert (mended["failed"], mended["edges"]) == (0, lenient["edges"] + kinds[0])
    assert len(server.calls) == kinds[0]
    assert not commands.graph(workspace, choices(llm__model="none"))["verified"]


def test_a_large_graph_gives_the_report_whole_lineages_of_fewer_papers(workspace, monkeypatch):
    from raysys.forecast.data.loading import Corpus

    commands.graph(workspace, SettingsOverrides())
    corpus, graph = Corpus(workspace, workspace.manifest("papers")), workspace.manifest("graph")
    edges = edge_table(corpus, graph).to_pylist()
    monkeypatch.setattr(lineage, "_MOST_EDGES", 40)
    shown = lineage.lineage(corpus, graph, [edges[0]["later"]], [])
    assert shown.papers[0][0] == edges[0]["later"]
    assert 1 < shown.whole < shown.total and len(shown.edges) <= 40
    for row, (paper, *_) in enumerate(shown.papers[: shown.whole]):
        own = sum(paper in (edge["earlier"], edge["later"]) for edge in edges)
        assert sum(row in edge[:2] for edge in shown.edges) == own
    with pytest.raises(UserError, match="No paper has the id 'x'"):
        lineage.lineage(corpus, graph, ["x"], [])


def test_neighbours_are_the_nearest_earlier_papers_whatever_comes_later():
    vectors, days = unit(np.random.default_rng(0).normal(size=(900, 16))), np.arange(900.0) * 3

    def found(count):
        flags = np.zeros(count, bool)
        calendar = Calendar(days[:count], days[:count], flags, ~flags, 9e9)
        pairs = earlier_neighbours(vectors[:count], calendar, GraphSettings(top_k=5))
        return set(map(tuple, pairs.T.tolist()))

    exact = {
        (earlier, later)
        for later in range(21, 900)
        for earlier in np.argsort(-vectors[: later - 20] @ vectors[later])[:5].tolist()
    }
    everything = found(900)
    assert len(everything & exact) > 0.99 * len(exact)
    assert found(500) == {pair for pair in everything if pair[1] < 500}


def test_a_corpus_without_references_gets_edges_from_neighbours(cluster, tmp_path):
    papers = [p | {"references": None, "published": p["published"][:4]} for p in planted_papers()]
    workspace = Workspace(tmp_path / "workspace")
    commands.ingest(workspace, SettingsOverrides(), [write_papers(tmp_path / "a.parquet", papers)])
    assert "--candidates neighbours" in str(
        commands.graph(workspace, SettingsOverrides())["notices"]
    )
    assert commands.graph(workspace, choices(graph__candidates="neighbours"))["edges"] > 240
    assert commands.graph(workspace, SettingsOverrides())["edges"] > 240


def test_vectors_from_a_server_are_paid_for_once_and_score_drafts(workspace, server):
    faults = [error(500), error(400, "The maximum context length is 8192 tokens.")]
    server.embedding_fault = lambda _: faults.pop() if faults else None
    named = {"embed__model": "openai:text-embedding-3-large", "embed__precomputed": False}
    named |= {"llm__base_url": server.url, "llm__input_price": 0.13}
    dry = commands.embed(workspace, choices(calls__dry_run=True, **named))
    assert (dry["calls"], server.calls) == (2, [])
    made = commands.embed(workspace, choices(calls__max_cost=1, **named))
    assert (made["size"], made["computed"], made["usage"]["calls"]) == (32, 240, 4)
    assert made["usage"]["cost"] == pytest.approx(0.13 * server.billed[0] / 1e6)
    assert "were cut" in str(made["notices"])

    assert commands.fit(workspace, SettingsOverrides())["usage"]["calls"] == 0
    paper = planted_papers()[7]
    [score] = Scorer(str(workspace.root)).score([{k: paper[k] for k in ("title", "abstract")}])
    assert score.nearest[0].similarity > 0.9
