"""The actors of one run, in their placement group."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from raysys.errors import UserError
from raysys.ideate.rl.actors import LearnerActor, RolloutActor, ScorerActor
from raysys.ideate.rl.placement import LEARNER, SAMPLER, SCORER, Layout
from raysys.ideate.rl.rewards import Scored
from raysys.runtime.logs import native_logs_in_a_file
from raysys.runtime.progress import progress
from raysys.runtime.running import user_errors
from raysys.runtime.training import RESTARTS

Builders = Mapping[str, Callable[[], Any]]
"""By role, what makes the plain object inside each actor."""

_SHELLS = {LEARNER: LearnerActor, SAMPLER: RolloutActor, SCORER: ScorerActor}
_WAIT_SECONDS = 120
_SHARE = 0.25


@dataclass
class Crew:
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


@contextmanager
def hired(layout: Layout, builders: Builders) -> Iterator[Crew]:
    import ray

    group, crew = ray.util.placement_group([layout.resources] * len(layout.bundles)), Crew()
    try:
        with native_logs_in_a_file(), user_errors():
            with progress("Loading models"):
                if not group.wait(_WAIT_SECONDS):
                    raise UserError(
                        f"Other work holds the cluster: {len(layout.bundles)} times "
                        f"{layout.resources} did not come free in {_WAIT_SECONDS} seconds."
                    )
                for index, bundle in enumerate(layout.bundles):
                    for role in bundle:
                        crew.actors[role].append(_start(role, builders[role], layout, group, index))
                _load(crew, layout)
            yield crew
    finally:
        ray.util.remove_placement_group(group)  # which ends its actors


def _start(role: str, build: Callable[[], Any], layout: Layout, group: Any, index: int) -> Any:
    import ray
    from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

    threads = layout.threads(layout.bundles[index])
    restarts = 0 if role == LEARNER else RESTARTS  # a learner's state is in its checkpoint
    actor: Any = ray.remote(_SHELLS[role]).options(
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


def _load(crew: Crew, layout: Layout) -> None:
    """On a GPU, vLLM goes first: it measures free memory as it starts."""
    import ray

    others = [*crew.actors[LEARNER], *crew.actors[SCORER]]
    turns = [crew.actors[SAMPLER], others]
    for turn in turns if layout.device == "cuda" else [turns[0] + others]:
        ray.get([actor.load.remote() for actor in turn])
    if (count := layout.count(LEARNER)) > 1:
        address, learners = crew.first_learner.host.remote(), enumerate(crew.actors[LEARNER])
        ray.get(
            [actor.join.remote(address, rank, count, layout.device) for rank, actor in learners]
        )
