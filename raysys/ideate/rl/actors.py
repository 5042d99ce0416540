"""RL's Ray actor: a thin shell round a sampler, a scorer or a learner.

This module imports none of those, so that each actor loads only the libraries of its own role.
"""

import socket
from collections.abc import Callable
from datetime import timedelta
from functools import cached_property
from typing import Any

_PATIENCE = timedelta(minutes=30)


class Actor:
    """Builds its object at the first call, where an error reaches the driver."""

    def __init__(self, build: Callable[[], Any]) -> None:
        self._build = build

    @cached_property
    def _worker(self) -> Any:
        return self._build()

    def load(self) -> None:
        _ = self._worker

    def call(self, method: str, *arguments: Any) -> Any:
        return getattr(self._worker, method)(*arguments)

    def apply(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(self._worker, *arguments)

    def host(self) -> tuple[str, int]:
        """Where the learners meet. Left to itself, torch would listen on every interface."""
        import ray

        self._socket = socket.create_server((ray.util.get_node_ip_address(), 0))
        host, port = self._socket.getsockname()
        return host, port

    def join(self, address: tuple[str, int], rank: int, learners: int, device: str) -> None:
        from torch import distributed

        listening = self._socket.detach() if rank == 0 else None
        store = distributed.TCPStore(  # type: ignore[attr-defined]
            *address, learners, rank == 0, _PATIENCE, master_listen_fd=listening
        )
        backend = "nccl" if device == "cuda" else "gloo"
        distributed.init_process_group(backend, store=store, rank=rank, world_size=learners)
