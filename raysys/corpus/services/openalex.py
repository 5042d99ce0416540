"""Searches OpenAlex's works, and looks papers up in them."""

import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from functools import partial
from typing import Any
from urllib.parse import quote

from raysys.corpus.clean.identifiers import ARXIV_DOI, OPENALEX, arxiv_id
from raysys.corpus.clean.selection import day_range
from raysys.corpus.clean.values import as_doi
from raysys.corpus.readers.dialects import yearly_counts
from raysys.corpus.services.allocation import RECENT_YEARS, Span, in_step, quotas, year_spans
from raysys.corpus.services.client import Access, ServiceClient, ShortAnswer
from raysys.corpus.services.grammar import BadQuery, Query, parse, terms_of, written
from raysys.corpus.services.queries import Lookup, LookupResult, Page, Search, least

ACCESS = Access(
    "openalex", OPENALEX, "OPENALEX_API_KEY", credits=10, free_path="/works/W2741809807"
)

_PAGE = 100
_LARGEST_SAMPLE = 10_000
_FITS_ANY_DAY = 9900
"""The papers that a day's allowance gives without a key."""
_TIME_OUT_MS = 5000
_LONGEST_FILTER = 3500  # an address holds 4 KB
_COUNTS = "id,doi,ids,publication_year,cited_by_count,counts_by_year,referenced_works"
_WORK = (
    f"{_COUNTS},title,abstract_inverted_index,publication_date,type,is_retracted,open_access,"
    "primary_location,locations,biblio,primary_topic,authorships"
)
_WORKS = {"per_page": _PAGE, "select": _WORK}
_NOT_PAPERS = (
    *("book-review", "dataset", "erratum", "other", "paratext", "peer-review", "reference-entry"),
    *("retraction", "software", "supplementary-materials"),
)
"""Types are ruled out, not listed, so that a new type of paper is not lost. Each must exist."""


def search(run: Search) -> Iterator[Page]:
    """Yields the matches in an order that ignores citations, which OpenAlex's own order does not.

    Any pages that come before the allowance runs out are then fit to learn from. The requests
    are the same with a key and without, so a key carries on where the keyless allowance ended.
    """
    words = search_parameter(parse(run.query))
    rules = list(_filters(run))
    first, last = day_range(run.selection.since, run.selection.until)
    last = min(last, run.day)  # some works are dated years ahead

    def query(since: date, until: date) -> dict[str, Any]:
        dates = [f"from_publication_date:{since}"] if since > date.min else []
        return words | {"filter": ",".join([*dates, f"to_publication_date:{until}", *rules])}

    def count(since: date, until: date) -> Page:
        return run.page("/works", query(since, until) | {"group_by": "publication_year"}, _count)

    counted = count(first, last)
    years = year_spans({year["key"]: year["count"] for year in counted.records}, first, last)
    parts, recent = [years], None
    if years and run.recent_first and counted.total > min(run.limit, _FITS_ANY_DAY):
        since = years[0].last.year - RECENT_YEARS + 1
        if earlier := [year for year in years if year.last.year < since]:
            parts = [years[: -len(earlier)], earlier]
            recent = since, sum(year.matches for year in parts[0])
    room = run.limit
    for part in parts:
        shares = quotas(part, room, _LARGEST_SAMPLE, lambda *days: count(*days).total)
        if len(parts) == len(shares) == 1:
            [(span, quota)] = shares.items()
            streams = [(_sampled(run, query(first, last), span.matches, room), quota)]
        else:
            streams = [
                (_span(run, query(span.first, span.last), span, quota), quota)
                for span, quota in shares.items()
            ]
        for page in in_step(streams, _PAGE):
            yield page._replace(total=counted.total, recent=recent)
        if (room := room - sum(shares.values())) <= 0:
            return


