"""GRPO with DAPO's dynamic sampling. One loop serves every staleness."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from raysys.config.alignment import RlSettings
from raysys.ideate.rl.rewards import Scored
from raysys.ideate.rl.workers import WorkerGroup
from raysys.stats import Indices


@dataclass(frozen=True)
class Step:
    number: int
    """From 1. It is also the version of the policy that the step made."""
    groups: list[Scored]
    """All that were sampled, whether they were learnt from or not."""
    measured: dict[str, float]


def run(
    workers: WorkerGroup, goals: Sequence[str], options: RlSettings, start: int, steps: int
) -> Iterator[Step]:
    """From version `start`. Step s learns from ideas of version s - staleness, or later."""

    def roll_out(step: int, refill: int, count: int) -> list[Any]:
        chosen = [goals[n] for n in goal_numbers(len(goals), options, step, refill)[:count]]
        seed = [options.seed, step, refill]
        return workers.roll_out(adapter, chosen, options.group_size, options.max_tokens, seed)

    ahead: deque[list[Any]] = deque()
    for step in range(start, steps):
        started, adapter = time.monotonic(), workers.first_learner.adapter.remote()
        while len(ahead) <= options.staleness and step + len(ahead) < steps:
            ahead.append(roll_out(step + len(ahead), 0, options.goals))

        groups = workers.collect(ahead.popleft())
        for refill in range(1, options.refills + 1):
            if lacking := options.goals - sum(group.teaches for group in groups):
                groups += workers.collect(roll_out(step, refill, lacking))
        waited = time.monotonic() - started

        measured = workers.learners("update", [group for group in groups if group.teaches])
        timing = {"seconds/waiting": waited, "seconds/step": time.monotonic() - started}
        yield Step(step + 1, groups, measured | timing)


def goal_numbers(count: int, options: RlSettings, step: int, refill: int) -> list[int]:
    """They follow from the step alone, so a policy's version is its place in the data."""
    if refill:
        draw = np.random.default_rng([options.seed, step, refill])
        return list(draw.integers(count, size=options.goals).tolist())
    places = range(step * options.goals, (step + 1) * options.goals)
    return [int(_order(count, options.seed, place // count)[place % count]) for place in places]


@lru_cache(maxsize=2)
def _order(count: int, seed: int, epoch: int) -> Indices:
    return np.random.default_rng([seed, epoch]).permutation(count)
