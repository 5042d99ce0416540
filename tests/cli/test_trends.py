"""`raysys trends` as its users meet it: in JSON, the terminal, the report and the server."""

import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from raysys.forecast.models import kernel
from tests.browser import PHONE, browsing, fits
from tests.cli.inprocess import document, run
from tests.llm.server import completion, user_text
from tests.planted_trends import FADING, RISING, STEADY, SUBJECTS, WELL_CITED, trending_papers
from tests.serve.inprocess import serving
from tests.support import write_papers

MARKUP = "<img src=x onerror=alert(1)> [bold]"
LLM = ("--llm", "openai:gpt-4.1-mini", "--base-url")


def field():
    """Four papers of the best cited subject are made odd. It returns their ids too."""
    papers = [paper | {"retracted": None} for paper in trending_papers()]
    own = [paper for paper in papers if WELL_CITED in paper["title"]]
    odd = [own[-1], own[-2], own[0], own[6]]
    for paper in odd:  # at the topic's very centre
        paper["embedding"] = np.eye(32)[SUBJECTS.index(WELL_CITED)].tolist()
    odd[0] |= {"citations": 0}
    odd[1] |= {"citations": 0, "retracted": True}
    odd[2] |= {"citations": 9000, "retracted": True}
    odd[3] |= {"citations": 8000}
    return papers, [paper["id"] for paper in odd]


def ingest(folder, papers, *flags):
    file = write_papers(folder / f"{len(papers)}.parquet", papers)
    document("ingest", file, "--counted-on", "2025-01-01", "-w", folder / "w", *flags)
    return folder / "w"


@pytest.fixture(scope="module")
def built(cluster, tmp_path_factory):
    """A workspace, and what `trends` gave. Read only."""
    root = ingest(tmp_path_factory.mktemp("trends"), field()[0])
    quick = ("fit.forecaster=kernel", "kernel.landmarks=64", "fit.audit_papers=0")
    return root, document("trends", "-w", root, *(w for own in quick for w in ("--set", own)))


@pytest.fixture
def copy(built, tmp_path):
    return Path(shutil.copytree(built[0], tmp_path / "w"))


def test_each_topic_has_its_direction_growth_and_impact(built):
    topics = {topic["name"]: topic for topic in built[1]["topics"]}
    for direction, names in {"rising": RISING, "fading": FADING, "unclear": STEADY}.items():
        assert {name for name in topics if topics[name]["direction"] == direction} == {*names}
    assert (topics[STEADY[1]]["papers"], topics[STEADY[1]]["growth"]) == (72, 0)
    assert topics[RISING[0]]["growth"] == pytest.approx(42 / 13 - 1, abs=1e-3)
    assert topics[WELL_CITED]["impact"]["value"] > 90 > topics[RISING[0]]["impact"]["ci95"][1]
    members = pq.read_table(built[1]["members"])["topic"].to_pylist()
    assert members.count(WELL_CITED) == topics[WELL_CITED]["papers"]


def test_a_neglected_paper_is_listed_and_a_retracted_one_never_is(built):
    neglected, *retracted, classic = field()[1]
    assert built[1]["under_cited"]["papers"][0]["id"] == neglected
    every = built[1]
    assert classic in [own["key_papers"][0]["id"] for own in every["topics"]]
    listed = [paper for topic in every["topics"] for paper in topic["key_papers"]]
    assert not {paper["id"] for paper in listed + every["under_cited"]["papers"]} & {*retracted}


def test_each_paper_is_forecast_by_the_fold_that_left_it_out(copy, monkeypatch):
    learnt_from, scored = [], []
    fit, predict = kernel.fit, kernel.predict

    def marked_fit(history, *rest):
        learnt_from.append(set(history.take(slice(None)).titles.to_pylist()))
        return fit(history, *rest) | {"mark": np.array([len(learnt_from) - 1])}

    def watched_predict(model, papers):
        scored.append((learnt_from[model["mark"][0]], papers.titles.to_pylist()))
        return predict(model, papers)

    monkeypatch.setattr(kernel, "fit", marked_fit)
    document("fit", "-w", copy, "--set", "fit.seed=1")
    monkeypatch.setattr(kernel, "predict", watched_predict)
    checked = document("trends", "-w", copy)["under_cited"]["checked"]
    assert sum(len(titles) for _, titles in scored) == checked > 0
    assert not any(seen.intersection(titles) for seen, titles in scored)


