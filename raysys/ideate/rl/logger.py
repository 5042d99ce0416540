"""Each step's measures and rollouts, in parts that are written with the checkpoints."""

import json
from typing import Any

import numpy as np
import pyarrow as pa

from raysys.ideate.rl.guards import distinct_share
from raysys.ideate.rl.loop import Step
from raysys.runtime.metrics import gauge
from raysys.runtime.tensorboard import TensorBoardWriter
from raysys.workspace.folder import Folder

STEPS = "steps.json"


def measures(step: Step) -> dict[str, float]:
    """Means over all that the step sampled. The learner's are over the tokens that it used."""
    groups = [scored.group for scored in step.groups]
    rollouts = [rollout for group in groups for rollout in group.rollouts]
    values: dict[str, Any] = {
        "reward/total": [scored.total for scored in step.groups],
        **{f"reward/{n}": [s.parts[n] for s in step.groups] for n in step.groups[0].parts},
        "length": [len(rollout.tokens) for rollout in rollouts],
        "cut_off": [rollout.cut_off for rollout in rollouts],
        "diversity": [distinct_share([r.idea for r in group.rollouts], 2) for group in groups],
        "tied": [scored.tied for scored in step.groups],
        "completions": len(rollouts),
        "seconds/generating": sum(group.seconds for group in groups),
        "seconds/scoring": sum(scored.seconds for scored in step.groups),
    }
    return {name: float(np.mean(value)) for name, value in values.items()} | step.measured


class RolloutLogger:
    def __init__(self, scratch: Folder, board: Folder, version: int) -> None:
        """Forgets parts that were written after the checkpoint of `version`."""
        self._parts, self._board = scratch / "log", TensorBoardWriter(board)
        self.progress = version, ""
        """The last step's number, and a note for the progress bar."""
        self._steps: list[dict[str, float]] = []
        self._rollouts: list[dict[str, Any]] = []
        for name in self._parts.sizes():
            if int(name.partition(".")[0]) > version:
                self._parts.delete(name)

    def add(self, step: Step) -> None:
        measured = measures(step)
        self.progress = step.number, f"reward {measured['reward/total']:.2f}"
        gauge("step", step.number, stage="RL")
        for part in ("total", *step.groups[0].parts):
            gauge("reward", measured[f"reward/{part}"], part=part)
        self._board.add(step.number, {n if "/" in n else f"rl/{n}": v for n, v in measured.items()})
        self._steps.append({"step": step.number} | measured)
        self._rollouts += [
            {
                "step": step.number,
                "version": scored.group.version,
                "goal": scored.group.goal,
                "idea": rollout.idea,
                "tokens": len(rollout.tokens),
                "cut_off": rollout.cut_off,
                "reward": scored.total[place],
                **{f"reward_{name}": values[place] for name, values in scored.parts.items()},
            }
            for scored in step.groups
            for place, rollout in enumerate(scored.group.rollouts)
        ]

    def last_ideas(self, count: int) -> list[str]:
        """The newest rollouts that were written, oldest first."""
        ideas: list[str] = []
        for name in reversed([name for name in self._parts.sizes() if name.endswith(".parquet")]):
            if len(ideas) < count:
                ideas[:0] = self._parts.read_table(name, ["idea"])["idea"].to_pylist()
        return ideas[-count:]

    def flush(self) -> None:
        name = f"{self._steps[0]['step']:09}"
        self._parts.write(f"{name}.json", json.dumps(self._steps).encode())
        self._parts.write_table(f"{name}.parquet", pa.Table.from_pylist(self._rollouts))
        self._board.flush()
        self._steps, self._rollouts = [], []

    def publish(self, folder: Folder) -> list[dict[str, float]]:
        steps = []
        for name in self._parts.sizes():
            if name.endswith(".json"):
                steps += json.loads(self._parts.read(name))
            else:
                (folder / "rollouts").write(name, self._parts.read(name))
        folder.write(STEPS, json.dumps(steps).encode())
        return steps
