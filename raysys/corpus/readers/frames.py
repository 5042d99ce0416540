"""Reads the rows of a pandas or polars DataFrame, or of an Arrow table."""

from collections.abc import Iterator
from typing import Any, Protocol, runtime_checkable

import pyarrow as pa

from raysys.errors import UserError


@runtime_checkable
class Frame(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


def rows_of(frame: Frame) -> Iterator[Any]:
    """Yields a mapping for each row, or the values themselves if `frame` is a single column."""
    if not hasattr(frame, "notna"):
        for chunk in pa.chunked_array(frame).chunks:
            yield from chunk.to_pylist()
        return
    # pandas allows columns of mixed types, which Arrow refuses.
    table: Any = frame
    if table.ndim == 1:
        yield from table
        return
    if not table.columns.is_unique:
        twice = table.columns[table.columns.duplicated()][0]
        raise UserError(f"The DataFrame has two columns named '{twice}': rename or remove one.")
    if table.index.name is not None and table.index.name not in table.columns:
        table = table.reset_index()
    for row in table.astype(object).where(table.notna(), None).to_dict("records"):
        yield {
            name: cell.tolist() if hasattr(cell, "tolist") else cell for name, cell in row.items()
        }
