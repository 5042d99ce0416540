"""Workspaces that a release wrote. The archive is never made again."""

import json
import tarfile
from pathlib import Path

import pytest

from raysys import Scorer
from raysys.config.load import Choices
from raysys.forecast.loading import Corpus
from raysys.pipeline import forecasting, stored
from raysys.workspace.store import Workspace


@pytest.mark.parametrize("name", ["kernel", "fame"])
def test_format_1_opens_whole_and_scores_as_it_did(tmp_path, encoder, name):
    with tarfile.open(Path(__file__).with_name("format-1.tar.gz")) as archive:
        archive.extractall(tmp_path, filter="data")
    workspace = Workspace(tmp_path / name)
    assert {made["state"] for made in stored.status(workspace)["artefacts"].values()} == {"done"}

    corpus = Corpus(workspace, workspace.manifest("papers"))
    field = corpus.field(workspace.manifest("embeddings"), workspace.manifest("graph"))
    assert len(field.vectors) == len(field.texts) == 130
    assert field.edges.shape[1] == workspace.manifest("graph").summary["edges"] > 0

    then = json.loads(workspace.folder(workspace.manifest("scores")).read("scores.json"))
    now = Scorer(tmp_path / name).score(tmp_path / f"{name}-drafts.json")
    assert [s.score for s in now] == pytest.approx([s["score"] for s in then], abs=0.05)
    assert [s.nearest[0].title[-12:] for s in now] == [s["nearest"][0]["title"][-12:] for s in then]
    assert "Backtest" in Path(forecasting.report(workspace, Choices(), None)["report"]).read_text()
