"""Defines the raw record that every reader yields, and opens files for the readers."""

import gzip
import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple, cast


class Origin(NamedTuple):
    """The database that a record is from, and the paper's other ids there."""

    database: str
    aliases: list[str]


@dataclass(frozen=True)
class RawRecord:
    row: int
    """The record's line in a text file, its row in a sheet, or its place in a list, from 1."""
    cells: dict[str, Any]
    fault: str | None = None
    """Why the row could not be split into cells."""
    origin: Origin | None = None


def suffix_of(path: Path) -> str:
    """Returns a file's suffix, or for a gzipped file the suffix before `.gz` if there is one."""
    return Path(path.name.lower().removesuffix(".gz")).suffix or path.suffix.lower()


def open_bytes(path: Path) -> IO[bytes]:
    return cast(IO[bytes], gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb"))


def open_text(path: Path) -> IO[str]:
    """Opens a file as UTF-8, or as UTF-16 if its first bytes show that."""
    with open_bytes(path) as file:
        encoding = json.detect_encoding(file.read(4))
    return io.TextIOWrapper(open_bytes(path), encoding=encoding, newline="")
