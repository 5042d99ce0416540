"""What a cluster has, and the one rule for waiting until it has enough."""

import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from raysys.errors import UserError
from raysys.runtime.failures import NodeLost
from raysys.runtime.progress import progress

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
    import ray

    return [int(node["Resources"].get(resource, 0)) for node in ray.nodes() if node["Alive"]]


def cpus_each(cpus: Sequence[int], workers: int) -> int:
    """The most CPUs that each worker can have on nodes of these sizes."""
    return max(n for n in range(1, max(cpus) + 1) if sum(c // n for c in cpus) >= workers)


def on_node(node_id: str) -> dict[str, str]:
    return {"ray.io/node-id": node_id}


def cluster_nodes() -> list[Node]:
    import ray

    nodes, ask = [], ray.remote(num_cpus=0)(local_cards)
    for node in filter(lambda node: node["Alive"], ray.nodes()):
        has, cards = node["Resources"], []
        if gpus := int(has.get("GPU", 0)):  # Ray may have only some of them: assume the smallest
            listed = ray.get(ask.options(label_selector=on_node(node["NodeID"])).remote())
            cards = [min(listed, key=lambda card: card.memory)] * gpus
        memory = has.get("memory", 0) + has.get("object_store_memory", 0)
        nodes.append(Node(int(has.get("CPU", 0)), memory, tuple(cards)))
    return nodes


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

    if sum(capacity(resource)) < count:
        group = ray.util.placement_group([{resource: 1}] * count)
        try:
            _wait(
                lambda: sum(capacity(resource)) >= count,
                f"{count} {resource}s (ray.min_{resource.lower()}s)",
                seconds,
            )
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
