"""Sets of journal keys as arrays, so that a million rows need no Python object each."""

import numpy as np
import numpy.typing as npt
import pyarrow as pa

Keys = npt.NDArray[np.bytes_]
Places = npt.NDArray[np.intp]

_LENGTH = 24


def key_array(column: pa.ChunkedArray) -> Keys:
    fixed = column.cast(pa.binary(_LENGTH)).combine_chunks()
    data = fixed.buffers()[1] or b""
    return np.frombuffer(data, f"S{_LENGTH}", len(fixed), fixed.offset * _LENGTH)


def find(keys: Keys, ordered: Keys) -> Places:
    """Each key's place in `ordered`, or -1."""
    if not len(ordered):
        return np.full(len(keys), -1)
    places = np.minimum(ordered.searchsorted(keys), len(ordered) - 1)
    return np.where(ordered[places] == keys, places, -1)


def groups(column: pa.ChunkedArray) -> list[tuple[str, Places]]:
    """The rows that hold each distinct value."""
    encoded = column.combine_chunks().dictionary_encode()
    codes = encoded.indices.to_numpy()
    order = np.argsort(codes, kind="stable")
    present, starts = np.unique(codes[order], return_index=True)
    names = encoded.dictionary.take(present).to_pylist()
    return list(zip(names, np.split(order, starts[1:]), strict=False))
