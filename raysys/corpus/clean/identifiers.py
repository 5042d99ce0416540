"""Finds the ids by which other databases know a paper, and the repositories that it names.

An alias is `KIND:VALUE`, where the kind is arxiv, openalex, s2, corpusid, mag or pmid.
"""

import re
from collections.abc import Iterable
from typing import Any

OPENALEX, SEMANTIC_SCHOLAR, ARXIV = "OpenAlex", "Semantic Scholar", "arXiv"
SCOPUS, WEB_OF_SCIENCE, IEEE, PUBMED = "Scopus", "Web of Science", "IEEE Xplore", "PubMed"
ARXIV_DOI = "10.48550/arxiv."

_ARXIV = r"(\d\d(?:0[1-9]|1[0-2])\.\d{4,5}|[a-z-]+(?:\.[A-Za-z]{2})?/\d{7})(?:v\d+)?"
_ARXIV_NAME = re.compile(
    rf"(?:arxiv:|10\.48550/arxiv\.|(?:https?://)?(?:\w+\.)?arxiv\.org/(?:abs|pdf)/)?{_ARXIV}"
    r"(?:\.pdf)?",
    re.IGNORECASE,
)
_ARXIV_CITED = re.compile(rf"(?:arxiv(?:\.org/pdf/|[:. ]+)|\babs/){_ARXIV}", re.IGNORECASE)
_ARXIV_NUMBER = re.compile(r"(\d?\d(?:0[1-9]|1[0-2]))(?:[.,](\d{1,5}))")
_PREPRINT_DOI = re.compile(
    r"10\.(?:48550/|1101/\d|64898/|21203/|2139/ssrn|20944/|26434/|312(?:19|2\d|3\d)/|32942/|36227/"
    r"|22541/|3386/w|1002/essoar|7287/peerj\.preprints|2196/preprints)"
)
_ID_FORMS = {
    "openalex": re.compile(r"(?:https://openalex\.org/)?(W\d{4,})"),
    "s2": re.compile(r"([0-9a-f]{40})"),
}
_REPOSITORY = re.compile(
    r"(?<![\w.-])(?:www\.)?github\.com/([a-z\d][a-z\d-]*/[\w.-]*\w)", re.I | re.A
)
_NOT_OWNERS = ("orgs/", "topics/", "features/", "sponsors/", "about/", "settings/")
_BROKEN_LINK = re.compile(r"(github\.com/)\s*([\w-]+/)(?:\n(?=\w))?", re.I)
_OFFER = re.compile(
    r"\b(?:code(?:base)?|implementations?|software|(?:available|released|provided) (?:at|on))\b",
    re.I,
)
_BORROWED = re.compile(
    r"\b(?:we (?:\w+ )?(?:use|adopt|modif|adapt|ran|run)\w*|such as|their|authors?'s?|original"
    r"|(?:taken|obtained|downloaded|adapted) from|provided by|based on)\b",
    re.I,
)


def arxiv_id(text: Any) -> str | None:
    """Returns the arXiv id that the text is, without its version or an old id's subject class."""
    match = _ARXIV_NAME.fullmatch(text) if isinstance(text, str) else None
    return re.sub(r"\.[a-z]{2}/", "/", match[1].lower()) if match else None


def arxiv_id_in(reference: str) -> str | None:
    """Returns the arXiv id that a written reference gives, such as "CoRR, abs/1706.03762"."""
    match = _ARXIV_CITED.search(reference)
    return arxiv_id(match[1] if match else reference)


def restored_arxiv_id(number: str) -> str | None:
    """Puts back the zeros that an arXiv id lost when a spreadsheet took it for a number."""
    if not (match := _ARXIV_NUMBER.fullmatch(number)) or (month := match[1].zfill(4)) < "0704":
        return None
    return f"{month}.{match[2].ljust(4 if month < '1501' else 5, '0')}"


def is_preprint_doi(doi: str) -> bool:
    return bool(_PREPRINT_DOI.match(doi))


def aliases(**values: Any) -> list[str]:
    return [f"{kind}:{value}" for kind, value in values.items() if value]


def names_of(paper_id: str, doi: str | None, stored: Iterable[str] | None) -> dict[str, str]:
    """Returns a paper's ids by kind. An id in a database's own form is taken to be from there."""
    names = {"arxiv": arxiv_id(doi) or arxiv_id(paper_id), "doi": doi}
    for kind, form in _ID_FORMS.items():
        if match := form.fullmatch(paper_id):
            names[kind] = match[1]
    names |= dict(alias.split(":", 1) for alias in stored or ())
    return {kind: value for kind, value in names.items() if value}


def repositories_in(text: str) -> list[str]:
    """Returns the GitHub repositories that a text links to, as owner/name in lower case."""
    links = _REPOSITORY.findall(text.replace("\\_", "_"))
    names = dict.fromkeys(link.lower().removesuffix(".git") for link in links)
    return [name for name in names if not name.startswith(_NOT_OWNERS)]


def repositories_offered(full_text: str) -> list[str]:
    """Returns the repositories in offers of code, since a full text links to others' code too."""
    if "github.com" not in full_text.lower():
        return []
    text = " ".join(_BROKEN_LINK.sub(r"\1\2", full_text).split())
    offered = []
    for link in _REPOSITORY.finditer(text):
        sentence = re.split(r"\. (?=[A-Z\d])", text[max(link.start() - 200, 0) : link.start()])[-1]
        if _OFFER.search(sentence) and not _BORROWED.search(sentence):
            offered.append(link[0])
    return repositories_in(" ".join(offered))
