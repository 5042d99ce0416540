"""Format 1 is read as this release would have written it, and no fingerprint changes."""

import json
import tarfile
from pathlib import Path

import pytest

import raysys
from raysys.config.load import SettingsOverrides, flattened
from raysys.ideate.earlier_reward import earlier_model
from raysys.pipeline.settings import read_choices, settings_for
from raysys.stage import Context
from raysys.workspace.manifest import digest
from raysys.workspace.store import Workspace
from tests.cli.inprocess import document


def rewrite(released, name, change):
    file = released.root / name / "manifest.json"
    manifest = json.loads(file.read_text())
    change(manifest["settings"])
    file.write_text(json.dumps(manifest))


def test_settings_are_filled_in_and_fingerprints_stay(released):
    for name, content in released.manifests().items():
        stored, manifest = json.loads(content), released.workspace.manifest(name)
        assert (stored["format"], manifest.format) == (1, 2)
        assert flattened(stored["settings"]).items() <= flattened(manifest.settings).items()
        if "fame" not in stored["settings"]:  # FAME's results are of an earlier revision anyway
            recipe = [stored[key] for key in ("name", "revision", "settings", "inputs")]
            assert manifest.fingerprint == digest(recipe)
    assert released.workspace.manifest("rl").settings["rl"]["rewards"]["stock_words"] == 0


def test_a_workspace_keeps_the_values_that_were_in_force(released):
    settings = settings_for(released.workspace, SettingsOverrides())
    assert (settings.fame.steps, settings.fame.pace, settings.fame.graded_vanguard) == (
        10,
        0,
        False,
    )
    assert settings.rl.recorded() == released.workspace.manifest("rl").settings["rl"]
    assert "llm" not in settings.backtest.forecasters


@pytest.mark.parametrize(
    ("given", "stays"),
    [
        (SettingsOverrides(), True),
        (SettingsOverrides("laptop"), True),
        (SettingsOverrides(overrides={"reward.workers": 1, "reward.seed": 0}), True),
        (SettingsOverrides(overrides={"reward.seed": 1}), False),
        (SettingsOverrides(overrides={"reward.word_weight": 1.5}), False),
    ],
)
def test_an_earlier_reward_model_stays_until_another_is_asked_for(released, given, stays):
    workspace = released.workspace
    context = Context(
        workspace, settings_for(workspace, given), None, given, stored=workspace.manifests()
    )
    assert bool(earlier_model(context)) == stays


def test_a_settings_file_without_a_format_keeps_what_was_built_with_old_defaults(released):
    chosen = {"reward.method": "lora", "reward.members": 3, "rl.kl_weight": 0.5}
    (released.root / "settings.json").write_text(json.dumps({"preset": "laptop", "chosen": chosen}))
    settings = settings_for(released.workspace, SettingsOverrides())
    assert (settings.sample.split, settings.rl.check_every, settings.rl.kl_weight) == (
        "random",
        0,
        0.5,
    )
    assert settings.sft.recorded() == released.workspace.manifest("sft").settings["sft"]


def test_a_presets_values_are_not_taken_for_choices(released):
    paper = SettingsOverrides("paper").resolve()
    for name in released.manifests():
        rewrite(
            released, name, lambda stored: stored.update(paper.sections(*stored.keys() - {"llms"}))
        )
    rewrite(released, "rl", lambda stored: stored["rl"].update(kl_weight=0.5))
    choices = read_choices(released.workspace)
    assert (choices.preset, choices.chosen["rl.kl_weight"]) == ("paper", 0.5)
    assert not choices.chosen.keys() & {"rl.goals", "sft.epochs", "reward.model"}


def test_a_workspace_of_bdcdadf_opens_whole_and_scores_as_it_did(encoder, tmp_path):
    """That release ran `forecast demo:240` and `train-reward`, with small settings."""
    with tarfile.open(Path(__file__).with_name("format-1-bdcdadf.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    at, before = ("-w", tmp_path), Workspace(tmp_path).manifests()
    states = document("status", *at)["artefacts"]
    assert {states[name]["state"] for name in before.keys() & states.keys()} == {"done"}
    draft = ("--text", "Graph layout with large language models")
    pair = ("--goal", "Lay out graphs", "--idea", "We apply language models to graphs.")
    scores = [document("score", *asked, *at)["scores"][0]["score"] for asked in (draft, pair)]
    assert scores == pytest.approx([1.107, 0.051], abs=0.05)  # int8 vectors vary with the CPU
    for command in ("graph", "train-reward"):
        document(command, *at)
    assert Workspace(tmp_path).manifests() == before


def test_a_reward_network_without_vector_features_scores_as_it_did(encoder, tmp_path, monkeypatch):
    """The archive has a tiny model that dc3bad4 trained, and the rewards that it gave."""
    with tarfile.open(Path(__file__).with_name("reward-format-4.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    then = json.loads(Path("scores.json").read_bytes())
    rewards = [score.reward for score in raysys.RewardModel("model").score(then["pairs"])]
    assert rewards == pytest.approx(then["rewards"], abs=0.01)
