"""Finding a batch of values in a column of the whole corpus."""

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc


def rows_in(column: pa.ChunkedArray, wanted: pa.Array | pa.ChunkedArray) -> npt.NDArray[np.int64]:
    """The first row that has each wanted value, or -1.

    It hashes the batch, where Arrow's `index_in` would hash the column again for every batch.
    """
    distinct = wanted.unique().drop_null()
    rows = np.full(len(distinct) + 1, -1)
    if len(distinct):
        which = pc.index_in(column, distinct).fill_null(-1).to_numpy()
        found = np.flatnonzero(which >= 0)[::-1]
        rows[which[found]] = found
    return np.asarray(rows[pc.index_in(wanted, distinct).fill_null(-1).to_numpy()])
