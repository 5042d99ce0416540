"""`raysys mcp`: once over real standard input and output, and its guards in this process."""

import asyncio
import os
import shutil
import sys

import pytest
from mcp import Client, StdioServerParameters

import raysys
from raysys import UserError
from raysys.agents.schemas import Draft
from raysys.agents.tools import Tools
from raysys.workspace.store import Workspace
from tests.cli.inprocess import document, run
from tests.released import Released
from tests.review.conftest import ABSTRACT, TITLE
from tests.support import ROOT

DRAFT = {"title": TITLE, "abstract": ABSTRACT}
MANUSCRIPT = f"# {TITLE}\n\n## Abstract\n\n{ABSTRACT}\n\n## Introduction\n\nText.\n"
DOCUMENTED_FIGURES = {
    *("rank", "score", "subject_score", "percentile", "percentile_range"),
    *("top10_chance", "top50_chance", "warnings", "tied_with"),
}
NOISY = """
import os, sys
from raysys.cli.main import main
from raysys.review.reviewer import Reviewer

def search(*arguments, search=Reviewer.search):
    print("noise from Python")
    os.write(1, b"noise from native code\\n")
    return search(*arguments)

Reviewer.search, sys.modules["ray"] = search, None
main()
"""
"""The command, with a library that prints, and where Ray cannot be imported."""


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """An earlier release's workspace of 240 synthetic papers. Read only."""
    return Released(tmp_path_factory.mktemp("stored")).root


@pytest.fixture
def drafts(tmp_path):
    (folder := tmp_path / "drafts").mkdir()
    (folder / "paper.md").write_text(MANUSCRIPT)
    return folder


def test_an_agent_searches_scores_and_reviews_over_stdio(root, drafts, tmp_path):
    entry = document("mcp", "-w", os.path.relpath(root), "--allow", drafts)["mcpServers"]["raysys"]
    assert entry["args"][:2] == ["-m", "raysys"]
    server = StdioServerParameters(
        command=entry["command"],
        args=["-c", NOISY, *entry["args"][2:]],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
    )
    far = {"id": "far", "title": "Sourdough", "abstract": "Knead the dough, and bake it. " * 9}
    calls = [
        ("search", {"query": "2019"}),
        ("search", {"query": TITLE, "limit": 3, "before": 2021, "abstracts": True}),
        ("score", {"drafts": [far, DRAFT]}),
        ("review", {"file": str(drafts / "paper.md")}),
        ("review", {"file": str(root / "papers/manifest.json")}),
        ("score", {"drafts": [DRAFT] * 65}),
        ("score", {"drafts": [{"title": " "}]}),
        ("search", {"query": TITLE, "top_k": 3}),
    ]
    strays, before = [], sorted(root.rglob("*"))

    async def note(message):
        strays.append(message)

    async def session():
        async with Client(server, message_handler=note) as client:
            listed = (await client.list_tools()).tools
            return listed, await asyncio.gather(*(client.call_tool(*call) for call in calls))

    listed, results = asyncio.run(session())
    assert not strays
    assert [tool.name for tool in listed] == ["search", "score", "review"]
    assert all(tool.output_schema and tool.annotations.read_only_hint for tool in listed)
    assert [tool.input_schema["additionalProperties"] for tool in listed] == [False] * 3
    assert [result.is_error for result in results] == [False] * 4 + [True] * 4
    found, scores, reviews = (result.structured_content for result in results[1:4])

    assert len(found["papers"]) == 3
    assert all(own["year"] < 2021 and own["passage"] in own["text"] for own in found["papers"])
    assert "graph layout" in found["papers"][0]["title"].lower()
    assert "to 2020), by words" in found["searched"]
    assert "synthetic" in str(found["notices"])

    expected = raysys.Reviewer(root).review([DRAFT])
    [whole], [review], (first, last) = expected.reviews, reviews["reviews"], scores["drafts"]
    assert (first["id"], first["percentile"]) == ("2", whole.score.percentile)
    assert (last["id"], last["score"], last["warnings"][0]["kind"]) == ("far", None, "far")
    assert scores["trust"] == reviews["trust"] == expected.trust
    assert (review["abstract"], review["searched"]) == (ABSTRACT, expected.searched)
    assert review["forecast"]["percentile"] == first["percentile"]
    assert [own["id"] for own in review["prior_work"]] == [own.id for own in whole.prior_work]
    assert [own["text"] for own in review["claims"]] == [own.text for own in whole.claims]
    assert [own["id"] for own in review["missing"]] == [own.id for own in whole.missing]
    assert not {"nearest", "note"} & {*first, *review["forecast"]}
    assert not {"score", "sentences", "well_cited", "little_cited"} & review.keys()
    assert first.keys() >= DOCUMENTED_FIGURES

    for result, said in zip(
        results[4:], ("outside the folders", "at most 64", "Row 1", "top_k"), strict=True
    ):
        assert said in result.content[0].text
    assert sorted(root.rglob("*")) == before


