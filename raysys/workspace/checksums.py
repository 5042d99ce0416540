"""Checksums of an artefact's files, to notice damage that keeps a file's size."""

import json
import zlib
from collections.abc import Callable, Mapping
from itertools import accumulate

import pyarrow as pa
import pyarrow.parquet as pq
import safetensors

from raysys.workspace.folder import Folder

_MOST_BYTES = 2**28
_PARSERS: dict[str, Callable[[bytes], object]] = {
    "json": json.loads,
    "parquet": lambda data: pq.read_metadata(pa.BufferReader(data)),
    "safetensors": safetensors.deserialize,
}


def checksums(folder: Folder, sizes: Mapping[str, int]) -> dict[str, int]:
    return {name: zlib.crc32(folder.read(name)) for name in _checked(sizes)}


def is_intact(folder: Folder, sizes: Mapping[str, int], stored: Mapping[str, int]) -> bool:
    """Whether the files match their checksums. Files that were stored with none must parse."""
    if stored:
        return all(zlib.crc32(folder.read(name)) == value for name, value in stored.items())
    try:
        for name in _checked(sizes):
            _PARSERS.get(name.rpartition(".")[2], len)(folder.read(name))
    except (ValueError, pa.ArrowException, safetensors.SafetensorError):
        return False
    return True


def _checked(sizes: Mapping[str, int]) -> list[str]:
    """The smallest files, up to a total that every command can afford to read."""
    names = sorted(sizes, key=sizes.__getitem__)
    totals = accumulate(map(sizes.__getitem__, names))
    return [name for name, total in zip(names, totals, strict=True) if total <= _MOST_BYTES]
