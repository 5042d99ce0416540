"""Failures say what they are, and no wait is endless."""

import json
import os
import re
from contextlib import nullcontext
from pathlib import Path

import pytest

from raysys import UserError
from raysys.config.settings import RaySettings
from raysys.errors import Unavailable, WorkFailed
from raysys.runtime import cluster as ray_cluster
from raysys.runtime import scaling
from raysys.runtime.failures import is_out_of_memory, with_restarts
from raysys.runtime.training import TrainingJob, Workers, run_training
from raysys.workspace.folder import Folder
from tests.cli.inprocess import run
from tests.support import cli, free_port, wait_for


def log_of(message):
    return Path(re.search(r"The log is (\S+)", str(message))[1]).read_text()


@pytest.mark.parametrize(
    ("error", "kind", "said", "attempts"),
    [
        (UserError("Mend it."), UserError, "^Mend it.$", 1),
        (KeyError("x"), WorkFailed, "failed with KeyError: 'x'", 2),
        (RuntimeError("CUDA out of memory."), WorkFailed, "Memory ran out.*lower the batch", 1),
        (None, WorkFailed, "WorkerCrashedError", 4),
    ],
)
def test_only_what_may_pass_is_tried_again(cluster, error, kind, said, attempts):
    import ray

    def work():
        if error:
            raise error
        os._exit(1)

    tried, task = [], ray.remote(max_retries=0)(work)
    with pytest.raises(kind, match=said) as raised:
        with_restarts(lambda: ray.get(tried.append(1) or task.remote()), "the batch")
    assert len(tried) == attempts
    assert kind is UserError or "Traceback" in log_of(raised.value)


def test_a_training_worker_out_of_memory_is_named_with_its_traceback(cluster, tmp_path):
    def greedy():
        bytearray(2**60)

    job, root = TrainingJob(greedy, Workers(1, "cpu", {"CPU": 1}), 1), Folder.at(tmp_path)
    with pytest.raises(
        WorkFailed, match=r"Memory ran out \(MemoryError.*lower sft\.micro"
    ) as raised:
        run_training(
            lambda _: job, RaySettings(), root, root / "scratch", "SFT", "sft.micro_batch_size"
        )
    assert "in greedy" in log_of(raised.value)


@pytest.mark.parametrize(
    "said",
    [
        "No available memory for the cache blocks.",
        "Free memory on device cuda:0 (3.1/23.5 GiB) on startup is less than desired",
        "(4.5 GiB KV cache is needed, which is larger than the available KV cache memory",
    ],
)
def test_vllms_memory_errors_are_known(said):
    assert is_out_of_memory(ValueError(said))
    assert not is_out_of_memory(ValueError("Unknown quantization method"))


def test_a_bug_exits_1_with_its_cause_and_a_log(monkeypatch, tmp_path):
    monkeypatch.setattr("raysys.pipeline.status.holders", lambda _: 1 / 0)
    result = run("status", "-w", tmp_path, "--json")
    said = json.loads(result.stdout)["error"]
    assert (result.exit_code, "ZeroDivisionError" in said) == (1, True)
    assert "holders(workspace.root)" in log_of(said)


def test_every_wait_for_resources_ends_at_the_limit(cluster, monkeypatch, tmp_path):
    import ray

    joined = RaySettings(address="auto", wait_seconds=0.3)
    with pytest.raises(UserError, match=r"have 2 GPUs .* within 0\.3 seconds"):
        ray_cluster.connect(joined.model_copy(update={"min_gpus": 2}), Folder.at(tmp_path), True)
    with scaling.reserved({"CPU": 2}, 1, 60):
        wait_for(lambda: not ray.available_resources().get("CPU"))
        monkeypatch.setattr(scaling, "_LEAST_SECONDS", 0)
        monkeypatch.setattr(scaling, "_QUIET_SECONDS", 0.1)
        with pytest.raises(UserError, match=r"have a free CPU within 0\.3 seconds"):
            ray_cluster.connect(joined, Folder.at(tmp_path))
        with (
            pytest.raises(UserError, match=r"raise ray\.wait_seconds"),
            scaling.reserved({"CPU": 1}, 1, 0.3),
        ):
            pass


@pytest.mark.parametrize("failures", [2, 3])
def test_a_ray_that_is_slow_to_start_is_tried_again_and_then_has_a_remedy(monkeypatch, failures):
    import ray

    def init(**_):
        calls.append(1)
        if len(calls) <= failures:
            raise Exception("The current node timed out during startup.")

    calls = []
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.setattr(ray, "init", init)
    monkeypatch.setattr(ray, "shutdown", lambda: None)
    with pytest.raises(Unavailable, match="stop other work") if failures == 3 else nullcontext():
        ray_cluster._start_local(1)
    assert len(calls) == 3


def test_a_model_that_is_neither_here_nor_reachable_is_refused_with_no_retries(released, tmp_path):
    away = {"HF_HOME": str(tmp_path), "HF_ENDPOINT": f"http://127.0.0.1:{free_port()}"}
    environment = {k: v for k, v in os.environ.items() if k != "HF_HUB_OFFLINE"} | away
    result = cli("embed", "--embedding-model", "some/encoder", "-w", released.root, env=environment)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1), result.stderr
    assert "some/encoder could not be loaded" in result.stderr
