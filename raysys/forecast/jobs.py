"""Work on a field as Ray tasks. A job's result is cached, so a kill loses only running tasks."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, TypeVar

import pyarrow as pa

from raysys.forecast.data.field import Field
from raysys.forecast.data.loading import Corpus
from raysys.forecast.models import Method
from raysys.runtime.scaling import capacity
from raysys.runtime.tasks import gather
from raysys.stats import Indices
from raysys.workspace.checksums import discard_damaged
from raysys.workspace.folder import Folder, Tensors
from raysys.workspace.manifest import Manifest, digest

Result = TypeVar("Result")

_WORKER_BYTES = 2**29
_BYTES_A_PAPER, _BYTES_A_PAPER_LOADED = 500, 3000

_lock = threading.RLock()
_open: list["FieldTasks"] = []


@dataclass(frozen=True, eq=False)
class Job:
    name: str
    cache: Folder
    file: str
    """A .parquet or .safetensors name, which changes whenever the content may."""
    compute: Callable[..., pa.Table | Tensors]
    """Is given the field, and then the result of each job in `needs`."""
    needs: tuple["Job", ...] = ()
    fits: Method | None = None
    """The forecaster that it fits, if any, which decides its memory."""

    def store(self, field: Field) -> None:
        """Does the job in this process, unless it is done. Those that it needs must be."""
        from threadpoolctl import threadpool_limits

        if self.cache.exists(self.file):
            return
        with threadpool_limits(1):  # one thread adds in the same order on every machine
            result = self.compute(field, *(need.result() for need in self.needs))
        if isinstance(result, pa.Table):
            self.cache.write_table(self.file, result)
        else:
            self.cache.write_tensors(self.file, result)

    def result(self) -> Any:
        if self.file.endswith(".parquet"):
            return self.cache.read_table(self.file)
        return self.cache.read_tensors(self.file)


class FieldTasks:
    """Runs tasks on one field, which a task loads into the object store when it is first needed.

    Those that are open at the same time, in any thread, share the field and their common jobs.
    """

    def __init__(self, corpus: Corpus, embeddings: Manifest, graph: Manifest | None) -> None:
        self._corpus, self._embeddings, self._graph = corpus, embeddings, graph
        self._papers = corpus.papers.rows.kept
        self._submitted: dict[str, Any] = {}

    def __enter__(self) -> Self:
        with _lock:
            _open.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        with _lock:
            _open.remove(self)
            self._submitted.clear()

    def start(self, job: Job) -> Any:
        """The job's task, which is submitted now unless it has been. None if the job is done."""
        if job.cache.exists(job.file):
            return None

        def submit_job() -> Any:
            earlier = filter(None, map(self.start, job.needs))
            return self._on_field(job.name, job.store, job.fits, *earlier)

        return self._once(job.cache.path_of(job.file), submit_job)

    def finish(self, jobs: Sequence[Job], label: str, gives_way: bool = False) -> None:
        """Ray has no priorities, so to give way to other stages it lets no tasks queue up."""
        import ray

        with _lock:
            for cache in {job.cache.path: job.cache for job in jobs}.values():
                discard_damaged(cache)
        tasks, unfinished = [], list[Any]()
        for job in jobs:
            while gives_way and len(_open) > 1 and len(unfinished) >= (sum(capacity("CPU")) or 1):
                unfinished = ray.wait(unfinished, timeout=1)[1]
            if (task := self.start(job)) and task not in tasks:
                tasks.append(task)
                unfinished.append(task)
        if tasks:
            gather(tasks, label)

    def call(self, label: str, function: Callable[[Field], Result]) -> Result:
        """Calls the function in a task, and caches nothing."""
        result: Result = gather([self._on_field(label, function)], label)[0]
        return result

    def _on_field(
        self, name: str, function: Callable[[Field], Any], fits: Method | None = None, *earlier: Any
    ) -> Any:
        """The edges are loaded apart, so that stages with and without a graph share the rest."""
        corpus, embeddings, graph = self._corpus, self._embeddings, self._graph
        inputs = corpus.field_inputs(embeddings, None)
        key = digest([str(corpus.workspace.root), inputs, corpus.horizon, corpus.uncounted])
        to_load = self._papers * _BYTES_A_PAPER_LOADED
        load = partial(submit, "Loading the field", to_load, corpus.field, embeddings, None)
        field, edges = self._once(key, load), None
        memory = self._papers * _BYTES_A_PAPER
        if graph:
            load = partial(submit, "Loading the edges", memory, corpus.edges, graph)
            edges = self._once(key + graph.fingerprint, load)
        if fits:
            memory += fits.memory(self._papers)
        return submit(name, memory, _with_field, function, field, edges, *earlier)

    def _once(self, key: str, submit_task: Callable[[], Any]) -> Any:
        with _lock:
            tasks = [other._submitted[key] for other in _open if key in other._submitted]
            self._submitted[key] = tasks[0] if tasks else submit_task()
            return self._submitted[key]


def run_within(
    memory: int, label: str, function: Callable[..., Result], *arguments: Any, cpus: int = 1
) -> Result:
    """Calls the function in a task, for which `submit` finds this much memory."""
    result: Result = gather([submit(label, memory, function, *arguments, cpus=cpus)], label)[0]
    return result


def submit(
    name: str, memory: int, function: Callable[..., Any], *arguments: Any, cpus: int = 1
) -> Any:
    """Starts a task that needs `memory` bytes beside its libraries, or else a node to itself."""
    import ray

    nodes = zip(capacity("memory"), capacity("CPU"), strict=True)
    most = max((node_memory for node_memory, node_cpus in nodes if node_cpus), default=2**62)
    options = {"name": name, "num_cpus": cpus, "memory": min(_WORKER_BYTES + memory, most)}
    return ray.remote(_call).options(**options).remote(function, *arguments)


def _call(function: Callable[..., Result], *arguments: Any) -> Result:
    return function(*arguments)


def _with_field(
    function: Callable[[Field], Result], field: Field, edges: Indices | None, *_earlier: None
) -> Result:
    return function(field if edges is None else replace(field, edges=edges))
