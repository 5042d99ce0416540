"""One real server. Its workspace starts with a forecaster, and gains the other models later."""

import ipaddress
import json
import os
import shutil
import socket
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from playwright.sync_api import expect

from raysys.serve.schemas import MOST_BYTES, MOST_ITEMS
from tests.browser import PHONE, browsing, fits
from tests.cli.inprocess import document
from tests.isolation import own_network
from tests.released import Released
from tests.serve.running import run, server, traffic
from tests.support import ROOT, command, processes_named, wait_for

PAPERS = [
    {"title": "Flood warning with large language models", "abstract": "We ask about a river."},
    {"title": "Flood warning with hand-written rules and lookup tables"},
]
PAIRS = [{"goal": "Lay out graphs", "idea": idea} for idea in ("Ask a model.", "Use a long table.")]
TOKEN = "a-long-secret"
SHORT = ("--set", "ideate.max_tokens=6", "--set", "ideate.samples=16")


@pytest.fixture(scope="module")
def served(demo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    root = shutil.copytree(demo[0], folder / "workspace")
    flags = ("--port", 8123, "--min-replicas", 2, "--set", "serve.poll_seconds=0.5", *SHORT)
    arguments = command("serve", "-w", root, *flags, "--set", f"serve.max_waiting={MOST_ITEMS}")
    with tempfile.TemporaryDirectory(prefix="ray-", ignore_cleanup_errors=True) as scratch:
        environment = os.environ | {"RAYSYS_TOKEN": TOKEN, "RAY_TMPDIR": scratch}
        with own_network(), server(arguments, 8123, folder / "log", env=environment) as own:
            own.root, own.logs = root, Path(scratch, "ray/session_latest/logs")
            own.headers["Authorization"] = f"Bearer {TOKEN}"
            yield own


@pytest.fixture(scope="module")
def trained(served):
    """Returns what was said of each model before it came."""
    before = [
        served.post("/v1/reward", json={"pairs": PAIRS}),
        served.post("/v1/ideate", json={"goal": "Lay out graphs"}),
    ]
    released = Released(served.root.with_name("released"))
    for name in ("reward", "phrases", "rl"):
        (released.root / name).rename(served.root / name)
    wait_for(lambda: {model["state"] for model in models(served).values()} == {"ready"}, 600)
    return before


def models(client):
    return {model["name"]: model for model in client.get("/v1/models").json()["models"]}


def reviewed(client):
    reviews = client.post("/v1/review", json={"papers": PAPERS}).json()["reviews"]
    return [review["score"] for review in reviews]


def offline(served, tmp_path, *arguments, rows=None):
    if rows:
        (tmp_path / "rows.json").write_text(json.dumps(rows))
        arguments += (tmp_path / "rows.json",)
    return document(*arguments, "-w", served.root)


def test_forecasts_are_those_of_the_command(served, tmp_path):
    answer = served.post("/v1/forecast", json={"papers": PAPERS}).json()
    assert answer["scores"] == offline(served, tmp_path, "score", rows=PAPERS)["scores"]
    assert answer["version"] == models(served)["forecast"]["version"]
    file = "title,abstract\n" + "".join(f"{p['title']},{p.get('abstract', '')}\n" for p in PAPERS)
    uploaded = served.post("/v1/forecast/file?name=Mine.CSV", content=file.encode("utf-16"))
    assert uploaded.json()["scores"] == answer["scores"]
    assert answer["field"] == "a synthetic field"
    assert 'raysys_requests_total{route="/v1/forecast",status="200"}' in served.get("/metrics").text


def test_it_listens_only_on_loopback(served):
    sockets = []
    for process in served.process.children(recursive=True):
        with suppress(psutil.NoSuchProcess):  # Ray ends its idle workers
            sockets += [c for c in process.net_connections() if c.status == psutil.CONN_LISTEN]
    hosts = {listening.laddr.ip.removeprefix("::ffff:") for listening in sockets}
    assert {ipaddress.ip_address(host).is_loopback for host in hosts} == {True}


def test_it_wants_the_token_and_never_shows_it(served):
    for path, sent, status in (
        ("/", "", 200),
        ("/v1/models", "", 401),
        ("/v1/field", TOKEN, 401),
        ("/metrics", f"Bearer {TOKEN[:-1]}", 401),
        ("/v1/models", f"Bearer {TOKEN}", 200),
    ):
        assert served.get(path, headers={"Authorization": sent}).status_code == status
    unsigned = served.post("/v1/forecast", json={"papers": PAPERS}, headers={"Authorization": ""})
    assert (unsigned.status_code, unsigned.json().keys()) == (401, {"error"})
    logs = [file for file in served.logs.rglob("*") if file.is_file()]
    assert logs
    logs.append(served.root.with_name("log"))
    assert not any(TOKEN.encode() in file.read_bytes() for file in logs)


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ({"papers": [{"title": "Maps", "abstract": None}]}, "papers.0.abstract"),
        ({"papers": [{"title": "Maps"}, {"title": " "}]}, "Row 2"),
        ({"papers": [{"title": "Maps", "abstarct": "Typed wrongly"}]}, "abstarct"),
        ({"papers": [{"title": "Maps", "published": "soon"}]}, "date"),
        ({"papers": [{"abstract": "a" * 20_001}]}, "20000"),
        ({"papers": [{"title": "\ud800"}]}, "papers.0.title"),
        ({"papers": [{"title": "Maps"}] * (MOST_ITEMS + 1)}, str(MOST_ITEMS)),
        ({"papers": []}, "at least 1"),
    ],
)
def test_a_bad_request_is_told_why(served, body, said):
    kind = {"Content-Type": "application/json"}
    response = served.post("/v1/forecast", content=json.dumps(body), headers=kind)
    assert (response.status_code, said in response.json()["error"]) == (422, True)


