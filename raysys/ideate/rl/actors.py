"""RL's Ray actors. Each loads its model at its first call, where an error reaches the driver."""

from __future__ import annotations

import socket
from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Generic, TypeVar

if TYPE_CHECKING:  # each actor imports only what its own role needs
    from raysys.config.alignment import PolicySettings
    from raysys.ideate.policy.sampler import Group, Sampler  # noqa: F401
    from raysys.ideate.rl.learner import Learner  # noqa: F401
    from raysys.ideate.rl.rewards import RewardFunction, Scored  # noqa: F401
    from raysys.llm.generation.adapter import Adapter
    from raysys.workspace.folder import Folder

Work = TypeVar("Work")
_PATIENCE = timedelta(minutes=30)


class _LazyActor(Generic[Work]):
    def __init__(self, build: Callable[[], Work]) -> None:
        self._build = build

    @cached_property
    def _work(self) -> Work:
        return self._build()

    def load(self) -> None:
        _ = self._work


class RolloutActor(_LazyActor["Sampler"]):
    """Every call brings its adapter, so a replacement for a dead one needs no catching up."""

    def sample(
        self, adapter: Adapter | None, goals: Sequence[str], count: int, seed: int
    ) -> list[Group]:
        return self._work.sample(adapter, goals, count, seed)


class ScorerActor(_LazyActor["RewardFunction"]):
    def score(self, groups: Sequence[Group], max_tokens: int) -> list[Scored]:
        return self._work.score(groups, max_tokens)

    def by_model(self, goals: Sequence[str], ideas: Sequence[str]) -> list[float]:
        return list(self._work.by_model(goals, ideas).tolist())


class LearnerActor(_LazyActor["Learner"]):
    _rank, _workers = 0, 1

    def host(self) -> tuple[str, int]:
        """Where the learners meet. Left to itself, torch would listen on every interface."""
        import ray

        self._socket = socket.create_server((ray.util.get_node_ip_address(), 0))
        host, port = self._socket.getsockname()
        return host, port

    def join(self, address: tuple[str, int], rank: int, workers: int, device: str) -> None:
        from torch import distributed

        self._rank, self._workers = rank, workers
        listening = self._socket.detach() if rank == 0 else None
        store = distributed.TCPStore(  # type: ignore[attr-defined]
            *address, workers, rank == 0, _PATIENCE, master_listen_fd=listening
        )
        backend = "nccl" if device == "cuda" else "gloo"
        distributed.init_process_group(backend, store=store, rank=rank, world_size=workers)

    def restore(self, scratch: Folder, checkpoint: str) -> int:
        """Returns the policy's version, which is also its place in the data."""
        if scratch.exists(checkpoint):
            self._work.restore(scratch.read_tensors(checkpoint))
        return self._work.version

    def update(self, groups: Sequence[Scored]) -> dict[str, float]:
        return self._work.update(groups, self._rank, self._workers)

    def adapter(self) -> Adapter:
        return self._work.adapter()

    def save(self, scratch: Folder, checkpoint: str) -> None:
        scratch.write_tensors(checkpoint, self._work.state())

    def write_policy(self, folder: Folder, policy: PolicySettings) -> None:
        import torch

        from raysys.ideate.policy.adapters import write_policy

        write_policy(folder, policy, self._work.adapter(torch.float32))
