import json
import os
import random
import shutil
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import psutil
import pytest

from raysys.config.load import SettingsOverrides
from raysys.workspace.store import Workspace
from tests.cli import inprocess
from tests.llm.server import KEY, completion, error, user_text
from tests.support import (
    cli,
    command,
    commands,
    planted_papers,
    processes_named,
    wait_for,
    write_papers,
)


@pytest.fixture
def ray_folder():
    folder = Path(tempfile.mkdtemp(prefix="ray-"))
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


@pytest.mark.parametrize(
    ("location", "papers", "slots", "own_ray"),
    [
        ("folder", 60, 8, False),
        pytest.param("folder", 400, 32, True, marks=pytest.mark.slow),
        pytest.param("s3", 400, 32, True, marks=pytest.mark.slow),
    ],
    indirect=["location"],
)
def test_faults_and_kills_lose_and_double_no_row(
    cluster, join, server, tmp_path, location, ray_folder, papers, slots, own_ray
):
    """Only the calls in hand at each of the two kills may be paid for again."""
    draw, good, faulted = random.Random(0), Counter(), Counter()
    faults = (
        lambda _: error(429, code="rate_limit_exceeded"),
        lambda _: error(500),
        lambda body: (*completion(body), 30.0),
        lambda body: completion(body, '{"rationale": "no end'),
    )

    def respond(body):
        # Three invalid answers would rightly fail a row, and by chance some row would get them.
        if draw.random() < 0.1 and faulted[user_text(body)] < 2:
            faulted[user_text(body)] += 1
            return draw.choice(faults)(body)
        good[user_text(body)] += 1
        return completion(body)

    server.respond, server.delay = respond, 0.05
    source = write_papers(tmp_path / "papers.parquet", planted_papers(papers))
    workspace = Workspace(location)
    commands.ingest(workspace, SettingsOverrides(), [source])
    candidates = commands.graph(
        workspace, SettingsOverrides(overrides={"graph.min_similarity": -1})
    )["edges"]
    assert candidates > 28 * slots
    cap = candidates * 0.001
    arguments = (
        *("graph", "-w", location, "--json", "--max-cost", cap),
        *("--llm", "openai:m", "--base-url", server.url),
        *("--set", "llm.input_price=0.4", "--set", "llm.output_price=1.6"),
        *("--set", f"llm.concurrency={slots}", "--set", "llm.timeout_seconds=2"),
    )
    arguments += () if own_ray else join
    environment = os.environ | {"RAY_TMPDIR": str(ray_folder)}
    with psutil.Popen(command(*arguments), env=environment, stderr=subprocess.DEVNULL) as driver:
        try:
            wait_for(lambda: len(good) > candidates // 4)
            [worker] = processes_named("Caller")
            worker.kill()
            wait_for(lambda: len(good) > candidates * 2 // 3)
        finally:
            driver.kill()
    assert not workspace.manifest("verdicts")

    result = cli(*arguments, env=environment)
    assert result.returncode == 0, result.stderr
    document, verdicts = json.loads(result.stdout), workspace.manifest("verdicts")
    rows = [
        r
        for name in verdicts.files
        for r in workspace.folder(verdicts).read_table(name).to_pylist()
    ]
    assert len(rows) == len({(r["earlier"], r["later"]) for r in rows}) == candidates
    assert (document["candidates"], document["failed"]) == (candidates, 0)
    repeated, bill = (
        good.total() - len(good),
        (0.4 * server.billed[0] + 1.6 * server.billed[1]) / 1e6,
    )
    print(f"{candidates} rows, {len(server.calls)} calls, {repeated} repeated, ${bill} of ${cap}")
    assert repeated <= 2 * (slots + slots // 4)
    assert bill <= cap
    assert "spent" in result.stderr

    calls = len(server.calls)
    assert inprocess.document(*arguments)["edges"] == document["edges"]
    assert len(server.calls) == calls
    logs = ray_folder if own_ray else cluster
    written = [path.read_bytes() for path in logs.rglob("*") if path.is_file()]
    assert written
    written += [workspace.root.read(name) for name in workspace.root.sizes()]
    assert not any(KEY.encode() in content for content in [*written, result.stderr.encode()])
