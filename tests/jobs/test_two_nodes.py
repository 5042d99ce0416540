"""`ray job submit` on two nodes, with the papers and the workspace on S3."""

import json
import re
import subprocess
import time

import httpx
import pyarrow as pa
import pytest

from raysys.config.alignment import PolicySettings
from raysys.config.section import MINILM
from raysys.corpus import demo
from raysys.workspace.folder import Folder
from raysys.workspace.store import Workspace
from tests.isolation import download, own_network
from tests.jobs.nodes import HEAD, METRICS_PORT, RAY, Cluster
from tests.llm.server import KEY, completion, serving
from tests.s3 import seaweed
from tests.support import ROOT, commands, wait_for

pytestmark = pytest.mark.slow

WORKSPACE, PAPERS = "s3://bucket/field", "s3://bucket/in/papers.parquet"
CALLS_AT_ONCE = 8


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    folder, models = tmp_path_factory.mktemp("nodes"), download(MINILM, PolicySettings().model)
    with own_network(), pytest.MonkeyPatch.context() as patch:
        cluster = Cluster(folder, models)
        with seaweed(folder, HEAD) as endpoint:
            patch.setenv("AWS_ENDPOINT_URL", f"http://{endpoint}")
            patch.setenv("OPENAI_API_KEY", KEY)
            inputs, papers = Folder.at("s3://bucket/in"), [demo.paper(n, 900) for n in range(900)]
            inputs.write_table("papers.parquet", pa.Table.from_pylist(papers))
            inputs.write("drafts.csv", (ROOT / "drafts.csv").read_bytes())
            try:
                cluster.start_head(cpus=1)
                yield cluster
            finally:
                cluster.stop()


def ray_job(nodes, *words):
    options = {"env": nodes.client_environment, "cwd": ROOT, "capture_output": True, "text": True}
    return subprocess.run([RAY, "job", *map(str, words)], check=False, **options)


class Job:
    def __init__(self, nodes, script, *arguments):
        self._nodes, self.name, self._started = nodes, f"{script}-{time.time_ns()}", time.time()
        flags = (
            "--no-wait",
            "--submission-id",
            self.name,
            "--runtime-env",
            "jobs/runtime_env.yaml",
        )
        entry = ("python", f"jobs/{script}.py", *arguments, "-w", WORKSPACE, "--json")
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

        wait_for(is_there, 600)

    def ended(self):
        wait_for(lambda: time.sleep(1) or self.details["end_time"], 900)
        print(f"{self.name}: {time.time() - self._started:.0f} s\n{self.log[:6000]}")
        return self.details["status"], self.details["driver_exit_code"]

    def document(self):
        assert self.ended() == ("SUCCEEDED", 0)
        return json.loads(re.search(r"^\{$.*^\}$", self.log, re.DOTALL | re.MULTILINE)[0])


def states():
    artefacts = commands.status(Workspace(WORKSPACE))["artefacts"]
    return {name: artefact["state"] for name, artefact in artefacts.items()}


def on_a_worker(nodes, kind):
    away = {node["node_id"] for node in nodes.listed("nodes") if node["node_ip"] != HEAD}
    actors = [a for a in nodes.listed("actors") if a["state"] == "ALIVE" and a["node_id"] in away]
    return [actor for actor in actors if kind in f"{actor['class_name']} {actor['name']}"]


def metric(nodes, name):
    text = httpx.get(f"http://{HEAD}:{METRICS_PORT}/metrics", headers=nodes.headers).text
    return [float(found) for found in re.findall(rf"^ray_raysys_{name}\{{.* (\S+)$", text, re.M)]


def test_forecast_survives_the_worker(nodes):
    assert Job(nodes, "fit").ended() == ("FAILED", 2)
    worker, vectors = nodes.add_worker(cpus=2), Workspace(WORKSPACE).cache / "vectors"
    arguments = (PAPERS, "--counted-on", "2025-06-30", "--score", "s3://bucket/in/drafts.csv")
    arguments += ("--cutoffs", "2020..2022", "--seeds", 1)
    job = Job(nodes, "forecast", *arguments)
    job.until(lambda: on_a_worker(nodes, "Embedder") and len(vectors.sizes()) > 1)
    assert states()["embeddings"] == "running"
    worker.kill()
    document = job.document()
    assert document["forecasters"]["default"]["spearman"] > 0.3
    assert len(document["scores"]) == 6


def test_align_survives_a_worker_in_training_and_another_in_rl(nodes):
    worker = nodes.add_worker(cpus=2)
    arguments = ("demo:600", "--classes", "quantile", "--size", 400)
    arguments += ("--epochs", 1, "--sft-pairs", 16, "--steps", 8, "--goals", 4)
    for setting in ("rl.checkpoint_seconds=1", "rl.goals=1", "evaluation.probe_pairs=10"):
        arguments += ("--set", setting)
    job = Job(nodes, "align", *arguments)
    job.until(lambda: on_a_worker(nodes, "RayTrainWorker"))
    worker.kill()
    job.until(lambda: states().get("reward") == "done")
    worker, checkpoints = nodes.add_worker(cpus=2), Workspace(WORKSPACE).cache / "rl"
    job.until(lambda: any("checkpoint" in name for name in checkpoints.sizes()))
    assert on_a_worker(nodes, "learner 0")
    worker.kill()
    job.until(lambda: metric(nodes, "reward"))
    assert job.document()["rl"]["steps"] == 8
    assert {states()[name] for name in ("reward", "sft", "rl", "judge")} == {"done"}


def asking(server, model):
    flags = ("--llm", f"openai:{model}", "--base-url", server.url)
    return *flags, "--set", f"llm.concurrency={CALLS_AT_ONCE}"


def test_calls_are_ray_metrics(nodes):
    with serving() as server:
        server.key = KEY
        Job(nodes, "ingest", "demo:150").document()
        usage = Job(nodes, "graph", *asking(server, "gpt-4.1-mini")).document()["usage"]
    wait_for(lambda: sum(metric(nodes, "llm_calls_total")) == usage["calls"] > 0, 30)
    assert sum(metric(nodes, "llm_tokens_total")) == usage["input_tokens"] + usage["output_tokens"]
    assert sum(metric(nodes, "llm_dollars_total")) == pytest.approx(usage["cost"])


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
