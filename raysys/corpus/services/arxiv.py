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
from raysys.corpus.services.client import Access, ShortAnswer, say
from raysys.corpus.services.grammar import AnyOf, BadQuery, Query, Term, parse, terms_of
from raysys.corpus.services.queries import Page, Search
from raysys.errors import UserError

ACCESS = Access("arxiv", ARXIV)

_FIRST_DAY = date(1986, 1, 1)
_PAGE = 1000
_DEEPEST = 9000  # paging fails at 10,000
_RUNS = 50
_ALL_IF_WITHIN = 10
_MOST_TO_DRAW_FROM = 50_000
"""A random sample needs every match, which is worth the time only up to these two bounds."""
_STOP_WORDS = {
    *("a", "an", "and", "are", "as", "at", "be", "but", "by", "for", "if", "in", "into", "is"),
    *("it", "no", "not", "of", "on", "or", "such", "that", "the", "their", "then", "there"),
    *("these", "they", "this", "to", "was", "will", "with"),
}
_PROSE = {None: "all", "all": "all", "ti": "ti", "title": "ti", "abs": "abs"}
_ARCHIVES = {archive for archives in ARXIV_GROUPS.values() for archive in archives}


def search(run: Search) -> Iterator[Page]:
    """Yields the matches, or of very many, runs that are evenly spaced in order of submission."""
    typed = parse(run.query)
    terms = f"({search_query(typed)})"
    if unindexed := [term.text for term in terms_of(typed) if not _term(term)]:
        say(f"arXiv does not index these words, so they are left out: {', '.join(unindexed)}.")
    if run.selection.fields:
        categories = (name for field in run.selection.fields for name in _categories(field))
        terms += f" AND ({' OR '.join(f'cat:{name}' for name in categories)})"
    first, last = day_range(run.selection.since, run.selection.until)
    spans = list(_spans(run, terms, max(first, _FIRST_DAY), min(last, run.day)))
    total = sum(count for _, count in spans)
    runs = _runs(spans, total, run.limit, run.selection.seed)
    for query, low, high in reversed(runs) if run.recent_first else runs:
        while low < high:  # a page may hold fewer than were asked for
            page = _page(run, query, low, high - low)
            yield page._replace(total=total, by_date=True)
            low += len(page.records) or high


def _runs(
    spans: list[tuple[str, int]], total: int, limit: int, seed: int
) -> list[tuple[str, int, int]]:
    """Lists the matches to fetch: a span's query, and where a run starts and ends within it."""
    length = stride = _PAGE
    if total > max(limit, _MOST_TO_DRAW_FROM) or total > _ALL_IF_WITHIN * limit:
        length = min(math.ceil(limit / _RUNS), _PAGE)
        stride = max(total // math.ceil(limit / length), length)
    starts = range(seed % (stride - length + 1), total, stride)
    before, runs = 0, []
    for query, count in spans:
        runs += [(query, max(s - before, 0), min(s + length - before, count)) for s in starts]
        before += count
    return runs


def search_query(query: Query) -> str:
    """Writes a query in arXiv's syntax, with no two kinds of operator in one pair of brackets.

    arXiv groups operators to the right, and takes a missing one for OR.
    """
    if text := _expression(query):
        return text
    raise BadQuery("has only words that arXiv does not index, such as 'the': add others")


def _expression(query: Query) -> str:
    """Returns the empty text for a part that has only words which are not indexed."""
    if isinstance(query, Term):
        return _term(query)
    if isinstance(query, AnyOf):
        return _joined("OR", query.options)
    wanted, unwanted = _joined("AND", query.wanted), _joined("OR", query.unwanted)
    return f"({wanted} ANDNOT {unwanted})" if wanted and unwanted else wanted


def _joined(operator: str, parts: tuple[Query, ...]) -> str:
    texts = [text for text in map(_expression, parts) if text]
    return f"({f' {operator} '.join(texts)})" if len(texts) > 1 else "".join(texts)


def _term(term: Term) -> str:
    if re.search(r'"~|~\d*$', term.text):
        raise BadQuery(f"has {term.text}, and arXiv has no search by nearness: remove the ~")
    if term.field in ("submittedDate", "lastUpdatedDate") and term.text.startswith("["):
        return f"submittedDate:{term.text}"
    if term.field not in _PROSE:  # a name, a category or an id, whose punctuation matters
        value = re.sub(r'["\\]', "", term.text).strip()
        value = value.replace("_", " ") if term.field == "au" else value
        is_plain = re.fullmatch(r"[\w.*/-]+", value) and not value.isupper()
        return f"{term.field}:{value}" if is_plain else f'{term.field}:"{value}"'
    words = re.findall(r"[\w*?]+", re.sub(r"['\u2019]s\b", "", term.text.lower()))
    if any(word[0] in "*?" or (len(words) > 1 and {"*", "?"} & set(word)) for word in words):
        raise BadQuery(f"has {term.text}, and arXiv takes * or ? only after the start of one word")
    if all(word in _STOP_WORDS or (len(word) == 1 and word.isascii()) for word in words):
        return ""
    field = _PROSE[term.field]
    return f"{field}:{words[0]}" if len(words) == 1 else f'{field}:"{" ".join(words)}"'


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
        later = list(_spans(run, terms, middle + timedelta(1), last))
        if sum(matches for _, matches in later) != count:  # an empty span would be asked for twice
            yield from _spans(run, terms, first, middle)
        yield from later


def _page(run: Search, query: str, start: int, size: int, counting: bool = False) -> Page:
    """Fetches one page. An empty one can be false, and its count too, so it must come twice."""
    empty_before = False

    def read(content: bytes) -> Page:
        nonlocal empty_before
        total, entries = parse_feed(content, "The answer")
        believed = empty_before and (0 < total <= start or (counting and not total))
        if not entries and not believed:
            empty_before = True
            raise ShortAnswer("an empty page")
        return Page(total, entries)

    order = {"sortBy": "submittedDate", "sortOrder": "ascending"}
    return run.page(
        "/api/query", {"search_query": query, "start": start, "max_results": size, **order}, read
    )
