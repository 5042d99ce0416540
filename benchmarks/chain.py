"""Runs a raysys command, and stores its work and its longest chain of steps, in seconds.

python -m benchmarks.chain OUT.json COMMAND [FLAGS]

The work is the run time of all of Ray's tasks, plus the driver's CPU time. Ray records when a
task's inputs were ready, but not which they were. So a task is taken to follow every task that had
ended by then, and the driver to work while no task does. That can only lengthen the chain. Tasks
of one name are blocks of one step, which Ray Data holds back, so they are ready with their first.
"""

import json
import sys
import time
from pathlib import Path
from typing import NamedTuple

_SECONDS_TO_REPORT = 2


class Task(NamedTuple):
    name: str
    ready: float
    started: float
    ended: float


def longest_chain(tasks: list[Task]) -> float:
    first_ready: dict[str, float] = {}
    for task in sorted(tasks, key=lambda task: task.ready):
        first_ready.setdefault(task.name, task.ready)
    before_step: dict[str, float] = {}
    chains: list[tuple[float, float]] = []
    for task in sorted(tasks, key=lambda task: first_ready[task.name]):
        if task.name not in before_step:
            earlier = (chain for ended, chain in chains if ended <= first_ready[task.name])
            before_step[task.name] = max(earlier, default=0)
        chains.append((task.ended, before_step[task.name] + task.ended - task.started))
    return max((chain for _, chain in chains), default=0)


def finished_tasks() -> list[Task]:
    """Ray's public list of tasks needs its dashboard, which a private Ray does not start."""
    import ray
    from ray._private.state import state
    from ray.core.generated import common_pb2 as status

    if not ray.is_initialized():
        return []
    time.sleep(_SECONDS_TO_REPORT)
    tasks = []
    for record in state._get_all_task_events():
        times = {key: value / 1e9 for key, value in record.state_updates.state_ts_ns.items()}
        moments = (status.PENDING_NODE_ASSIGNMENT, status.RUNNING, status.FINISHED)
        if times.keys() >= set(moments):
            tasks.append(Task(record.task_info.name, *(times[moment] for moment in moments)))
    return tasks


def main(out: str, *arguments: str) -> None:
    from raysys.cli.main import main as run_command

    try:
        run_command(list(arguments))
    finally:
        driver, tasks = time.process_time(), finished_tasks()
        work = driver + sum(task.ended - task.started for task in tasks)
        Path(out).write_text(json.dumps({"work": work, "chain": driver + longest_chain(tasks)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
