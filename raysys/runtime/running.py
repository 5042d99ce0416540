"""Running work on Ray while showing its progress."""

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

from raysys.runtime.failures import worker_errors
from raysys.runtime.logs import native_logs_in_a_file
from raysys.runtime.progress import progress
from raysys.runtime.tasks import stop_signal
from raysys.workspace.folder import Folder

if TYPE_CHECKING:
    import ray.data

Value = TypeVar("Value")


class Shared(Generic[Value]):
    """A large value in Ray's object store, fetched once by each task that reads it."""

    def __init__(self, value: Value) -> None:
        import ray

        self._reference = ray.put(value)

    @cached_property
    def value(self) -> Value:
        import ray

        value: Value = ray.get(self._reference)
        return value


def dataset_of(table: pa.Table, block: int = 8192) -> "ray.data.Dataset":
    import ray.data

    starts = range(0, len(table), block)
    return ray.data.from_arrow([table.slice(start, block) for start in starts])


def read_papers(parts: Folder, columns: list[str]) -> "ray.data.Dataset":
    import ray.data

    paths = [parts.path_of(name) for name in parts.sizes()]
    dataset = ray.data.read_parquet(paths, filesystem=parts.filesystem, partitioning=None)
    return dataset.select_columns(columns)


def among(papers: "ray.data.Dataset", ids: pa.ChunkedArray) -> "ray.data.Dataset":
    wanted = Shared(ids)

    def chosen(batch: pa.Table) -> pa.Table:
        present = wanted.value.filter(pc.is_in(wanted.value, batch["id"]))  # hashes the batch only
        return batch.filter(pc.is_in(batch["id"], present))

    return papers.map_batches(chosen, batch_format="pyarrow")


def drain(dataset: "ray.data.Dataset", label: str, total: float | None) -> list[dict[str, Any]]:
    """Runs a pipeline whose last step stores its work and returns one row, with `done`, a batch."""
    receipts = []
    with native_logs_in_a_file(), progress(label, total) as advance:
        for batch in stream(dataset, label):
            for receipt in batch.to_pylist():
                advance(receipt["done"])
                receipts.append(receipt)
    return receipts


def collect(dataset: "ray.data.Dataset", label: str, total: int | None = None) -> pa.Table:
    """Runs a pipeline whose result is a few small columns, and returns them."""
    batches = []
    with native_logs_in_a_file(), progress(label, total) as advance:
        for batch in stream(dataset, label):
            advance(len(batch))
            batches.append(batch)
    return pa.concat_tables(batch for batch in batches if len(batch))


def stream(dataset: "ray.data.Dataset", label: str) -> Iterator[pa.Table]:
    """A thread that is told to stop does so at the next batch."""
    stop = stop_signal.get()
    dataset.set_name(label)
    dataset.context.raise_original_map_exception = True
    with worker_errors():
        for batch in dataset.iter_batches(
            batch_size=None, batch_format="pyarrow", prefetch_batches=0
        ):
            if stop and stop.is_set():
                raise KeyboardInterrupt
            yield pa.table(batch)
