"""Runs ingest's steps on Ray Data, one source each. A finished step is not done again."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from raysys.corpus.readers.files import FileSource
from raysys.runtime.progress import progress
from raysys.runtime.running import Shared, dataset_of, drain
from raysys.runtime.scaling import on_node
from raysys.workspace.checksums import has_damage
from raysys.workspace.folder import Folder

_DONE = "done.json"


@dataclass(frozen=True)
class IngestStep:
    key: str
    """The name of the step's folder, which differs whenever its result may."""
    size: int
    work: Callable[[Folder], Mapping[str, int]]
    """The step's function. It writes the same files each time, and returns counts."""
    source: object = None
    """A step that reads a `FileSource` runs on the machine that has the file."""


def run_steps(steps: Sequence[IngestStep], work: Folder, label: str) -> list[dict[str, int]]:
    """Runs the steps that are not finished, and returns every step's counts."""
    pending = list({s.key: s for s in steps if not _is_finished(work / s.key)}.values())
    if len(pending) == 1:  # Ray Data takes seconds to start, and would have nothing to share out
        with progress(label):
            _run(pending[0], work)
    elif pending:
        import ray.data

        shared = [Shared(step) for step in pending]

        def run(batch: dict[str, Any]) -> dict[str, Any]:
            for step in (shared[number].value for number in batch["id"]):
                _run(step, work)
            return {"done": [sum(shared[number].value.size for number in batch["id"])]}

        placed: dict[str, Any] = {}
        if any(isinstance(step.source, FileSource) for step in pending):
            placed = {  # on this machine, which may be a head node that offers Ray no CPUs
                "num_cpus": 0,
                "compute": ray.data.TaskPoolStrategy(size=min(len(pending), os.cpu_count() or 1)),
                "label_selector": on_node(ray.get_runtime_context().get_node_id()),
            }
        running = numbers(len(pending)).map_batches(run, batch_size=1, **placed)
        drain(running, label, sum(step.size for step in pending))
    return [json.loads((work / step.key).read(_DONE)) for step in steps]


def _is_finished(folder: Folder) -> bool:
    return folder.exists(_DONE) and not has_damage(folder)


def _run(step: IngestStep, work: Folder) -> None:
    counts = step.work(work / step.key)
    (work / step.key).write(_DONE, json.dumps(counts).encode())


def numbers(count: int) -> Any:
    """Makes a dataset of the numbers below `count`, with one block for each."""
    return dataset_of(pa.table({"id": range(count)}), block=1)