def search_parameter(query: Query) -> dict[str, str]:
    """Returns the parameter for a query. Only the search without stemming takes wildcards."""
    words = [word for term in terms_of(query) for word in term.text.replace('"', " ").split()]
    wildcards = [word for word in words if "*" in word or "?" in word]
    for word in wildcards:
        if word[0] in "*?" or not re.search(r"\w{3}\*|^[^*]*$", word):
            raise BadQuery(
                f"has {word}, and OpenAlex needs three letters before a wildcard: "
                "add letters, or leave the wildcard out"
            )
    name = "search.title_and_abstract" + (".exact" if wildcards else "")
    return {name: written(query, " OR ", " NOT ")}


def _span(run: Search, query: Mapping[str, Any], span: Span, quota: int) -> Iterator[Page]:
    """Yields a span's quota. One day can outgrow a sample, as a bare year counts as 1 January."""
    if quota >= span.matches > _LARGEST_SAMPLE and ACCESS.key:
        return _by_date(run, query, span.matches)
    # OpenAlex's order shifts between days. To find the few works so missed, all are paid for again.
    return _sampled(run, query, span.matches, quota, once=_LARGEST_SAMPLE >= quota >= span.matches)


def _by_date(run: Search, query: Mapping[str, Any], total: int) -> Iterator[Page]:
    """Follows a cursor, which needs a key."""
    cursor: str | None = "*"
    taken = 0
    while cursor:
        asked = {**query, **_WORKS, "sort": "publication_date", "cursor": cursor}
        page = run.page("/works", asked, partial(_whole_page, total, taken, by_cursor=True))
        yield page
        taken += len(page.records)
        cursor = page.following if page.records else None


