"""Defines the raw record that every reader yields, and opens files within the readers' limits."""

import codecs
import gzip
import io
from collections.abc import Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

from raysys.errors import UserError

MAX_CELL = 2**26
"""The most characters in a cell, a line or a record."""
MAX_WHOLE = 10**9
"""The most bytes, once unpacked, in a file that has to be read all at once."""
CUT_SHORT = "record cut short"
NO_HEADER, HIDDEN, ABOVE_HEADER = OUTSIDE_TABLE = (
    "on a sheet with no title or abstract column",
    "on a hidden sheet",
    "above the header",
)
"""The faults of rows that are whole, but in no table that is read."""

Cells = dict[str, Any]


class Origin(NamedTuple):
    """The database that a record is from, and the paper's other ids there."""

    database: str | None
    aliases: list[str]
    is_table: bool = False
    """Whether the cells still have the names of the user's own columns."""


@dataclass(frozen=True)
class RawRecord:
    row: int
    """The record's line in a text file, its row in a sheet, or its place in a list, from 1."""
    cells: Cells
    fault: str | None = None
    """Why the row could not be split into cells."""
    origin: Origin | None = None
    sheet: str = ""
    """The name of its sheet, if the file has several."""


def as_records(items: Iterable[Any]) -> Iterator[RawRecord]:
    """Numbers the texts or mappings that a program gives in place of a file."""
    for number, item in enumerate(items, 1):
        if isinstance(item, str):
            yield RawRecord(number, {"text": item})
        elif isinstance(item, Mapping):
            yield RawRecord(number, {str(key): value for key, value in item.items()})
        else:
            yield RawRecord(number, {}, "neither text nor a mapping")


def bad_row(record: RawRecord, table: object, fault: object) -> UserError:
    return UserError(f"Row {record.row} of {table}, {fault}: mend or remove it.")


def suffix_of(path: Path) -> str:
    """Returns a file's suffix, or for a gzipped file the suffix before `.gz` if there is one."""
    return Path(path.name.lower().removesuffix(".gz")).suffix or path.suffix.lower()


def open_bytes(path: Path) -> IO[bytes]:
    return cast(IO[bytes], gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb"))


def encoding_of(start: bytes) -> str:
    """Text is UTF-8, unless it starts with the mark of UTF-16."""
    return "utf-16" if start[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8-sig"


def open_text(path: Path) -> IO[str]:
    with open_bytes(path) as file:
        encoding = encoding_of(file.read(2))
    return io.TextIOWrapper(open_bytes(path), encoding=encoding, newline="")


def lines_of(path: Path) -> Generator[str, None, None]:
    with open_text(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_CELL + 1), ""), 1):
            check_length(len(line), path, number)
            yield line.removeprefix("\ufeff")  # files that were joined each keep their mark


def check_length(length: int, path: Path, row: int) -> None:
    if length > MAX_CELL:
        raise UserError(
            f"{path}, row {row}, is over the limit of {MAX_CELL:,} characters for a line or a "
            "cell: shorten or remove it."
        )


def check_whole(path: Path, remedy: str, unpacked: int = 0) -> None:
    """Refuses a file that is too large to read at once, without holding any of it in memory."""
    with open_bytes(path) as file:
        file.seek(MAX_WHOLE)
        if unpacked > MAX_WHOLE or file.read(1):
            raise UserError(
                f"{path} is over the limit of {MAX_WHOLE // 10**9} GB, unpacked, for a file of "
                f"its kind: {remedy}."
            )
