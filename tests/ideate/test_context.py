"""What a policy may read with a goal, and the guard against stock words."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from raysys.config.alignment import PolicySettings, RewardWeights
from raysys.config.settings import Settings
from raysys.ideate.policy.prompt import PolicyPrompt
from raysys.ideate.policy.sampler import Group, Rollout
from raysys.ideate.propose.context import earlier_papers
from raysys.ideate.rl.drift import DriftGuard
from raysys.stage import Context
from raysys.workspace.store import Workspace
from tests.ideate.toy_rl import scored
from tests.support import choices, commands, write_papers

WORDS = [f"part{number}" for number in range(12)]


def test_a_goal_gets_only_earlier_papers_that_are_no_copy_and_not_retracted(
    cluster, tmp_path, monkeypatch
):
    """Every paper matches the goal, so each one that is left out is left out by a rule."""

    def paper(number, name, published, **fields):
        words = " ".join(WORDS[number:] + WORDS[:number]).replace(" ", f" {name} ")
        usual = {"title": f"Graph layout by the {name} way", "abstract": f"We lay out {words}."}
        vector = [float(place == number) for place in range(len(WORDS))]
        return (
            {"id": name, "published": published, "embedding": vector, "retracted": False}
            | usual
            | fields
        )

    own = paper(0, "own", "2020-06-15")
    papers = [
        own,
        paper(1, "earlier", "2020-06-14"),
        paper(2, "older", "2015"),
        paper(3, "same-day", "2020-06-15"),
        paper(4, "same-month", "2020-06"),
        paper(5, "same-year", "2020"),
        paper(6, "later", "2021-01-01"),
        paper(7, "reworded", "2019", embedding=own["embedding"]),
        paper(8, "retitled", "2018", abstract=f"{own['abstract']} It is longer here."),
        paper(9, "rewritten", "2012", title=own["title"].upper()),
        paper(10, "retracted", "2017", retracted=True),
    ]
    workspace = Workspace(tmp_path / "workspace")
    commands.embed(workspace, choices(), [write_papers(tmp_path / "papers.parquet", papers)])
    assert workspace.manifest("papers").rows.kept == len(papers)
    context = Context(workspace, Settings(), None, artefacts=workspace.manifests())
    pairs = pa.table({"id": ["own", "later", "older"], "goal": ["Graph layout"] * 2 + ["A graph"]})
    monkeypatch.setattr("raysys.ideate.propose.context._BLOCK", 1)
    earlier = earlier_papers(context, pairs, 20, workspace.cache / "context")
    ids = {goal: {source.id for source in sources} for goal, sources in earlier.items()}
    assert ids == {"Graph layout": {"earlier", "older"}, "A graph": {"rewritten"}}


def test_a_context_follows_the_goal_and_is_cut_to_its_room(chat):
    prompt = PolicyPrompt(PolicySettings(model=chat, context_papers=1, goal_tokens=4))
    assert prompt.of("w1 w2") == PolicyPrompt(PolicySettings(model=chat)).of("w1 w2")
    assert len(prompt.of("w1 " * 9, "w7 " * 500)) == prompt.longest
    assert "w7" in prompt.text(prompt.of("w1", "w7")).rpartition("w1")[2]


def group(*ideas):
    rollouts = [Rollout(idea, [1], [0.0], False) for idea in ideas]
    return scored(Group("goal", [1], rollouts, 0, 0.0), [1.0] * len(ideas))


@pytest.mark.parametrize(("recent", "longer_gains"), [(20, 0), (26, -1), (15, 1)])
def test_length_earns_nothing_and_a_drift_is_pulled_back(recent, longer_gains):
    guard = DriftGuard([], 20, RewardWeights(), ["word " * recent] * 50)
    paid_by_length = replace(group("word " * 12, "word " * 30), total=[1.0, 2.0])
    [charged] = guard.apply([paid_by_length])
    assert np.sign(round(charged.total[1] - charged.total[0], 6)) == longer_gains
    assert sum(charged.total) == pytest.approx(3)


def test_of_ideas_of_one_length_the_better_keeps_its_lead():
    asked = replace(group("a b c", "d e f"), total=[1.0, 2.0])
    assert DriftGuard([], 20, RewardWeights(), ["a"] * 50).apply([asked])[0].total == [1, 2]


def test_only_words_that_the_policy_overuses_are_charged():
    real = [f"we use {'deep' if n < 10 else 'plain'} method{n}" for n in range(100)]
    recent = [f"we use {'deep' if n % 2 else 'plain'} trick{n}" for n in range(100)]
    asked = group("We use deep nets", "We use plain trees")
    [charged] = DriftGuard(real, None, RewardWeights(stock_words=2), recent).apply([asked])
    assert charged.parts["stock_words"] == pytest.approx([-(0.5 - 0.1 - 0.05 - 0.04), 0])
    assert charged.total == pytest.approx([1 - 2 * 0.31, 1])

    guard = DriftGuard(real, None, RewardWeights(stock_words=2))
    assert guard.apply([group(*recent)])[0].total == [1.0] * len(recent)
    assert guard.apply([asked])[0].total == charged.total
