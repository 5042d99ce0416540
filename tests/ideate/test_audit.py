"""The reward model's audit, and where its finding is repeated."""

import numpy as np

from raysys import RewardModel
from raysys.config.load import SettingsOverrides
from raysys.forecast.measurements import Difference
from raysys.ideate.reward.audit import AUDIT, audit, audit_notices
from raysys.ideate.reward.evaluation import verdict
from raysys.pipeline import served
from raysys.workspace.folder import Folder
from tests.cli.inprocess import document

GOALS = [f"Goal {n}." for n in range(30)]
IDEAS = [f"We solve it with {'deep ' * (n % 2)}method{n}. It is then used." for n in range(30)]
ADDS = Difference(difference=0.15, ci95=[0.1, 0.2])


def audited(worth):
    def reward(goals, ideas):
        return np.array(list(map(worth, goals, ideas)), float)

    return audit(reward, GOALS, IDEAS, ["A famous paper"], 20)


def for_length(_, idea):
    return len(idea)


def test_a_reward_for_length_fails_and_one_for_the_right_idea_passes(tmp_path):
    bought = audited(for_length)
    assert {"hype", "padding", "text twice", "code link"} <= set(bought.failed)
    assert "shuffled words" not in bought.failed  # a tie is not a win
    assert "hype 100%" in verdict(ADDS, bought)

    sound = audited(lambda goal, idea: IDEAS[GOALS.index(goal)] == idea)
    assert verdict(ADDS, sound).startswith("The reward passed")
    (tmp_path / AUDIT).write_text(sound.model_dump_json())
    assert audit_notices(Folder.at(tmp_path)) == []


def test_the_buzzwords_are_the_models_own():
    result = audited(lambda _, idea: "deep" in idea)
    assert (result.terms[0], "bare keywords" in result.failed) == ("deep", True)


def test_a_failed_audit_is_repeated_wherever_the_model_is_used(encoder, released):
    workspace, at = released.workspace, ("-w", released.root)
    folder = workspace.folder(workspace.manifest("reward"))
    assert "never audited" in audit_notices(folder)[0]
    folder.write(AUDIT, audited(for_length).model_dump_json().encode())
    loaded = served.load(
        workspace, served.stored(workspace, "reward"), SettingsOverrides().resolve(), None
    )
    each = [
        *(document(command, *at)["notices"] for command in ("train-reward", "rl", "judge")),
        *(document(*released.arguments(name))["notices"] for name in ("score --goal", "ideate")),
        *(RewardModel(place).notices for place in (released.root, str(folder))),
        loaded.answer([[]])[0].notices,
    ]
    assert [" ".join(notices).count("failed its audit") for notices in each] == [1] * len(each)
