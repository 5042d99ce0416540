"""The actors of one run, in their placement group."""

import math
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import cycle
from typing import Any, TypeVar

import numpy as np

from raysys.errors import UserError
from raysys.ideate.rl.actors import Actor
from raysys.ideate.rl.placement import LEARNER, SAMPLER, SCORER, Layout
from raysys.ideate.rl.rewards import Scored
from raysys.runtime.failures import RESTARTS, NodeLost, with_restarts
from raysys.runtime.logs import native_logs_in_a_file
from raysys.runtime.progress import progress
from raysys.runtime.scaling import reserved

Builders = Mapping[str, Callable[[], Any]]
"""By role, what makes the plain object inside each actor."""

Result = TypeVar("Result")

_SHARE = 0.25


class WorkerGroup:
    def __init__(self, actors: Mapping[str, list[Any]]) -> None:
        self.actors = actors
        self.cancelled = threading.Event()
        """Ends any wait for rollouts, which Ray may go on retrying after their actors are gone."""
        self._pairs = zip(cycle(actors[SAMPLER]), cycle(actors[SCORER]))

    def roll_out(
        self, adapter: Any, goals: Sequence[str], count: int, max_tokens: int, seed: Sequence[int]
    ) -> list[Any]:
        """Starts sampling and scoring. `adapter` and the ideas go from actor to actor.

        Every call brings its adapter, so the replacement of a dead engine needs no catching up.
        """
        size = math.ceil(len(goals) / len(self.actors[SAMPLER]))
        draw, pending = np.random.default_rng(seed), []
        for start in range(0, len(goals), size):
            sampler, scorer = next(self._pairs)
            share = goals[start : start + size]
            groups = sampler.call.remote("sample", adapter, share, count, int(draw.integers(2**31)))
            pending.append(scorer.call.remote("score", groups, max_tokens))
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

        return ray.get([actor.call.remote(method, *arguments) for actor in self.actors[LEARNER]])[0]

    def first_learner(self, method: str, *arguments: Any) -> Any:
        """Starts a call, and returns the reference to its answer."""
        return self.actors[LEARNER][0].call.remote(method, *arguments)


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
    actors: dict[str, list[Any]] = {LEARNER: [], SAMPLER: [], SCORER: []}
    placing = reserved(layout.resources, len(layout.bundles), wait_seconds)
    with native_logs_in_a_file(), placing as group:
        for index, bundle in enumerate(layout.bundles):
            for role in bundle:
                actors[role].append(_start(role, builders[role], layout, group, index))
        workers, ended = WorkerGroup(actors), threading.Event()
        threading.Thread(target=_end_if_broken, args=(group, workers, ended), daemon=True).start()
        try:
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
    actor: Any = ray.remote(Actor).options(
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

    ray.get([actor.load.remote() for actors in workers.actors.values() for actor in actors])
    if (count := len(learners := workers.actors[LEARNER])) > 1:
        address, ranked = learners[0].host.remote(), enumerate(learners)
        ray.get([actor.join.remote(address, rank, count, layout.device) for rank, actor in ranked])
