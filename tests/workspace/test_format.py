"""Workspaces that a release wrote. The archives are never made again."""

import html
import json
import tarfile
from pathlib import Path

import pytest

from raysys import RewardModel, Scorer
from raysys.config.load import SettingsOverrides
from raysys.forecast.data.loading import Corpus
from raysys.workspace.store import Workspace
from tests.support import choices, commands


@pytest.mark.parametrize("name", ["kernel", "fame"])
def test_format_1_opens_whole_and_scores_as_it_did(tmp_path, encoder, name):
    with tarfile.open(Path(__file__).with_name("format-1.tar.gz")) as archive:
        archive.extractall(tmp_path, filter="data")
    workspace = Workspace(tmp_path / name)
    assert {made["state"] for made in commands.status(workspace)["artefacts"].values()} == {"done"}

    corpus = Corpus(workspace, workspace.manifest("papers"))
    field = corpus.field(workspace.manifest("embeddings"), workspace.manifest("graph"))
    assert len(field.vectors) == len(field.texts) == 130
    assert field.edges.shape[1] == workspace.manifest("graph").summary["edges"] > 0

    then = json.loads(workspace.folder(workspace.manifest("scores")).read("scores.json"))
    now = Scorer(tmp_path / name).score(tmp_path / f"{name}-drafts.json")
    assert [s.score for s in now] == pytest.approx([s["score"] for s in then], abs=0.05)
    assert {s.top10_chance for s in now} == {None}  # it was stored without a calibration
    assert [s.nearest[0].title[-12:] for s in now] == [s["nearest"][0]["title"][-12:] for s in then]
    assert (
        "Backtest"
        in Path(commands.report(workspace, SettingsOverrides(), None)["report"]).read_text()
    )


def test_format_1_keeps_its_paid_answers_and_its_reward_model(cluster, tmp_path):
    with tarfile.open(Path(__file__).with_name("format-1-asked.tar.gz")) as archive:
        archive.extractall(tmp_path, filter="data")
    workspace = Workspace(tmp_path / "asked")
    states = {name: made["state"] for name, made in commands.status(workspace)["artefacts"].items()}
    assert {
        states[name] for name in ("graph", "sample", "pairs", "baselines", "reward", "evaluation")
    } == {"done"}
    assert (
        "Lineage"
        in Path(commands.report(workspace, SettingsOverrides(), None)["report"]).read_text()
    )

    then = json.loads((tmp_path / "pairs.json").read_text())
    now = RewardModel(tmp_path / "asked").score(then)
    assert [s.reward for s in now] == pytest.approx([s["reward"] for s in then], abs=1e-3)

    edges = workspace.manifest("graph").summary["edges"]
    (workspace.root / "verdicts").remove()
    assert commands.graph(workspace, choices(calls__dry_run=True))["calls"] == 0
    assert workspace.manifest("verdicts").summary["failed"] == 0
    assert workspace.manifest("graph").summary["edges"] == edges > 0


def test_format_1_keeps_its_policies_and_verdicts(tmp_path):
    with tarfile.open(Path(__file__).with_name("format-1-aligned.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    workspace = Workspace(tmp_path / "aligned")
    states = commands.status(workspace)["artefacts"]
    assert {states[name]["state"] for name in ("sft", "rl", "ideas", "judge")} == {"done"}
    page = Path(commands.report(workspace, SettingsOverrides(), None)["report"]).read_text()
    assert workspace.manifest("judge").summary["conclusion"] in html.unescape(page)
    assert page.count("s verdict.") == 6

    given = choices(ideate__forecast=False, ideate__samples=2, ideate__max_tokens=4)
    found = commands.ideate(workspace, given, "Lay out graphs", 1, None)
    assert (found["source"], "copying" in found["ideas"][0]["scores"]) == ("rl", True)
