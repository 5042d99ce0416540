import json
from contextlib import closing
from datetime import date
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from raysys import UserError
from raysys.config.load import SettingsOverrides
from raysys.corpus.clean.columns import ColumnFinder
from raysys.corpus.services import arxiv, client, openalex
from raysys.corpus.services.searching import search
from raysys.errors import Unavailable
from raysys.workspace.manifest import digest
from tests.services.world import feed

SEARCHED = ("openalex", "arxiv", "s2")


def fetched(world, workspace, name, **settings):
    resolved = SettingsOverrides("laptop", overrides=world.settings(**settings)).resolve()
    found, notices = search(name, resolved, workspace.fetched)
    return [r.cells["title"] for own in found for r in own.records(ColumnFinder({}))], notices


def begun_by_an_earlier_release(world, workspace, service, limit=5000):
    """Returns the folder that those releases gave to the query "maps", with a page in it."""
    chosen = {"since": None, "until": None, "fields": [], "open_access": False, "seed": 0}
    name = digest([f"{world.url}/{service}", "maps", chosen | {"limit": limit}])
    folder = workspace.fetched / f"{service}/{name}"
    folder.write("begun.json", json.dumps(str(date.today())).encode())
    folder.write("pages/other.json.gz", b"")
    return folder


@pytest.mark.parametrize("service", SEARCHED)
def test_every_match_in_the_dates_is_fetched_once_through_faults(field, workspace, service):
    world = field(2500)
    faults = [(429, b"", {"Retry-After": 0}), (503, b"<html>"), None, (200, b'{"met'), (502, b"")]
    world.fail(f"/{service}", *faults, after=1)
    dates = {
        "select__since": "2015",
        "select__until": "2022-06",
        "select__fields": ["computer science"],
    }
    titles, notices = fetched(world, workspace, f"{service}:maps", **dates)
    wanted = [p["title"] for p in world.papers if "2015" <= p["published"] < "2022-07"]
    assert (sorted(titles), notices) == (sorted(wanted), [])
    made = len(world.requests)
    assert fetched(world, workspace, f"{service}: maps ", **dates)[0] == titles
    assert len(world.requests) == made


@pytest.mark.parametrize(("service", "limit"), [*((s, 400) for s in SEARCHED), ("arxiv", 250)])
def test_a_limit_favours_neither_the_cited_nor_the_old(field, workspace, service, limit):
    world = field(3000)
    titles, [notice] = fetched(world, workspace, f"{service}:maps", select__limit=limit)
    assert len(set(titles)) == limit
    assert "matches 3,000" in notice
    for measure in ("citations", "index"):
        ranked = sorted(world.papers, key=lambda paper: paper[measure])
        places = [n / 3000 for n, paper in enumerate(ranked) if paper["title"] in set(titles)]
        assert np.mean(places) == pytest.approx(0.5, abs=0.06)


def test_a_limit_above_openalexs_largest_sample_takes_several(field, workspace, monkeypatch):
    monkeypatch.setattr(openalex, "_LARGEST_SAMPLE", 200)
    assert len(set(fetched(field(1500), workspace, "openalex:maps", select__limit=700)[0])) == 700


def test_arxiv_is_not_asked_about_years_that_must_be_empty(field, workspace, monkeypatch, capsys):
    monkeypatch.setattr(arxiv, "_DEEPEST", 30)
    assert len(fetched(field(40), workspace, "arxiv:the maps")[0]) == 40
    said = capsys.readouterr().err
    assert (said.count("does not index"), said.count("gave no answer")) == (1, 0)


def test_arxiv_is_split_by_date_and_its_empty_pages_are_doubted(field, workspace):
    world = field(10_500)
    world.fail("/arxiv", (200, feed(0, [])), *[None] * 7, (200, feed(5000, [])), (406, b""))
    assert len(set(fetched(world, workspace, "arxiv:maps")[0])) == 10_500


@pytest.mark.parametrize("service", SEARCHED)
def test_a_fetch_resumes_at_the_request_that_failed(field, workspace, service):
    world = field(2500)
    world.fail(f"/{service}", *[(500, b"")] * 3, after=2)
    with pytest.raises(Unavailable, match=r"failed 3 times.*resume"):
        fetched(world, workspace, f"{service}:maps")
    assert len(fetched(world, workspace, f"{service}:maps")[0]) == 2500
    queries = [json.dumps(request["query"]) for request in world.requests]
    assert len(queries) == len(set(queries)) + 3


