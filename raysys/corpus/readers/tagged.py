"""Reads Web of Science's plain-text export, with a two-letter tag a line and ER after a record."""

import re
from collections.abc import Iterator
from pathlib import Path

from raysys.corpus.clean.columns import ColumnFinder
from raysys.corpus.readers.record import RawRecord, open_text

_START = re.compile(r"^PT [A-Z]\s*$", re.MULTILINE)
_FILE_TAGS = {"FN", "VR", "EF"}


def is_tagged(path: Path) -> bool:
    with open_text(path) as file:
        return bool(_START.search("\n".join(file.read(500).splitlines())))


def read_tagged(path: Path, finder: ColumnFinder) -> Iterator[RawRecord]:
    fields: dict[str, list[str]] = {}
    tag, first = "", 0
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            text = line.lstrip("\ufeff").rstrip()
            tag = text[:2] if text[:1].strip() else tag
            if not text or tag in _FILE_TAGS or not (fields or tag == "PT"):
                continue
            if tag == "ER":
                yield RawRecord(first, _cells(fields))
                fields = {}
            else:
                first = first if fields else number
                fields.setdefault(tag, []).append(text[2:].strip() if text[0].strip() else text)
    if fields:
        yield RawRecord(first, _cells(fields), "record cut short")


def _cells(fields: dict[str, list[str]]) -> dict[str, object]:
    lines = {tag: [line.strip() for line in values] for tag, values in fields.items()}
    return {tag: values if tag == "CR" else " ".join(values) for tag, values in lines.items()}