def test_a_large_body_or_a_bad_file_is_refused_and_a_client_may_leave(served):
    for content in (b" " * (MOST_BYTES + 1), iter([b" " * MOST_BYTES, b" "])):
        assert served.post("/v1/forecast", content=content).status_code == 413
    for name, content, said in (
        ("figure.png", b"PNG", "kind of file"),
        ("drafts.xlsx", b"PK", "drafts.xlsx cannot be read"),
        ("drafts.csv", b"title\n" + b"Maps\n" * (MOST_ITEMS + 1), f"more than {MOST_ITEMS}"),
    ):
        refused = served.post(f"/v1/forecast/file?name={name}", content=content)
        assert (refused.status_code, said in refused.json()["error"]) == (422, True)
    body = json.dumps({"papers": PAPERS * 20})
    head = "POST /v1/forecast HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    head += f"Authorization: Bearer {TOKEN}\r\n"
    for sent in (body, body[:10]):
        with socket.create_connection(("127.0.0.1", 8123)) as leaving:
            leaving.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n{sent}".encode())
    assert served.post("/v1/forecast", json={"papers": PAPERS}).status_code == 200
    wait_for(lambda: 'raysys_waiting{model="forecast"} 0.0' in served.get("/metrics").text)


def test_overload_is_refused_and_passes(served):
    body = {"papers": PAPERS[:1] * MOST_ITEMS}
    with ThreadPoolExecutor(4) as pool:
        responses = list(pool.map(lambda _: served.post("/v1/forecast", json=body), range(4)))
    assert {response.status_code for response in responses} == {200, 503}
    assert all(r.headers["Retry-After"] for r in responses if r.status_code == 503)
    assert served.post("/v1/forecast", json={"papers": PAPERS}).status_code == 200


def test_a_retrained_model_rolls_in_and_a_damaged_one_does_not(served, tmp_path):
    old, file = models(served)["forecast"]["version"], served.root / "model/manifest.json"
    first = file.read_text()
    with traffic(served, "/v1/forecast", {"papers": PAPERS}, 2) as responses:
        offline(served, tmp_path, "fit", "--forecaster", "ridge")
        wait_for(lambda: old not in {r.json()["version"] for r in responses[-20:]})
        good, whole = responses[-1].json(), file.read_text()
        file.write_text(json.dumps(json.loads(whole) | {"folder": "build-lost"}))
        wait_for(lambda: "are missing" in (models(served)["forecast"]["error"] or ""))
        assert responses[-1].json()["version"] == good["version"]
        file.write_text(whole)
    assert {response.status_code for response in responses} == {200}
    assert good["scores"] == offline(served, tmp_path, "score", rows=PAPERS)["scores"]
    wait_for(lambda: reviewed(served) == good["scores"])
    file.write_text(first)  # the build before the newest is still there
    wait_for(lambda: models(served)["forecast"]["version"] == old)


