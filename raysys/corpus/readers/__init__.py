"""Reads any supported file as raw records."""

import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError

from raysys.corpus.clean.columns import ColumnFinder
from raysys.corpus.readers import bibtex, library, pubmed, ris
from raysys.corpus.readers.dialects import recognised, translated
from raysys.corpus.readers.jsons import read_json
from raysys.corpus.readers.record import RawRecord, check_length, open_bytes, open_text, suffix_of
from raysys.corpus.readers.tables import read_delimited, read_excel, read_parquet
from raysys.errors import UserError

Reader = Callable[[Path, ColumnFinder], Iterator[RawRecord]]

READERS: dict[str, Reader] = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt"), read_delimited),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), read_excel),
    **dict.fromkeys((".json", ".jsonl", ".ndjson", ".gz"), read_json),
    ".xml": pubmed.read_xml,
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
    **dict.fromkeys((".bib", ".bibtex"), bibtex.read_bibtex),
    ".ris": ris.read_ris,
    ".nbib": pubmed.read_nbib,
    ".ciw": library.read_web_of_science,
}
_NESTED = (read_json, pubmed.read_xml, read_parquet)
# These formats go by each other's endings, and by `.txt`. Their records' first lines tell them.
_TAGGED: dict[Reader, tuple[str, re.Pattern[str]]] = {
    library.read_web_of_science: ("Web of Science", library.WEB_OF_SCIENCE_START),
    ris.read_ris: ("RIS", ris.START),
    pubmed.read_nbib: ("PubMed", pubmed.START),
    bibtex.read_bibtex: ("BibTeX", bibtex.START),
}
_SIGNATURES = {
    rb"%PDF": "a PDF: export the papers' records, or give it to `raysys review`",
    rb"(?i)[^!-~]*<(?:!doctype html|html)": "a web page: download the export again",
    rb"PK\x03\x04": "a zip archive or a spreadsheet: unpack it, or give it the ending .xlsx",
    rb"\xd0\xcf\x11\xe0": "an Office file: give a spreadsheet the ending .xls",
    rb"\x1f\x8b": "gzipped: add .gz to its name",
    rb"PAR1\x15": "Parquet: give it the ending .parquet",
    rb"(?:[^\0]\0){4}|(?:\0[^\0]){4}": "text in an unmarked encoding: save it again as UTF-8",
    rb"\{\\rtf": "rich text: save it as plain text",
}


def read_records(path: Path, finder: ColumnFinder) -> Iterator[RawRecord]:
    """Yields every row of the file that is not empty."""
    if not path.is_file():
        raise UserError(f"There is no file {path}: check the path.")
    if suffix_of(path) not in READERS:
        raise UserError(f"{path} is not a kind of file that is read: use {', '.join(READERS)}.")
    try:
        reader = _reader_for(path, finder)
        for record in reader(path, finder):
            cells = record.cells.values()
            lengths = [len(cell) for cell in cells if isinstance(cell, str)]
            check_length(max(lengths, default=0), path, record.row)
            if record.origin:
                yield record
            elif record.fault or not all(map(_is_empty, cells)):
                yield translated(record) if reader in _NESTED else recognised(record)
    except UnicodeError:
        raise UserError(
            f"{path} is not UTF-8 or UTF-16 text: save it again as UTF-8 (in Excel, 'CSV UTF-8')."
        ) from None
    except (OSError, EOFError, zlib.error, CalamineError, pa.ArrowException) as error:
        raise UserError(
            f"{path} cannot be read ({str(error).strip()}): "
            "check that it is whole and of the kind that its name says."
        ) from None


def tagged_reader(lines: Iterable[str]) -> Reader | None:
    """Returns the reader of the first record that starts in these lines, if one does."""
    for line in lines:
        for reader, (_, start) in _TAGGED.items():
            if start.match(line):
                return reader
    return None


def _reader_for(path: Path, finder: ColumnFinder) -> Reader:
    """Returns the reader for what the file holds, or refuses a file that its name belies."""
    named = READERS[suffix_of(path)]
    if path.suffix.lower() == ".gz" and not path.stat().st_size:
        raise EOFError("it is empty")
    if named in (read_excel, read_parquet):
        return named
    with open_bytes(path) as file:
        start = file.read(100)
    for signature, advice in _SIGNATURES.items():
        if re.match(signature, start):
            raise UserError(f"{path} is not what its name says, but {advice}.")
    if named in _NESTED:
        return named
    with open_text(path) as file:
        lines = file.read(10**6 if named in _TAGGED else 5000).splitlines()
    if named is read_delimited:  # a table's header comes before any cell that quotes a record
        above_header = takewhile(lambda line: finder.strength(re.split("[\t,;]", line)) < 2, lines)
        return tagged_reader(above_header) or named
    reader = tagged_reader(lines)
    if not reader and any(map(str.strip, lines)):
        raise UserError(
            f"{path} has no {_TAGGED[named][0]} record: export it again in that format, or give "
            "it the ending of the format that it has."
        )
    return reader or named


def _is_empty(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())
