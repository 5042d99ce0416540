"""Searches Semantic Scholar's Graph API, and looks papers up in it."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from raysys.corpus.clean.identifiers import SEMANTIC_SCHOLAR
from raysys.corpus.clean.selection import day_range
from raysys.corpus.clean.text import match_key
from raysys.corpus.services.client import Access, ErrorResponse, ServiceClient
from raysys.corpus.services.grammar import BadQuery, Query, parse, terms_of, written
from raysys.corpus.services.queries import Lookup, LookupResult, Page, Search
from raysys.errors import UserError

ACCESS = Access("s2", SEMANTIC_SCHOLAR, "S2_API_KEY", "x-api-key")

_COUNTS = "corpusId,citationCount,influentialCitationCount,referenceCount"
_PAPER = (
    f"{_COUNTS},externalIds,title,abstract,year,publicationDate,venue,isOpenAccess,"
    "s2FieldsOfStudy,publicationTypes"
)
_PREFIXES = {"corpusid": "CorpusId:", "s2": "", "arxiv": "ARXIV:", "doi": "DOI:", "pmid": "PMID:"}
_MOST_NESTED = 9000  # at 9,999 in one answer, lists are cut without a word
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
        query["fieldsOfStudy"] = ",".join(map(_field, chosen.fields))
    if chosen.open_access:
        query["openAccessPdf"] = ""
    taken, token = 0, None
    while taken < run.limit:
        page = run.page(
            "/graph/v1/paper/search/bulk", query | ({"token": token} if token else {}), _page
        )
        yield page
        taken += len(page.records)
        if page.following in (None, token):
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


def _field(name: str) -> str:
    for field in _FIELDS:
        if match_key(field) == match_key(name):
            return field
    raise UserError(f"Semantic Scholar has no field '{name}': choose from {', '.join(_FIELDS)}.")


def _page(content: bytes) -> Page:
    answer = json.loads(content)
    return Page(answer["total"], list(answer.get("data") or ()), answer.get("token"))


def _keys(names: Mapping[str, str], _: Sequence[str]) -> list[str]:
    return [prefix + names[kind] for kind, prefix in _PREFIXES.items() if kind in names][:1]


def _answers(client: ServiceClient, keys: Sequence[str]) -> Iterator[LookupResult]:
    papers, cited = _batch(client, keys, _COUNTS), {}
    for group in _groups({key: paper.get("referenceCount") or 0 for key, paper in papers.items()}):
        for key, paper in _batch(client, group, "references.corpusId").items():
            cited[key] = paper.get("references")
    for key in keys:
        if (found := papers.get(key)) is None:
            yield LookupResult(key)
            continue
        counts = {
            "citations": found.get("citationCount"),
            "influential_citations": found.get("influentialCitationCount"),
        }
        withheld = [signal for signal, value in counts.items() if value is None]
        if found.get("referenceCount") and not cited.get(key):
            withheld.append("references")
        listed = [str(r["corpusId"]) for r in cited.get(key) or () if r and r.get("corpusId")]
        values = counts | {"references": listed or None}
        yield LookupResult(key, str(found.get("corpusId")), values, withheld)


def _groups(references: Mapping[str, int]) -> Iterator[list[str]]:
    group: list[str] = []
    total = 0
    for key, count in references.items():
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
        return {key: dict(p) for key, p in zip(keys, json.loads(content), strict=True) if p}

    body = {"ids": list(keys)}
    answer = client.ask(
        "/graph/v1/paper/batch", {"fields": fields}, body=body, parse=read, expected=(400,)
    )
    if not isinstance(answer, ErrorResponse):
        return dict(answer)
    if "No valid paper ids" in answer.text:
        return {}
    if len(keys) == 1:
        raise UserError(f"Semantic Scholar refused {keys[0]} ({answer.text[:200]}): mend that id.")
    half = len(keys) // 2  # the answer may have been too large
    return _batch(client, keys[:half], fields) | _batch(client, keys[half:], fields)


LOOKUP = Lookup(ACCESS, ("citations", "influential_citations", "references"), _keys, 500, _answers)
