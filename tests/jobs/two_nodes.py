"""`ray job submit` on two nodes, with the papers and the workspace on S3."""

import json
import re
import subprocess
import time

import httpx
import pyarrow as pa
import pytest
import yaml

from raysys.config.section import MINILM
from raysys.corpus import demo
from raysys.workspace.folder import Folder
from raysys.workspace.store import Workspace
from tests.ideate.tiny import tiny_chat_model, tiny_model
from tests.isolation import download, own_network
from tests.jobs.nodes import HEAD, METRICS_PORT, RAY, Cluster, is_held
from tests.llm.server import KEY, completion, serving
from tests.s3 import seaweed
from tests.support import ROOT, commands, wait_for

pytestmark = pytest.mark.slow

WORKSPACE, PAPERS = "s3://bucket/field", "s3://bucket/in/papers.parquet"
IDEAS = "s3://bucket/ideas"
CALLS_AT_ONCE = 8
only_workers_work = pytest.mark.parametrize("nodes", [0], indirect=True)
the_head_works = pytest.mark.parametrize("nodes", [1], indirect=True)
"""Only the head can reach the language model's server."""


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    """There is one for the module, since Arrow's threads stay in the first that they meet."""
    folder, models = tmp_path_factory.mktemp("nodes"), download(MINILM)
    with own_network(), pytest.MonkeyPatch.context() as patch:
        cluster = Cluster(folder, models)
        with seaweed(folder, HEAD) as endpoint:
            patch.setenv("AWS_ENDPOINT_URL", f"http://{endpoint}")
            patch.setenv("OPENAI_API_KEY", KEY)
            inputs, papers = Folder.at("s3://bucket/in"), [demo.paper(n, 300) for n in range(300)]
            inputs.write_table("papers.parquet", pa.Table.from_pylist(papers))
            inputs.write("drafts.csv", (ROOT / "drafts.csv").read_bytes())
            yield cluster


@pytest.fixture(scope="module")
def nodes(request, network, tmp_path_factory):
    """Its parameter is the head's CPUs. With none, the workers can be held."""
    cluster, head_cpus = network, request.param
    cluster.runtime_env = ROOT / "jobs/runtime_env.yaml"
    if not head_cpus:
        shipped = yaml.safe_load(cluster.runtime_env.read_text())
        hooked = shipped | {"worker_process_setup_hook": "holding.install"}
        cluster.runtime_env = tmp_path_factory.mktemp("job") / "runtime_env.yaml"
        cluster.runtime_env.write_text(yaml.safe_dump(hooked))
    try:
        cluster.start_head(head_cpus)
        yield cluster
    finally:
        cluster.stop()


def ray_job(nodes, *words):
    options = {"env": nodes.client_environment, "cwd": ROOT, "capture_output": True, "text": True}
    return subprocess.run([RAY, "job", *map(str, words)], check=False, **options)


class Job:
    def __init__(self, nodes, script, *arguments, workspace=WORKSPACE):
        self._nodes, self.name, self._started = nodes, f"{script}-{time.time_ns()}", time.time()
        flags = ("--no-wait", "--submission-id", self.name, "--runtime-env", nodes.runtime_env)
        entry = ("python", f"jobs/{script}.py", *arguments, "-w", workspace, "--json")
        assert ray_job(nodes, "submit", *flags, "--", *entry).returncode == 0

    @property
    def details(self):
        return self._nodes.get(f"jobs/{self.name}")

    @property
    def log(self):
        return self._nodes.get(f"jobs/{self.name}/logs")["logs"]

    def until(self, condition):
        def is_there():
            time.sleep(0.5)
            assert self.details["status"] in ("PENDING", "RUNNING"), self.log
            return condition()

        wait_for(is_there, 1200)

    def ended(self):
        wait_for(lambda: time.sleep(1) or self.details["end_time"], 1200)
        print(f"{self.name}: {time.time() - self._started:.0f} s\n{self.log[:6000]}")
        return self.details["status"], self.details["driver_exit_code"]

    def document(self):
        assert self.ended() == ("SUCCEEDED", 0)
        return json.loads(re.search(r"^\{$.*^\}$", self.log, re.DOTALL | re.MULTILINE)[0])


def states(workspace=WORKSPACE):
    artefacts = commands.status(Workspace(workspace))["artefacts"]
    return {name: artefact["state"] for name, artefact in artefacts.items()}


def metric(nodes, name):
    text = httpx.get(f"http://{HEAD}:{METRICS_PORT}/metrics", headers=nodes.headers).text
    return [float(found) for found in re.findall(rf"^ray_raysys_{name}\{{.* (\S+)$", text, re.M)]


