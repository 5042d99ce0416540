"""A folder on disk or in an object store, whose files appear whole or not at all."""

import os
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.numpy
from pyarrow import fs

from raysys.errors import UserError

Tensors = dict[str, npt.NDArray[Any]]

_ANONYMOUS = "anonymous@"
_PUBLIC_BUCKETS = ("openalex",)
"""Buckets that refuse a signed request."""


@dataclass(frozen=True)
class Folder:
    filesystem: fs.FileSystem
    path: str

    @classmethod
    def at(cls, location: str | Path) -> "Folder":
        text = str(location)
        if "://" not in text:
            return cls(fs.LocalFileSystem(), Path(text).expanduser().resolve().as_posix())
        if not text.startswith("s3://"):
            raise UserError(f"The workspace {text} is not supported: use a folder or s3://BUCKET.")
        path = text.removeprefix("s3://")
        if path.startswith(_ANONYMOUS) or path.partition("/")[0] in _PUBLIC_BUCKETS:
            folder = cls._unsigned(path.removeprefix(_ANONYMOUS).rstrip("/"))
            if path.startswith(_ANONYMOUS) or not folder._is_private_mirror():
                return folder
        filesystem, path = fs.FileSystem.from_uri(text)
        return cls(filesystem, path.rstrip("/"))

    @classmethod
    def _unsigned(cls, path: str) -> "Folder":
        endpoint = _own_endpoint()
        region = None if endpoint else fs.resolve_s3_region(path.partition("/")[0])
        return cls(fs.S3FileSystem(anonymous=True, region=region, endpoint_override=endpoint), path)

    def _is_private_mirror(self) -> bool:
        """Whether the user's own store has a bucket of a public one's name, which needs a key."""
        try:
            if _own_endpoint():
                self.filesystem.get_file_info(self.path.partition("/")[0])
        except OSError:
            return True
        return False

    def __truediv__(self, name: str) -> "Folder":
        return replace(self, path=self.path_of(name))

    def __str__(self) -> str:
        return self.path if self.is_local else f"s3://{self.path}"

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, fs.LocalFileSystem)

    def path_of(self, name: str) -> str:
        return f"{self.path}/{name}"

    def entries(self, recursive: bool = False) -> list[fs.FileInfo]:
        selector = fs.FileSelector(self.path, allow_not_found=True, recursive=recursive)
        return sorted(self.filesystem.get_file_info(selector), key=lambda entry: entry.path)

    def sizes(self) -> dict[str, int]:
        """Every finished file below this folder, by its relative name."""
        return {
            entry.path[len(self.path) + 1 :]: entry.size
            for entry in self.entries(recursive=True)
            if entry.is_file and not entry.base_name.startswith(".")
        }

    def exists(self, name: str) -> bool:
        return bool(self.filesystem.get_file_info(self.path_of(name)).is_file)

    def is_folder(self) -> bool:
        return bool(self.filesystem.get_file_info(self.path).type == fs.FileType.Directory)

    def read(self, name: str) -> bytes:
        with self.filesystem.open_input_file(self.path_of(name)) as file:
            return bytes(file.read())

    def read_table(self, name: str, columns: list[str] | None = None) -> pa.Table:
        with self.filesystem.open_input_file(self.path_of(name)) as file:
            return pq.ParquetFile(file).read(columns)

    def columns(self, name: str) -> list[str]:
        with self.filesystem.open_input_file(self.path_of(name)) as file:
            return list(pq.read_schema(file).names)

    def read_tensors(self, name: str) -> Tensors:
        return safetensors.numpy.load(self.read(name))

    def read_stacked(self, key: str) -> npt.NDArray[Any]:
        """One array from this folder's files, which each hold some of its rows under `key`."""
        sizes = self.sizes()
        first = self.read_tensors(min(sizes))[key]
        most_rows = sum(sizes.values()) // first[0].nbytes  # so no more than one file is held twice
        stacked, end = np.empty((most_rows, *first.shape[1:]), first.dtype), 0
        for name in sizes:
            block = self.read_tensors(name)[key] if end else first
            stacked[end : end + len(block)] = block
            end += len(block)
        return stacked[:end]

    def write(self, name: str, data: bytes | pa.Buffer) -> None:
        if self.is_local:
            with replacing(Path(self.path_of(name))) as file:
                file.write(data)
        else:  # an object is visible only once its upload is complete
            with self.filesystem.open_output_stream(self.path_of(name), compression=None) as file:
                file.write(data)

    def write_table(self, name: str, table: pa.Table) -> None:
        buffer = pa.BufferOutputStream()
        pq.write_table(table, buffer, compression="zstd")
        self.write(name, buffer.getvalue())

    def write_tensors(self, name: str, tensors: Mapping[str, npt.NDArray[Any]]) -> None:
        packed = {key: np.asarray(value, order="C") for key, value in tensors.items()}
        self.write(name, safetensors.numpy.save(packed))

    def upload(self, source: Path) -> None:
        for file in source.iterdir():
            self.write(file.name, file.read_bytes())

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        """This folder, or for an object store a temporary copy of it."""
        if self.is_local:
            yield Path(self.path)
            return
        with tempfile.TemporaryDirectory(prefix="raysys-") as copy:
            for name in self.sizes():
                Folder.at(copy).write(name, self.read(name))
            yield Path(copy)

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self.filesystem.delete_file(self.path_of(name))

    def remove(self) -> None:
        with suppress(FileNotFoundError):
            self.filesystem.delete_dir(self.path)


def _own_endpoint() -> str | None:
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")


@contextmanager
def replacing(target: Path) -> Iterator[Any]:
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
