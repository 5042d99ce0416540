"""Every use of a library's private API. Each has a test that fails if it changes."""

import json
from functools import partial
from pathlib import Path
from typing import Any

HEAD_NODE = "node:__internal_head__"
"""The resource that only a cluster's head has."""
_USUAL_ROWS = 64


def keep_ray_on_loopback() -> None:
    """Ray reads this from the environment at import, which a calling program may have done."""
    from ray._private import ray_constants

    ray_constants.ENABLE_RAY_CLUSTER = False


def ray_logs_folder() -> Path:
    from ray._private.worker import global_worker

    assert global_worker.node is not None
    return Path(global_worker.node.get_logs_dir_path())


def update_job(submission_id: str, message: str, metadata: dict[str, str]) -> None:
    """Ray has no call for it. Its own next write comes only once the job's process has ended."""
    from ray.dashboard.modules.job.common import JobInfoStorageClient
    from ray.experimental.internal_kv import _internal_kv_get, _internal_kv_put

    key = JobInfoStorageClient.JOB_DATA_KEY.format(job_id=submission_id)
    job = json.loads(_internal_kv_get(key, namespace="job"))
    updated = job | {"message": message, "metadata": (job["metadata"] or {}) | metadata}
    if job["status"] == "RUNNING" and updated != job:
        _internal_kv_put(key, json.dumps(updated), namespace="job")


def bind_replica_to(host: str) -> None:
    """Serve has no setting for each replica's gRPC port, and would open it on every interface."""
    from ray.serve._private import replica

    bind = vars(replica)["add_port_to_grpc_server"]
    address = f"[{host}]:0" if ":" in host else f"{host}:0"
    vars(replica)["add_port_to_grpc_server"] = lambda server, _: bind(server, address)


def obeys_attention_mask(model: Any) -> bool:
    """Whether a transformers model passes a custom mask to its attention unchanged."""
    return bool(model._supports_attention_backend)


def uses_sdpa(model: Any) -> bool:
    return bool(model.config._attn_implementation == "sdpa")


def pack_for_cpu(model: Any) -> None:
    """Has oneDNN run the linear layers, up to twice as fast. They can then not be trained or saved.

    Each keeps a weight that takes no memory, since PEFT reads its shape and type.
    """
    import torch

    if not torch.backends.mkldnn.is_available():  # as on macOS
        return
    ops = torch.ops.mkldnn

    def forward(packed: Any, bias: Any, rows: Any) -> Any:
        return ops._linear_pointwise(rows, packed, bias, "none", [], "")

    for layer in model.modules():
        if type(layer) is torch.nn.Linear:
            packed = ops._reorder_linear_weight(layer.weight.detach(), _USUAL_ROWS)
            vars(layer)["forward"] = partial(forward, packed, layer.bias)
            hollow = layer.weight.new_full((), torch.nan).expand_as(layer.weight)
            layer.weight = torch.nn.Parameter(hollow, False)