def test_names_are_paid_for_once_and_outlast_a_few_more_papers(built, copy, server):
    asked = ("trends", "-w", copy, "--set", "trends.under_cited=0")
    named = (*asked, *LLM, server.url)
    assert (document(*named, "--dry-run")["calls"], server.calls) == (10, [])
    assert (run(*named, "--max-cost", 1e-6).exit_code, server.calls) == (2, [])
    names = {topic["phrase"]: topic["name"] for topic in document(*named)["topics"]}
    assert len(server.calls) == 10
    assert all(name.startswith("text ") for name in names.values())

    more = [
        own | {"id": f"new{n}", "title": f"Third look {n} at {own['title']}", "abstract": None}
        for n, own in enumerate(field()[0][-40::8])
    ]
    ingest(copy.parent, more, "--add")
    again = document(*asked)
    assert again["papers"] == built[1]["papers"] + len(more)
    assert {topic["phrase"]: topic["name"] for topic in again["topics"]} == names
    assert len(server.calls) == 10
    assert document(*asked, "--llm", "none")["named_by"] is None


def test_a_topic_keeps_its_phrase_if_its_name_fails_or_is_shared(copy, server):
    def respond(body):
        if RISING[0] in user_text(body):
            return completion(body, refusal="No.")
        return completion(
            body, {"name": f"Old\n{MARKUP}" if "steam" in user_text(body) else "Same"}
        )

    server.respond = respond
    found = document("trends", "-w", copy, *LLM, server.url, "--set", "calls.max_failed=0.5")
    names = {topic["name"] for topic in found["topics"]}
    assert {RISING[0], f"Old {MARKUP}", f"Same ({RISING[1]})"} <= names
    assert any("1 of 10 naming prompts failed" in notice for notice in found["notices"])
    report = (copy / "report.html").read_text()
    assert ("&lt;img src=x" in report, MARKUP in report) == (True, False)
    assert MARKUP in run("trends", "-w", copy).stdout


def test_papers_without_counts_or_a_second_year_still_get_topics(cluster, tmp_path):
    papers = [own | {"citations": None} for own in trending_papers()[-88:]]
    root = ingest(tmp_path, [own | {"published": "2021"} for own in papers])
    found = document("trends", "-w", root)
    assert {(own["growth"], own["impact"]["value"]) for own in found["topics"]} == {(None, None)}
    assert all(own["key_papers"] for own in found["topics"])
    assert (found["backtest"], found["under_cited"], len(found["notices"])) == (None, None, 2)
    assert "untested" in run("trends", "-w", root).stdout


def test_the_terminal_the_report_and_the_server_show_the_same(built, copy):
    root, found = built
    said = run("trends", "-w", copy).stdout
    assert found["trust"] in said
    assert all(name in said for name in RISING + FADING)
    report = (copy / "report.html").read_text()
    assert "Where the field is heading" in report
    with serving(root) as client:
        assert client.get("/v1/trends").json()["topics"] == found["topics"]
        with browsing(**PHONE) as page:
            page.goto(str(client.base_url))
            page.click("[data-tab=trends]")
            page.click("#rising summary")
            assert page.locator("#rising .trend[open] li").count() == 5
            assert sorted(page.locator("#fading b").all_inner_texts()) == sorted(FADING)
            assert fits(page)


def test_the_server_says_when_trends_are_stale_or_missing_and_wants_its_token(copy, monkeypatch):
    shutil.rmtree(copy / "model")
    monkeypatch.setenv("RAYSYS_TOKEN", "secret")
    with serving(copy) as client:
        assert [client.get(at).status_code for at in ("/v1/trends", "/views/trends")] == [401, 401]
        client.headers["Authorization"] = "Bearer secret"
        assert "older than the corpus" in client.get("/v1/trends").json()["notices"][-1]
        shutil.rmtree(copy / "trends")
        missing = client.get("/v1/trends")
        assert (missing.status_code, "raysys trends" in missing.json()["error"]) == (404, True)
