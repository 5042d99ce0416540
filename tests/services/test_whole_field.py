"""How much of a field a query takes, which papers come first, and what it says of the rest.

OpenAlex's sizes are cut to a tenth or less, so that a small field needs several spans and days.
"""

import gzip
import json
from collections import Counter
from datetime import date, timedelta

import numpy as np
import pytest

from raysys.config.sources import ServiceSettings
from raysys.corpus.services import arxiv, openalex, searching
from raysys.corpus.services.allocation import quotas, year_spans
from raysys.corpus.services.samples import FORECAST_COST
from raysys.errors import Unavailable
from raysys.workspace.manifest import digest
from tests.services.test_search import SEARCHED, begun_by_an_earlier_release, fetched
from tests.services.world import KEYS

QUERY = "openalex:maps"


@pytest.fixture(autouse=True)
def small_pages(monkeypatch):
    monkeypatch.setattr(openalex, "_PAGE", 20)
    monkeypatch.setattr(openalex, "_WORKS", openalex._WORKS | {"per_page": 20})
    monkeypatch.setattr(openalex, "_LARGEST_SAMPLE", 200)
    monkeypatch.setattr(openalex, "_FITS_ANY_DAY", 200)


def twenty_years(world):
    """Dates the papers evenly from 2005 to 2024, so that half are of the latest ten years."""
    for paper in world.papers:
        paper["published"] = f"{2005 + paper['index'] % 20}-{1 + paper['index'] // 20 % 12:02}-15"
    return world


def taken(world, titles):
    held = set(titles)
    return [paper for paper in world.papers if paper["title"] in held]


def days_later(monkeypatch, days):
    later = date.today() + timedelta(days)
    monkeypatch.setattr(searching, "date", type("date", (date,), {"today": lambda: later}))
    return later


def pages_asked(world):
    return [json.dumps(r["query"]) for r in world.requests if "select" in r["query"]]