def test_only_manuscripts_in_allowed_folders_are_read(root, drafts, tmp_path):
    (beside := tmp_path / "drafts-private").mkdir()
    (secret := beside / "secret.md").write_text(MANUSCRIPT)
    (drafts / "link.md").symlink_to(secret)
    (drafts / "linked").symlink_to(beside)
    (drafts / "table.csv").write_text("title\nA title\n")
    (drafts / "main.tex").write_text(
        rf"\documentclass{{article}}\begin{{document}}\input{{{secret}}}\end{{document}}"
    )
    tools = Tools(Workspace(root), [drafts])
    outside = ("link.md", "linked/secret.md", "../drafts-private/secret.md", "../absent.md")
    for file in (secret, *(drafts / name for name in outside)):
        with pytest.raises(UserError, match="outside the folders"):
            tools.review(file=str(file))
    for name in ("", "absent.md", "table.csv", "pa\0per.md"):
        with pytest.raises(UserError, match="not a manuscript"):
            tools.review(file=str(drafts / name))
    with pytest.raises(UserError, match=r"no abstract.*as a draft"):
        tools.review(file=str(drafts / "main.tex"))
    with pytest.raises(UserError, match=r"allowed \(none\)"):
        Tools(Workspace(root)).review(file=str(drafts / "paper.md"))
    with pytest.raises(UserError, match="either a draft or a file"):
        tools.review(Draft(**DRAFT), str(drafts / "paper.md"))


def test_the_tools_follow_the_workspace_and_search_needs_no_model(root, tmp_path):
    copy = shutil.copytree(root, tmp_path / "copy", ignore=lambda *_: ["model", "embeddings"])
    tools = Tools(Workspace(copy))
    assert "words alone" in tools.search("graph layout").searched
    assert not tools.search("sourdough").papers
    assert "within those dates" in tools.search("graph layout", before="1700").searched
    assert tools.review(Draft(**DRAFT)).reviews[0].forecast is None
    with pytest.raises(UserError, match="no model to score with"):
        tools.score([Draft(**DRAFT)])
    with pytest.raises(UserError, match="not a date"):
        tools.search("graph layout", before="2020-13")
    for name in ("embeddings", "model"):
        shutil.copytree(root / name, copy / name)
    assert tools.score([Draft(**DRAFT)]).drafts[0].rank == 1


def test_a_server_that_cannot_start_says_why_on_standard_error(root, tmp_path, monkeypatch):
    def failure(*arguments):
        result = run("mcp", *arguments)
        assert (result.exit_code, result.stdout) == (2, "")
        return result.stderr

    assert "has no papers" in failure("-w", tmp_path)
    assert "not a folder" in failure("-w", root, "--allow", tmp_path / "absent")
    monkeypatch.setitem(sys.modules, "mcp.server.mcpserver", None)
    assert "'.[mcp]'" in failure("-w", root)
