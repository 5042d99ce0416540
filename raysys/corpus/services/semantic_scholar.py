"""Searches Semantic Scholar's Graph API, and looks papers up in it."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from raysys.corpus.clean.identifiers import SEMANTIC_SCHOLAR
from raysys.corpus.clean.selection import day_range
from raysys.corpus.readers.dialects import s2_is_open
from raysys.corpus.services.client import Access, ErrorResponse, ServiceClient
from raysys.corpus.services.grammar import BadQuery, Query, parse, terms_of, written
from raysys.corpus.services.queries import BatchRefused, Lookup, LookupResult, Page, Search

ACCESS = Access("s2", SEMANTIC_SCHOLAR, "S2_API_KEY", "x-api-key")

_COUNTS = "corpusId,citationCount,influentialCitationCount,referenceCount"
_PAPER = (
    f"{_COUNTS},externalIds,title,abstract,year,publicationDate,venue,isOpenAccess,"
    "s2FieldsOfStudy,publicationTypes,authors"
)
_PREFIXES = {"corpusid": "CorpusId:", "s2": "", "arxiv": "ARXIV:", "doi": "DOI:", "pmid": "PMID:"}
_MOST_NESTED = 9000  # at 9,999 in one answer, lists are cut without a word
_BY_ONE_ID = (400, 500, 502, 504)
"""Statuses that one id, or too large an answer, can bring on a whole batch."""
_FIELDS = (
    *("Agricultural and Food Sciences", "Art", "Biology", "Business", "Chemistry"),
    *("Computer Science", "Economics", "Education", "Engineering", "Environmental Science"),
    *("Geography", "Geology", "History", "Law", "Linguistics", "Materials Science", "Mathematics"),
    *("Medicine", "Philosophy", "Physics", "Political Science", "Psychology", "Sociology"),
)


def search(run: Search) -> Iterator[Page]:
    """Yields the first matches by id. An id is a hash, so they are a random sample."""
    chosen = run.selection
    query = {"query": search_query(parse(run.query)), "fields": _PAPER, "sort": "paperId:asc"}
    if chosen.since or chosen.until:
        first, last = day_range(chosen.since, chosen.until)
        query["publicationDateOrYear"] = (
            f"{first if chosen.since else ''}:{last if chosen.until else ''}"
        )
    if chosen.fields:
        query["fieldsOfStudy"] = ",".join(run.fields_among(_FIELDS))
    seen, taken, token = 0, 0, None
    while taken < run.limit:
        asked = query | {"token": token} if token else query
        page = run.page("/graph/v1/paper/search/bulk", asked, _page)
        wanted = list(filter(s2_is_open, page.records)) if chosen.open_access else page.records
        seen, taken = seen + len(page.records), taken + len(wanted)
        is_last, matches = page.following in (None, token), page.total
        if chosen.open_access:  # how many are open is known only at the end
            matches = taken if is_last or taken < run.limit else matches * taken // seen
        yield page._replace(total=matches, records=wanted)
        if is_last:
            return
        token = page.following


def search_query(query: Query) -> str:
    for term in terms_of(query):
        if re.search(r"\?|\*.|^\*", term.text):
            raise BadQuery(
                f"has {term.text}, and Semantic Scholar's only wildcard is * at the end of a word: "
                "write the word out"
            )
    return written(query, " | ", " -")


def _page(content: bytes) -> Page:
    answer = json.loads(content)
    return Page(answer["total"], list(answer.get("data") or ()), answer.get("token"))


def _keys(names: Mapping[str, str], _: Sequence[str]) -> list[str]:
    return [prefix + names[kind] for kind, prefix in _PREFIXES.items() if kind in names][:1]


def _answers(client: ServiceClient, keys: Sequence[str]) -> Iterator[LookupResult]:
    look_up = _batch if len(keys) > 1 else _alone
    papers = look_up(client, keys, _COUNTS)
    with_references: dict[str, dict[str, Any]] = {}
    for group in _groups(papers):
        with_references |= look_up(client, group, "references.corpusId")
    for key in keys:
        if key in papers:
            yield _answer(key, papers[key], with_references.get(key, {}).get("references") or [])
        else:
            yield LookupResult(key)


def _answer(key: str, paper: Mapping[str, Any], references: Sequence[Any]) -> LookupResult:
    counts = {
        "citations": paper.get("citationCount"),
        "influential_citations": paper.get("influentialCitationCount"),
    }
    withheld = [signal for signal, value in counts.items() if value is None]
    if paper.get("referenceCount") and not references:
        withheld.append("references")
    ids = [str(cited["corpusId"]) for cited in references if cited and cited.get("corpusId")]
    values = counts | {"references": ids or None}
    return LookupResult(key, str(paper.get("corpusId")), values, withheld)


def _groups(papers: Mapping[str, Mapping[str, Any]]) -> Iterator[list[str]]:
    """Groups the papers that have references, so that each group's fit in one answer."""
    group: list[str] = []
    total = 0
    for key, paper in papers.items():
        count = paper.get("referenceCount") or 0
        if group and total + count > _MOST_NESTED:
            yield group
            group, total = [], 0
        if count:
            group.append(key)
            total += count
    if group:
        yield group


def _batch(client: ServiceClient, keys: Sequence[str], fields: str) -> dict[str, dict[str, Any]]:
    """Returns the papers among `keys` that the service knows."""

    def read(content: bytes) -> dict[str, dict[str, Any]]:
        papers = zip(keys, json.loads(content), strict=True)
        return {key: dict(paper) for key, paper in papers if paper}

    path, body = "/graph/v1/paper/batch", {"ids": list(keys)}
    answer = client.ask(path, {"fields": fields}, body=body, parse=read, expected=_BY_ONE_ID)
    if not isinstance(answer, ErrorResponse):
        return dict(answer)
    if "No valid paper ids" in answer.text:
        return {}
    raise BatchRefused


def _alone(client: ServiceClient, keys: Sequence[str], fields: str) -> dict[str, dict[str, Any]]:
    """An id that breaks every batch is usually answered by the route for one paper."""
    with suppress(BatchRefused):
        return _batch(client, keys, fields)
    [key] = keys
    path = f"/graph/v1/paper/{quote(key, safe=':/')}"
    answer = client.ask(path, {"fields": fields}, expected=(400, 404))
    return {} if isinstance(answer, ErrorResponse) else {key: dict(answer)}


LOOKUP = Lookup(ACCESS, ("citations", "influential_citations", "references"), _keys, 500, _answers)
