"""What a cluster has, and the one rule for waiting until it has enough."""

import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from raysys.errors import UserError
from raysys.runtime.failures import NodeLost
from raysys.runtime.progress import progress

Result = TypeVar("Result")

_QUIET_SECONDS = 2
_LEAST_SECONDS = 10  # even an idle cluster takes a moment to place a group


@dataclass(frozen=True)
class Card:
    """A GPU, as its driver describes it."""

    name: str
    memory: float
    """Bytes. Infinite where there is no figure, as with memory that is shared with the CPU."""
    has_bf16: bool = True
    driver: str = ""


@dataclass(frozen=True)
class Node:
    cpus: int
    memory: float
    cards: tuple[Card, ...] = ()


def capacity(resource: str) -> list[int]:
    """How many CPUs or GPUs each node has."""
    return [int(resources.get(resource, 0)) for resources in _resources_by_node().values()]


def cpus_each(cpus: Sequence[int], workers: int) -> int:
    """The most CPUs that each worker can have on nodes of these sizes."""
    return max(n for n in range(1, max(cpus) + 1) if sum(c // n for c in cpus) >= workers)


def on_node(node_id: str) -> dict[str, str]:
    return {"ray.io/node-id": node_id}


def on_each_node(look: Callable[[], Result], having: str | None = None) -> dict[str, Result]:
    """What `look` returns on every node, or on those that have a resource, by the node's id."""
    import ray

    task = ray.remote(num_cpus=0)(look)
    answers = {
        node_id: task.options(label_selector=on_node(node_id)).remote()
        for node_id, resources in _resources_by_node().items()
        if having is None or resources.get(having)
    }
    return {node_id: ray.get(answer) for node_id, answer in answers.items()}


def cluster_nodes() -> list[Node]:
    """Ray may have only some of a node's cards, so each is taken to be the smallest."""
    nodes = []
    cards_by_node = on_each_node(local_cards, having="GPU")
    for node_id, resources in _resources_by_node().items():
        by_size = sorted(cards_by_node.get(node_id, []), key=lambda card: card.memory)
        cards = by_size[:1] * int(resources.get("GPU", 0))
        memory = resources.get("memory", 0) + resources.get("object_store_memory", 0)
        nodes.append(Node(int(resources.get("CPU", 0)), memory, tuple(cards)))
    return nodes


def _resources_by_node() -> dict[str, dict[str, float]]:
    import ray

    return {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}


def local_cards() -> list[Card]:
    query = ["--query-gpu=name,memory.total,compute_cap,driver_version"]
    command = ["nvidia-smi", *query, "--format=csv,noheader,nounits"]
    listed = subprocess.run(command, capture_output=True, text=True, check=True, timeout=30).stdout
    return [
        Card(name, int(size) * 2**20 if size.isdigit() else float("inf"), float(level) >= 8, driver)
        for name, size, level, driver in (line.split(", ") for line in listed.splitlines())
    ]


def request_resources(resource: str, count: int, seconds: float) -> None:
    """Asks the autoscaler through a placement group, so that the demand ends with this process."""
    import ray

    def has_enough() -> bool:
        return sum(capacity(resource)) >= count

    if not has_enough():
        group = ray.util.placement_group([{resource: 1}] * count)
        try:
            _wait(has_enough, f"{count} {resource}s (ray.min_{resource.lower()}s)", seconds)
        finally:
            ray.util.remove_placement_group(group)


def wait_until_free(resource: str, seconds: float) -> None:
    """Waits for other jobs on a shared cluster, as Ray Data would do with no limit."""
    import ray

    _wait(lambda: ray.available_resources().get(resource, 0) > 0, f"a free {resource}", seconds)


@contextmanager
def reserved(bundle: Mapping[str, float], count: int, seconds: float) -> Iterator[Any]:
    """A placement group, once it is ready. Leaving ends the actors that are in it."""
    import ray

    group, nodes = ray.util.placement_group([dict(bundle)] * count), len(capacity("CPU"))

    def is_ready() -> bool:
        if len(capacity("CPU")) < nodes:
            raise NodeLost("a node was lost")
        return bool(group.wait(_QUIET_SECONDS))

    try:
        each = " and ".join(f"{amount:g} free {name}" for name, amount in bundle.items())
        _wait(is_ready, f"{each} for each of {count} workers", max(seconds, _LEAST_SECONDS))
        yield group
    finally:
        ray.util.remove_placement_group(group)


def _wait(is_ready: Callable[[], bool], wanted: str, seconds: float) -> None:
    """Every wait for CPUs or GPUs is shown, and ends after `ray.wait_seconds`."""
    deadline = time.monotonic() + seconds
    if is_ready():
        return
    with progress(f"Waiting for the cluster to have {wanted}"):
        while not is_ready():
            if time.monotonic() > deadline:
                raise UserError(
                    f"The cluster did not have {wanted} within {seconds:g} seconds: add nodes, "
                    "stop other work on it, ask for less, or raise ray.wait_seconds."
                )
            time.sleep(0.2)
