"""Searches arXiv."""

import math
import re
from collections.abc import Iterator
from datetime import date, timedelta

from raysys.corpus.clean.identifiers import ARXIV
from raysys.corpus.clean.selection import day_range
from raysys.corpus.clean.text import match_key
from raysys.corpus.readers.atom import parse_feed
from raysys.corpus.readers.dialects import ARXIV_GROUPS
from raysys.corpus.services.client import Access, Retry
from raysys.corpus.services.queries import Page, Search
from raysys.errors import UserError

ACCESS = Access("arxiv", ARXIV)

_FIRST_DAY = date(1986, 1, 1)
_PAGE = 1000
_DEEPEST = 9000  # paging fails at 10,000
_RUNS = 50
_ALL_IF_WITHIN = 10
_OWN_SYNTAX = re.compile(r"\b(?:ti|au|abs|co|jr|cat|rn|all):\S")
_OPERATORS = {"AND": "AND", "OR": "OR", "NOT": "ANDNOT", "ANDNOT": "ANDNOT"}
_ARCHIVES = {archive for archives in ARXIV_GROUPS.values() for archive in archives}


def search(run: Search) -> Iterator[Page]:
    """Yields the matches, or of very many, runs that are evenly spaced in order of submission."""
    terms = f"({_terms(run.query)})"
    if run.selection.fields:
        categories = (name for field in run.selection.fields for name in _categories(field))
        terms += f" AND ({' OR '.join(f'cat:{name}' for name in categories)})"
    first, last = day_range(run.selection.since, run.selection.until)
    spans = list(_spans(run, terms, max(first, _FIRST_DAY), min(last, run.day)))
    total = sum(count for _, count in spans)
    length = stride = _PAGE
    if total > _ALL_IF_WITHIN * run.limit:
        length = min(math.ceil(run.limit / _RUNS), _PAGE)
        stride = total // math.ceil(run.limit / length)
    offset = 0 if length == stride else run.selection.seed % (stride - length + 1)
    before = 0
    for query, count in spans:
        for start in range(offset, total, stride):
            low, high = max(start - before, 0), min(start + length - before, count)
            while low < high:  # a page may hold fewer than were asked for
                page = _page(run, query, low, high - low)
                yield page._replace(total=total)
                low += len(page.records) or high
        before += count


def _terms(query: str) -> str:
    """Rewrites a query so that every word or phrase must occur, unless it is in arXiv's syntax."""
    if _OWN_SYNTAX.search(query):
        return query
    written, needs_joint = [], False
    for token in re.findall(r'"[^"]+"|[()]|[^\s"()]+', query):
        if token in _OPERATORS or token == ")":
            written.append(_OPERATORS.get(token, token))
            needs_joint = token == ")"
        elif token == "(" or (words := " ".join(re.findall(r"\w+", token))):
            term = token if token == "(" else f'all:"{words}"' if " " in words else f"all:{words}"
            written += ["AND", term] if needs_joint else [term]
            needs_joint = token != "("
    return " ".join(written)


def _categories(field: str) -> list[str]:
    for group, archives in ARXIV_GROUPS.items():
        if match_key(group) == match_key(field):
            return [f"{archive}*" for archive in archives]
    if re.fullmatch(r"[a-z-]+(\.[A-Za-z-]+)?", field) and field.partition(".")[0] in _ARCHIVES:
        return [field if "." in field else f"{field}*"]
    raise UserError(
        f"arXiv has no field '{field}': give a category, as cs.LG, or {', '.join(ARXIV_GROUPS)}."
    )


def _spans(run: Search, terms: str, first: date, last: date) -> Iterator[tuple[str, int]]:
    """Splits a query into runs of days with few enough matches to page through, and counts each."""
    if first > last:
        return
    query = f"{terms} AND submittedDate:[{first:%Y%m%d}0000 TO {last:%Y%m%d}2359]"
    count = _page(run, query, 0, 1, counting=True).total
    if count <= _DEEPEST or first == last:
        yield query, count
    else:
        middle = first + (last - first) // 2
        yield from _spans(run, terms, first, middle)
        yield from _spans(run, terms, middle + timedelta(1), last)


def _page(run: Search, query: str, start: int, size: int, counting: bool = False) -> Page:
    """Fetches one page. An empty one can be false, so a count of none must come twice."""
    empty_before = False

    def parse(content: bytes) -> Page:
        nonlocal empty_before
        total, entries = parse_feed(content, "The answer")
        believed = (counting and not total and empty_before) or 0 < total <= start
        if not entries and not believed:
            empty_before = True
            raise Retry("an empty page")
        return Page(total, entries)

    order = {"sortBy": "submittedDate", "sortOrder": "ascending"}
    return run.page(
        "/api/query", {"search_query": query, "start": start, "max_results": size, **order}, parse
    )
