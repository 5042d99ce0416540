"""`update`, with files and with the stand-ins for the services."""

from datetime import date, timedelta

import pytest

from raysys.workspace.store import Workspace
from tests.cli.inprocess import document, run
from tests.services.world import running
from tests.support import planted_papers, write_papers


def test_files_are_read_again_only_when_they_change(tmp_path, monkeypatch):
    (folder := tmp_path / "exports").mkdir()
    (folder / "a.csv").write_text("Heading,year\nMaps of the tide,2020\n")
    monkeypatch.chdir(tmp_path)
    document("ingest", "exports", "--column", "title=Heading")
    monkeypatch.chdir("/")
    workspace, at = Workspace(tmp_path / "workspace"), ("-w", tmp_path / "workspace")
    before = workspace.manifest("papers")
    assert (document("update", *at)["added"], workspace.manifest("papers")) == (0, before)

    (folder / "a.csv").write_text("Heading,year\nMaps of the sea,2020\n")
    (folder / "b.csv").write_text("Heading,year\nRopes for boats,2021\n")
    result = run("update", *at)
    assert "Added 1: " in result.stdout and "replaces" not in result.output
    assert document("search", "sea", *at)["papers"][0]["title"] == "Maps of the sea"

    (more := tmp_path / "c.csv").write_text("title,year\nKnots for ropes,2022\n")
    assert document("update", more, *at)["papers"] == 3
    more.unlink()
    (folder / "d.csv").write_text("Heading,year\nBuoys that drift,2023\n")
    result = document("update", *at)
    assert (result["papers"], any("c.csv" in notice for notice in result["notices"])) == (4, True)


@pytest.mark.parametrize("service", ["openalex", "s2"])
def test_a_query_is_asked_only_for_recent_days(tmp_path, service):
    with running(40) as world:
        flags = [
            word for pair in world.settings().items() for word in ("--set", "{}={}".format(*pair))
        ]
        at, later = ("-w", tmp_path, *flags), world.papers[-2:]
        del world.papers[-2:]
        assert document("ingest", f"{service}:maps", *at)["kept"] == 38
        assert document("update", *at)["added"] == 0
        for paper in later:
            world.papers.append(paper | {"published": str(date.today() - timedelta(3))})
            assert document("update", *at)["added"] == 1
        before = Workspace(tmp_path).manifest("papers")
        assert before.rows.read == 38 + 1 + 2
        assert (document("update", *at)["papers"], Workspace(tmp_path).manifest("papers")) == (
            40,
            before,
        )


@pytest.mark.slow
def test_all_that_rests_on_the_papers_is_rebuilt(forecast, tmp_path):
    papers, at = planted_papers(), ("-w", tmp_path / "workspace")
    forecast(source := write_papers(tmp_path / "papers.parquet", papers[:-5]))
    assert document("update", *at)["rebuilt"] == []
    write_papers(source, papers)
    result = document("update", *at)
    assert (result["added"], {"model", "backtest"} <= set(result["rebuilt"])) == (5, True)
    assert {entry["state"] for entry in document("status", *at)["artefacts"].values()} <= {
        "done",
        "missing",
    }
