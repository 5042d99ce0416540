"""Finding damaged files, in artefacts and in caches alike.

An artefact's checksums are in its manifest. A cached file has its own in a hidden file beside it.
"""

import gzip
import json
import sys
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import PurePosixPath

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import safetensors

from raysys.workspace.folder import Folder

_BLOCK_BYTES = 2**24
_verified: set[tuple[str, int, int, int | None]] = set()
"""The path, size, time and checksum of each file that this process has found intact."""


class CacheFolder(Folder):
    """A folder that keeps a checksum of each file that is written to it."""

    @classmethod
    def of(cls, folder: Folder) -> "CacheFolder":
        return cls(folder.filesystem, folder.path)

    def write(self, name: str, data: bytes | pa.Buffer) -> None:
        super().delete(_checksum_file(name))  # so that a kill leaves no file with a wrong one
        super().write(name, data)
        super().write(_checksum_file(name), str(zlib.crc32(data)).encode())

    def delete(self, name: str) -> None:
        super().delete(name)
        super().delete(_checksum_file(name))


def checksum(folder: Folder, name: str) -> int:
    value = 0
    with folder.filesystem.open_input_file(folder.path_of(name)) as file:
        while block := file.read(_BLOCK_BYTES):
            value = zlib.crc32(block, value)
    return value


def is_intact(folder: Folder, name: str, in_manifest: Mapping[str, int] | None = None) -> bool:
    """Whether a file matches its checksum. One that was stored with none must decode."""
    entry = folder.filesystem.get_file_info(folder.path_of(name))
    expected = _cached_checksum(folder, name) if in_manifest is None else in_manifest.get(name)
    version = entry.path, entry.size, entry.mtime_ns, expected
    if version in _verified:
        return True
    intact = _decodes(folder, name) if expected is None else checksum(folder, name) == expected
    if intact:
        _verified.add(version)
    return intact


def has_damage(cache: Folder) -> bool:
    return not all(is_intact(cache, name) for name in cache.sizes())


def discard_damaged(cache: Folder) -> None:
    """Deletes a cache's damaged files, so that they are made again like any that are missing."""
    for name in cache.sizes():
        if not is_intact(cache, name):
            print(f"Note: {cache}/{name} is damaged, so its work is done again.", file=sys.stderr)
            cache.delete(name)


def _checksum_file(name: str) -> str:
    path = PurePosixPath(name)
    return str(path.with_name(f".{path.name}.crc32"))


def _cached_checksum(cache: Folder, name: str) -> int | None:
    with suppress(FileNotFoundError, ValueError):
        return int(cache.read(_checksum_file(name)))
    return None


def _decodes(folder: Folder, name: str) -> bool:
    data = folder.read(name)  # a failure to read is no sign of damage
    try:
        _DECODERS.get(PurePosixPath(name).suffix, len)(data)
    except _UNDECODABLE:
        return False
    return True


def _decode_table(data: bytes) -> None:
    """Changed bytes of numbers still decode, but cached vectors then lose their unit length."""
    table = pq.ParquetFile(pa.BufferReader(data)).read()
    table.validate(full=True)
    if table.column_names == ["text_key", "embedding"]:
        vectors = pc.list_flatten(table["embedding"]).to_numpy().reshape(len(table), -1)
        with np.errstate(all="ignore"):
            lengths = np.linalg.norm(vectors[vectors.any(axis=1)], axis=1)
        if not np.allclose(lengths, 1):
            raise ValueError("a vector has changed")


_DECODERS: dict[str, Callable[[bytes], object]] = {
    ".gz": gzip.decompress,
    ".json": json.loads,
    ".parquet": _decode_table,
    ".safetensors": safetensors.deserialize,
}
_UNDECODABLE = (
    *(EOFError, OSError, ValueError),
    *(pa.ArrowException, safetensors.SafetensorError, zlib.error),
)
