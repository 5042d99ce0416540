"""Matches cited references to papers: by id, DOI, title, or year, journal, volume and page."""

import json
import re
from contextlib import suppress
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.corpus.clean.authors import family_name
from raysys.corpus.clean.identifiers import arxiv_id, arxiv_id_in, is_preprint_doi
from raysys.corpus.clean.text import MISSING, clean, match_key, shortens
from raysys.corpus.clean.values import DOI, as_token
from raysys.corpus.schema import STAGED, conform, rows_in
from raysys.stats import Indices

INDEX_COLUMNS = ["id", "doi", "title_key", "published", "journals", "volume", "page"]

_BETWEEN = re.compile(r"(?<!\.[Cc][Oo]);|;(?!\d)|\||\n")  # older DOIs end in .CO;2-X
_DIMENSIONS = re.compile(r"\|(10\.[^|]*)?\|(pub\.\d+)")
_QUOTED = re.compile(r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)\"""")
_ITEM = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|NA|None|nan)"""
_PRINTED = re.compile(rf"(?:\[|c\()\s*(?:{_ITEM}[,\s]*)+[])]")  # by Python, NumPy or R
_YEAR = re.compile(r"\b(?:1[6-9]|20)\d\d\b")
_PIECE = re.compile(r"[,.;?\"\u201c\u201d]|\((?:1[6-9]|20)\d\d[a-z]?\)")
_TYPED_PIECE = re.compile(
    rf"{_PIECE.pattern}|[()\[\]!]|\b(?:19|20)\d\d[a-z]?:? (?=[A-Z])"
    r"| (?=arXiv|doi:|DOI|https?:|In:? )"
)
_NUMBER = re.compile(r"(v|vol\.?|p|pp?\.|art\. no\.|article)? ?([a-z]?\d+)(?: ?[-\u2013(].*)?\.?")
_TYPED_NUMBER = re.compile(r"(?<![\w\u2013-])[vp]?([a-z]?\d+)\b")
_SURNAME = re.compile(r"\b[^\W\d_a-z][^\W\d_A-Z][\w'-]*")
_TITLE_WORDS = re.compile(r"(?:\b[^\W\d_]{2,}[ -]){2}(?!and|et )[a-z]{3,}|(?:\b[^\W\d_]{2,} ){6}")
_DOUBTFUL_DOI = r"10\.\d{4,9}/(?:.*10\.\d{4,9}/|\S*[]')}>])"
_PLAIN_IDS = re.compile(r"[!-~]+")
_LONGEST_BLANK = max(map(len, MISSING))
_PREFIX = 10
_DISTINCT_TITLE = 25


def split_references(cell: Any) -> list[str] | None:
    """Splits a cell into references, or returns None if it does not say what the paper cites."""
    if isinstance(cell, list):
        with suppress(TypeError):
            if _PLAIN_IDS.fullmatch("".join(cell)) and min(map(len, cell)) > _LONGEST_BLANK:
                return cell
        return [text for text in map(_reference_text, cell) if text]
    text = as_token(cell)
    if not text:
        return None
    if "|" in text and (listed := _DIMENSIONS.findall(text)):
        return [name for pair in listed for name in pair if name]
    if text[0] == "[" and text[-1] == "]":
        with suppress(ValueError, RecursionError):
            return split_references(json.loads(text, parse_float=str))
    if _PRINTED.fullmatch(text) or text.startswith("[{'"):
        return split_references([single or double for single, double in _QUOTED.findall(text)])
    if re.fullmatch(r"\[[^][]*\]", text):  # and not "[Anonymous], 2010; ... DOI [A, B]"
        text = text[1:-1]
    tokens = re.split(r"[,\s]+", text)
    only_ids = " " not in text.replace(", ", "") or all(re.search(r"\d", t) for t in tokens)
    return split_references(tokens if only_ids and not _BETWEEN.search(text) else _divided(text))


