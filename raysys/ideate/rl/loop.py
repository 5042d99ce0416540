"""GRPO with DAPO's dynamic sampling. One loop serves every staleness."""

import time
from bisect import bisect
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from raysys.config.alignment import RlSettings
from raysys.ideate.rl.drift import DriftGuard
from raysys.ideate.rl.rewards import Scored
from raysys.ideate.rl.workers import WorkerGroup
from raysys.stats import Indices


@dataclass(frozen=True)
class Step:
    number: int
    """The step's number, from 1. It is also the version of the policy that the step made."""
    groups: list[Scored]
    """All that were sampled, whether they were learnt from or not."""
    measured: dict[str, float]


def run(
    workers: WorkerGroup,
    goals: Sequence[str],
    options: RlSettings,
    start: int,
    steps: int,
    guard: DriftGuard | None = None,
) -> Generator[Step, None, None]:
    """Trains from version `start`. Step s learns from ideas of version s - staleness, or later."""

    def useful(groups: list[Scored]) -> list[Scored]:
        return [group for group in groups if group.used(options.mask_cut_off)]

    def sample(step: int, adapter: Any) -> list[Scored]:
        groups: list[Scored] = []
        for refill in range(options.refills + 1):
            if lacking := options.goals - len(useful(groups)):
                chosen = [goals[n] for n in goal_numbers(len(goals), options, step, refill)]
                sizes, seed = (options.group_size, options.max_tokens), [options.seed, step, refill]
                scored = workers.collect(workers.roll_out(adapter, chosen[:lacking], *sizes, seed))
                groups += guard.apply(scored) if guard else scored
        return groups

    # One thread samples whole steps in turn, so that refills never queue behind a later step.
    sampling, ahead = ThreadPoolExecutor(1), deque[Future[list[Scored]]]()
    updates, adapter = [start], None
    try:
        for step in range(start, steps):
            started = time.monotonic()
            if updates[-1] == step:  # without an update, engines keep the adapter that they have
                adapter = workers.first_learner("adapter")
            while len(ahead) <= options.staleness and step + len(ahead) < steps:
                ahead.append(sampling.submit(sample, step + len(ahead), adapter))
            groups = ahead.popleft().result()
            waited = time.monotonic() - started
            lag = len(updates) - bisect(updates, groups[0].group.version)

            measured = workers.learners("update", useful(groups))
            updates += [step + 1] if useful(groups) else []
            timing = {"seconds/waiting": waited, "seconds/step": time.monotonic() - started}
            yield Step(step + 1, groups, measured | timing | {"staleness": lag})
    finally:
        workers.cancelled.set()  # a thread left waiting would keep the process from ending
        sampling.shutdown(cancel_futures=True)


def goal_numbers(count: int, options: RlSettings, step: int, refill: int) -> list[int]:
    """The step's goals follow from its number, so a policy's version is its place in the data."""
    if refill:
        draw = np.random.default_rng([options.seed, step, refill])
        return list(draw.integers(count, size=options.goals).tolist())
    places = range(step * options.goals, (step + 1) * options.goals)
    return [int(_order(count, options.seed, place // count)[place % count]) for place in places]


@lru_cache(maxsize=2)
def _order(count: int, seed: int, epoch: int) -> Indices:
    return np.random.default_rng([seed, epoch]).permutation(count)
