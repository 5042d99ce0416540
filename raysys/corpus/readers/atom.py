"""Reads arXiv's Atom feeds, as entries in the form of its metadata file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from raysys.corpus.clean.columns import ColumnFinder
from raysys.corpus.clean.identifiers import arxiv_id
from raysys.corpus.readers.record import RawRecord, check_whole, open_bytes
from raysys.errors import UserError

_SPACES = {
    "": "http://www.w3.org/2005/Atom",
    "arxiv": "http://arxiv.org/schemas/atom",
    "search": "http://a9.com/-/spec/opensearch/1.1/",
}


def read_atom(path: Path, finder: ColumnFinder) -> Iterator[RawRecord]:
    check_whole(path, "save the feed in pages")
    with open_bytes(path) as file:
        try:
            entries = parse_feed(file.read().lstrip(), str(path))[1]
        except ValueError as error:
            raise UserError(f"{path} is not a whole arXiv feed ({error}): save it again.") from None
    return (RawRecord(number, entry) for number, entry in enumerate(entries, 1))


def parse_feed(content: bytes, origin: str) -> tuple[int, list[dict[str, Any]]]:
    """Returns the number of matches and this page's entries. A non-feed raises `ValueError`."""
    try:
        feed = ElementTree.fromstring(content)
    except ElementTree.ParseError as error:
        raise ValueError(error) from None
    total = feed.findtext("search:totalResults", None, _SPACES)
    if total is None:
        raise ValueError("it has no totalResults")
    return int(total), [_entry(entry, origin) for entry in feed.findall("entry", _SPACES)]


def _entry(entry: ElementTree.Element, origin: str) -> dict[str, Any]:
    def text(name: str) -> str:
        return entry.findtext(name, "", _SPACES).strip()

    if "/api/errors" in text("id"):
        raise UserError(f"{origin} holds arXiv's error '{text('summary')}': mend the query.")
    return {
        "id": arxiv_id(text("id")) or text("id"),
        "title": text("title"),
        "abstract": text("summary"),
        "doi": text("arxiv:doi"),
        "comments": text("arxiv:comment"),
        "categories": " ".join(c.get("term", "") for c in entry.findall("category", _SPACES)),
        "versions": [{"created": text("published")}],
    }
