"""Reads Web of Science's plain-text export, with a two-letter tag a line and ER after a record."""

import re
from collections.abc import Iterator
from pathlib import Path

from raysys.corpus.clean.columns import ColumnFinder
from raysys.corpus.readers.library import blocks
from raysys.corpus.readers.record import CUT_SHORT, RawRecord

START = re.compile(r"PT [A-Z]\s*$")


def read_tagged(path: Path, finder: ColumnFinder) -> Iterator[RawRecord]:
    for row, lines in blocks(path, START):
        fields, tag = dict[str, list[str]](), ""
        for line in lines:
            if line[0].strip():
                tag, line = line[:2], line[2:]
            if tag == "ER":
                break
            fields.setdefault(tag, []).append(line.strip())
        cells = {name: own if name == "CR" else " ".join(own) for name, own in fields.items()}
        yield RawRecord(row, cells, None if tag == "ER" else CUT_SHORT)
