"""Reads any supported file as raw records."""

import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError

from raysys.corpus.clean.columns import ColumnFinder
from raysys.corpus.readers.atom import read_atom
from raysys.corpus.readers.dialects import translated
from raysys.corpus.readers.jsons import read_json
from raysys.corpus.readers.record import RawRecord, suffix_of
from raysys.corpus.readers.tables import read_delimited, read_excel, read_parquet
from raysys.corpus.readers.tagged import is_tagged, read_tagged
from raysys.errors import UserError

READERS: dict[str, Callable[[Path, ColumnFinder], Iterator[RawRecord]]] = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt"), read_delimited),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), read_excel),
    **dict.fromkeys((".json", ".jsonl", ".ndjson", ".gz"), read_json),
    ".xml": read_atom,
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
}
_NESTED = (read_json, read_atom, read_parquet)


def read_records(path: Path, finder: ColumnFinder) -> Iterator[RawRecord]:
    """Yields every row of the file that is not empty."""
    if not path.is_file():
        raise UserError(f"There is no file {path}: check the path.")
    reader = READERS.get(suffix_of(path))
    if reader is None:
        raise UserError(f"{path} is not a kind of file that is read: use {', '.join(READERS)}.")
    try:
        if path.suffix.lower() == ".gz" and not path.stat().st_size:
            raise EOFError("it is empty")
        if reader is read_delimited and is_tagged(path):
            reader = read_tagged
        for record in reader(path, finder):
            if record.fault or not all(map(_is_empty, record.cells.values())):
                yield translated(record) if reader in _NESTED else record
    except UnicodeError:
        raise UserError(
            f"{path} is not UTF-8 or UTF-16 text: save it again as UTF-8 (in Excel, 'CSV UTF-8')."
        ) from None
    except (OSError, EOFError, zlib.error, CalamineError, pa.ArrowException) as error:
        raise UserError(
            f"{path} cannot be read ({str(error).strip()}): "
            "check that it is whole and of the kind that its name says."
        ) from None


def _is_empty(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())
