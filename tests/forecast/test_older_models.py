"""Models and scores that earlier revisions stored."""

import json
import shutil
import tarfile

import pytest

import raysys
from raysys.forecast.scoring.scores import load_scores
from raysys.workspace.store import Workspace
from tests.support import ROOT


@pytest.fixture
def first_revision(tmp_path):
    with tarfile.open(ROOT / "tests/workspace/format-1.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "kernel"


def test_a_first_revision_model_reviews_without_its_corpus(first_revision, tmp_path, encoder):
    copy = shutil.copytree(first_revision / "model", tmp_path / "copy")
    result = raysys.Reviewer(copy).review(["Graph layout with large language models"])
    [review] = result.reviews
    assert "Searched the titles of 130 papers of an unnamed field" in result.searched
    assert len(review.prior_work) == 10
    assert review.score.percentile is not None and not review.score.far


def test_a_note_that_was_stored_alone_becomes_a_remark(first_revision):
    workspace = Workspace(first_revision)
    scores = workspace.manifest("scores")
    folder = workspace.folder(scores)
    draft = json.loads(folder.read("scores.json"))[0]
    folder.write("scores.json", json.dumps([draft | {"note": n} for n in ("Old.", None)]).encode())
    assert [score.remarks for score in load_scores(workspace, scores)] == [["Old."], []]
