"""Looks up GitHub's stars and Altmetric's scores, with one request each."""

import json
from collections.abc import Iterator, Mapping, Sequence
from urllib.parse import quote

from raysys.corpus.clean.identifiers import ARXIV_DOI
from raysys.corpus.services.client import Access, ErrorResponse, ServiceClient
from raysys.corpus.services.queries import Lookup, LookupResult


def _stars(client: ServiceClient, repositories: Sequence[str]) -> Iterator[LookupResult]:
    for name in repositories:
        stars = client.ask(
            f"/repos/{name}",
            parse=lambda content: int(json.loads(content)["stargazers_count"]),
            expected=(403, 404, 451),  # apart from a rate limit, 403 is about this repository
        )
        if isinstance(stars, ErrorResponse):
            yield LookupResult(name, withheld=() if stars.status == 404 else ("github_stars",))
        else:
            yield LookupResult(name, values={"github_stars": stars})


def _altmetric_keys(names: Mapping[str, str], _: Sequence[str]) -> list[str]:
    """Lists the ids to ask for. Altmetric tracks a preprint and its journal version apart."""
    if "doi" in names and not names["doi"].startswith(ARXIV_DOI):
        kinds = ["arxiv", "doi"]
    else:
        kinds = ["arxiv"] if "arxiv" in names else ["doi", "pmid"]
    return [f"{kind}/{names[kind]}" for kind in kinds if kind in names and "/.." not in names[kind]]


def _scores(client: ServiceClient, keys: Sequence[str]) -> Iterator[LookupResult]:
    for key in keys:
        score = client.ask(
            f"/v1/{quote(key, safe='/():;')}",
            parse=lambda content: float(json.loads(content).get("score", 0)),
            expected=(404,),
        )
        values = {} if isinstance(score, ErrorResponse) else {"altmetric": score}
        yield LookupResult(key, values=values)


GITHUB = Lookup(
    Access("github", "GitHub", "GITHUB_TOKEN"),
    ("github_stars",),
    lambda _, repositories: list(repositories),
    1,
    _stars,
)
ALTMETRIC = Lookup(
    Access("altmetric", "Altmetric", "ALTMETRIC_API_KEY", ""),
    ("altmetric",),
    _altmetric_keys,
    1,
    _scores,
)
