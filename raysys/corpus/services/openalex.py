"""Searches OpenAlex's works, and looks papers up in them."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import quote

from raysys.corpus.clean.identifiers import ARXIV_DOI, OPENALEX
from raysys.corpus.clean.selection import day_range
from raysys.corpus.clean.text import match_key
from raysys.corpus.clean.values import as_doi
from raysys.corpus.readers.dialects import yearly_counts
from raysys.corpus.services.client import Access, ErrorResponse, ServiceClient
from raysys.corpus.services.queries import Lookup, LookupResult, Page, Search
from raysys.errors import UserError

ACCESS = Access("openalex", OPENALEX, "OPENALEX_API_KEY")

_PAGE = 100
_LARGEST_SAMPLE = 10_000
_COUNTS = "id,doi,publication_year,cited_by_count,counts_by_year,referenced_works"
_WORK = (
    f"{_COUNTS},ids,title,abstract_inverted_index,publication_date,type,open_access,"
    "primary_location,primary_topic"
)


def search(run: Search) -> Iterator[Page]:
    """Yields all matches or a random sample, since OpenAlex's own order favours the most cited."""
    query = {"search.title_and_abstract": run.query, "per_page": _PAGE, "select": _WORK}
    query["filter"] = ",".join(_filters(run))
    total = run.page("/works", query | {"per_page": 1, "select": "id"}, _page).total
    if total <= run.limit or _LARGEST_SAMPLE < run.limit >= total / 2:
        cursor: str | None = "*"
        while cursor:
            page = run.page("/works", query | {"cursor": cursor}, _page)
            yield page._replace(total=total)
            cursor = page.following if page.records else None
        return
    size = min(run.limit, _LARGEST_SAMPLE)
    enough = 1 if run.limit == size else 2 * math.ceil(run.limit / size) + 1
    seen: set[str] = set()
    for draw in range(enough):  # larger samples are several, which overlap
        drawn = query | {"sample": size, "seed": run.selection.seed * 10_007 + draw + 1}
        for number in range(1, math.ceil(size / _PAGE) + 1):
            page = run.page("/works", drawn | {"page": number}, _page)
            seen.update(work["id"] for work in page.records)
            yield page._replace(total=total)
            if len(seen) >= run.limit:
                return


def _filters(run: Search) -> Iterator[str]:
    chosen = run.selection
    first, last = day_range(chosen.since, chosen.until)
    if chosen.since:
        yield f"from_publication_date:{first}"
    yield f"to_publication_date:{min(last, run.day)}"  # some works are dated years ahead
    if chosen.open_access:
        yield "is_oa:true"
    if chosen.fields:
        fields = run.page(
            "/fields", {"per_page": _PAGE, "select": "id,display_name"}, _page
        ).records
        known = {
            match_key(field["display_name"]): field["id"].rpartition("/")[2] for field in fields
        }
        for name in chosen.fields:
            if match_key(name) not in known:
                names = "; ".join(sorted(field["display_name"] for field in fields))
                raise UserError(f"OpenAlex has no field '{name}': choose from {names}.")
        yield "primary_topic.field.id:" + "|".join(known[match_key(n)] for n in chosen.fields)


def _page(content: bytes) -> Page:
    answer = json.loads(content)
    return Page(answer["meta"]["count"], list(answer["results"]), answer["meta"].get("next_cursor"))


def _keys(names: Mapping[str, str], _: Sequence[str]) -> list[str]:
    preprint = ARXIV_DOI + names["arxiv"] if "arxiv" in names else None
    key = names.get("openalex") or names.get("doi") or preprint
    return [key] if key else []


def _answers(client: ServiceClient, keys: Sequence[str]) -> Iterator[LookupResult]:
    listable = [key for key in keys if "|" not in key and "+" not in key]  # they mean or, and
    works: dict[str | None, dict[str, Any]] = {}
    for kind, own in (("openalex", True), ("doi", False)):
        if wanted := [key for key in listable if key.startswith("W") == own]:
            query = {"filter": f"{kind}:{'|'.join(wanted)}", "per_page": _PAGE, "select": _COUNTS}
            found = client.ask("/works", query, parse=_page).records
            for work in sorted(found, key=lambda work: work.get("cited_by_count") or 0):
                works[_short(work["id"]) if own else as_doi(work.get("doi"))] = work
    for key in keys:
        work = works.get(key)
        if work is None and (key.startswith("W") or key not in listable):  # it may have been merged
            name = key if key.startswith("W") else f"doi:{quote(key, safe='')}"
            work = client.ask(f"/works/{name}", {"select": _COUNTS}, expected=(404,))
        yield (
            LookupResult(key)
            if work is None or isinstance(work, ErrorResponse)
            else _answer(key, work)
        )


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
