"""Data and helpers that several test modules use."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from raysys.config.load import SettingsOverrides
from raysys.corpus import demo
from raysys.corpus.clean.text import paper_text
from raysys.forecast.data.field import REFERENCES, History, PaperStore, day_number
from raysys.forecast.data.texts import PackedTexts
from raysys.forecast.embeddings.encoder import unit
from raysys.llm.client import LlmClient
from raysys.pipeline.catalogue import STAGES, stage_named
from raysys.stage import Arguments, Context

ROOT = Path(__file__).parents[1]
QUICK = {
    "fame.steps": 10,
    "fit.audit_papers": 0,
    "networks.steps": 10,
    "boosting.trees": 5,
    "backtest.seeds": 1,
    "backtest.resamples": 100,
    "backtest.cutoffs": "2021..2022",
}


def planted_papers(count=240, size=16):
    """Demo papers, with vectors that are sums of a random vector for each topic and technique."""
    draw = np.random.default_rng(0)
    topics = draw.normal(size=(len(demo.TOPICS), size))
    techniques = draw.normal(size=(len(demo.TECHNIQUES), size))
    papers = [demo.paper(index, count) for index in range(count)]
    for index, paper in enumerate(papers):
        vector = topics[index % len(topics)] + techniques[demo.traits_of(index, count).technique]
        paper["embedding"] = (vector + draw.normal(size=size) / 4).tolist()
    return papers


def history_of(papers):
    """Each paper is inspired by the sixth before it."""
    count, rows = len(papers), {paper["id"]: row for row, paper in enumerate(papers)}
    texts = [paper_text(paper["title"], paper["abstract"]) for paper in papers]
    store = PaperStore(
        texts=PackedTexts.of([pa.array(texts, pa.large_string())], np.arange(count)),
        vectors=unit([paper["embedding"] for paper in papers]),
        days=np.array([day_number(paper["published"]) for paper in papers]),
        titles=pa.array([paper["title"] for paper in papers]),
        references=pa.array([[rows[key] for key in p["references"]] for p in papers], REFERENCES),
    )
    return History(
        store=store,
        rows=np.arange(count),
        weight=np.log1p([paper["citations"] for paper in papers]),
        year_only=np.zeros(count, bool),
        edges=np.stack([np.arange(count - 6), np.arange(6, count)]),
        counted_on=day_number("2025-06-30"),
    )


def whole(history):
    return history.take(slice(None))


def write_papers(path, papers):
    pq.write_table(pa.Table.from_pylist(papers), path)
    return path


def choices(**settings):
    return SettingsOverrides(
        overrides={key.replace("__", "."): value for key, value in settings.items()}
    )


class _Commands:
    """`commands.NAME(workspace, overrides, ...)` runs a command, and gives its JSON document."""

    def __getattr__(self, name):
        homes = {"ideate": "proposing", "status": "status", "align": "align"}
        module = import_module(f"raysys.pipeline.{homes.get(name, 'commands')}")
        stages = {entry.command.replace("-", "_"): key for key, entry in STAGES.items()}
        stages |= {"ingest": "ingested", "compare": "comparison"}

        def run(workspace, *given, **named):
            if hasattr(module, name):
                return getattr(module, name)(workspace, *given, **named).to_json()
            return module.build(workspace, given[0], stages[name], *given[1:], **named).to_json()

        return run


commands = _Commands()


def key_paths(value, prefix=""):
    """Every key of a JSON document, as `scores[].nearest[].id`."""
    if isinstance(value, dict):
        for key, inner in value.items():
            path = f"{prefix}.{key}" if prefix else key
            yield path
            yield from key_paths(inner, path)
    elif isinstance(value, list):
        for inner in value:
            yield from key_paths(inner, f"{prefix}[]")


def ensure(name, workspace, settings, sources=(), add=False, **artefacts):
    """Builds one stage with no runner, inside `workspace.writing()`."""
    context = Context(
        workspace,
        settings,
        LlmClient(workspace, settings, "test"),
        arguments=Arguments(sources, add),
        stored=workspace.manifests(),
        artefacts=artefacts,
    )
    return stage_named(name).ensure(context)


def shared(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"{name} is not beside the checkout")
    return path


def program(name):
    path = shutil.which(name)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return path


def command(*arguments):
    return [sys.executable, "-m", "raysys", *map(str, arguments)]


def cli(*arguments, **options):
    return subprocess.run(
        command(*arguments), capture_output=True, text=True, timeout=400, **options
    )


def processes_named(title):
    """Among those that this test run has started."""
    found = []
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if title in " ".join(child.cmdline()):
                found.append(child)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
