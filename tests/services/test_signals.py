import json
import subprocess
import tarfile
import time
from collections import Counter
from pathlib import Path

import pytest

from raysys import UserError
from raysys.config.load import SettingsOverrides
from raysys.corpus.drafts import Draft
from raysys.corpus.schema import PAPERS, read_parts
from raysys.errors import Unavailable
from raysys.review.reviewer import Reviewer
from raysys.workspace.folder import Folder
from raysys.workspace.store import Workspace
from tests.cli.inprocess import run
from tests.services.world import KEYS, arxiv_id
from tests.support import QUICK, ROOT, command, commands, key_paths, wait_for, write_papers

pytestmark = pytest.mark.usefixtures("cluster")


def given(world, **settings):
    return SettingsOverrides(overrides=QUICK | world.settings(**settings))


def stored(workspace):
    folder = workspace.folder(workspace.manifest("papers")) / "papers"
    return read_parts(folder, PAPERS).sort_by("published").to_pylist()


def outcomes(document):
    folder = Folder.at(document["details"])
    return {
        row["id"]: row for name in folder.sizes() for row in folder.read_table(name).to_pylist()
    }


@pytest.mark.parametrize("service", ["openalex", pytest.param("arxiv", marks=pytest.mark.slow)])
def test_a_query_is_all_that_forecast_needs(field, workspace, encoder, service):
    world = field(240)
    settings = given(world, backtest__forecasters=["default"])
    document = commands.forecast(workspace, settings, [f"{service}:maps"], ["Maps"])
    assert document["forecasters"]["default"]["spearman"] > 0.3
    database = {"openalex": "OpenAlex", "arxiv": "Semantic Scholar"}[service]
    assert document["ingest"]["counted_by"] == {database: 240}
    assert document["ingest"]["edges"] == sum(len(p["references"]) for p in world.papers)
    assert [p["abstract"] for p in stored(workspace)] == [p["abstract"] for p in world.papers]
    assert f"by {database}" in Path(document["report"]).read_text()

    made, built = len(world.requests), workspace.manifest("papers").folder
    assert commands.forecast(workspace, settings, [f"{service}:maps"], ["Maps"]) == document
    assert (len(world.requests), workspace.manifest("papers").folder) == (made, built)
    everything = b"".join(map(workspace.root.read, workspace.root.sizes()))
    assert not any(key.encode() in everything for key in KEYS.values())


def test_a_sample_is_named_in_a_review_until_the_rest_is_added(keyless, workspace):
    world, draft = keyless(150), Draft("draft", "Graph layout", "Graph layout", None, None)
    for credits, papers, said in (11, 100, 1), (10, 150, 0):
        world.credits = credits
        commands.ingest(workspace, given(world), ["openalex:maps"], add=papers == 150)
        notices = Reviewer(workspace).review([draft]).notices
        assert len(stored(workspace)) == papers
        assert sum("about 67% of a draft's prior work" in notice for notice in notices) == said


def test_three_sources_give_each_paper_once_with_counts_from_one_database(field, workspace):
    world = field(60)
    world.withheld.add(5)
    commands.ingest(workspace, given(world), ["s2:maps"])
    world.unknown.add(7)
    world.papers[9].update(title="Renamed", abstract="Rewritten.", published="2023-12-31")
    document = commands.ingest(workspace, given(world), ["openalex:maps", "s2:maps", "arxiv:maps"])
    assert (document["kept"], document["counted_by"]) == (60, {"Semantic Scholar": 60})
    assert [p["citations"] for p in stored(workspace)] == [p["citations"] for p in world.papers]
    assert stored(workspace)[5]["abstract"] == world.papers[5]["abstract"]
    assert "mixed" not in str(document["notices"])