def _divided(text: str) -> list[str]:
    """Divides a list of references, but not at a mark that is inside a title."""
    pieces, is_dated = list[str](), bool(_YEAR.search(text))
    for piece in _BETWEEN.split(text):
        last = pieces[-1].strip() if pieces else ""
        is_open = is_dated and " " in last and not re.search(r"\d{4}", last) and len(last) < 500
        if is_open and re.match(r" ?[a-z]+[ ,.]", piece):
            pieces[-1] += f";{piece}"
        else:
            pieces.append(piece)
    return pieces


def _reference_text(item: Any) -> str:
    if not isinstance(item, dict):
        return as_token(item)
    named = {match_key(key): value for key, value in item.items()}
    texts = (as_token(named.get(key)) for key in ("id", "paperid", "doi", "title"))
    return next(filter(None, texts), "")


def reference_lists(
    ids: pa.ChunkedArray, citing: pa.Array, cited: pa.ChunkedArray, unknown: pa.Array
) -> pa.ListArray:
    """Lists, for each of `ids`, the sorted ids of the others that it cites. `citing` are rows."""
    edges = pa.table({"citing": citing, "cited": cited})
    edges = edges.filter(pc.not_equal(edges["cited"], ids.take(edges["citing"])))
    edges = edges.group_by(["citing", "cited"]).aggregate([])
    edges = edges.sort_by([("citing", "ascending"), ("cited", "ascending")])
    offsets = np.searchsorted(edges["citing"].to_numpy(), np.arange(len(ids) + 1))
    return pa.ListArray.from_arrays(
        pa.array(offsets, pa.int32()), edges["cited"].combine_chunks(), mask=unknown
    )


def title_keys(titles: pa.ChunkedArray) -> pa.ChunkedArray:
    blocks = (titles[start : start + 2**16].to_pylist() for start in range(0, len(titles), 2**16))
    return pa.chunked_array([list(map(match_key, block)) for block in blocks], pa.string())


def index_of(papers: pa.Table) -> pa.Table:
    """Builds a `Resolver`'s index for stored papers, which may have the columns of `IMPRINTS`."""
    if "title_key" not in papers.column_names:
        papers = papers.append_column("title_key", title_keys(papers["title"]))
    return conform(papers, pa.schema(map(STAGED.field, [*INDEX_COLUMNS, "authors"])))


class _Entry(NamedTuple):
    row: int
    year: int
    doi: str | None
    journals: list[str]
    authors: list[str]
    volume: str | None


