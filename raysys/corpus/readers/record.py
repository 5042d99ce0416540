"""What every reader yields, and the opening of files."""

import gzip
import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple, cast


class Origin(NamedTuple):
    """What a database's own record says beside its cells."""

    database: str
    aliases: list[str]


@dataclass(frozen=True)
class RawRecord:
    row: int
    """Its line in a text file, its row in a sheet, or its place in a list; from 1."""
    cells: dict[str, Any]
    fault: str | None = None
    """Why the row could not be split into cells."""
    origin: Origin | None = None


def suffix_of(path: Path) -> str:
    """Of a packed file, that of what is inside, if its name has one."""
    return Path(path.name.lower().removesuffix(".gz")).suffix or path.suffix.lower()


def open_bytes(path: Path) -> IO[bytes]:
    return cast(IO[bytes], gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb"))


def open_text(path: Path) -> IO[str]:
    """UTF-8, or UTF-16 as its first bytes show."""
    with open_bytes(path) as file:
        encoding = json.detect_encoding(file.read(4))
    return io.TextIOWrapper(open_bytes(path), encoding=encoding, newline="")
