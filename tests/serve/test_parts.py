import json
import os
import pickle
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
import yaml
from fastapi.testclient import TestClient

from raysys.config.settings import Settings
from raysys.corpus.drafts import Draft
from raysys.serve import launch
from raysys.serve.access import token_digest
from raysys.serve.api import create_api
from raysys.serve.reloader import ModelReloader
from raysys.serve.router import ModelRouter
from raysys.workspace.store import Workspace
from tests.cli.inprocess import run
from tests.isolation import own_network
from tests.serve.running import server
from tests.support import ROOT, choices, command, commands, program


def test_a_request_that_the_model_refuses_leaves_its_batch_alone(cluster, planted, tmp_path):
    workspace = Workspace(tmp_path / "workspace")
    commands.ingest(workspace, choices(), [planted])
    commands.fit(workspace, choices())
    model = ModelReloader(workspace, "forecast", Settings())
    model.refresh()
    good, bad = ([Draft("1", "Maps", "", None, np.ones(size, np.float32))] for size in (16, 3))
    first, refused, last = model.answer_all([good, bad, good * 2])
    assert model.answer_all([good, good * 2]) == [first, last]  # each is ranked alone
    refused = pickle.loads(pickle.dumps(refused))  # as on its way to the gateway
    assert (refused.status_code, "vector of 3 numbers" in refused.detail) == (422, True)
    assert [score.rank for score in first.result.scores + last.result.scores] == [1, 1, 2]
    assert first.result.scores[0].score == last.result.scores[1].score


@pytest.mark.parametrize(
    ("address", "host", "status"),
    [
        ("127.0.0.1", "localhost:9", 200),
        ("127.0.0.1", "[::1]:9", 200),
        ("127.0.0.1", "example.test", 403),
        ("10.77.0.1", "localhost", 403),
    ],
)
def test_without_a_token_it_answers_only_at_localhost(tmp_path, monkeypatch, address, host, status):
    """The routes are called in this process, with no socket."""
    monkeypatch.delenv("RAYSYS_TOKEN", raising=False)
    api = create_api(ModelRouter(Workspace(tmp_path), Settings(), {}), token_digest())
    client = TestClient(api, base_url=f"http://{address}")
    assert client.get("/v1/models", headers={"Host": host}).status_code == status


def test_mistakes_are_refused_before_anything_starts(tmp_path, monkeypatch):
    monkeypatch.delenv("RAYSYS_TOKEN", raising=False)
    monkeypatch.setattr(launch, "connect", lambda *_, **__: pytest.fail("Ray was asked for"))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for flags, said in (
            (("-w", tmp_path, "--host", "0.0.0.0"), "RAYSYS_TOKEN"),
            (("-w", tmp_path / "mistyped"), "There is no workspace"),
            (("-w", tmp_path, "--port", taken.getsockname()[1]), "--port"),
        ):
            result = run("serve", *flags, "--json")
            assert (result.exit_code, said in json.loads(result.stdout)["error"]) == (2, True)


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
    arguments = [sys.executable, "-m", "raysys.serve", "serve_config.yaml"]
    with own_network(), server(arguments, 8000, tmp_path / "log", cwd=tmp_path) as client:
        answer = client.post("/v1/forecast", json={"papers": [{"title": "Flood warning"}]})
        assert 0 <= answer.json()["scores"][0]["percentile"] <= 100
        subprocess.run([program("ip"), "address", "add", "10.77.0.1/32", "dev", "lo"], check=True)
        outside = client.get("http://10.77.0.1:8000/v1/models", headers={"Host": "localhost"})
        assert (outside.status_code, "RAYSYS_TOKEN" in outside.text) == (403, True)