class Resolver:
    """Finds the row of `index`, which has the `INDEX_COLUMNS`, that each reference means.

    References are as authors type them, unless `exported` says that they come from a database.
    A typed one may give an arXiv id, or a DOI that the end of a line has cut short.
    """

    def __init__(self, index: pa.Table, exported: bool = False) -> None:
        self._index, self._exported = index, exported

    def rows(self, references: pa.Array) -> Indices:
        """Returns each reference's row, or -1 for a paper outside the corpus."""
        rows = rows_in(self._index["id"], references)
        for match in (self._by_doi, self._by_pmid, self._by_any_doi, self._by_arxiv, self._by_text):
            unmatched = np.flatnonzero(rows < 0)
            rows[unmatched] = match(references.take(unmatched))
        return rows

    def _by_doi(self, texts: pa.Array) -> Indices:
        return rows_in(self._index["doi"], _first_dois(texts))

    def _by_pmid(self, texts: pa.Array) -> Indices:
        if "pmid" not in self._index.column_names:
            return np.full(len(texts), -1)
        return rows_in(self._index["pmid"], pc.if_else(pc.starts_with(texts, "pmid:"), texts, None))

    def _by_any_doi(self, texts: pa.Array) -> Indices:
        """Tries a second DOI, and a DOI that brackets or quotes close."""
        places, spellings = [], []
        for place in np.flatnonzero(np.array(pc.match_substring_regex(texts, _DOUBTFUL_DOI), bool)):
            for doi in re.findall(DOI, texts[place].as_py().lower()):
                places += [place, place]
                spellings += [doi, doi.rstrip("]')}>.:")]
        rows = np.full(len(texts), -1)
        matched = rows_in(self._index["doi"], pa.array(spellings, pa.string()))
        for place, row in zip(places, matched, strict=True):
            if rows[place] < 0:
                rows[place] = row
        return rows

    def _by_arxiv(self, texts: pa.Array) -> Indices:
        if self._exported:
            return np.full(len(texts), -1)
        ids = map(arxiv_id_in, texts.to_pylist())
        return np.array([self._preprints.get(name, -1) if name else -1 for name in ids], np.int64)

    def _by_text(self, texts: pa.Array) -> Indices:
        rows = np.full(len(texts), -1)
        places = np.flatnonzero(np.array(pc.match_substring(texts, " "), bool))
        if len(places):
            prose = texts.take(places)
            cleaned = list(map(clean, prose.to_pylist()))
            matcher = _Prose(self._index, cleaned, self._exported)
            rows[places] = list(map(matcher.match, cleaned, _first_dois(prose).to_pylist()))
        return rows

    @cached_property
    def _preprints(self) -> dict[str | None, int]:
        """The rows of papers whose id or DOI is arXiv's."""
        columns = (self._index[name].to_pylist() for name in ("doi", "id"))
        return {arxiv_id(name): row for names in columns for row, name in enumerate(names)}


def _first_dois(texts: pa.Array) -> pa.Array:
    return pc.struct_field(pc.extract_regex(pc.utf8_lower(texts), f"(?P<doi>{DOI})"), 0)


