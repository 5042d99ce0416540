"""An answer that is partial, throttled or out of allowance is neither taken as whole nor lost."""

import time

import numpy as np
import pytest

from raysys.corpus.services import openalex
from raysys.errors import Unavailable
from tests.services.test_search import fetched
from tests.services.world import feed

SHED = (503, {"error": "Search temporarily unavailable"}, {"Retry-After": 60})


def begun_long_ago(workspace):
    [begun] = [name for name in workspace.fetched.sizes() if name.endswith("begun.json")]
    workspace.fetched.write(begun, b'"2025-06-01"')


def crowded(world):
    """Puts all but one paper on one day, which takes a cursor if a sample cannot hold it."""
    for paper in world.papers:
        paper["published"] = "2020-01-01" if paper["index"] else "2019-06-01"
    return world


def pages(world):
    return sum("select" in request["query"] for request in world.requests)


def test_a_spent_allowance_leaves_a_fair_sample_that_the_next_run_completes(keyless, workspace):
    world = keyless(1000)
    world.credits = 49
    titles, [notice] = fetched(world, workspace, "openalex:maps")
    assert (len(set(titles)), world.credits) == (400, 8)
    for words in ("matches 1,000", "a random 400", "spent", " UTC", "OPENALEX_API_KEY"):
        assert words in notice
    ranked = sorted(world.papers, key=lambda paper: paper["citations"])
    places = [n / 1000 for n, paper in enumerate(ranked) if paper["title"] in set(titles)]
    assert np.mean(places) == pytest.approx(0.5, abs=0.05)

    assert fetched(world, workspace, "openalex:maps")[0] == titles
    world.credits = 60
    titles, notices = fetched(world, workspace, "openalex:maps", services__refresh=True)
    assert (len(set(titles)), notices, world.credits) == (1000, [], 0)
    assert len(workspace.fetched.sizes()) == 3


def test_only_papers_are_paid_for(field, workspace):
    world = field(300)
    kinds = ["dataset", "peer-review", "paratext", "erratum", "conference-paper", "preprint"]
    for paper, kind in zip(world.papers, kinds * 50, strict=True):
        paper["type"] = kind
    titles, notices = fetched(world, workspace, "openalex:maps")
    assert set(titles) == {p["title"] for p in world.papers if p["type"] in kinds[4:]}
    assert (notices, world.credits) == ([], 10_000 - 11)


@pytest.mark.parametrize("largest_sample", [10_000, 200])
@pytest.mark.parametrize("page_number", [1, 2, 6])
def test_a_page_that_timed_out_is_asked_for_again(
    field, workspace, monkeypatch, largest_sample, page_number
):
    monkeypatch.setattr(openalex, "_LARGEST_SAMPLE", largest_sample)
    world = crowded(field(550))
    world.times_out = lambda request: "select" in request["query"] and pages(world) == page_number
    titles, notices = fetched(world, workspace, "openalex:maps")
    by_cursor = largest_sample < 550  # the lone paper then has a page of its own
    assert (len(set(titles)), notices, pages(world)) == (550, [], 6 + 1 + by_cursor)
    assert any("cursor" in request["query"] for request in world.requests) == by_cursor


@pytest.mark.parametrize("count", [30, 550])
def test_a_count_that_timed_out_does_not_shorten_the_answer(field, workspace, count):
    world = field(count)
    world.times_out = lambda _: len(world.requests) == 1
    assert len(fetched(world, workspace, "openalex:maps")[0]) == count


@pytest.mark.parametrize("largest_sample", [10_000, 200])
def test_pages_that_stay_short_leave_the_fetch_unfinished(
    field, workspace, monkeypatch, largest_sample
):
    monkeypatch.setattr(openalex, "_LARGEST_SAMPLE", largest_sample)
    world = crowded(field(400))
    world.times_out = lambda _: pages(world) > 1
    titles, [notice] = fetched(world, workspace, "openalex:maps")
    assert (len(titles), "stopped with a random 100" in notice) == (100, True)
    assert "network" not in notice
    world.times_out = lambda _: False
    assert len(fetched(world, workspace, "openalex:maps")[0]) == 400


def test_shed_searches_show_each_wait_and_name_the_key(keyless, workspace, monkeypatch, capsys):
    world, pauses = keyless(10), []
    monkeypatch.setattr(time, "sleep", pauses.append)
    world.fail("/openalex", *[SHED] * 4, after=1)
    with pytest.raises(Unavailable, match=r"turning requests away.*later.*set OPENALEX_API_KEY"):
        fetched(world, workspace, "openalex:maps")
    assert capsys.readouterr().err.count("is in 60 s, or set OPENALEX_API_KEY") == 2
    assert (len(fetched(world, workspace, "openalex:maps")[0]), pauses.count(60)) == (10, 3)


@pytest.mark.parametrize(
    ("service", "answer", "kept"),
    [
        ("s2", (429, {"message": "Too Many Requests"}), "a random 1,000"),
        ("arxiv", (429, b"Rate exceeded."), "the newest 100"),
        ("arxiv", (200, feed(1100, [])), "the newest 100"),
    ],
)
def test_the_other_services_go_on_with_what_they_gave(field, workspace, service, answer, kept):
    world = field(1100)
    world.fail(f"/{service}", *[answer] * 3, after=1 if service == "s2" else 2)
    assert f"stopped with {kept}" in fetched(world, workspace, f"{service}:maps")[1][0]
    titles, notices = fetched(world, workspace, f"{service}:maps")
    assert (len(set(titles)), notices) == (1100, [])


def test_an_answer_that_ends_before_its_own_count_says_so_each_time(field, workspace):
    world = field(5)
    page = {"total": 4000, "token": None, "data": [{"paperId": "a" * 40, "title": "Maps"}]}
    world.fail("/s2", (200, page))
    for _ in range(2):
        assert "4,000 papers by the service's count" in fetched(world, workspace, "s2:maps")[1][0]


def test_a_refresh_that_is_stopped_keeps_the_whole_answer(field, workspace):
    world = field(250)
    fetched(world, workspace, "openalex:maps")
    begun_long_ago(workspace)
    world.unknown.add(3)
    for credits in (0, 11):
        world.credits = credits
        titles, [notice] = fetched(world, workspace, "openalex:maps", services__refresh=True)
        assert (len(titles), "was not refreshed" in notice) == (250, True)
    world.credits = 20
    assert len(fetched(world, workspace, "openalex:maps", services__refresh=True)[0]) == 249
