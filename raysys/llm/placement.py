"""How many workers make calls, and on what."""

from dataclasses import dataclass
from typing import Any

from raysys.errors import UserError
from raysys.llm.specs import Llm
from raysys.runtime.scaling import capacity

_SERVED_CALLS = 64
_CALLS_A_WORKER = 128
_SLOTS = {("local", "cpu"): 8, ("local", "cuda"): 32, ("vllm", "cpu"): 16, ("vllm", "cuda"): 256}


@dataclass(frozen=True)
class Placement:
    workers: int
    slots: int
    """Calls in flight in each worker."""
    chunks_at_once: int
    cpus: int = 0
    gpus: int = 0

    @property
    def device(self) -> str:
        return "cuda" if self.gpus else "cpu"

    @property
    def chunk_length(self) -> int:
        return 2 * self.slots

    def options(self) -> dict[str, Any]:
        """The arguments that place the workers in `map_batches`."""
        import ray.data

        pool = ray.data.ActorPoolStrategy(
            min_size=1,
            max_size=self.workers,
            initial_size=self.workers,
            max_concurrent_calls_per_actor=self.chunks_at_once,
            max_tasks_in_flight_per_actor=self.chunks_at_once,
        )
        return {"compute": pool, "num_cpus": self.cpus, "num_gpus": self.gpus}


def slots_on(llm: Llm, device: str) -> int:
    """Calls in flight: in all for a server, and in each worker for a model that is loaded."""
    return llm.concurrency or (_SERVED_CALLS if llm.is_served else _SLOTS[llm.backend, device])


def place(llm: Llm, rows: int) -> Placement:
    if llm.is_served:
        calls = slots_on(llm, "cpu")
        workers = min(llm.workers or -(-calls // _CALLS_A_WORKER), calls)
        # Many chunks at once, so that a few slow calls do not leave the other slots idle.
        return Placement(workers, calls // workers, chunks_at_once=12)
    gpus, cpus = capacity("GPU"), capacity("CPU")
    slots = slots_on(llm, "cuda" if any(gpus) else "cpu")
    useful = -(-rows // slots)
    if any(gpus):
        if llm.gpus > max(gpus):
            raise UserError(f"No node has the {llm.gpus} GPUs that llm.gpus asks for: lower it.")
        workers = llm.workers or sum(count // llm.gpus for count in gpus)
        return Placement(min(workers, useful), slots, 2, gpus=llm.gpus)
    # Each worker holds a copy of the model, so the default is one, with a node's cores.
    workers = min(llm.workers or 1, useful)
    return Placement(workers, slots, 2, cpus=max(min(max(cpus), sum(cpus) // workers), 1))
