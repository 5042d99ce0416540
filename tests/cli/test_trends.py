"""`raysys trends` as its users meet it: in JSON, the terminal, the report and the server."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from raysys.forecast.trends.trends import FILE, TrendsSummary
from raysys.report import topic_map
from raysys.workspace.manifest import Outcome, Recipe, Rows
from raysys.workspace.store import Workspace
from tests.browser import PHONE, browsing, fits
from tests.cli.inprocess import document, fits_a_screen, run
from tests.llm.server import completion, user_text
from tests.planted_trends import FADING, RISING, STEADY, SUBJECTS, WELL_CITED, trending_papers
from tests.serve.inprocess import serving
from tests.support import write_papers

MARKUP = "<img src=x onerror=alert(1)> [bold]"
QUICK = ("fit.forecaster=kernel", "kernel.landmarks=64", "fit.audit_papers=0")
PRICES = ("--set", "llm.input_price=0.4", "--set", "llm.output_price=1.6")
LLM = ("--llm", "openai:m", *PRICES, "--base-url")


def field():
    """Two papers of the best cited subject are made odd. It returns their ids too."""
    papers = [paper | {"retracted": None} for paper in trending_papers()]
    own = [paper for paper in papers if WELL_CITED in paper["title"]]
    odd = [own[0], own[6]]
    for paper in odd:  # at the topic's very centre
        paper["embedding"] = np.eye(32)[SUBJECTS.index(WELL_CITED)].tolist()
    odd[0] |= {"citations": 9000, "retracted": True}
    odd[1] |= {"citations": 8000}
    return papers, [paper["id"] for paper in odd]


def ingest(folder, papers, *flags):
    file = write_papers(folder / f"{len(papers)}.parquet", papers)
    document("ingest", file, "--counted-on", "2025-01-01", "-w", folder / "w", *flags)
    return folder / "w"


@pytest.fixture(scope="module")
def built(cluster, tmp_path_factory):
    """A workspace, and what `trends` gave. Read only."""
    root = ingest(tmp_path_factory.mktemp("trends"), field()[0])
    return root, document("trends", "-w", root)


@pytest.fixture
def copy(built, tmp_path):
    return Path(shutil.copytree(built[0], tmp_path / "w"))


def test_each_topic_has_its_direction_growth_and_impact(built):
    topics = {topic["name"]: topic for topic in built[1]["topics"]}
    for direction, names in {"rising": RISING, "fading": FADING, "unclear": STEADY}.items():
        assert {name for name in topics if topics[name]["direction"] == direction} == {*names}
    assert (topics[STEADY[1]]["papers"], topics[STEADY[1]]["growth"]) == (72, None)
    assert topics[RISING[0]]["growth"] == pytest.approx(53 / 7 - 1, abs=1e-3)
    assert topics[WELL_CITED]["impact"]["value"] > 90 > topics[RISING[0]]["impact"]["ci95"][1]
    members = pq.read_table(built[1]["members"])["topic"].to_pylist()
    assert members.count(WELL_CITED) == topics[WELL_CITED]["papers"]


def test_a_classic_is_a_key_paper_and_a_retracted_one_never_is(built):
    retracted, classic = field()[1]
    assert classic in [topic["key_papers"][0]["id"] for topic in built[1]["topics"]]
    assert retracted not in [p["id"] for topic in built[1]["topics"] for p in topic["key_papers"]]


def test_review_and_trends_give_a_paper_the_same_topic(copy, server, tmp_path, monkeypatch):
    """Even when their number is changed after the fit, and a language model is asked for names."""
    document("fit", "-w", copy, *(word for setting in QUICK for word in ("--set", setting)))
    papers = field()[0][-84::6]
    keys = ("id", "title", "abstract", "embedding")
    (drafts := tmp_path / "drafts.json").write_text(
        json.dumps([{key: paper[key] for key in keys} for paper in papers])
    )
    for count, flags in ((10, ()), (6, ("--set", "topics.count=6", *LLM, server.url))):
        trends = document("trends", "-w", copy, *flags)
        members = pq.read_table(trends["members"]).to_pydict()
        topic_of = dict(zip(members["id"], members["topic"], strict=True))
        reviews = document("review", drafts, "--html", tmp_path / "r.html", "-w", copy)["reviews"]
        named = {review["score"]["id"]: review["score"]["topic"] for review in reviews}
        assert named == {paper["id"]: topic_of[paper["id"]] for paper in papers}
        assert set(named.values()) <= {topic["name"] for topic in trends["topics"]}
        assert len(trends["topics"]) == count

    monkeypatch.setattr(topic_map, "_MOST_ROWS", 4)
    workspace = Workspace(str(copy))
    drawn = topic_map.topic_map(workspace, workspace.manifest("model"), [])
    most_active = sorted(trends["topics"], key=lambda topic: topic["recent_papers"])[2:]
    assert {row.topic for row in drawn.rows} == {topic["name"] for topic in most_active}
    assert drawn.left_out == 2


def test_trends_that_were_stored_with_retired_parts_open_and_are_rebuilt(built, copy):
    stored = built[1] | {"in_no_topic": 3, "backtest": None, "under_cited": {"papers": []}}
    stored["topics"] = [topic | {"emerging": False, "growth": 0.5} for topic in stored["topics"]]

    def build(folder):
        folder.write(FILE, json.dumps(stored).encode())
        return Outcome(rows=Rows(read=1, kept=1), summary=TrendsSummary(topics=10))

    settings = {"trends": {"topics": 50, "key_papers": 2, "under_cited": 20}, "llm": None}
    (copy / "settings.json").unlink()  # that release kept its settings in the manifests alone
    workspace = Workspace(str(copy))
    with workspace.writing():
        workspace.ensure(Recipe(name="trends", revision=2, settings=settings, inputs={}), build)
    assert RISING[0] in Path(document("report", "-w", copy)["report"]).read_text()
    assert {len(topic["key_papers"]) for topic in document("trends", "-w", copy)["topics"]} == {2}


def test_names_are_paid_for_once_and_outlast_a_few_more_papers(built, copy, server):
    asked = ("trends", "-w", copy)
    named = (*asked, *LLM, server.url)
    assert (document(*named, "--dry-run")["calls"], server.calls) == (10, [])
    assert (run(*named, "--max-cost", 1e-6).exit_code, server.calls) == (2, [])
    names = {topic["name"]: topic["llm_name"] for topic in document(*named)["topics"]}
    assert len(server.calls) == 10
    assert all(name.startswith("text ") for name in names.values())

    more = [
        own | {"id": f"new{n}", "title": f"Third look {n} at {own['title']}", "abstract": None}
        for n, own in enumerate(field()[0][-40::8])
    ]
    ingest(copy.parent, more, "--add")
    again = document(*asked)
    assert again["papers"] == built[1]["papers"] + len(more)
    assert {topic["name"]: topic["llm_name"] for topic in again["topics"]} == names
    assert len(server.calls) == 10
    assert document(*asked, "--llm", "none")["named_by"] is None


def test_a_failed_name_is_left_out_and_a_given_one_stays_text(copy, server):
    def respond(body):
        if RISING[0] in user_text(body):
            return completion(body, refusal="No.")
        return completion(body, {"name": f"Old\n{MARKUP}"})

    server.respond = respond
    found = document("trends", "-w", copy, *LLM, server.url, "--set", "calls.max_failed=0.5")
    names = {topic["name"]: topic["llm_name"] for topic in found["topics"]}
    assert names == dict.fromkeys(SUBJECTS, f"Old {MARKUP}") | {RISING[0]: None}
    assert any("1 of 10 naming prompts failed" in notice for notice in found["notices"])
    report = (copy / "report.html").read_text()
    assert ("&lt;img src=x" in report, MARKUP in report) == (True, False)
    assert MARKUP in run("trends", "-w", copy, "--verbose").stdout


def test_papers_without_counts_or_a_second_year_still_get_topics(cluster, tmp_path):
    papers = [own | {"citations": None} for own in trending_papers()[-88:]]
    root = ingest(tmp_path, [own | {"published": "2021"} for own in papers])
    found = document("trends", "-w", root)
    assert {(own["growth"], own["impact"]["value"]) for own in found["topics"]} == {(None, None)}
    assert all(own["key_papers"] for own in found["topics"])
    assert "Growth needs two periods" in " ".join(run("trends", "-w", root).output.split())


def test_the_terminal_the_report_and_the_server_show_the_same(built, copy):
    root, found = built
    said = run("trends", "-w", copy).stdout
    assert found["trust"] in " ".join(run("trends", "-w", copy, "--verbose").stdout.split())
    assert fits_a_screen(said)
    assert all(name in said for name in RISING + FADING)
    assert f"{RISING[0]} 7 (1.7%) 53 (12.6%)" in " ".join(said.split())
    report = (copy / "report.html").read_text()
    assert "How the field has changed" in report
    with serving(root) as client:
        assert client.get("/v1/trends").json()["topics"] == found["topics"]
        with browsing(**PHONE) as page:
            page.goto(str(client.base_url))
            page.click("[data-tab=trends]")
            page.click("#rising summary")
            assert page.locator("#rising .trend[open] li").count() == 5
            assert sorted(page.locator("#fading b").all_inner_texts()) == sorted(FADING)
            assert page.locator("#rising .chart").first.inner_text().split()[::2] == [
                "2010",
                "2021",
            ]
            assert fits(page)


def test_the_server_says_when_trends_are_stale_or_missing_and_wants_its_token(copy, monkeypatch):
    ingest(copy.parent, [trending_papers()[0] | {"id": "new", "title": "Another"}], "--add")
    monkeypatch.setenv("RAYSYS_TOKEN", "secret")
    with serving(copy) as client:
        assert [client.get(at).status_code for at in ("/v1/trends", "/views/trends")] == [401, 401]
        client.headers["Authorization"] = "Bearer secret"
        assert "older than the corpus" in client.get("/v1/trends").json()["notices"][-1]
        shutil.rmtree(copy / "trends")
        missing = client.get("/v1/trends")
        assert (missing.status_code, "raysys trends" in missing.json()["error"]) == (404, True)
