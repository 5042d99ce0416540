import numpy as np
import pyarrow as pa
import pytest

from raysys.config.alignment import RewardWeights
from raysys.forecast.scoring.results import Score
from raysys.forecast.screening.warnings import DraftWarning, WarningKind
from raysys.ideate.policy.sampler import Group, Rollout
from raysys.ideate.propose.plain import Candidates, best
from raysys.ideate.rl.ngram_overlap import KnownPhrases, _hashes
from raysys.ideate.rl.rewards import RewardFunction, RewardSpec, forecast_reward
from raysys.workspace.folder import Folder

GOAL = "Drawing very large graphs quickly is hard."
IDEA = "We sparsify the graph by its spectrum, then draw it with forces on a grid."
ELSEWHERE = "We ferment cabbage in salted water for three weeks."


@pytest.fixture(scope="module")
def rewards(encoder, tmp_path_factory):
    return RewardFunction(RewardSpec(Folder.at(tmp_path_factory.mktemp("empty")), RewardWeights()))


def test_each_guard_punishes_its_own_fault_by_its_weight(rewards):
    written = [(IDEA, 10), (f"{IDEA} {IDEA}", 10), (ELSEWHERE, 10), (IDEA, 18), ("", 1)]
    rollouts = [Rollout(idea, [1] * tokens, [], False) for idea, tokens in written]
    [scored] = rewards.score([Group(GOAL, [], rollouts, 0, 0.0)], max_tokens=20)
    assert scored.parts["repetition"] == pytest.approx([0, -13 / 28, 0, 0, 0])
    assert scored.parts["off_goal"] == [0, 0, -1, 0, -1]
    assert scored.parts["cut_off"] == [0, 0, 0, -0.5, 0]
    assert scored.total == pytest.approx([0, -26 / 28, -1, -0.25, -1])


def test_the_forecast_of_an_idea_that_draws_a_warning_is_not_paid():
    kinds = ([], [WarningKind.IN_CORPUS], [WarningKind.STUFFED], [WarningKind.FAR])
    warnings = ([DraftWarning(kind, "") for kind in own] for own in kinds)
    forecasts = [Score("", "", 0, 0, "", [], None, warnings=own) for own in warnings]
    assert forecast_reward(np.array([1.0, 2, 9, -5]), forecasts).tolist() == [1, 2, -3, -5]


def test_copying_is_noticed_whatever_the_case_and_punctuation():
    texts = pa.array(["one two three", "four five six", IDEA, ""])
    known = KnownPhrases(np.sort(_hashes(texts, 1)), 1)
    assert known.copying(GOAL, IDEA.upper().replace(",", " -")) == -1
    assert known.copying(GOAL, GOAL) == -1
    assert known.copying(GOAL, "We sparsify the graph by its degrees") == -0.5
    for fresh in (ELSEWHERE, "one two three four five six", "Too short", ""):
        assert known.copying(GOAL, fresh) == 0


def test_the_best_ideas_differ_and_whole_ones_come_first(rewards):
    halved = "Large graphs are drawn quickly by a neural network that"
    ideas = [halved, ELSEWHERE, f"{IDEA} {IDEA}", IDEA, IDEA, ""]
    chosen = best(rewards, "rl", GOAL, Candidates(ideas, [True] + [False] * 5, []), 5, 0.9)
    assert [idea.idea for idea in chosen.ideas] == [IDEA, ELSEWHERE, halved]
    assert chosen.dropped == {"empty": 1, "near duplicate": 2}
