"""The web address of a paper."""

from collections.abc import Iterable
from urllib.parse import quote, urlencode

from raysys.corpus.clean.identifiers import names_of

_ADDRESSES = {
    "doi": "https://doi.org/",
    "arxiv": "https://arxiv.org/abs/",
    "pmid": "https://pubmed.ncbi.nlm.nih.gov/",
    "openalex": "https://openalex.org/",
    "s2": "https://www.semanticscholar.org/paper/",
    "corpusid": "https://api.semanticscholar.org/CorpusID:",
}


def link(paper_id: str, doi: str | None, aliases: Iterable[str] | None, title: str) -> str | None:
    """The paper's own page if one of its ids gives it, or else a search for its title."""
    names = names_of(paper_id, doi, aliases)
    for kind, address in _ADDRESSES.items():
        if kind in names:
            return address + quote(names[kind], safe="/():;")
    if paper_id.startswith(("https://", "http://")):
        return quote(paper_id, safe="/:?&=#%+,;@()")
    search = urlencode({"q": f'"{title}"'})
    return f"https://scholar.google.com/scholar?{search}" if title else None
