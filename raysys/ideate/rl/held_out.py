"""Checks on goals that RL never trains on. They choose the checkpoint, and stop a gamed run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pydantic import TypeAdapter

from raysys.config.alignment import RlSettings
from raysys.forecast.measurements import mean_interval
from raysys.ideate.later.later_work import LaterWork, cut_to, equal_lengths
from raysys.ideate.rl.drift import drifts
from raysys.ideate.rl.placement import SCORER
from raysys.ideate.rl.workers import WorkerGroup
from raysys.records import Record
from raysys.stats import Floats
from raysys.workspace.folder import Folder

_FILE = "checks.json"
_FAILURES_TO_STOP = 2


class Check(Record):
    step: int
    reward: float
    words: float
    later_work: float | None
    """The mean gain on SFT. A split at random has none."""
    faults: list[str]
    """How the policy has fallen behind SFT."""


class _CheckWithIdeas(Check):
    ideas: list[str]


_STORED = TypeAdapter(list[_CheckWithIdeas])


@dataclass(frozen=True)
class HeldOut:
    goals: pa.Table
    later_work: Callable[[], LaterWork] | None


class Checks:
    def __init__(self, scratch: Folder, version: int) -> None:
        """Forgets checks that were made after the checkpoint of `version`."""
        self._scratch = scratch
        stored = _STORED.validate_json(scratch.read(_FILE)) if scratch.exists(_FILE) else []
        self.done = [check for check in stored if check.step <= version]

    def add(self, workers: WorkerGroup, held_out: HeldOut, options: RlSettings, step: int) -> None:
        """Checks the learner's policy. Every check has the same seed, so they differ by less."""
        import ray

        goals, adapter = held_out.goals, workers.first_learner("adapter")
        pending = workers.roll_out(
            adapter, goals["goal"].to_pylist(), 1, options.max_tokens, [options.seed]
        )
        groups = workers.collect(pending)
        ideas = [scored.group.rollouts[0].idea for scored in groups]
        start = self.done[0].ideas if self.done else ideas
        faults, gain = drifts(start, ideas), None
        if self.done and held_out.later_work:
            scorer = workers.actors[SCORER][0]
            gains = ray.get(scorer.apply.remote(_gains, held_out, start, ideas))
            gain = gains.mean()
            if mean_interval(gains, ddof=1)[1] < 0:
                faults.append("they anticipate later work less well")
        check = _CheckWithIdeas(
            step=step,
            reward=np.mean([scored.total for scored in groups]),
            words=np.mean([len(idea.split()) for idea in ideas]),
            later_work=gain,
            faults=faults,
            ideas=ideas,
        )
        self.done.append(check)
        self._scratch.write(_FILE, _STORED.dump_json(self.done))


def best_of(checks: Sequence[Check]) -> Check:
    """The highest reward of those with no fault, of which the SFT policy's is one."""
    return max(
        (check for check in checks if not check.faults),
        key=lambda check: (check.reward, check.step),
    )


def is_gamed(checks: Sequence[Check]) -> bool:
    """Whether the last two checks each found a higher reward than SFT's, and a fault."""
    last = checks[-_FAILURES_TO_STOP:]
    return bool(last) and all(check.faults and check.reward > checks[0].reward for check in last)


def _gains(_: object, held_out: HeldOut, start: list[str], ideas: list[str]) -> Floats:
    assert held_out.later_work is not None
    rivals = {"sft": start, "rl": ideas}
    scores = held_out.later_work().scores(held_out.goals, cut_to(rivals, equal_lengths(rivals)))
    return scores["rl"] - scores["sft"]
