"""The time of a first `forecast`: beside another checkout's, or split between two Ray nodes.

python -m benchmarks.first_forecast [--baseline DIR] [--two-nodes] SOURCE [FLAGS OF forecast]

Each run has a new workspace. The two nodes are on this machine, and each has half of its cores.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from raysys.config.settings import RaySettings
from raysys.runtime.cluster import start
from raysys.runtime.scaling import capacity

HERE = Path(__file__).parents[1]
_SECONDS_BETWEEN_LOOKS, _SECONDS_TO_JOIN = 0.5, 120


class Timing(NamedTuple):
    """In seconds. All but the first are of CPU time."""

    elapsed: float
    total: float
    driver: float
    by_node: list[float]
    """Of each node's workers."""

    def __str__(self) -> str:
        return (
            f"{self.elapsed:.1f} s, {self.total:.1f} CPU-seconds, "
            f"of which the driver has {self.driver / self.total:.1%}"
        )


class CpuMeter:
    """The CPU time that this process's descendants use from now on, as of the last look."""

    def __init__(self) -> None:
        self._seconds: dict[int, float] = {}
        self._raylet_of: dict[int, int] = {}
        self.look()
        self._before = dict(self._seconds)

    def look(self) -> None:
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                self._seconds[process.pid] = sum(process.cpu_times()[:2])
                name, parent = process.name(), process.parent()
                if name.startswith("ray::") and not name.startswith(("ray::Dashb", "ray::Runtime")):
                    self._raylet_of[process.pid] = parent.pid if parent else 0

    def timing(self, elapsed: float, driver: int) -> Timing:
        used = {pid: seconds - self._before.get(pid, 0) for pid, seconds in self._seconds.items()}
        by_raylet: dict[int, float] = {}
        for worker, raylet in self._raylet_of.items():
            by_raylet[raylet] = by_raylet.get(raylet, 0) + used[worker]
        return Timing(elapsed, sum(used.values()), used[driver], list(by_raylet.values()))


def first_forecast(checkout: Path, arguments: Sequence[str]) -> Timing:
    with tempfile.TemporaryDirectory() as workspace:
        # Ray's workers import from the current folder, so the command runs in an empty one.
        arguments = [
            str(Path(word).resolve()) if Path(word).exists() else word for word in arguments
        ]
        command = [sys.executable, "-m", "raysys", "forecast", *arguments]
        environment = os.environ | {"PYTHONPATH": str(checkout.resolve())}
        meter, started = CpuMeter(), time.monotonic()
        with subprocess.Popen(
            command, cwd=workspace, env=environment, stdout=subprocess.DEVNULL
        ) as driver:
            while driver.poll() is None:
                meter.look()
                with suppress(subprocess.TimeoutExpired):
                    driver.wait(_SECONDS_BETWEEN_LOOKS)
        if driver.returncode:
            raise subprocess.CalledProcessError(driver.returncode, command)
        return meter.timing(time.monotonic() - started, driver.pid)


@contextmanager
def two_nodes() -> Iterator[str]:
    """Gives the address of a cluster on loopback, which `ray start` cannot join.

    So the second node is added to the product's own Ray as `ray.cluster_utils` adds one.
    """
    import ray
    from huggingface_hub.constants import HF_HOME
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    cpus = max(len(os.sched_getaffinity(0)) // 2, 1)
    os.environ["HF_HOME"] = HF_HOME  # the head has a home of its own
    start(RaySettings(address="local", cpus=cpus))
    address = ray.get_runtime_context().gcs_address
    any_ports = {"min_worker_port": 0, "max_worker_port": 0, "node_manager_port": 0}
    params = RayParams(gcs_address=address, num_cpus=cpus, include_log_monitor=False, **any_ports)
    params.dashboard_agent_listen_port = None
    node = Node(params, head=False)
    try:
        deadline = time.monotonic() + _SECONDS_TO_JOIN
        while len(capacity("CPU")) < 2:
            if time.monotonic() > deadline:
                raise RuntimeError("The second node did not join.")
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        yield address
    finally:
        ray.shutdown()  # first, or it would print the log of a node that has died
        node.kill_all_processes(check_alive=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--baseline", type=Path, help="A checkout of another version.")
    parser.add_argument("--two-nodes", action="store_true")
    options, arguments = parser.parse_known_args()

    if options.baseline or not options.two_nodes:
        timing = first_forecast(HERE, arguments)
        print(f"This checkout: {timing}", flush=True)
        if options.baseline:
            baseline = first_forecast(options.baseline, arguments)
            print(f"The baseline: {baseline}")
            print(f"This checkout takes {timing.elapsed / baseline.elapsed:.2f} of its time.")
    if options.two_nodes:
        with two_nodes() as address:
            timing = first_forecast(HERE, [*arguments, "--address", address])
        shares = " and ".join(f"{node / sum(timing.by_node):.0%}" for node in timing.by_node)
        print(f"On two nodes: {timing}. The nodes did {shares} of the workers' work.")


if __name__ == "__main__":
    main()
