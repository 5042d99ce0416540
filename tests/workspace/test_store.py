import json
import subprocess
import sys
import time

import pytest

from raysys import Scorer, UserError
from raysys.workspace import lease
from raysys.workspace.manifest import Outcome, Recipe, Rows
from raysys.workspace.store import Workspace
from tests.support import planted_papers, write_papers

HALF_BUILT = """
import sys, time
from raysys.workspace.manifest import Recipe
from raysys.workspace.store import Workspace

def build(folder):
    folder.write("data", b"half")
    print("ready", flush=True)
    time.sleep(100)

workspace = Workspace(sys.argv[1])
with workspace.writing():
    workspace.ensure(Recipe(name="a", settings={"value": "killed"}, inputs={}), build)
"""


def make(workspace, value, name="a", inputs=None, built=None):
    def build(folder):
        folder.write("data", value.encode())
        if built is not None:
            built.append(value)
        return Outcome(rows=Rows(read=1, kept=1))

    with workspace.writing():
        recipe = Recipe(name=name, settings={"value": value}, inputs=inputs or {})
        return workspace.ensure(recipe, build)


def stored(workspace):
    return workspace.folder(workspace.require("a", "make")).read("data")


def test_builds_only_when_the_recipe_changes(location):
    workspace, built = Workspace(location), []
    for value in ("one", "one", "two", "two", "three"):
        make(workspace, value, built=built)
    assert built == ["one", "two", "three"]
    assert stored(workspace) == b"three"
    assert len((workspace.root / "a").sizes()) == 3  # the manifest, this build and the last


def test_a_missing_file_is_noticed_and_rebuilt(location):
    workspace = Workspace(location)
    workspace.folder(make(workspace, "one")).delete("data")
    with pytest.raises(UserError, match="missing"):
        stored(workspace)
    make(workspace, "one")
    assert stored(workspace) == b"one"


def test_staleness_follows_inputs_through_other_artefacts(location):
    workspace = Workspace(location)
    second = make(workspace, "x", "b", make(workspace, "one").as_input())
    third = make(workspace, "x", "c", second.as_input())
    assert not workspace.is_stale(third)
    make(workspace, "two")
    assert workspace.is_stale(third)


def test_a_live_writer_refuses_others_and_a_killed_one_leaves_nothing(location):
    workspace = Workspace(location)
    make(workspace, "one")
    with subprocess.Popen(
        [sys.executable, "-c", HALF_BUILT, location], stdout=subprocess.PIPE
    ) as rival:
        try:
            assert rival.stdout.readline() == b"ready\n"
            with pytest.raises(UserError, match=f"being written by process {rival.pid}"):
                make(workspace, "two")
        finally:
            rival.kill()
    assert stored(workspace) == b"one"
    make(workspace, "two")
    files = workspace.root / "a"
    assert b"half" not in map(files.read, files.sizes())


def test_another_machines_lease_holds_until_it_expires(location, monkeypatch):
    workspace = Workspace(location)
    holder = lease.Holder(host="far", machine="far", pid=1, started=0)
    workspace.root.write("leases/far.json", holder.model_dump_json().encode())
    with pytest.raises(UserError, match="on far"):
        make(workspace, "one")
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 0.5)
    time.sleep(1.5)
    make(workspace, "one")
    assert stored(workspace) == b"one"


def test_a_writer_that_lost_its_lease_does_not_commit(location):
    workspace = Workspace(location)

    def build(folder):
        (workspace.root / "leases").remove()
        return Outcome(rows=Rows(read=0, kept=0))

    with pytest.raises(UserError, match="took over"), workspace.writing():
        workspace.ensure(Recipe(name="a", settings={}, inputs={}), build)
    assert workspace.manifest("a") is None


def test_a_newer_manifest_is_refused(tmp_path):
    workspace = Workspace(tmp_path)
    workspace.root.write("a/manifest.json", json.dumps({"format": 99}).encode())
    with pytest.raises(UserError, match="newer raysys"):
        workspace.manifest("a")


def test_every_stage_runs_and_is_then_skipped(location, forecast, encoder):
    first = forecast("demo:150", location, ["Maps"], backtest__cutoffs="2021")
    before = Workspace(location).root.sizes()
    assert forecast("demo:150", location, ["Maps"], backtest__cutoffs="2021") == first
    assert Workspace(location).root.sizes() == before
    assert Scorer(location).score(["Maps"])[0].score == first["scores"][0]["score"]
    assert first["report"] == f"{location}/report.html"
    assert {name.rpartition(".")[2] for name in before if not name.startswith("examples/")} == {
        "json",
        "parquet",
        "safetensors",
        "html",
    }


def test_changed_inputs_rebuild_only_what_rests_on_them(forecast, encoder, tmp_path):
    papers = [{**paper, "embedding": None} for paper in planted_papers(160)]
    workspace = Workspace(tmp_path / "workspace")

    def builds(papers):
        forecast(write_papers(tmp_path / "papers.parquet", papers), backtest__forecasters=["ridge"])
        names = ("papers", "embeddings", "graph", "backtest", "model")
        return {(name, workspace.manifest(name).folder) for name in names}

    first = builds(papers[10:])
    reordered = builds(papers[:9:-1])
    assert dict(reordered - first).keys() == {"papers"}
    papers[20]["citations"] += 1
    assert dict(builds(papers[10:]) - reordered).keys() == {"papers", "backtest", "model"}
    builds(papers)
    assert workspace.manifest("embeddings").summary["computed"] == 10
