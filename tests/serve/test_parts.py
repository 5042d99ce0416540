import json
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
import yaml

from raysys.config.settings import Settings
from raysys.corpus.drafts import Draft
from raysys.serve.reloader import ModelReloader
from raysys.workspace.store import Workspace
from tests.isolation import own_network
from tests.serve.running import server
from tests.support import ROOT, cli, command, program


def test_a_request_that_the_model_refuses_leaves_its_batch_alone(forecast, planted, tmp_path):
    forecast(planted, backtest__forecasters=["default"])
    model = ModelReloader(Workspace(tmp_path / "workspace"), "forecast", Settings())
    model.refresh()
    good, bad = ([Draft("1", "Maps", "", None, np.ones(size, np.float32))] for size in (16, 3))
    first, refused, last = model.answer([good, bad, good * 2])
    assert (refused.status, "vector of 3 numbers" in refused.message) == (422, True)
    assert first["scores"] * 2 == last["scores"]
    assert first["version"] == model.version


def test_mistakes_are_refused_before_anything_starts(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for flags, said in (
            (("-w", tmp_path, "--host", "0.0.0.0"), "RAYSYS_TOKEN"),
            (("-w", tmp_path / "mistyped"), "There is no workspace"),
            (("-w", tmp_path, "--port", taken.getsockname()[1]), "--port"),
        ):
            result = cli("serve", *flags, "--json")
            assert (result.returncode, said in json.loads(result.stdout)["error"]) == (2, True)


@pytest.mark.slow
def test_beyond_loopback_it_wants_the_token_and_never_shows_it(demo, tmp_path):
    arguments = command("serve", "-w", demo[0], "--host", "0.0.0.0")
    scratch = Path(tempfile.mkdtemp(prefix="ray-"))
    own = {"RAYSYS_TOKEN": "a-long-secret", "RAY_TMPDIR": str(scratch)}
    with own_network(), server(arguments, 8000, tmp_path / "log", env=os.environ | own) as client:
        for path, sent, status in (
            ("/", "", 200),
            ("/v1/models", "", 401),
            ("/metrics", "Bearer a-long-secre", 401),
            ("/v1/models", "Bearer a-long-secret", 200),
        ):
            assert client.get(path, headers={"Authorization": sent}).status_code == status
        logs = [file for file in scratch.glob("ray/session_latest/logs/**/*") if file.is_file()]
        assert logs
        assert not any(b"a-long-secret" in file.read_bytes() for file in [*logs, tmp_path / "log"])


@pytest.mark.slow
def test_serve_run_takes_the_shipped_config_and_stays_closed_without_a_token(demo, tmp_path):
    config = yaml.safe_load((ROOT / "serve_config.yaml").read_text())
    assert config["http_options"]["host"] == "127.0.0.1"
    config["http_options"]["host"] = "0.0.0.0"
    (tmp_path / "serve_config.yaml").write_text(yaml.safe_dump(config))
    (tmp_path / "workspace").symlink_to(demo[0])
    arguments = [Path(sys.executable).with_name("serve"), "run", "serve_config.yaml"]
    with own_network(), server(arguments, 8000, tmp_path / "log", cwd=tmp_path) as client:
        answer = client.post("/v1/forecast", json={"papers": [{"title": "Graph layout"}]})
        assert 0 <= answer.json()["scores"][0]["percentile"] <= 100
        subprocess.run([program("ip"), "address", "add", "10.77.0.1/32", "dev", "lo"], check=True)
        outside = client.get("http://10.77.0.1:8000/v1/models", headers={"Host": "localhost"})
        assert (outside.status_code, "RAYSYS_TOKEN" in outside.text) == (403, True)
