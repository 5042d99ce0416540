"""The test of ideas against later papers. No Ray."""

import numpy as np
import pyarrow as pa
import pytest

from raysys.config.section import MINILM
from raysys.ideate.later import later_work
from raysys.ideate.later.later_work import LaterWork, PublishedSummary, credited, cut_to
from raysys.ideate.rl.drift import drifts
from raysys.workspace.folder import Folder

PAPERS = {
    "old": ("Farmers count wheat ears by hand.", 0, 0.5),
    "older": ("A rain gauge warns the village of floods.", 0, 0.5),
    "cited": ("Drones photograph the fields to find sick plants.", 2, 0.9),
    "ignored": ("Buried sensors measure the moisture of the soil.", 2, 0.1),
    "own": ("Bees carry tiny microphones between the flowers.", 2, 1.0),
}
GOALS = pa.table({"id": ["own"], "goal": ["Raise the yield of wheat farms."]})


@pytest.fixture
def published(encoder, tmp_path):
    ideas, period, standing = zip(*PAPERS.values(), strict=True)
    columns, folder = {"idea": ideas, "period": period, "standing": standing}, Folder.at(tmp_path)
    folder.write_table(later_work.PAPERS, pa.table({"id": list(PAPERS)} | columns))
    folder.write_tensors(later_work.VECTORS, {"vectors": encoder.encode(ideas)})
    return LaterWork(folder, PublishedSummary(encoder=MINILM, runtime="int8", buzzwords=[]), "test")


def test_only_anticipating_a_well_cited_later_paper_earns_much(published):
    ideas = {name: [paper[0]] for name, paper in PAPERS.items()}
    ideas |= {"goal": GOALS["goal"].to_pylist(), "empty": [""], "missing": [None]}
    scores = {name: points[0] for name, points in published.scores(GOALS, ideas).items()}
    assert scores["cited"] > 4 * max(scores["ignored"], scores["own"]) > 0
    assert [scores[name] for name in ("old", "goal", "empty")] == pytest.approx([0] * 3, abs=1e-3)
    assert np.isnan(scores["missing"])


def test_a_paper_credits_one_idea_and_an_idea_takes_three_papers():
    credit = np.array([[9.0, 6, 3, 2, 0], [8, 5, 1, 1.5, -1]])
    assert credited(credit, np.tile(range(5), (2, 1))).tolist() == [6, 0.5]


def test_a_goals_ideas_are_cut_to_the_shortest_within_limits():
    ideas = {"a": ["w " * 20, "w", None], "b": ["w " * 30, "w " * 30, "w " * 99]}
    lengths = later_work.equal_lengths(ideas)
    assert lengths == [len(idea.split()) for idea in cut_to(ideas, lengths)["b"]] == [20, 12, 48]


def test_shrunken_or_uniform_ideas_are_named():
    varied = [" ".join(f"w{n}x{place}" for place in range(20)) for n in range(9)]
    assert drifts(varied, varied[::-1]) == []
    assert drifts(varied, [idea[: len(idea) // 2] for idea in varied])[0].endswith("% shorter")
    assert drifts(varied, varied[:1] * 9) == ["they are 89% less varied"]
