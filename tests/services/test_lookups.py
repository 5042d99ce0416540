"""Look-ups by each kind of id, without a corpus."""

from datetime import date
from pathlib import Path

import pyarrow as pa
import pytest

from raysys.config.load import SettingsOverrides
from raysys.corpus.signals.adding import LOOKUPS
from raysys.corpus.signals.lookups import fetch_answers
from raysys.errors import Unavailable
from tests.services.world import arxiv_id


def counts(world, workspace, service, papers, **settings):
    """Each paper's citations, from its ids by kind."""
    rules = SettingsOverrides("laptop", overrides=world.settings(**settings)).resolve().services
    keys = [LOOKUPS[service].keys(names, []) for names in papers]
    table = pa.table({"id": list(map(str, papers)), service: keys})
    secrets = {service: LOOKUPS[service].access.key}
    answers = fetch_answers(LOOKUPS[service], secrets, table, rules, workspace.fetched)
    found = answers.of(pa.array(keys).flatten())
    return [found[key].values.get("citations") for [key] in keys]


@pytest.mark.parametrize(("service", "more"), [("s2", 0), ("openalex", 1)])
def test_a_doi_a_pubmed_id_or_a_merged_preprint_is_enough(field, workspace, service, more):
    world = field(60)
    for paper in world.papers[1:]:
        paper["doi"] = f"10.1000/journal.{paper['index']}"
    papers = [{"pmid": "30000000"}, {"doi": "10.1000/journal.1"}]
    papers += [{"arxiv": arxiv_id(index)} for index in range(2, 60)]
    unknown = [{"pmid": "7"}, {"doi": "10.1000/a,b"}, {"arxiv": "2101.00001"}]
    found = counts(world, workspace, service, papers + unknown)
    assert found == [paper["citations"] + more for paper in world.papers] + [None] * 3
    assert max(len(request["query"].get("filter", "")) for request in world.requests) < 3000


def test_ids_that_break_a_batch_lose_no_count(field, workspace):
    world = field(40)
    for index in (0, 1, 2, 30):
        world.papers[index]["breaks_batches"] = True
    found = counts(world, workspace, "s2", [{"arxiv": arxiv_id(n)} for n in range(40)])
    assert found == [paper["citations"] for paper in world.papers]


def test_a_service_that_is_down_is_not_asked_about_each_id(field, workspace):
    world = field(200)
    world.faults.append(lambda _: (500, {"message": "Internal Server Error"}))
    with pytest.raises(Unavailable, match="failed 3 times"):
        counts(world, workspace, "s2", [{"arxiv": arxiv_id(n)} for n in range(200)])
    assert len(world.requests) < 25


def test_a_damaged_file_of_answers_is_asked_for_again(field, workspace):
    world, papers = field(3), [{"arxiv": arxiv_id(n)} for n in range(3)]
    before = counts(world, workspace, "s2", papers)
    [name] = workspace.fetched.sizes()
    Path(workspace.fetched.path_of(name)).write_bytes(b"PAR1")
    assert counts(world, workspace, "s2", papers) == before


def test_long_dois_do_not_overfill_an_address(field, workspace):
    world = field(50)
    for paper in world.papers:
        paper["doi"] = f"10.1002/(sici)1097-4571(199806)49:8<{paper['index']}::aid-asi3>3.0.co;2-0"
    found = counts(world, workspace, "openalex", [{"doi": p["doi"]} for p in world.papers])
    assert found == [paper["citations"] + 1 for paper in world.papers]


def test_a_look_up_that_timed_out_is_not_taken_for_not_found(field, workspace):
    world = field(5)
    world.times_out = lambda _: len(world.requests) == 1
    papers = [{"pmid": str(30_000_000 + index)} for index in range(5)]
    assert None not in counts(world, workspace, "openalex", papers)


def test_a_refresh_that_runs_out_of_allowance_loses_no_answer(field, workspace):
    world = field(70)
    papers = [{"openalex": f"W{10000 + index}"} for index in range(70)]
    before = counts(world, workspace, "openalex", papers)
    [name] = workspace.fetched.sizes()
    table = workspace.fetched.read_table(name)
    old = table.set_column(2, "day", pa.array([date(2025, 6, 1)] * 70))
    workspace.fetched.write_table(name.replace(str(date.today()), "2025-06-01"), old)
    workspace.fetched.delete(name)
    for paper in world.papers:
        paper["citations"] += 5

    world.credits = 1
    with pytest.raises(Unavailable, match="allowance is spent"):
        counts(world, workspace, "openalex", papers, services__refresh=True)
    after = [count + 5 for count in before]
    assert counts(world, workspace, "openalex", papers) == after[:50] + before[50:]
    world.credits = 1
    assert counts(world, workspace, "openalex", papers, services__refresh=True) == after
    assert not any("2025-06-01" in name for name in workspace.fetched.sizes())
