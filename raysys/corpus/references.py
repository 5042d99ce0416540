"""Cited references to papers: by id, DOI, title, or year, journal, volume and page."""

import json
import re
from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.corpus.text import clean, match_key
from raysys.corpus.values import DOI, as_token

INDEX_COLUMNS = ["id", "doi", "title_key", "published", "journals", "volume", "page"]

_BETWEEN = re.compile(r"(?<!\.[Cc][Oo]);|\||\n")  # older Wiley DOIs end in .CO;2-X
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")
_YEAR = re.compile(r"\b(?:1[6-9]|20)\d\d\b")
_PIECE = re.compile(r"[,.;?\"\u201c\u201d]|\((?:1[6-9]|20)\d\d[a-z]?\)")
_NUMBER = re.compile(r"(v|vol\.?|p|pp?\.|art\. no\.|article)? ?([a-z]?\d+)(?: ?[-\u2013(].*)?\.?")
_PREFIX = 10
_DISTINCT_TITLE = 30


def split_references(cell: Any) -> list[str] | None:
    """None when the cell does not say what the paper cites."""
    if isinstance(cell, list):
        return [text for text in map(_reference_text, cell) if text]
    text = as_token(cell)
    if not text:
        return None
    if text[0] == "[" and text[-1] == "]":
        with suppress(ValueError):
            return split_references(json.loads(text, parse_float=str))
        if quoted := _QUOTED.findall(text):  # a list as Python or NumPy prints it
            return split_references([single or double for single, double in quoted])
        text = text[1:-1]
    tokens = re.split(r"[,\s]+", text)
    only_ids = " " not in text.replace(", ", "") or all(re.search(r"\d", t) for t in tokens)
    return split_references(
        tokens if only_ids and not _BETWEEN.search(text) else _BETWEEN.split(text)
    )


def _reference_text(item: Any) -> str:
    if not isinstance(item, dict):
        return as_token(item)
    named = {match_key(key): value for key, value in item.items()}
    return next(
        filter(None, (as_token(named.get(k)) for k in ("id", "paperid", "doi", "title"))), ""
    )


def index_of(papers: pa.Table) -> pa.Table:
    """A `Resolver`'s index for stored papers, which are found by id, DOI or title."""
    unknown = pa.nulls(len(papers), pa.string())
    own = {
        "title_key": list(map(match_key, papers["title"].to_pylist())),
        "journals": pa.repeat(pa.scalar([], pa.list_(pa.string())), len(papers)),
        "volume": unknown,
        "page": unknown,
    }
    return pa.table({name: own[name] if name in own else papers[name] for name in INDEX_COLUMNS})


class _Entry(NamedTuple):
    row: int
    year: int
    doi: str | None
    journals: list[str]


class Resolver:
    """Finds the row of `index`, which has the `INDEX_COLUMNS`, that each reference means."""

    def __init__(self, index: pa.Table) -> None:
        self._index = index

    def rows(self, references: pa.Array) -> np.ndarray:
        """-1 where the reference is to a paper outside the corpus."""
        dois = pc.struct_field(pc.extract_regex(pc.utf8_lower(references), f"(?P<doi>{DOI})"), 0)
        found = pc.coalesce(
            pc.index_in(references, self._index["id"]),
            pc.index_in(dois, self._index["doi"], skip_nulls=True),
        )
        rows: np.ndarray = found.fill_null(-1).to_numpy().astype(np.int64)
        prose = pc.and_(found.is_null(), pc.match_substring(references, " "))
        for place in pc.indices_nonzero(prose).to_pylist():
            rows[place] = self._match(clean(references[place].as_py()), dois[place].is_valid)
        return rows

    def _match(self, text: str, has_doi: bool) -> int:
        years = [int(year) for year in _YEAR.findall(text)]
        for entry in self._by_title(text, years) + self._by_location(text, years):
            if not (has_doi and entry.doi):  # its DOI did not match, so it is another work
                return entry.row
        return -1

    def _by_title(self, text: str, years: list[int]) -> list[_Entry]:
        """A title must fill whole pieces between punctuation, not be part of a longer title."""
        pieces = list(filter(None, map(match_key, _PIECE.split(text[:2000]))))
        joined, bounds = "".join(pieces), [0, *accumulate(map(len, pieces))]
        titles = [
            joined[start:end]
            for start in bounds
            if joined[start : start + _PREFIX] in self._prefixes
            for end in bounds
            if end > start and joined[start:end] in self._titles
        ]

        def gap(entry: _Entry) -> int:
            return min((abs(entry.year - year) for year in years), default=1)

        # A short title may also be the name of a journal or a book.
        return [
            entry
            for title in sorted(titles, key=len, reverse=True)
            for entry in sorted(self._titles[title], key=gap)
            if gap(entry) <= (2 if len(title) >= _DISTINCT_TITLE else 0)
        ]

    def _by_location(self, text: str, years: list[int]) -> list[_Entry]:
        pieces = [piece.strip() for piece in re.split(r",|\(\d{4}\)", text[-500:].lower())]
        numbers = [match for match in map(_NUMBER.fullmatch, pieces) if match]
        marked = [match[2] for match in numbers if match[1] and match[1][0] != "v"]
        return [
            entry
            for place, volume in enumerate(numbers)
            for page in marked or [match[2] for match in numbers[place + 1 :][-1:]]
            for year in years
            for entry in self._locations.get((year, volume[2], page), [])
            if any(_same_journal(piece, name) for piece in pieces for name in entry.journals)
        ]

    @cached_property
    def _entries(self) -> list[tuple[dict[str, Any], _Entry]]:
        papers = self._index.append_column("row", pa.array(range(len(self._index)), pa.int64()))
        return [
            (paper, _Entry(paper["row"], paper["published"].year, paper["doi"], paper["journals"]))
            for paper in papers.sort_by("id").to_pylist()
        ]

    @cached_property
    def _titles(self) -> dict[str, list[_Entry]]:
        titles = defaultdict(list)
        for paper, entry in self._entries:
            if len(paper["title_key"] or "") >= _PREFIX:
                titles[paper["title_key"]].append(entry)
        return dict(titles)

    @cached_property
    def _prefixes(self) -> set[str]:
        return {title[:_PREFIX] for title in self._titles}

    @cached_property
    def _locations(self) -> dict[tuple[int, str, str], list[_Entry]]:
        locations = defaultdict(list)
        for paper, entry in self._entries:
            locations[entry.year, paper["volume"], paper["page"]].append(entry)
        return dict(locations)


def _same_journal(cited: str, name: str) -> bool:
    """Whether `cited` abbreviates `name`, as "J Appl Phys" does "Journal of Applied Physics"."""
    short, words = (re.findall(r"[^\W\d_]+", text.lower()) for text in (cited, name))
    rest = iter(words)
    return (
        bool(short)
        and 3 * len(short) >= len(words)
        and all(any(_shortens(part, word) for word in rest) for part in short)
    )


def _shortens(part: str, word: str) -> bool:
    letters = iter(word)
    return part[0] == word[0] and all(letter in letters for letter in part)
