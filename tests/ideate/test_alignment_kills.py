"""The commands on a user's own pairs and an S3 workspace, with RL killed part way."""

import json
import os
import signal
import subprocess

import pyarrow.parquet as pq
import pytest

from raysys.workspace.store import Workspace
from tests.ideate.tiny import toy_pairs
from tests.support import cli, command, wait_for

STEPS = 60


def document(*arguments):
    result = cli(*arguments, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.slow
@pytest.mark.parametrize("location", ["s3"], indirect=True)
def test_a_killed_command_goes_on_from_its_checkpoint(qwen, chat, tmp_path, location):
    pq.write_table(toy_pairs(300), tmp_path / "pairs.parquet")
    settings = {
        "reward": {"model": qwen, "learning_rate": 5e-3},
        "policy": {"model": chat},
        "sft": {"pairs": 64, "workers": 2, "learning_rate": 0.01},
        "rl": {"steps": STEPS, "max_tokens": 24, "checkpoint_seconds": 0},
    }
    (tmp_path / "settings.yaml").write_text(json.dumps(settings))
    at, workspace = ("-w", location, "--config", tmp_path / "settings.yaml"), Workspace(location)
    losses = document("sft", "--pairs", tmp_path / "pairs.parquet", *at)["validation_loss"]
    assert losses["sft"] < losses["base"]

    def logged():
        runs = workspace.cache / "rl"
        parts = [runs / run.base_name / "log" for run in runs.entries()]
        return [(part, name) for part in parts for name in part.sizes() if name.endswith(".json")]

    killed = subprocess.Popen(command("rl", *at), start_new_session=True)
    try:
        wait_for(lambda: len(logged()) > 4 or killed.poll() is not None, 400)
    finally:
        os.killpg(killed.pid, signal.SIGKILL)
        killed.wait()
    assert not workspace.manifest("rl")
    before = [step for part, name in logged()[:3] for step in json.loads(part.read(name))]

    assert any("no papers" in notice for notice in document("rl", *at)["notices"])
    steps = json.loads(workspace.folder(workspace.manifest("rl")).read("steps.json"))
    assert [step["step"] for step in steps] == list(range(1, STEPS + 1))
    assert steps[:3] == before  # even their seconds

    judged = document("judge", "--goals", 5, "-w", location)
    assert (judged["goals"], judged["judges"], judged["verdicts"]) == (5, {}, None)
    assert document("ideate", "w1 w2", "-n", 2, "-w", location)["ideas"][0]["nearest"] == []