class _Prose:
    """Matches references that are written out. It indexes only the papers that they could mean."""

    def __init__(self, index: pa.Table, texts: list[str], exported: bool) -> None:
        self._exported = exported
        starts = {
            joined[start : start + _PREFIX]
            for joined, bounds in map(self._pieces, texts)
            for start in bounds
        }
        prefixes = pc.utf8_slice_codeunits(index["title_key"], 0, _PREFIX)
        possible = index["volume"].is_valid()
        if not exported:
            numbers = pa.array(set(_TYPED_NUMBER.findall(" ".join(texts).lower())), pa.string())
            possible = pc.is_in(index["page"].cast(pa.string()), numbers)
            if "authors" in index.column_names:
                possible = pc.or_(possible, _first_author_in(index["authors"], texts))
        possible = pc.or_(pc.is_in(prefixes, pa.array(starts)), possible)
        index = index.append_column("row", [np.arange(len(index))]).filter(possible)
        self._titles: dict[str, list[_Entry]] = {}
        self._locations: dict[tuple[int, str, str], list[_Entry]] = {}
        self._authors: dict[tuple[str, int], list[_Entry]] = {}
        for paper in index.sort_by("id").to_pylist():
            imprint = paper["journals"] or [], paper.get("authors") or [], paper["volume"]
            entry = _Entry(paper["row"], paper["published"].year, paper["doi"], *imprint)
            if entry.authors:
                name = match_key(family_name(entry.authors[0]).rpartition(" ")[2])
                self._authors.setdefault((name, entry.year), []).append(entry)
            location = entry.year, paper["volume"], paper["page"]
            self._locations.setdefault(location, []).append(entry)
            if len(paper["title_key"] or "") >= _PREFIX:
                self._titles.setdefault(paper["title_key"], []).append(entry)
        self._prefixes = {title[:_PREFIX] for title in self._titles}

    def match(self, text: str, doi: str | None) -> int:
        years = [int(year) for year in _YEAR.findall(text)]
        by_imprint = self._by_location if self._exported else self._by_typed_imprint
        for entry in self._by_title(text, years) + by_imprint(text, years):
            if not (doi and entry.doi and self._is_other_work(doi.rstrip(")"), entry.doi)):
                return entry.row
        return -1

    def _is_other_work(self, cited: str, doi: str) -> bool:
        """Whether two DOIs that differ mean two works. A preprint is the work that it became."""
        is_preprint = is_preprint_doi(cited) or is_preprint_doi(doi)
        return self._exported or not (is_preprint or doi.startswith(cited) or cited.startswith(doi))

    def _pieces(self, text: str) -> tuple[str, list[int]]:
        """Returns the text's key, and where in it each piece between punctuation starts or ends."""
        if self._exported:
            pieces = _PIECE.split(text[:2000])
        else:  # a year that divides may also be part of a title
            pieces = _TYPED_PIECE.sub(lambda mark: f"\0{mark[0]}\0", text[:2000]).split("\0")
        keys = list(filter(None, map(match_key, pieces)))
        return "".join(keys), [0, *accumulate(map(len, keys))]

    def _by_title(self, text: str, years: list[int]) -> list[_Entry]:
        """Finds papers whose title fills whole pieces of the text between punctuation."""
        joined, bounds = self._pieces(text)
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

    def _by_typed_imprint(self, text: str, years: list[int]) -> list[_Entry]:
        """Finds a paper by volume and page in any style, or else by authors, journal and year.

        An issue may be two years later than the day on which its paper came out.
        """
        numbers = _TYPED_NUMBER.findall(text[-500:].lower())
        pages = re.findall(r"\bpp?\. ?([a-z]?\d+)", text[-500:].lower())
        names = list(map(match_key, _SURNAME.findall(text[:200])))
        located = [
            entry
            for place, volume in enumerate(numbers)
            for page in pages or numbers[place + 1 : place + 4]
            for year in {year - early for year in years for early in (-1, 0, 1, 2)}
            for entry in self._locations.get((year, volume, page), [])
            if _names_journal(text, entry) or _names_authors(names, entry.authors[:1])
        ]
        if located or _TITLE_WORDS.search(text):
            return located
        authored = [
            entry
            for year in set(years)
            for entry in self._authors.get((next(iter(names), ""), year), [])
            if not entry.volume and _names_journal(text, entry)
            if _names_authors(names, entry.authors[: 1 if "et al" in text else 3])
        ]
        return authored if len(authored) == 1 else []


def _first_author_in(authors: pa.ChunkedArray, texts: list[str]) -> pa.ChunkedArray:
    """Marks the papers whose first author may be that of a reference with no title."""
    untitled = (text for text in texts if not _TITLE_WORDS.search(text))
    names = [name[0] for text in untitled if (name := _SURNAME.search(text))]
    first = pc.binary_join(pc.list_slice(authors, 0, 1), "")
    return pc.match_substring_regex(first, "|".join(names) or "^$").fill_null(False)


def _names_authors(names: list[str], authors: list[str]) -> bool:
    families = (family_name(author).rpartition(" ")[2] for author in authors)
    return bool(authors) and all(match_key(family) in names for family in families)


def _names_journal(text: str, entry: _Entry) -> bool:
    """A journal's name ends at a number or a comma, and may follow an author's initials."""
    pieces = [piece.split()[-10:] for piece in re.split(r"[,;:(\d]", text[-500:])]
    endings = [" ".join(words[n:]) for words in pieces for n in range(len(words))]
    cited = [ending for ending in endings if len(match_key(ending)) > 2]
    return any(_same_journal(ending, name) for ending in cited for name in entry.journals)


def _same_journal(cited: str, name: str) -> bool:
    """Whether `cited` abbreviates `name`, as "J Appl Phys" does "Journal of Applied Physics"."""
    short, words = (re.findall(r"[^\W\d_]+", text.lower()) for text in (cited, name))
    rest = iter(words)
    if not short or 3 * len(short) < len(words):
        return False
    return all(any(part[0] == word[0] and shortens(part, word) for word in rest) for part in short)
