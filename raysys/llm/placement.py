"""Making calls on Ray Data: how many workers there are, and what each is given."""

import math
from typing import TYPE_CHECKING, Any

from raysys.errors import UserError
from raysys.llm.attempts import RequestSpec
from raysys.llm.journal.plan import CallPlan
from raysys.llm.specs import Llm
from raysys.llm.worker import Caller, Job
from raysys.runtime.running import Shared, dataset_of
from raysys.runtime.scaling import capacity
from raysys.workspace.folder import Folder

if TYPE_CHECKING:
    import ray.data

_CALLS_A_WORKER = 128


def calls_on_ray(
    spec: RequestSpec, plan: CallPlan, journal: Folder, ledger: Any
) -> "ray.data.Dataset":
    """Returns the pipeline that makes the plan's pending calls."""
    import ray.data

    llm = spec.llm
    workers, slots, cpus, gpus = _place(llm, len(plan.pending))
    key, device = llm.key() if llm.is_served else None, "cuda" if gpus else "cpu"
    job = Job(spec, ledger, plan.staged, journal, device, slots, key)
    # A server's worker takes many chunks, so that a few slow calls leave no other slots idle.
    chunks_at_once = 12 if llm.is_served else 2
    pool = ray.data.ActorPoolStrategy(
        min_size=1,
        max_size=workers,
        initial_size=workers,
        max_concurrent_calls_per_actor=chunks_at_once,
        max_tasks_in_flight_per_actor=chunks_at_once,
    )
    return dataset_of(plan.chunks(2 * slots), block=1).map_batches(
        Caller,
        fn_constructor_args=(Shared(job),),
        batch_format="pyarrow",
        compute=pool,
        num_cpus=cpus,
        num_gpus=gpus,
    )


def _place(llm: Llm, rows: int) -> tuple[int, int, int, int]:
    """Returns the number of workers, and each one's calls in flight, CPUs and GPUs."""
    if llm.is_served:
        calls = llm.slots_on("cpu")
        workers = min(llm.workers or math.ceil(calls / _CALLS_A_WORKER), calls)
        return workers, calls // workers, 0, 0
    gpus, cpus = capacity("GPU"), capacity("CPU")
    slots = llm.slots_on("cuda" if any(gpus) else "cpu")
    useful = math.ceil(rows / slots)
    if any(gpus):
        if llm.gpus > max(gpus):
            raise UserError(f"No node has the {llm.gpus} GPUs that llm.gpus asks for: lower it.")
        workers = llm.workers or sum(count // llm.gpus for count in gpus)
        return min(workers, useful), slots, 0, llm.gpus
    # Each worker holds a copy of the model, so the default is one, with a node's cores.
    workers = min(llm.workers or 1, useful)
    return workers, slots, max(min(max(cpus), sum(cpus) // workers), 1), 0
