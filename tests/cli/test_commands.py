import csv
import json
import shutil
import subprocess
import sys

import pytest

from raysys import Scorer
from tests.cli.inprocess import document, run
from tests.support import ROOT, cli


def test_the_stages_one_by_one(cluster, planted, tmp_path):
    at = ("-w", tmp_path / "w")
    assert document("ingest", planted, *at).keys() >= {"read", "kept", "dropped", "edges"}
    assert document("embed", *at)["runtime"] == "precomputed"
    graph = document("graph", "--set", "graph.top_k=1", *at)
    assert (0 < graph["candidates"] == graph["edges"] < 240, graph["verified"]) == (True, False)
    quick = ("--set", "fame.steps=5", *at)
    tested = document(
        "backtest", "--cutoffs", "2021", "--window", "2y", "--forecasters", "fame,svr", *quick
    )
    assert tested["forecasters"]["svr"]["windows"][0]["n"] == 48
    assert document("graph", *at) == graph  # later stages kept its settings
    assert document("fit", *at)["method"] == "stack"
    page = (tmp_path / document("report", *at)["report"]).read_text()
    assert "past periods" in page and "This model was not audited" in page
    for name in ("embed", "graph", "fit", "status", "report"):
        assert run(name, *at).stdout.strip()

    assert "synthetic" in run("ingest", "demo:130", *at).stdout
    states = {name: made["state"] for name, made in document("status", *at)["artefacts"].items()}
    assert (states["papers"], states["model"], states["scores"]) == ("done", "stale", "missing")
    assert "Left out as stale: model" in run("report", *at).stdout
    assert "older than the corpus" in Scorer(tmp_path / "w").notices[0]


def test_score_as_a_table_json_csv_and_from_python(demo, tmp_path):
    at, drafts = ("-w", demo[0]), shutil.copy(ROOT / "drafts.csv", tmp_path)
    scores = document("score", drafts, "--out", tmp_path / "out.csv", *at)["scores"]
    assert [score["score"] for score in scores] == [s.score for s in Scorer(demo[0]).score(drafts)]
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        assert [row["id"] for row in csv.DictReader(file)] == [score["id"] for score in scores]
    assert "[bold]Maps[/x]" in run("score", "--text", "[bold]Maps[/x]", *at).stdout
    assert ",'=SUM(A1)," in run("score", "--text", "=SUM(A1)", "--csv", *at).stdout
    assert run("score", drafts, "--out", drafts, *at).exit_code == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["forecast", "nowhere.csv"], "no file of papers at nowhere.csv"),
        (["forecast", "demo", "--score", "nowhere.csv"], "no file nowhere.csv"),
        (["forecast", "demo:many"], "demo:N takes"),
        (["forecast", "demo", "--cutoffs", "recent"], "not understood"),
        (["forecast", "demo", "--forecasters", "oracle"], "no forecaster 'oracle'"),
        (["forecast", "demo", "--seeds", "0"], "backtest.seeds cannot be 0"),
        (["ingest", "demo", "--column", "title"], "NAME=VALUE"),
        (["ingest", "demo", "--column", "colour=x"], "no field 'colour'"),
        (["fit"], "run `raysys ingest SOURCE`"),
        (["score", "--text", "x"], "has no model yet"),
        (["score"], "as a FILE, or with --text"),
    ],
)
def test_a_mistake_exits_2_with_one_line(tmp_path, arguments, message):
    result = run(*arguments, "-w", tmp_path)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr


def test_printed_settings_can_be_read_back(tmp_path):
    (tmp_path / "c.yaml").write_text(run("settings", "--preset", "paper").stdout)
    assert document("settings", "--config", tmp_path / "c.yaml") == document(
        "settings", "--preset", "paper"
    )


def test_help_status_and_score_import_neither_ray_nor_torch(demo):
    for arguments in (
        ["--help"],
        ["status", "-w", demo[0]],
        ["score", "--text", "x", "-w", demo[0]],
    ):
        traced = [sys.executable, "-X", "importtime", "-m", "raysys", *arguments]
        result = subprocess.run(traced, capture_output=True, text=True, check=True)
        imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
        assert "typer" in imported
        assert not imported & {"ray", "torch"}


def test_an_error_is_one_json_document_too(tmp_path):
    result = cli("fit", "--json", cwd=tmp_path)
    assert (result.returncode, list(json.loads(result.stdout))) == (2, ["error"])
    assert not list(tmp_path.iterdir())
