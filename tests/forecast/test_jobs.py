"""The work on a field runs as Ray tasks, which are cached, shared and kept within memory."""

import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pyarrow as pa
import pytest
import ray

from raysys.forecast.data.loading import Corpus
from raysys.forecast.jobs import FieldTasks, Job, submit
from raysys.forecast.scoring.scorer import FittedModel
from raysys.pipeline.commands import build
from raysys.runtime.scaling import capacity
from raysys.workspace.store import Workspace
from tests.support import QUICK, choices, cli, command, commands, wait_for


@pytest.fixture
def embedded(cluster, planted, tmp_path):
    workspace = Workspace(tmp_path / "workspace")
    commands.embed(workspace, choices(), [planted])
    return workspace


def tasks_of(workspace):
    corpus = Corpus(workspace, workspace.manifest("papers"))
    return FieldTasks(corpus, workspace.manifest("embeddings"), None)


def test_a_job_follows_its_needs_and_runs_once_for_all_who_ask(embedded, tmp_path):
    def count(log, field):
        time.sleep(0.5)
        with log.open("a") as file:
            file.write("counted\n")
        return {"papers": np.array(len(field.texts))}

    def double(_, counted):
        return pa.table({"twice": [2 * int(counted["papers"])]})

    first = Job("count", embedded.cache / "test", "a.safetensors", partial(count, tmp_path / "log"))
    second = Job("double", embedded.cache / "test", "b.parquet", double, needs=(first,))
    with tasks_of(embedded) as one, tasks_of(embedded) as other:
        assert one.start(first) == other.start(first)
        other.finish([second], "Testing")
    with tasks_of(embedded) as later:
        assert later.start(first) is later.start(second) is None
    assert second.result()["twice"].to_pylist() == [480]
    assert (tmp_path / "log").read_text() == "counted\n"


def test_jobs_that_give_way_let_another_stage_go_first(embedded):
    def job(name):
        def ended(_):
            time.sleep(0.3)
            return {"time": np.array(time.time())}

        return Job(name, embedded.cache / "test", f"{name}.safetensors", ended)

    many, urgent = [job(f"run {number}") for number in range(20)], job("urgent")
    with ThreadPoolExecutor(1) as thread, tasks_of(embedded) as backtest:
        with tasks_of(embedded) as fit:
            waiting = thread.submit(backtest.finish, many, "Testing", gives_way=True)
            wait_for(lambda: many[0].cache.sizes())
            fit.finish([urgent], "Fitting")
        waiting.result()
    assert sum(run.result()["time"] > urgent.result()["time"] for run in many) >= 8


def test_tasks_that_do_not_fit_in_memory_together_take_turns(cluster):
    def period():
        started = time.time()
        time.sleep(1)
        return started, time.time()

    too_much = 2 * max(capacity("memory"))
    first, second = sorted(ray.get([submit("large", too_much, period) for _ in range(2)]))
    assert first[1] <= second[0]


def test_a_fit_after_a_backtest_repeats_none_of_its_runs(embedded):
    commands.backtest(embedded, choices(backtest__forecasters=["default"], backtest__resamples=100))
    runs = (embedded.cache / "backtest").sizes()
    assert commands.fit(embedded, choices())["calibration"]["cutoffs"]
    assert (embedded.cache / "backtest").sizes() == runs


def test_a_guide_learns_nothing_from_held_out_papers(cluster, released):
    before = released.workspace.manifest("guide")
    (released.workspace.root / "guide").remove()
    build(released.workspace, choices(), "guide")
    guide = released.workspace.manifest("guide")
    assert guide.rows == before.rows and guide.rows.dropped["no counts, or held out"] > 0
    assert not [name for name in guide.files if name.startswith(("folds/", "library/"))]
    assert FittedModel(released.workspace, guide).summary.calibration is None


def test_a_killed_fit_keeps_its_finished_fits_and_the_driver_fits_nothing(embedded, join):
    settings = [part for key, value in QUICK.items() for part in ("--set", f"{key}={value}")]
    arguments, cache = ("fit", "-w", embedded.root, *settings, *join), embedded.cache / "fitting"

    def finished():
        return [name for name in cache.sizes() if name.endswith("/forecaster.safetensors")]

    with subprocess.Popen(command(*arguments), stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(finished)
        finally:
            process.kill()
    assert embedded.manifest("model") is None
    wait_for(lambda: ray.available_resources().get("CPU") == sum(capacity("CPU")))
    [name] = finished()
    cache.write_tensors(name, cache.read_tensors(name) | {"from before the kill": np.ones(1)})

    result = cli(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert result.returncode == 0, result.stderr[-2000:]
    model = embedded.folder(embedded.manifest("model"))
    assert "from before the kill" in model.read_tensors("forecaster.safetensors")
    assert not cache.sizes()
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "ray" in imported and not imported & {"sklearn", "torch", "transformers"}
