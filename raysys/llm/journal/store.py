"""Every outcome of a call, kept for good, in files that are never changed.

A worker writes outcomes as they arrive, as small JSON segments, and folds them into Parquet parts.
A fold writes before it deletes, so a kill can leave an outcome twice but never loses one.
"""

import json
import time
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from raysys.errors import UserError
from raysys.llm.attempts import Reply
from raysys.llm.journal.keys import Keys, key_array
from raysys.workspace.checksums import CacheFolder, is_intact
from raysys.workspace.folder import Folder

Record = dict[str, Any]

RECORDS = pa.schema(
    {
        "key": pa.string(),
        "answer": pa.string(),  # JSON; null for a failure
        "failure": pa.string(),
        "detail": pa.string(),
        "cut": pa.bool_(),
        "input_tokens": pa.int64(),  # of the last attempt
        "output_tokens": pa.int64(),
        "time": pa.float64(),
    }
)
_SEGMENTS_A_PART = 200
_FULL_PART_BYTES = 2**20
_LONGEST_DETAIL = 1000


def record(key: str, reply: Reply, cut: bool) -> Record:
    detail = reply.text[:_LONGEST_DETAIL].encode(errors="replace").decode()
    outcome = (None, reply.failure, detail) if reply.failure else (reply.text, None, None)
    values = (key, *outcome, cut, *(reply.tokens or (None, None)), time.time())
    return dict(zip(RECORDS.names, values, strict=True))


class JournalWriter:
    def __init__(self, journal: Folder) -> None:
        self._answers = journal / "answers"
        self._background = ThreadPoolExecutor(1)
        self._start()

    def append(self, records: Sequence[Record]) -> None:
        """Stores the records, which are durable when this returns."""
        self._segments.write(f"{self._written}.json", json.dumps(records).encode())
        self._records += records
        self._written += 1
        if self._written == _SEGMENTS_A_PART:  # if a fold fails, its segments are still there
            self._background.submit(self._fold, self._records, self._segments)
            self._start()

    def _start(self) -> None:
        self._segments = self._answers / uuid.uuid4().hex
        self._records: list[Record] = []
        self._written = 0

    def _fold(self, records: list[Record], segments: Folder) -> None:
        write_part(CacheFolder.of(self._answers), pa.Table.from_pylist(records, RECORDS))
        segments.remove()


class Journal:
    """One model's stored answers, as the driver reads them while no worker writes."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.batches = folder / "batches"
        """The rows of each batch job that may have been paid for, until its answers are here."""
        self._answers = CacheFolder.of(folder / "answers")

    def submitted_keys(self) -> Keys:
        names = [name for name in self.batches.sizes() if name.endswith(".parquet")]
        columns = [self.batches.read_table(name)["key"].combine_chunks() for name in names]
        return np.sort(key_array(pa.chunked_array(columns, pa.string())))

    def add(self, records: Sequence[Record]) -> None:
        write_part(self._answers, pa.Table.from_pylist(records, RECORDS))

    def index(self) -> pa.Table:
        """A row for each key, in their order: its answer or latest failure, and where that is."""
        self._merge_small_files()
        wanted = ["key", "failure", "cut", "time"]
        tables = [_located(RECORDS.empty_table().select(wanted), "")]
        for name in self._answers.sizes():
            if name.endswith(".parquet"):
                tables.append(_located(self.read(name, wanted), name))
        table = pa.concat_tables(tables)
        table = table.append_column("failed", table["failure"].is_valid())
        table = table.sort_by(
            [("key", "ascending"), ("failed", "ascending"), ("time", "descending")]
        )
        return table.take(np.unique(key_array(table["key"]), return_index=True)[1])

    def read(self, name: str, columns: list[str] | None = None) -> pa.Table:
        if not is_intact(self._answers, name):
            raise UserError(
                f"{self._answers}/{name} is damaged: delete it, and its rows are asked again."
            )
        if name.endswith(".json"):
            return pa.Table.from_pylist(json.loads(self._answers.read(name)), RECORDS)
        return self._answers.read_table(name, columns)

    def _merge_small_files(self) -> None:
        for names in self._groups():
            with ThreadPoolExecutor(16) as threads:
                write_part(self._answers, pa.concat_tables(threads.map(self._remaining, names)))
                list(threads.map(self._answers.delete, names))
        for entry in self._answers.entries():
            if not entry.is_file and not (self._answers / entry.base_name).sizes():
                (self._answers / entry.base_name).remove()

    def _remaining(self, name: str) -> pa.Table:
        with suppress(FileNotFoundError):  # a worker's last fold has just moved it to a part
            return self.read(name)
        return RECORDS.empty_table()

    def _groups(self) -> Iterator[list[str]]:
        names: list[str] = []
        total = 0
        for name, size in self._answers.sizes().items():
            if size < _FULL_PART_BYTES or name.endswith(".json"):
                names.append(name)
                total += size
            if total > 8 * _FULL_PART_BYTES:
                yield names
                names, total = [], 0
        if len(names) > 1 or any(name.endswith(".json") for name in names):
            yield names


def write_part(folder: Folder, table: pa.Table) -> str:
    name = f"{uuid.uuid4().hex}.parquet"
    folder.write_table(name, table)
    return name


def _located(table: pa.Table, name: str) -> pa.Table:
    part = pa.DictionaryArray.from_arrays(np.zeros(len(table), np.int32), [name])
    return table.append_column("part", part).append_column("row", [np.arange(len(table))])
