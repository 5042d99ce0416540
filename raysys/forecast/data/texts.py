"""A field's texts, compressed in memory, since no fit reads more than a sample of a large field."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from raysys.stats import Indices

_BLOCK = 256


@dataclass(frozen=True)
class PackedTexts:
    blocks: pa.ChunkedArray
    """Each is an Arrow stream of up to `_BLOCK` texts."""
    block: Indices
    """The block of each row."""
    place: Indices
    """Where each row is in its block."""

    @classmethod
    def of(cls, parts: Iterable[pa.Array], order: Indices) -> "PackedTexts":
        """`order` is the place of each row among the texts of all the parts."""
        chunks, sizes = [], list[int]()
        for part in parts:
            blocks = [part[start : start + _BLOCK] for start in range(0, len(part), _BLOCK)]
            chunks.append(pa.array(map(_packed, blocks), pa.large_binary()))
            sizes += map(len, blocks)
        starts = np.cumsum([0, *sizes])
        block = starts.searchsorted(order, "right") - 1
        place = (order - starts[block]).astype(np.uint8)
        return cls(pa.chunked_array(chunks, pa.large_binary()), block.astype(np.int32), place)

    def __len__(self) -> int:
        return len(self.block)

    def take(self, rows: Indices) -> pa.Array:
        order = np.argsort(self.block[rows], kind="stable")
        numbers, starts = np.unique(self.block[rows][order], return_index=True)
        places = np.split(self.place[rows][order], starts[1:])
        texts = [self._unpacked(n).take(place) for n, place in zip(numbers, places, strict=False)]
        return pa.chunked_array(texts, pa.large_string()).combine_chunks().take(np.argsort(order))

    def _unpacked(self, number: int) -> pa.Array:
        return pa.ipc.open_stream(self.blocks[int(number)].as_buffer()).read_next_batch()[0]


def _packed(texts: pa.Array) -> bytes:
    batch, out = pa.record_batch([texts], ["text"]), pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_stream(out, batch.schema, options=options) as stream:
        stream.write_batch(batch)
    return bytes(out.getvalue())