@only_workers_work
def test_a_mistake_fails_the_job_with_its_exit_code(nodes):
    assert Job(nodes, "fit").ended() == ("FAILED", 2)


@only_workers_work
def test_forecast_survives_the_worker(nodes):
    worker = nodes.add_worker(cpus=2, hold_after="cache/vectors/")
    arguments = (PAPERS, "--counted-on", "2025-06-30", "--score", "s3://bucket/in/drafts.csv")
    arguments += ("--cutoffs", "2021..2022", "--seeds", 1, "--forecasters", "default")
    job = Job(nodes, "forecast", *arguments, "--set", "fit.audit_papers=0")
    job.until(lambda: is_held(worker))
    assert states()["embeddings"] == "running"
    worker.kill()
    worker = nodes.add_worker(cpus=2)
    document = job.document()
    worker.kill()
    assert document["forecasters"]["default"]["spearman"] > 0.3
    assert len(document["scores"]) == 5


@only_workers_work
def test_align_survives_a_worker_in_training_and_another_in_rl(nodes, tmp_path):
    for name in ("policy", "reward"):
        (tmp_path / name).mkdir()
    settings = {
        "sample": {"size": 200},
        "reward": {"model": tiny_model(tmp_path / "reward", "bert"), "epochs": 1},
        "evaluation": {"probe_pairs": 10},
        "policy": {"model": tiny_chat_model(tmp_path / "policy")},
        "sft": {"pairs": 48, "micro_batch_size": 8, "learning_rate": 0.01},
        "rl": {"steps": 3, "max_tokens": 40, "learning_rate": 0.01, "mask_cut_off": False},
        "judge": {"goals": 4, "audit_goals": 4, "max_tokens": 40},
    }
    for section in ("reward", "rl"):
        settings[section]["checkpoint_seconds"] = 0
    Folder.at("s3://bucket/in").write("align.json", json.dumps(settings).encode())
    arguments = ("demo:300", "--classes", "quantile", "--config", "s3://bucket/in/align.json")
    first = nodes.add_worker(cpus=2, hold_after="cache/training/.*checkpoint")
    job = Job(nodes, "align", *arguments, workspace=IDEAS)
    job.until(lambda: is_held(first))
    assert states(IDEAS)["reward"] == "running"
    second = nodes.add_worker(cpus=2, hold_after="cache/rl/.*checkpoint")
    first.kill()
    job.until(lambda: is_held(second))
    assert states(IDEAS)["rl"] == "running"
    job.until(lambda: metric(nodes, "reward"))
    nodes.add_worker(cpus=2)
    second.kill()
    assert job.document()["rl"]["steps"] == 3
    assert {states(IDEAS)[name] for name in ("reward", "sft", "rl", "judge")} == {"done"}


def asking(server, model):
    flags = ("--llm", f"openai:{model}", "--base-url", server.url)
    return *flags, "--set", f"llm.concurrency={CALLS_AT_ONCE}"


@the_head_works
def test_calls_are_ray_metrics(nodes):
    with serving() as server:
        server.key = KEY
        Job(nodes, "ingest", "demo:150").document()
        usage = Job(nodes, "graph", *asking(server, "gpt-4.1-mini")).document()["usage"]
    wait_for(lambda: sum(metric(nodes, "llm_calls_total")) == usage["calls"] > 0, 30)
    assert sum(metric(nodes, "llm_tokens_total")) == usage["input_tokens"] + usage["output_tokens"]
    assert sum(metric(nodes, "llm_dollars_total")) == pytest.approx(usage["cost"])


@the_head_works
def test_a_stopped_job_resumes_and_keeps_its_answers(nodes):
    """The language model stops answering part of the way, so the job cannot end by itself."""
    answered = 5 * CALLS_AT_ONCE

    def answer_or_hang(body):
        seconds = 0.0 if len(server.calls) <= answered else 3600.0
        return *completion(body), seconds

    def graph_error():
        return commands.status(Workspace(WORKSPACE))["artefacts"]["graph"].get("error")

    with serving() as server:
        server.key, server.respond = KEY, answer_or_hang
        Job(nodes, "ingest", "demo:150").document()
        job = Job(nodes, "graph", *asking(server, "gpt-4.1"))
        job.until(lambda: len(server.calls) >= answered + CALLS_AT_ONCE)
        ray_job(nodes, "stop", job.name)
        assert job.ended()[0] == "STOPPED"
        wait_for(graph_error)
        assert "stopped" in graph_error()

        server.respond = completion
        resumed = Job(nodes, "graph", *asking(server, "gpt-4.1")).document()
    assert (resumed["verified"], resumed["failed"], graph_error()) == (True, 0, None)
    assert len(server.calls) - resumed["candidates"] <= 2 * CALLS_AT_ONCE