def test_killing_one_of_two_replicas_loses_no_request(served):
    with traffic(served, "/v1/forecast", {"papers": PAPERS}, 8) as responses:
        killed, _ = processes_named("ServeReplica:raysys:forecast")
        killed.kill()
        count = len(responses)
        wait_for(lambda: len(responses) > count + 100)
    assert {response.status_code for response in responses} == {200}


def test_a_model_is_named_until_it_is_trained_and_then_served(served, trained, tmp_path):
    assert [response.status_code for response in trained] == [404, 404]
    assert "raysys train-reward" in trained[0].json()["error"]
    assert "raysys align" in trained[1].json()["error"]
    scores = served.post("/v1/reward", json={"pairs": PAIRS}).json()["scores"]
    expected = offline(served, tmp_path, "score", rows=PAIRS)["scores"]
    assert [(s["id"], s.keys()) for s in scores] == [(s["id"], s.keys()) for s in expected]
    assert [s["score"] for s in scores] == pytest.approx([s["score"] for s in expected], abs=1e-5)
    ideas = served.post("/v1/ideate", json={"goal": "Lay out graphs", "n": 3}).json()["ideas"]
    expected = offline(served, tmp_path, "ideate", "Lay out graphs", "-n", 3, *SHORT)["ideas"]
    assert [idea["idea"] for idea in ideas] == [idea["idea"] for idea in expected]


def test_the_page_reviews_an_upload_and_rates_and_proposes_ideas(served, trained):
    with browsing(**PHONE) as page:
        page.goto(str(served.base_url))
        page.fill("#token", TOKEN)
        page.tap("#sign-in button")
        page.set_input_files("#file", ROOT / "drafts.csv")
        expect(page.locator("#results .review")).to_have_count(5, timeout=60_000)
        page.tap("[data-tab=reward]")
        page.fill("#pair-goal", PAIRS[0]["goal"])
        page.fill("#pair-idea", PAIRS[0]["idea"])
        page.tap("#pair button")
        [score] = served.post("/v1/reward", json={"pairs": PAIRS[:1]}).json()["scores"]
        expect(page.locator("#rewards b").first).to_have_text(f"{score['reward']:.1f}")
        page.tap("[data-tab=ideate]")
        page.fill("#goal", "Lay out graphs")
        page.tap("#ideation button")
        expect(page.locator("#ideas .card").first).to_contain_text("Reward model", timeout=90_000)
        assert fits(page)
        page.tap("text=API")
        expect(page.locator("main")).to_contain_text("POST /v1/review")
    assert all(url.startswith(str(served.base_url)) for url in page.requests)


@pytest.mark.slow
def test_schemathesis_finds_no_server_error(served, trained, tmp_path):
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    result = run(
        *(Path(sys.executable).with_name("schemathesis"), "run", f"{served.base_url}/openapi.json"),
        *("--checks", checks, "--max-examples", 100, "--seed", 1, "--phases", "coverage,fuzzing"),
        *("--request-timeout", 120, "--suppress-health-check", "all"),
        *("--header", f"Authorization: Bearer {TOKEN}"),
        cwd=tmp_path,
    )
    print(result.stdout)
    assert result.returncode == 0


def test_it_stops_cleanly(served):
    family = served.process.children(recursive=True)
    served.process.terminate()
    assert served.process.wait(60) == 0
    assert "Stopped serving at http://127.0.0.1:8123" in served.root.with_name("log").read_text()
    _, left = psutil.wait_procs(family, 30)
    assert [process for process in left if process.status() != psutil.STATUS_ZOMBIE] == []
