"""The recipe of docs/cluster.md, typed into bash as it stands."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx
import pandas as pd
import psutil
import pytest
from huggingface_hub.constants import HF_HOME

from tests.isolation import own_network
from tests.support import ROOT, program, wait_for

START, STOP, *_ = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/cluster.md").read_text(), re.DOTALL)
ALSO = """
echo; raysys embed demo:40 -w ~/alone --json > ~/alone.json
raysys embed demo:40 -w ~/joined --address auto --json > ~/joined.json
echo $RAY_AUTH_TOKEN > ~/token
"""


@pytest.mark.slow
def test_a_local_head_runs_jobs_that_can_be_followed_and_serves_the_result(encoder, tmp_path):
    program("curl")
    log, token = tmp_path / "log", tmp_path / "token"
    scratch = tempfile.TemporaryDirectory(prefix="ray-", ignore_cleanup_errors=True)
    with own_network(), scratch, log.open("w") as out:
        environment = {name: os.environ[name] for name in os.environ if "RAY_" not in name} | {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "HOME": str(tmp_path),
            "HF_HOME": HF_HOME,
            "RAY_TMPDIR": scratch.name,
        }
        options = {"cwd": ROOT, "env": environment, "stdout": out, "stderr": out, "text": True}
        shell = psutil.Popen(["bash", "-e"], stdin=subprocess.PIPE, **options)
        try:
            print(START, ALSO, file=shell.stdin, flush=True)
            wait_for(lambda: time.sleep(1) or token.exists() or shell.poll() is not None, 900)
            assert shell.poll() is None, log.read_text()
            client = httpx.Client(headers={"Authorization": f"Bearer {token.read_text().strip()}"})
            jobs = client.get("http://127.0.0.1:8265/api/jobs/").json()
            metrics = client.get("http://127.0.0.1:8080/metrics").text
            started = shell.children(recursive=True)
            shell.communicate(STOP, timeout=120)
            assert psutil.wait_procs(started, 60)[1] == []
        finally:
            with suppress(psutil.NoSuchProcess):
                for process in (*shell.children(recursive=True), shell):
                    with suppress(psutil.NoSuchProcess):
                        process.kill()

    print(log.read_text())
    forecast, serve = (
        next(job for job in jobs if word in job["entrypoint"]) for word in ("forecast", "serve")
    )
    assert (forecast["status"], serve["status"]) == ("SUCCEEDED", "RUNNING")
    assert "embeddings done" in forecast["metadata"]["Stages"]
    assert forecast["metadata"]["Backtesting"].startswith("100%")
    assert serve["message"].startswith("Loading models")
    assert "ray_raysys_progress{" in metrics and "ray_raysys_stage_running{" in metrics
    assert "external connectivity" not in log.read_text()
    assert log.read_text().count("Embedding ...") == 3

    assert len(pd.read_parquet(tmp_path / "raysys-demo/scored")) == 5
    answer = json.loads(re.search(r'\{"(?:scores|version).*\}', log.read_text())[0])
    assert answer["scores"][0]["topic"] == "flood warning"
    for name in ("alone", "joined"):
        assert json.loads((tmp_path / f"{name}.json").read_text())["papers"] == 40
    assert log.read_text().count("RAY_ADDRESS is for jobs") == 1
    assert sum("--address auto" in job["entrypoint"] for job in jobs) == 1