def test_not_found_withheld_failed_and_zero_stay_distinct(field, workspace, monkeypatch, capsys):
    world = field(30)
    names = ["a/moved", "a/unloved", "a/gone", "a/down", "a/blocked"]
    for paper, name in zip(world.papers[10:], names, strict=False):
        paper["comment"] = f"Code: https://github.com/{name}."
    world.stars = {"a/moved": "b/new", "b/new": 12, "a/unloved": 0, "a/down": 3}
    world.scores = {f"arxiv/{arxiv_id(10)}": 2.5}
    world.papers[11]["citations"] = 0
    commands.ingest(workspace, given(world), ["arxiv:maps"])
    world.unknown, world.withheld = {12}, {13}
    world.fail("/github/repos/a/down", *[(502, b"")] * 3)
    world.fail("/github/repos/a/blocked", (451, {"message": "Repository access blocked"}))
    spent = {"x-ratelimit-remaining": 0, "x-ratelimit-reset": int(time.time())}
    world.fail("/github/repos/a/unloved", (403, {}, spent))

    document = commands.signals(workspace, given(world))
    ends = [outcomes(document)[arxiv_id(index)] for index in range(10, 16)]
    assert [end["github.github_stars"] for end in ends] == [
        *("found", "zero", "not found", "failed", "withheld", "no identifier")
    ]
    assert [end["s2.citations"] for end in ends[:3]] == ["found", "zero", "not found"]
    assert [end["s2.references"] for end in ends[2:5]] == ["not found", "withheld", "found"]
    papers = stored(workspace)[10:16]
    assert [p["github_stars"] for p in papers] == [12, 0, None, None, None, None]
    assert [p["citations"] for p in papers[1:3]] == [0, None]
    assert [p["altmetric"] for p in papers[:2]] == [2.5, None]
    assert papers[0]["citations_by_year"][0]["count"] == papers[0]["citations"] + 1
    assert "citations_by_year are from OpenAlex" in str(document["notices"])
    assert document["failed"] == 1
    assert capsys.readouterr().err.count("GitHub gave no answer (502") == 2

    world.requests.clear()
    assert commands.signals(workspace, given(world))["failed"] == 0
    assert [request["path"] for request in world.requests] == ["/github/repos/a/down"]

    monkeypatch.delenv("ALTMETRIC_API_KEY")
    assert "ALTMETRIC_API_KEY is not set" in str(commands.signals(workspace, given(world)))
    with pytest.raises(UserError, match="set ALTMETRIC_API_KEY"):
        commands.signals(workspace, given(world, signals__services=["altmetric"]))


def test_a_files_counts_are_replaced_only_when_asked_and_can_come_back(field, workspace, tmp_path):
    world = field(30)
    rows = [
        {
            "EID": f"2-s2.0-{p['index']}",
            "Title": p["title"],
            "Date": p["published"],
            "Cited by": 1000,
        }
        | {"DOI": f"10.48550/arXiv.{arxiv_id(p['index'])}"}
        for p in world.papers
    ]
    source = write_papers(tmp_path / "scopus.parquet", rows[:20])
    world.unknown = set(range(15))
    mixed = commands.ingest(workspace, given(world), [source, "openalex:charts"])
    assert "OpenAlex (10 papers) and Scopus (20 papers) are mixed" in str(mixed["notices"])

    world.unknown = {0}
    commands.ingest(workspace, given(world, ingest__counted_on="2024-01-01"), [source])

    def counts(**settings):
        document = commands.signals(workspace, given(world, signals__services=["s2"], **settings))
        return [paper["citations"] for paper in stored(workspace)], document

    own, document = counts()
    assert (own, document["counted_on"]) == ([1000] * 20, "2024-01-01")
    assert "influential_citations are from Semantic Scholar" in str(document["notices"])
    replaced, document = counts(signals__counts_from="openalex")
    assert replaced == [None] + [paper["citations"] + 1 for paper in world.papers[1:20]]
    assert "Scopus are set aside" in str(document["notices"])
    assert document["counted_on"] > "2024-01-01"
    assert counts(signals__counts_from="corpus")[0] == own


def test_long_reference_lists_come_whole_and_an_outage_loses_nothing(field, workspace):
    world = field(1100)
    for paper in world.papers:
        paper["references"] = list(range(paper["index"]))[-30:]
    commands.ingest(workspace, given(world), ["arxiv:maps"])
    settings, before = given(world, signals__services=["s2"]), workspace.manifest("papers")
    world.fail("/s2", *[(429, {"message": "Too Many Requests"})] * 3, after=3)
    with pytest.raises(Unavailable, match="allowance is spent"):
        commands.signals(workspace, settings)
    assert workspace.manifest("papers") == before
    world.requests.clear()
    document = commands.signals(workspace, settings)
    assert document["edges"] == sum(len(paper["references"]) for paper in world.papers)
    assert len({key for r in world.requests for key in json.loads(r["body"])["ids"]}) == 600