def test_the_default_fits_in_a_keys_free_day():
    """A field that doubles every four years is divided, and each count and last page is paid."""
    years = {year: int(60_000 * 2 ** ((year - 2025) / 4)) for year in range(1990, 2026)}
    for scale in (0.26, 1, 30):
        counts = {year: round(scale * papers) for year, papers in years.items()}
        asked = []

        def count(first, last, counts=counts, asked=asked):
            asked.append(first)
            return counts[first.year] * ((last - first).days + 1) // 365

        spans = year_spans(counts, date.min, date(2025, 12, 31))
        shares = quotas(spans, ServiceSettings().limit, 10_000, count).values()
        assert max(shares) <= 10_000
        assert sum(shares) == pytest.approx(ServiceSettings().limit, rel=0.005)
        assert len(asked) + sum(10 * -(-share // 100) for share in shares) < 9900


def test_over_five_thousand_are_taken_without_a_key(field, workspace, monkeypatch, capsys):
    monkeypatch.delenv("S2_API_KEY")
    world = field(1)
    for start in range(0, 5200, 1000):
        data = [{"paperId": str(n), "title": "Maps"} for n in range(5200)[start : start + 1000]]
        token = str(start) if start < 5000 else None
        world.fail("/s2", (200, {"total": 5200, "token": token, "data": data}))
    titles, notices = fetched(world, workspace, "s2:maps")
    assert (len(titles), notices) == (5200, [])
    assert capsys.readouterr().err.count("5,200 matches. Fetching all of them") == 1


def test_a_key_takes_every_paper_once_even_from_a_crowded_day(field, workspace):
    world = twenty_years(field(1000))
    for paper in world.papers[:300]:
        paper["published"] = "2020-01-01"
    titles, notices = fetched(world, workspace, QUERY)
    assert (sorted(titles), notices) == (sorted(p["title"] for p in world.papers), [])
    assert len(pages_asked(world)) <= 1000 / 20 + 6


def test_a_keyless_day_buys_a_fair_sample_of_the_latest_ten_years(keyless, workspace):
    world = twenty_years(keyless(1200))
    world.credits = 151
    titles, [notice] = fetched(world, workspace, QUERY)
    papers = taken(world, titles)
    assert (len(papers), world.credits) == (300, 0)
    spans = Counter((2024 - int(paper["published"][:4])) // 3 for paper in papers)
    assert spans == pytest.approx({0: 90, 1: 90, 2: 90, 3: 30}, abs=10)  # half a page
    recent = [p["citations"] for p in world.papers if p["published"] >= "2015"]
    above = [np.mean(np.array(recent) < paper["citations"]) for paper in papers]
    usual = [np.mean(np.array(recent) < count) for count in recent]
    assert np.mean(above) == pytest.approx(np.mean(usual), abs=0.04)
    for words in (
        "matches 1,200 papers",
        "300 (25%)",
        "50% of those from 2015 on, and none of the earlier",
        "about 50% of a draft's prior work from 2015 on",
        FORECAST_COST,
        "run the same command after",
        "set OPENALEX_API_KEY",
    ):
        assert words in notice


def test_later_days_and_a_key_add_the_rest_and_pay_for_no_page_twice(
    keyless, workspace, monkeypatch
):
    world, held = twenty_years(keyless(800)), set()
    for papers in (300, 600):
        world.credits = 152
        titles, [notice] = fetched(world, workspace, QUERY)
        assert (len(titles), held < set(titles)) == (papers, True)
        held = set(titles)
        world.requests.pop()  # the one that was refused
    assert "all of those from 2015 on, and 50% of the earlier" in notice
    monkeypatch.setenv("OPENALEX_API_KEY", KEYS["OPENALEX_API_KEY"])
    world.credits = 10_000
    titles, notices = fetched(world, workspace, QUERY)
    assert (len(titles), notices) == (800, [])
    assert len(pages_asked(world)) == len(set(pages_asked(world))) == 800 / 20


def test_a_field_that_shifts_overnight_ends_and_says_what_is_missing(keyless, workspace):
    world = twenty_years(keyless(800))
    world.credits = 101
    first = set(fetched(world, workspace, QUERY)[0])
    world.credits, world.shuffles = 10_000, 1
    world.unknown.update(range(60))
    titles, [notice] = fetched(world, workspace, QUERY)
    assert first < set(titles)
    assert (f"gave only {len(titles)}" in notice, "prior work" in notice) == (True, True)
    assert len(pages_asked(world)) <= 800 / 20 + 1


@pytest.mark.parametrize(
    ("setting", "earlier", "remedy"),
    [("services__limit", 0, "--limit 1100 takes"), ("select__limit", 0.5, "Leaving out --limit")],
)
def test_only_the_default_favours_recent_years(field, workspace, setting, earlier, remedy):
    world = twenty_years(field(1000))
    titles, [notice] = fetched(world, workspace, QUERY, **{setting: 400})
    is_early = [paper["published"] < "2015" for paper in taken(world, titles)]
    assert (len(titles), np.mean(is_early)) == (400, pytest.approx(earlier, abs=0.03))
    assert len(pages_asked(world)) <= 400 / 20 + 2
    assert all(words in notice for words in ("400 (40%)", "prior work", FORECAST_COST, remedy))


def test_arxiv_does_not_fetch_a_large_field_to_throw_most_away(field, workspace, monkeypatch):
    monkeypatch.setattr(arxiv, "_MOST_TO_DRAW_FROM", 500)
    world = field(1000)
    titles, [notice] = fetched(world, workspace, "arxiv:maps", services__limit=250)
    assert (len(titles), "about 25% of a draft's prior work" in notice) == (250, True)
    assert sum(int(request["query"]["max_results"]) for request in world.requests) == 251


def test_prepaid_money_is_kept_until_the_user_allows_it(field, workspace):
    world = field(100)
    world.credits, world.prepaid = 25, 50_000
    for _ in range(2):  # the second run begins with nothing free, and has seen no answer yet
        titles, [notice] = fetched(world, workspace, QUERY)
        assert (len(titles), world.prepaid) == (40, 50_000)
        assert "--set services.prepaid=true to use your prepaid $5.00" in notice
    assert len(fetched(world, workspace, QUERY, services__prepaid=True)[0]) == 100
    assert world.prepaid == 50_000 - 30


def test_a_limit_goes_on_with_prepaid_money_and_says_so_first(field, workspace, capsys):
    world, said = field(100), []
    world.credits, world.prepaid = 25, 50_000
    world.faults.append(lambda _: said.append("prepaid $5.00" in capsys.readouterr().err))
    assert len(fetched(world, workspace, QUERY, select__limit=100)[0]) == 100
    assert (said, world.prepaid) == ([False, False, False, True, False, False], 50_000 - 30)


def test_an_unfinished_answer_outlasts_an_outage_and_a_refresh(keyless, workspace, monkeypatch):
    world = keyless(150)
    world.credits = 41
    titles = fetched(world, workspace, QUERY)[0]
    world.fail("/openalex", *[(500, b"")] * 6)
    assert fetched(world, workspace, QUERY)[0] == titles
    with pytest.raises(Unavailable, match="failed 3 times"):
        fetched(world, workspace, QUERY, services__refresh=True)
    days_later(monkeypatch, 15)
    world.credits = 11
    again, notices = fetched(world, workspace, QUERY, services__refresh=True)
    assert (again, "keeps its papers" in notices[0]) == (titles, True)
    world.credits = 1000
    assert len(fetched(world, workspace, QUERY)[0]) == 150
    assert len(workspace.fetched.sizes()) == 3


def test_counts_that_were_fetched_months_apart_are_named(keyless, workspace, monkeypatch):
    world = keyless(100)
    world.credits = 21
    fetched(world, workspace, QUERY)
    later, world.credits = days_later(monkeypatch, 40), 1000
    assert f"from {date.today()} to {later}" in fetched(world, workspace, QUERY)[1][0]


@pytest.mark.parametrize("service", SEARCHED)
@pytest.mark.parametrize(
    ("limit", "settings"),
    [(5000, {}), (5000, {"select__limit": 5000}), (7000, {"services__limit": 7000})],
)
def test_what_an_earlier_release_fetched_is_kept(field, workspace, service, limit, settings):
    world = field(1)
    folder = begun_by_an_earlier_release(world, workspace, service, limit)
    done = {"query": "maps", "matches": 30_000, "papers": limit, "files": {"00000.json.gz": "k"}}
    folder.write("done.json", json.dumps(done).encode())
    folder.write("00000.json.gz", gzip.compress(b'[{"title": "Maps"}]'))
    before = workspace.fetched.sizes()
    titles, [notice] = fetched(world, workspace, f"{service}:maps", **settings)
    assert (titles, world.requests, workspace.fetched.sizes()) == (["Maps"], [], before)
    assert "--limit 31000 takes them all" in notice


def test_leaving_out_a_limit_is_not_advised_where_that_gives_the_earlier_sample(field, workspace):
    world = field(1)
    begun_by_an_earlier_release(world, workspace, "s2")
    world.fail("/s2", (200, {"total": 8000, "data": [{"paperId": "a", "title": "Maps"}]}))
    assert "--limit 8100 takes" in fetched(world, workspace, "s2:maps", select__limit=1)[1][0]


def test_what_an_earlier_release_began_is_finished_from_its_pages(field, workspace):
    world = field(30)
    folder = begun_by_an_earlier_release(world, workspace, "openalex")
    types = ",".join(f"type:!{kind}" for kind in openalex._NOT_PAPERS)
    query = {
        "search.title_and_abstract": "maps",
        "filter": f"to_publication_date:{date.today()},{types}",
    }
    sample = {"per_page": 20, "select": openalex._WORK, "sample": 200, "seed": 1, "page": 1}
    works = [world.work(paper) for paper in world.papers[:20]]
    years = [{"key": 2020, "count": 30}]
    for asked, records in ({"group_by": "publication_year"}, years), (sample, works):
        page = gzip.compress(json.dumps([30, records, None]).encode())
        folder.write(f"pages/{digest(['/works', query | asked])}.json.gz", page)
    world.credits = 10
    assert fetched(world, workspace, QUERY)[0][:20] == [work["title"] for work in works]
    assert world.requests[0]["query"]["page"] == "2"


def test_a_limit_of_five_thousand_is_not_taken_for_an_earlier_default(field, workspace):
    world = field(10)
    fetched(world, workspace, "s2:maps", select__limit=5000)
    fetched(world, workspace, "s2:maps")
    assert len(world.requests) == 2
