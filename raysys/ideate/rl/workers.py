"""The actors of one run, in their placement group."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from raysys.errors import UserError
from raysys.ideate.rl.actors import LearnerActor, RolloutActor, ScorerActor
from raysys.ideate.rl.placement import LEARNER, SAMPLER, SCORER, Layout
from raysys.ideate.rl.rewards import Scored
from raysys.runtime.logs import native_logs_in_a_file
from raysys.runtime.progress import progress
from raysys.runtime.running import user_errors
from raysys.runtime.scaling import capacity
from raysys.runtime.training import RESTARTS, gave_up

Builders = Mapping[str, Callable[[], Any]]
"""By role, what makes the plain object inside each actor."""

Result = TypeVar("Result")

_SHELLS = {LEARNER: LearnerActor, SAMPLER: RolloutActor, SCORER: ScorerActor}
_WAIT_SECONDS = 120
_SHARE = 0.25


@dataclass
class WorkerGroup:
    actors: dict[str, list[Any]] = field(default_factory=lambda: {role: [] for role in _SHELLS})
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

        return [scored for part in ray.get(pending) for scored in part]

    def learners(self, method: str, *arguments: Any) -> Any:
        """Calls every learner, and returns the first one's answer."""
        import ray

        return ray.get([getattr(a, method).remote(*arguments) for a in self.actors[LEARNER]])[0]

    @property
    def first_learner(self) -> Any:
        return self.actors[LEARNER][0]


class NodeLost(Exception):
    pass


def with_workers(
    lay_out: Callable[[], Layout], builders: Builders, work: Callable[[WorkerGroup], Result]
) -> Result:
    """After a failure, `work` starts again with new actors on the nodes that are left."""
    import ray

    device = None
    for _ in range(RESTARTS + 1):
        try:
            layout = lay_out()
            if layout.device != (device := device or layout.device):
                raise UserError("The cluster's GPUs came or went: run again to resume.")
            with start_workers(layout, builders) as workers:
                return work(workers)
        except (ray.exceptions.RayError, NodeLost) as error:
            failure = error
    raise gave_up(failure, "rl.micro_batch_tokens and sampling.batch_size") from failure


@contextmanager
def start_workers(layout: Layout, builders: Builders) -> Iterator[WorkerGroup]:
    import ray

    group, workers = (
        ray.util.placement_group([layout.resources] * len(layout.bundles)),
        WorkerGroup(),
    )
    ended = threading.Event()
    try:
        with native_logs_in_a_file(), user_errors():
            with progress("Loading models"):
                _wait_for(group, layout)
                threading.Thread(target=_end_if_broken, args=(group, ended), daemon=True).start()
                for index, bundle in enumerate(layout.bundles):
                    for role in bundle:
                        workers.actors[role].append(
                            _start(role, builders[role], layout, group, index)
                        )
                _load(workers, layout)
            yield workers
    finally:
        ended.set()
        ray.util.remove_placement_group(group)  # which ends its actors


def _wait_for(group: Any, layout: Layout) -> None:
    nodes, deadline = len(capacity("CPU")), time.monotonic() + _WAIT_SECONDS
    while not group.wait(1):
        if len(capacity("CPU")) < nodes:
            raise NodeLost("a node was lost")
        if time.monotonic() > deadline:
            raise UserError(
                f"Other work holds the cluster: {len(layout.bundles)} times "
                f"{layout.resources} did not come free in {_WAIT_SECONDS} seconds."
            )


def _end_if_broken(group: Any, ended: threading.Event) -> None:
    """Calls to actors whose node is gone would wait for ever for another like it."""
    import ray

    while not ended.wait(1):
        if ray.util.placement_group_table(group)["state"] == "RESCHEDULING":
            ray.util.remove_placement_group(group)
            return


def _start(role: str, build: Callable[[], Any], layout: Layout, group: Any, index: int) -> Any:
    import ray
    from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

    threads = layout.threads(layout.bundles[index])
    restarts = 0 if role == LEARNER else RESTARTS  # a learner's state is in its checkpoint
    actor: Any = ray.remote(_SHELLS[role]).options(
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
    """On a GPU, vLLM goes first: it measures free memory as it starts."""
    import ray

    others = [*workers.actors[LEARNER], *workers.actors[SCORER]]
    turns = [workers.actors[SAMPLER], others]
    for turn in turns if layout.device == "cuda" else [turns[0] + others]:
        ray.get([actor.load.remote() for actor in turn])
    if (count := layout.count(LEARNER)) > 1:
        address, learners = workers.first_learner.host.remote(), enumerate(workers.actors[LEARNER])
        ray.get(
            [actor.join.remote(address, rank, count, layout.device) for rank, actor in learners]
        )