def test_a_killed_command_keeps_its_answers_and_held_to_the_rate(field, workspace, join, tmp_path):
    world = field(1)
    world.stars = {f"lab/code{n}": n for n in range(40)}
    rows = [
        {"id": name, "title": name, "year": 2020, "abstract": f"See https://github.com/{name}."}
        for name in world.stars
    ]
    commands.ingest(workspace, given(world), [write_papers(tmp_path / "a.parquet", rows)])
    slowly = world.settings(services__github__requests_per_second=4)
    flags = [word for pair in slowly.items() for word in ("--set", "{}={}".format(*pair))]
    arguments = command("signals", "--services", "github", "-w", workspace.root, *flags, *join)
    with subprocess.Popen(arguments, stderr=subprocess.DEVNULL) as driver:
        try:
            wait_for(workspace.fetched.sizes)
        finally:
            driver.kill()
    [part] = workspace.fetched.sizes()
    kept = workspace.fetched.read_table(part)["key"].to_pylist()
    first, *_, last = (request["time"] for request in world.requests)
    assert len(world.requests) - 2 <= 4 * (last - first)
    assert 0 < len(kept) < len(rows)

    commands.signals(workspace, given(world, signals__services=["github"]))
    assert {paper["id"]: paper["github_stars"] for paper in stored(workspace)} == world.stars
    asked = Counter(request["path"].removeprefix("/github/repos/") for request in world.requests)
    assert {asked[key] for key in kept} == {1}
    assert {request["headers"]["Authorization"] for request in world.requests} == {
        "Bearer gh-secret-3"
    }


def test_merged_works_are_followed_and_the_command_prints_a_table(field, workspace, tmp_path):
    world = field(5)
    world.merged = {"W99991": "W10001"}
    rows = [{"id": name, "title": name, "year": 2020} for name in ("W99991", "W99992", "other")]
    commands.ingest(workspace, given(world), [write_papers(tmp_path / "a.parquet", rows)])
    flags = [word for pair in world.settings().items() for word in ("--set", "{}={}".format(*pair))]
    printed = run("signals", "--services", "openalex", "-w", workspace.root, *flags)
    assert "1 papers have citation counts from OpenAlex" in printed.stdout
    found = {paper["id"]: paper["citations"] for paper in stored(workspace)}
    assert found == {"W99991": world.papers[1]["citations"] + 1, "W99992": None, "other": None}


def test_a_library_with_only_dois_or_pubmed_ids_gets_counts(field, workspace, tmp_path):
    world = field(2)
    world.papers[1]["doi"] = "10.1000/tides"
    (tmp_path / "a.csv").write_text(
        "PMID,Title,Year,DOI\n30000000,Pools,2019,\n,Tides,2020,10.1000/Tides\n"
    )
    told = commands.ingest(workspace, given(world), [tmp_path / "a.csv"])["notices"]
    assert "`raysys signals` can fetch" in str(told)
    for service, more in (("s2", 0), ("openalex", 1)):
        commands.signals(workspace, given(world, signals__services=[service]))
        counts = [paper["citations"] for paper in stored(workspace)]
        assert counts == [paper["citations"] + more for paper in world.papers]


def test_the_command_gives_the_json_keys_that_it_gave(field, workspace, released):
    world = field(20)
    world.papers[0]["citations"] = 0
    commands.ingest(workspace, given(world), ["arxiv:maps"])
    then, now = released.recorded["signals"]["document"], commands.signals(workspace, given(world))
    assert set(key_paths(then)) <= set(key_paths(now))


def test_a_corpus_from_an_earlier_release_is_looked_at(field, tmp_path):
    with tarfile.open(ROOT / "tests/workspace/format-1.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    workspace = Workspace(tmp_path / "kernel")
    manifest = json.loads((workspace.root / "papers").read("manifest.json"))
    manifest["summary"]["synthetic"] = False
    (workspace.root / "papers").write("manifest.json", json.dumps(manifest).encode())
    with pytest.raises(UserError, match="No paper has a DOI"):
        commands.signals(workspace, given(field(5)))
