"""Parquet, a batch at a time."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from raysys.corpus.clean.columns import ColumnFinder
from raysys.corpus.readers.record import RawRecord, open_bytes


def read_parquet(path: Path, finder: ColumnFinder) -> Iterator[RawRecord]:
    with open_bytes(path) as file:
        source = pa.BufferReader(file.read()) if path.suffix.lower() == ".gz" else file
        table = pq.ParquetFile(source, buffer_size=2**20, pre_buffer=False)
        names = table.schema_arrow.names
        if not finder.strength(names):
            raise finder.no_header(path, names)
        vectors = finder.find(tuple(names)).get("embedding")
        number = 0
        for batch in table.iter_batches(batch_size=1024):
            columns = [
                batch[name].to_numpy(zero_copy_only=False)
                if name == vectors
                else batch[name].to_pylist()
                for name in names
            ]
            for row in zip(*columns, strict=True):
                number += 1
                yield RawRecord(number, dict(zip(names, row, strict=True)))
