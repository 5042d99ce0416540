"""Places ingest's work on Ray. A step that has finished is not done again."""

import json
import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from raysys.corpus.readers.files import FileSource
from raysys.runtime.scaling import on_node
from raysys.runtime.tasks import Result, gather
from raysys.workspace.checksums import has_damage
from raysys.workspace.folder import Folder

_DONE = "done.json"


@dataclass(frozen=True)
class IngestStep:
    key: str
    """The name of the step's folder, which differs whenever its result may."""
    work: Callable[[Folder], Mapping[str, int] | None]
    """It writes the same files each time, and returns the rows that it left out, by reason."""
    source: object = None
    """A step that reads a `FileSource` runs on the machine that has the file."""


def run_steps(steps: Sequence[IngestStep], work: Folder, label: str, on_ray: bool) -> Counter[str]:
    """Runs the steps that are not finished, and returns the rows that all of them left out."""
    distinct = {step.key: step for step in steps}
    reads_files = any(isinstance(step.source, FileSource) for step in steps)
    placed = _on_this_machine() if on_ray and reads_files else {}
    counts = run_each(label, on_ray, _run, list(distinct.values()), work, **placed)
    left_out = dict(zip(distinct, counts, strict=True))
    return sum((Counter(left_out[step.key]) for step in steps), Counter())


def run_each(
    label: str,
    on_ray: bool,
    function: Callable[..., Result],
    items: Sequence[Any],
    *shared: Any,
    **options: Any,
) -> list[Result]:
    """Returns `function(item, *shared)` for each item: from a Ray task each, or from here."""
    if not on_ray:
        return [function(item, *shared) for item in items]
    import ray

    task = ray.remote(function).options(name=label, **options)
    references = list(map(ray.put, shared))
    return gather([task.remote(item, *references) for item in items], label) if items else []


def _run(step: IngestStep, work: Folder) -> dict[str, int]:
    out = work / step.key
    if not out.exists(_DONE) or has_damage(out):
        out.write(_DONE, json.dumps(step.work(out) or {}).encode())
    return dict(json.loads(out.read(_DONE)))


def _on_this_machine() -> dict[str, Any]:
    """A head node may offer Ray no CPUs, so each task takes a core's share of the node itself."""
    import ray

    node_id = ray.get_runtime_context().get_node_id()
    share = {f"node:{ray.util.get_node_ip_address()}": 1 / (os.cpu_count() or 1)}
    return {"num_cpus": 0, "resources": share, "label_selector": on_node(node_id)}
