"""Reads a file that rates papers, such as by awards, downloads or readers' marks."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from raysys.corpus.clean.columns import ColumnFinder, Columns, listed
from raysys.corpus.clean.text import clean, match_key
from raysys.corpus.clean.values import Rejected, as_doi, as_text, as_token
from raysys.corpus.readers import read_records
from raysys.corpus.readers.headers import header_of
from raysys.corpus.readers.record import OUTSIDE_TABLE, RawRecord, bad_row
from raysys.errors import UserError
from raysys.notices import Kind, Notice
from raysys.stats import Indices

_WORDS = {"true": 1.0, "yes": 1.0, "y": 1.0, "false": 0.0, "no": 0.0, "n": 0.0}
_NUMBER = re.compile(r"[-+]?(?:\d+(?:\.\d*|,\d{1,2}|,\d{4,})?|\.\d+)(?:[eE][-+]?\d\d?)?")


@dataclass(frozen=True)
class Ratings:
    values: dict[str, npt.NDArray[np.float64]]
    """For each column, each paper's mean rating; NaN where it has none."""
    notices: list[Notice]


class _Finder(ColumnFinder):
    KEY_FIELDS = {"id", "doi", "title"}

    def no_header(self, path: Path, names: Iterable[Any]) -> UserError:
        headers = listed(map(str, names))
        return UserError(f"{path} has no id, DOI or title column (found {headers}): add one.")


def read_ratings(path: Path, columns: Sequence[str], papers: pa.Table) -> Ratings:
    """Rows are matched to `papers` by `id`, `doi` or `title`. A paper may have several."""
    finder = _Finder({})
    records = [row for row in read_records(path, finder) if row.fault not in OUTSIDE_TABLE]
    if damaged := next((record for record in records if record.fault), None):
        raise bad_row(damaged, path, damaged.fault)
    header = header_of(records)
    taken = finder.find(header)
    rows = _paper_rows(records, taken, papers)
    if not (rows >= 0).any():
        raise UserError(f"No row of {path} is a paper of the corpus: give it an id, DOI or title.")

    by_key = {match_key(name): name for name in header}
    if absent := next((name for name in columns if match_key(name) not in by_key), None):
        raise UserError(f"{path} has no column '{absent}' for --rating: found {listed(header)}.")
    others = [name for name in header if name and name not in taken.values()]
    values, notices = {}, []
    for name in [by_key[match_key(name)] for name in columns] or others:
        try:
            numbers = np.array([as_rating(r.cells.get(name), r.row) for r in records])
        except Rejected as error:
            if columns:
                raise UserError(f"In {path}, '{name}' has {error}: mend that cell.") from None
            notices.append(f"The column '{name}' is not taken as a rating: it has {error}.")
            continue
        rated = (rows >= 0) & ~np.isnan(numbers)
        total, count = (np.bincount(rows[rated], w, len(papers)) for w in (numbers[rated], None))
        values[name] = total / np.where(count, count, np.nan)
    if not values:
        raise UserError(
            f"{path} has no column of ratings: name one with --rating. {' '.join(notices)}"
        )
    if unmatched := int((rows < 0).sum()):
        notices.append(f"{unmatched:,} of the {len(rows):,} rows of ratings match no paper.")
    return Ratings(values, [Notice(Kind.INPUT, text) for text in notices])


def _paper_rows(records: list[RawRecord], taken: Columns, papers: pa.Table) -> Indices:
    keys = {"id": as_token, "doi": as_doi, "title": lambda cell: match_key(clean(as_text(cell)))}
    rows = np.full(len(records), -1)
    for field, key in keys.items():
        known: dict[Any, int] = {}
        for row, value in enumerate(map(key, papers[field].to_pylist())):
            known[value] = -1 if value in known or not value else row  # two papers name neither
        cells = (record.cells.get(taken.get(field, "")) for record in records)
        rows = np.where(rows < 0, [known.get(key(cell), -1) for cell in cells], rows)
    return rows


def as_rating(cell: Any, row: int) -> float:
    """A number, or yes or no. An empty cell is NaN."""
    text = as_token(cell).lower()
    if not text or text in _WORDS:
        return _WORDS.get(text, np.nan)
    if not _NUMBER.fullmatch(text):
        raise Rejected("no plain number", f"row {row} is {text[:40]!r}")
    return float(text.replace(",", "."))
