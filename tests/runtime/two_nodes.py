"""python -m tests.runtime.two_nodes CPUS CPUS: a Ray cluster of two nodes on loopback.

It prints its address. Once its input ends, it prints how many tasks each node has finished.
"""

import json
import sys
from collections import Counter

from ray._raylet import GcsClientOptions, GlobalStateAccessor
from ray.cluster_utils import Cluster
from ray.core.generated.common_pb2 import TaskStatus
from ray.core.generated.gcs_pb2 import TaskEvents

STORE_BYTES = 200_000_000


def finished_tasks(address):
    """By node. A task that asks for no CPU, as a check of the workspace does, is left out."""
    state = GlobalStateAccessor(GcsClientOptions.create(address, None, True, False))
    state.connect()
    counts = Counter()
    for task in map(TaskEvents.FromString, state.get_task_events()):
        is_finished = TaskStatus.FINISHED in task.state_updates.state_ts_ns
        if is_finished and task.task_info.required_resources.get("CPU"):
            counts[task.state_updates.node_id.hex()] += 1
    return counts


if __name__ == "__main__":
    cluster = Cluster()
    nodes = [
        cluster.add_node(
            num_cpus=int(cpus), object_store_memory=STORE_BYTES, include_dashboard=False
        )
        for cpus in sys.argv[1:]
    ]
    print(cluster.address, flush=True)
    sys.stdin.read()
    counts = finished_tasks(cluster.address)
    print(json.dumps([counts[node.node_id] for node in nodes]), flush=True)
    cluster.shutdown()
