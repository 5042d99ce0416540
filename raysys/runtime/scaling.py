"""What a cluster has, and waiting for its autoscaler to add more."""

import time

from raysys.errors import UserError
from raysys.runtime.progress import progress


def capacity(resource: str) -> list[int]:
    """How many CPUs or GPUs each node has."""
    import ray

    return [int(node["Resources"].get(resource, 0)) for node in ray.nodes() if node["Alive"]]


def on_node(node_id: str) -> dict[str, str]:
    return {"ray.io/node-id": node_id}


def request_resources(resource: str, count: int, seconds: float) -> None:
    """Asks through a placement group, so that the demand ends even if this process is killed."""
    import ray

    if sum(capacity(resource)) >= count:
        return
    group = ray.util.placement_group([{resource: 1}] * count)
    deadline = time.monotonic() + seconds
    try:
        with progress(f"Waiting for the cluster to have {count} {resource}"):
            while (have := sum(capacity(resource))) < count:
                if time.monotonic() > deadline:
                    raise UserError(
                        f"The cluster has {have} of the {count} {resource}s that are wanted: add "
                        f"nodes, lower ray.min_{resource.lower()}s, or raise ray.wait_seconds."
                    )
                time.sleep(1)
    finally:
        ray.util.remove_placement_group(group)
