"""Drafts of a corpus whose vectors come from a paid server, by every way in."""

import asyncio
import shutil

import pytest
import ray
from mcp import Client

import raysys
from raysys.agents.server import McpServer
from raysys.config.alignment import RewardWeights
from raysys.config.llms import CallSettings
from raysys.ideate.rl.rewards import RewardFunction, RewardSpec
from raysys.llm.client import LlmClient
from raysys.pipeline.served import server_gate
from raysys.workspace.store import Workspace
from tests.cli.inprocess import document, run
from tests.llm.server import serving as model_server
from tests.serve.inprocess import serving
from tests.support import choices, commands, planted_papers, write_papers

PRICE = 40
DRAFT = {key: planted_papers()[7][key] for key in ("title", "abstract")}
TYPED = ("--title", DRAFT["title"], "--text", DRAFT["abstract"])


@pytest.fixture(scope="module")
def built(cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("paid")
    workspace = Workspace(folder / "workspace")
    commands.ingest(workspace, choices(), [write_papers(folder / "p.parquet", planted_papers(120))])
    with model_server() as server:
        named = {"embed__model": "openai:e", "embed__precomputed": False}
        commands.embed(
            workspace, choices(llm__base_url=server.url, llm__input_price=PRICE, **named)
        )
        commands.fit(workspace, choices(fit__forecaster="svr", fit__audit_papers=0))
        yield folder / "workspace", server


@pytest.fixture
def root(built, tmp_path):
    return shutil.copytree(built[0], tmp_path / "workspace")


@pytest.fixture
def server(built):
    built[1].calls, built[1].billed = [], [0, 0]
    return built[1]


def bill(server):
    return PRICE * server.billed[0] / 1e6


@pytest.mark.parametrize("name", ["score", "review"])
def test_a_command_prices_caps_and_counts_them(root, server, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)  # where a review's page is written
    assert document(name, *TYPED, "-w", root, "--dry-run")["cost"] > 0
    (many := tmp_path / "many.csv").write_text("abstract\n" + f'"{DRAFT["abstract"]}"\n' * 2000)
    for refused in (run(name, many, "-w", root), run(name, *TYPED, "-w", root, "--max-cost", 0)):
        assert (refused.exit_code, "higher --max-cost" in refused.stderr) == (2, True)
    assert server.calls == []
    assert document(name, *TYPED, "-w", root)["usage"]["cost"] == pytest.approx(bill(server))
    assert bill(server) > 0


def test_a_dry_run_of_ideas_calls_nothing_and_prices_them(root, server):
    asked = ("ideate", "Graph layout", "--llm", "openai:m", "--base-url", server.url, "-w", root)
    stages = document(*asked, "--dry-run")["stages"]
    assert ([stage["stage"] for stage in stages][-1], server.calls) == ("proposal", [])


def test_python_and_an_agent_are_capped(root, server):
    for call in (raysys.Scorer(root).score, raysys.Reviewer(root).review):
        with pytest.raises(raysys.UserError, match="would pass the cap"):
            call([DRAFT], settings={"calls.max_cost": 0})

    async def search():
        offering = McpServer(Workspace(root), [], CallSettings(max_cost=0))
        async with Client(offering._server) as client:
            return await client.call_tool("search", {"query": "Graph layout"})

    assert "would pass the cap" in asyncio.run(search()).content[0].text
    assert server.calls == []
    entry = document("mcp", "-w", root, "--max-cost", 2)["mcpServers"]["raysys"]
    assert entry["args"][-2:] == ["--set", "calls.max_cost=2.0"]


def test_one_cap_covers_a_servers_models_and_its_restarts(root, server):
    def answers(cap):
        with serving(root, settings=choices(calls__max_cost=cap).resolve()) as client:
            return [
                client.post(f"/v1/{m}", json={"papers": [DRAFT]}) for m in ("forecast", "review")
            ]

    assert [answer.status_code for answer in answers(5)] == [200, 200]
    spent, server.calls = bill(server), []
    assert server_gate(Workspace(root), choices().resolve()).account.total() == pytest.approx(spent)
    assert all("would pass the cap" in answer.json()["error"] for answer in answers(spent))
    assert server.calls == []


def test_rollouts_scored_in_workers_count_against_the_commands_cap(root, server):
    workspace = Workspace(root)
    client = LlmClient(workspace, choices(calls__max_cost=0.3).resolve(), "rl")
    forecaster, gate = workspace.manifest("model"), client.for_workers()
    spec = RewardSpec(workspace.root, RewardWeights(), forecaster=forecaster, gate=gate)

    def score_until_refused(spec):
        rewards = RewardFunction(spec)
        for _ in range(100):
            rewards.forecasts([DRAFT["title"]], [DRAFT["abstract"]])

    for worker in [ray.remote(score_until_refused).remote(spec) for _ in range(2)]:
        with pytest.raises(raysys.UserError, match="higher --max-cost"):
            ray.get(worker)
    assert 0.1 < client.finish().cost == pytest.approx(bill(server))
    assert bill(server) <= 0.3
