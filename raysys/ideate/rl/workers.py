"""The actors of one run, in their placement group."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from raysys.errors import UserError
from raysys.ideate.rl.actors import LearnerActor, RolloutActor, ScorerActor
from raysys.ideate.rl.placement import LEARNER, SAMPLER, SCORER, Layout
from raysys.ideate.rl.rewards import Scored
from raysys.runtime.failures import RESTARTS, NodeLost, with_restarts
from raysys.runtime.logs import native_logs_in_a_file
from raysys.runtime.progress import progress
from raysys.runtime.scaling import reserved

Builders = Mapping[str, Callable[[], Any]]
"""By role, what makes the plain object inside each actor."""

Result = TypeVar("Result")

_ACTORS = {LEARNER: LearnerActor, SAMPLER: RolloutActor, SCORER: ScorerActor}
_SHARE = 0.25


@dataclass
class WorkerGroup:
    actors: dict[str, list[Any]] = field(default_factory=lambda: {role: [] for role in _ACTORS})
    cancelled: threading.Event = field(default_factory=threading.Event)
    """Ends any wait for rollouts, which Ray may go on retrying after their actors are gone."""
    _turn: int = 0

    def roll_out(
        self, adapter: Any, goals: Sequence[str], count: int, max_tokens: int, seed: Sequence[int]
    ) -> list[Any]:
        """Starts sampling and scoring. `adapter` and the ideas go from actor to actor."""
        samplers, scorers, pending = self.actors[SAMPLER], self.actors[SCORER], []
        size, draw = -(-len(goals) // len(samplers)), np.random.default_rng(seed)
        for start in range(0, len(goals), size):
            self._turn += 1
            groups = samplers[self._turn % len(samplers)].sample.remote(
                adapter, goals[start : start + size], count, int(draw.integers(2**31))
            )
            pending.append(scorers[self._turn % len(scorers)].score.remote(groups, max_tokens))
        return pending

    def collect(self, pending: list[Any]) -> list[Scored]:
        import ray

        while ray.wait(pending, num_returns=len(pending), timeout=0.2)[1]:
            if self.cancelled.is_set():
                raise NodeLost("the rollout engines are gone")
        return [scored for part in ray.get(pending) for scored in part]

    def learners(self, method: str, *arguments: Any) -> Any:
        """Calls every learner, and returns the first one's answer."""
        import ray

        return ray.get([getattr(a, method).remote(*arguments) for a in self.actors[LEARNER]])[0]

    @property
    def first_learner(self) -> Any:
        return self.actors[LEARNER][0]


def with_workers(
    lay_out: Callable[[], Layout],
    builders: Builders,
    work: Callable[[WorkerGroup], Result],
    wait_seconds: float,
) -> Result:
    """After a failure, `work` starts again with new actors on the nodes that are left."""
    devices: set[str] = set()

    def attempt() -> Result:
        layout = lay_out()
        devices.add(layout.device)
        if len(devices) > 1:
            raise UserError("The cluster's GPUs came or went: run again to resume.")
        with start_workers(layout, builders, wait_seconds) as workers:
            with progress("Loading models"):
                _load(workers, layout)
            return work(workers)

    return with_restarts(attempt, "rl.micro_batch_tokens and sampling.batch_size")


@contextmanager
def start_workers(layout: Layout, builders: Builders, wait_seconds: float) -> Iterator[WorkerGroup]:
    workers, ended = WorkerGroup(), threading.Event()
    placing = reserved(layout.resources, len(layout.bundles), wait_seconds)
    with native_logs_in_a_file(), placing as group:
        threading.Thread(target=_end_if_broken, args=(group, workers, ended), daemon=True).start()
        try:
            for index, bundle in enumerate(layout.bundles):
                for role in bundle:
                    workers.actors[role].append(_start(role, builders[role], layout, group, index))
            yield workers
        finally:
            ended.set()


def _end_if_broken(group: Any, workers: WorkerGroup, ended: threading.Event) -> None:
    """Calls to actors whose node is gone would wait for ever for another like it."""
    import ray

    while not ended.wait(1):
        if ray.util.placement_group_table(group)["state"] == "RESCHEDULING":
            ray.util.remove_placement_group(group)
            workers.cancelled.set()
            return


def _start(role: str, build: Callable[[], Any], layout: Layout, group: Any, index: int) -> Any:
    import ray
    from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

    threads = layout.threads(layout.bundles[index])
    restarts = 0 if role == LEARNER else RESTARTS  # a learner's state is in its checkpoint
    actor: Any = ray.remote(_ACTORS[role]).options(
        name=f"{role} {index} ({group.id.hex()[:6]})",
        num_cpus=0 if layout.device == "cuda" else _SHARE,
        num_gpus=_SHARE if layout.device == "cuda" else 0,
        max_restarts=restarts,
        max_task_retries=restarts,
        scheduling_strategy=PlacementGroupSchedulingStrategy(group, index),
        runtime_env={
            "env_vars": {"OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", str(threads))}
        },
    )
    return actor.remote(build)


def _load(workers: WorkerGroup, layout: Layout) -> None:
    import ray

    ray.get([actor.load.remote() for own in workers.actors.values() for actor in own])
    if (count := layout.count(LEARNER)) > 1:
        address, learners = workers.first_learner.host.remote(), enumerate(workers.actors[LEARNER])
        ray.get(
            [actor.join.remote(address, rank, count, layout.device) for rank, actor in learners]
        )