def _sampled(
    run: Search, query: Mapping[str, Any], total: int, limit: int, once: bool = False
) -> Iterator[Page]:
    """Draws until it has enough. A draw can repeat a work, and a large sample takes several."""
    size, seen = min(limit, _LARGEST_SAMPLE), set[str]()
    for draw in range(1 if once else 2 * math.ceil(min(limit, total) / size) + 1):
        drawn = {**query, **_WORKS, "sample": size, "seed": run.selection.seed * 10_007 + draw + 1}
        taken = 0
        while taken < min(size, total):
            asked = drawn | {"page": taken // _PAGE + 1}
            page = run.page("/works", asked, partial(_whole_page, min(size, total), taken))
            total = max(total, page.total) if page.total >= size else page.total
            seen.update(work["id"] for work in page.records)
            yield page
            taken += _PAGE
            if len(seen) >= min(limit, total):
                return
        if total <= limit and len(seen) >= least(total):  # the last few are not worth a draw
            return


def _filters(run: Search) -> Iterator[str]:
    yield from (f"type:!{kind}" for kind in _NOT_PAPERS)
    if run.selection.open_access:
        yield "is_oa:true"
    if run.selection.fields:
        listed = run.page("/fields", {"per_page": _PAGE, "select": "id,display_name"}, _page)
        ids = {field["display_name"]: _short(field["id"]) for field in listed.records}
        chosen = run.fields_among(sorted(ids))
        yield "primary_topic.field.id:" + "|".join(ids[name] for name in chosen)


def _page(content: bytes) -> Page:
    answer = json.loads(content)
    return Page(answer["meta"]["count"], list(answer["results"]), answer["meta"].get("next_cursor"))


def _count(content: bytes) -> Page:
    """Reads the matches of each year, which cost less than a page."""
    answer = json.loads(content)
    if _timed_out(answer):
        raise ShortAnswer("it timed out while counting")
    years = [{"key": int(group["key"]), "count": group["count"]} for group in answer["group_by"]]
    return Page(max(answer["meta"]["count"], sum(year["count"] for year in years)), years)


def _whole_page(total: int, before: int, content: bytes, by_cursor: bool = False) -> Page:
    """Reads the page after `before` works. A search that times out gives less, with status 200."""
    page = _page(content)
    reached = before + len(page.records)
    ends = len(page.records) < _PAGE or (by_cursor and not page.following)
    # A count from an earlier day may be a little high without any time-out.
    is_cut = page.total < least(total) and (
        page.total < total // 2 or _timed_out(json.loads(content))
    )
    if is_cut or (ends and reached < page.total):
        raise ShortAnswer(f"it ended at {min(reached, page.total):,} of {total:,} papers")
    return page


def _listed(content: bytes) -> list[dict[str, Any]]:
    """Reads the works that have some ids. One that a time-out left out must not be 'not found'."""
    page = _page(content)
    if _timed_out(json.loads(content)) or len(page.records) < min(page.total, _PAGE):
        raise ShortAnswer("it timed out")
    return page.records


def _timed_out(answer: Mapping[str, Any]) -> bool:
    return bool((answer["meta"].get("db_response_time_ms") or 0) >= _TIME_OUT_MS)


def _keys(names: Mapping[str, str], _: Sequence[str]) -> list[str]:
    preprint = ARXIV_DOI + names["arxiv"] if "arxiv" in names else None
    pubmed = f"pmid:{names['pmid']}" if "pmid" in names else None
    key = names.get("openalex") or names.get("doi") or preprint or pubmed
    return [key] if key else []


def _answers(client: ServiceClient, keys: Sequence[str]) -> Iterator[LookupResult]:
    listable = [key for key in keys if not re.search(r"[|+,]", key)]  # they are a filter's syntax
    pubmed_ids = [key.removeprefix("pmid:") for key in listable if key.startswith("pmid:")]
    works = _works_with(client, "openalex", [key for key in listable if key.startswith("W")])
    works = _works_with(client, "doi", [key for key in listable if key.startswith("10.")]) | works
    works = _works_with(client, "pmid", pubmed_ids) | works
    # A preprint that was merged into its published version has lost its DOI, and kept its page.
    merged = filter(None, (arxiv_id(key) for key in listable if key not in works))
    pages = [f"{scheme}://arxiv.org/abs/{name}" for name in merged for scheme in ("http", "https")]
    works = _works_with(client, "locations.landing_page_url", pages, f"{_COUNTS},locations") | works
    for key in keys:
        work = works.get(key)
        if work is None and (key.startswith("W") or key not in listable):  # it may have been merged
            name = key if key.startswith("W") else f"doi:{quote(key, safe='')}"
            work = client.ask(f"/works/{name}", {"select": _COUNTS}, expected=(404,))
        yield _answer(key, work) if isinstance(work, dict) else LookupResult(key)


def _works_with(
    client: ServiceClient, name: str, values: Sequence[str], select: str = _COUNTS
) -> dict[str | None, dict[str, Any]]:
    """Returns the works that a filter finds, under each of their keys. The most cited one wins."""
    if not values:
        return {}
    if len(values) > 1 and len(quote("|".join(values), safe="")) > _LONGEST_FILTER:
        first = _works_with(client, name, values[: len(values) // 2], select)
        return _works_with(client, name, values[len(values) // 2 :], select) | first
    query = {"filter": f"{name}:{'|'.join(values)}", "per_page": _PAGE, "select": select}
    works = client.ask("/works", query, parse=_listed)
    works.sort(key=lambda work: -(work.get("cited_by_count") or 0))
    return {key: work for work in reversed(works) for key in _keys_of(work)}


def _keys_of(work: Mapping[str, Any]) -> Iterator[str | None]:
    yield from (_short(work["id"]), as_doi(work.get("doi")))
    if pubmed := (work.get("ids") or {}).get("pmid"):
        yield f"pmid:{_short(pubmed.rstrip('/'))}"
    for place in work.get("locations") or ():
        if preprint := arxiv_id(place.get("landing_page_url")):
            yield ARXIV_DOI + preprint


def _answer(key: str, work: dict[str, Any]) -> LookupResult:
    values = {
        "citations": work.get("cited_by_count"),
        "citations_by_year": yearly_counts(work),
        "references": list(map(_short, work.get("referenced_works") or ())) or None,
    }
    return LookupResult(key, _short(work["id"]), values)


def _short(address: str) -> str:
    return address.rpartition("/")[2]


LOOKUP = Lookup(ACCESS, ("citations", "citations_by_year", "references"), _keys, 50, _answers)