def test_requests_keep_to_the_rate_and_to_a_pause_that_is_asked(field, workspace):
    world = field(400)
    world.fail("/openalex", (429, b"", {"Retry-After": 0.3}), after=1)
    fetched(world, workspace, "openalex:maps", services__openalex__requests_per_second=10)
    times = [request["time"] for request in world.requests]
    assert times[2] - times[1] >= 0.3
    assert min(b - a for a, b in pairwise(times[1:])) > 0.03  # the server's clock jitters
    assert times[-1] - times[1] >= 0.1 * (len(times) - 2)


def test_a_spent_budget_and_a_bad_key_name_the_variable(field, workspace, monkeypatch):
    world = field(10)
    monkeypatch.delenv("OPENALEX_API_KEY")
    world.fail("/openalex", (429, {}, {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": 30_000}))
    with pytest.raises(Unavailable, match=r"spent.*after 20.* UTC.*set OPENALEX_API_KEY"):
        fetched(world, workspace, "openalex:maps")
    monkeypatch.setenv("OPENALEX_API_KEY", "wrong-secret")
    with pytest.raises(UserError, match=r"Bearer \[key\].*check OPENALEX_API_KEY"):
        fetched(world, workspace, "openalex:maps")
    assert len(world.requests) == 1


def test_mistakes_are_named(field, workspace):
    world = field(10)
    error = "<entry><id>https://arxiv.org/api/errors#x</id><summary>bad syntax</summary></entry>"
    world.fail("/arxiv", (200, feed(1, [error])), (400, feed(1, [error])))
    world.fail("/openalex", (403, {"error": "Invalid query parameters error."}))
    for name, settings, message in [
        ("openalex:maps", {}, "check the query"),
        ("arxiv:ti:maps", {}, "bad syntax"),
        ("arxiv:ti:maps", {}, r"\(bad syntax\)"),
        ("arxiv:maps", {"select__until": "2000"}, "arXiv has no paper"),
        ("openalex:nothing", {}, "OpenAlex has no paper"),
        ("s2: ", {}, "needs a query"),
        ("s2:" + "x" * 2000, {}, "needs a query"),
        *((f"{s}:maps", {"select__fields": ["Maps,is_oa:true"]}, "no field") for s in SEARCHED),
    ]:
        with pytest.raises(UserError, match=message):
            fetched(world, workspace, name, **settings)


def test_refresh_fetches_again_what_is_older_than_today(field, workspace):
    world = field(10)
    fetched(world, workspace, "s2:maps")
    world.unknown.add(3)
    assert len(fetched(world, workspace, "s2:maps", services__refresh=True)[0]) == 10
    [begun] = [name for name in workspace.fetched.sizes() if name.endswith("begun.json")]
    workspace.fetched.write(begun, b'"2020-01-01"')
    assert len(fetched(world, workspace, "s2:maps")[0]) == 10
    assert len(fetched(world, workspace, "s2:maps", services__refresh=True)[0]) == 9


def test_semantic_scholars_arxiv_papers_are_open_whatever_its_flag_says(field, workspace):
    world = field(10)
    for paper in world.papers[:3]:
        paper["closed"] = True
    settings = SettingsOverrides(overrides=world.settings(select__open_access=True)).resolve()
    [source], notices = search("s2:maps", settings, workspace.fetched)
    flags = [record.cells["isOpenAccess"] for record in source.records(ColumnFinder({}))]
    assert (flags, notices) == ([True] * 7, [])
    assert "openAccessPdf" not in world.requests[0]["query"]


def test_a_damaged_fetch_is_fetched_again(field, workspace):
    world = field(10)
    before = fetched(world, workspace, "s2:maps")
    for pattern in ("*.json.gz", "done.json"):
        next(Path(workspace.fetched.path).rglob(pattern)).write_bytes(b"cut")
        assert fetched(world, workspace, "s2:maps") == before


@pytest.mark.parametrize(("key", "pause"), [("", 1), ("oa-secret-1", 0.2)])
def test_openalex_is_asked_once_a_second_without_a_key(field, monkeypatch, key, pause):
    address, pauses = {"services.openalex.url": f"{field(1).url}/openalex"}, []
    monkeypatch.setattr(client, "time", SimpleNamespace(monotonic=lambda: 0, sleep=pauses.append))
    rules = SettingsOverrides(overrides=address).resolve().services
    with closing(client.ServiceClient(openalex.ACCESS, rules, key)) as asking:
        asking.ask("/fields")
        asking.ask("/fields")
    assert pauses[-1] == pause
