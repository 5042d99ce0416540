"""A large forecaster's arrays are held once on each node, in Ray's object store."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import ray

from raysys.runtime.failures import worker_errors
from raysys.workspace.folder import Folder, Tensors
from raysys.workspace.manifest import Manifest
from raysys.workspace.store import Workspace

_LEAST_BYTES = 64 * 2**20  # sharing less would not make up for the process that holds it


def with_shared_arrays(workspace: Workspace, parts: Sequence[Manifest]) -> Workspace:
    """The same workspace. What is read of the forecaster among `parts` is shared, and read-only."""
    forecaster = next((part for part in parts if part.name in ("model", "guide")), None)
    if forecaster is None or sum(forecaster.files.values()) < _LEAST_BYTES:
        return workspace
    root, model = workspace.root, workspace.folder(forecaster)
    actor = ray.remote(num_cpus=0)(_Holder).options(name=f"arrays of {model}", get_if_exists=True)
    return Workspace(_SharedFolder(root.filesystem, root.path, model.path, actor.remote()))


class _Holder:
    """Reads each array once. It ends when the replica that started it lets go of the model."""

    def __init__(self) -> None:
        self._references: dict[str, Any] = {}

    def reference(self, read: Callable[..., Any], folder: Folder, *arguments: Any) -> Any:
        key = repr((read.__name__, folder.path, arguments))
        if key not in self._references:
            self._references[key] = ray.put(read(folder, *arguments))
        return self._references[key]


@dataclass(frozen=True)
class _SharedFolder(Folder):
    model_path: str
    holder: Any

    def read_table(self, name: str, columns: list[str] | None = None) -> pa.Table:
        return self._shared(Folder.read_table, name, columns)

    def read_tensors(self, name: str) -> Tensors:
        return dict(self._shared(Folder.read_tensors, name))

    def read_stacked(self, key: str) -> Any:
        return self._shared(Folder.read_stacked, key)

    def _shared(self, read: Callable[..., Any], *arguments: Any) -> Any:
        folder = Folder(self.filesystem, self.path)
        if not self.path.startswith(self.model_path):
            return read(folder, *arguments)
        with worker_errors():
            return ray.get(ray.get(self.holder.reference.remote(read, folder, *arguments)))
