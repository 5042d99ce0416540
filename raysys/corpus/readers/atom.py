"""Reads arXiv's Atom feeds, as entries in the form of its metadata file."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from raysys.corpus.clean.identifiers import arxiv_id
from raysys.corpus.readers.record import Cells, RawRecord, check_whole, open_bytes
from raysys.errors import UserError


def read_atom(path: Path) -> Iterator[RawRecord]:
    check_whole(path, "save the feed in pages")
    with open_bytes(path) as file:
        try:
            _, entries = parse_feed(file.read().lstrip(), str(path))
        except ValueError as error:
            raise UserError(f"{path} is not a whole arXiv feed ({error}): save it again.") from None
    return (RawRecord(number, entry) for number, entry in enumerate(entries, 1))


def parse_feed(content: bytes, origin: str) -> tuple[int, list[Cells]]:
    """Returns the number of matches and this page's entries. A non-feed raises `ValueError`."""
    try:
        feed = ElementTree.fromstring(content)
    except ElementTree.ParseError as error:
        raise ValueError(error) from None
    total = feed.findtext("{*}totalResults")
    if total is None:
        raise ValueError("it has no totalResults")
    return int(total), [_entry(entry, origin) for entry in feed.findall("{*}entry")]


def _entry(entry: ElementTree.Element, origin: str) -> Cells:
    def text(name: str) -> str:
        return entry.findtext("{*}" + name, "").strip()

    if "/api/errors" in text("id"):
        raise UserError(f"{origin} holds arXiv's error '{text('summary')}': mend the query.")
    return {
        "id": arxiv_id(text("id")) or text("id"),
        "title": text("title"),
        "abstract": text("summary"),
        "authors": [name.text for name in entry.findall("{*}author/{*}name")],
        "doi": text("doi"),
        "comments": text("comment"),
        "categories": " ".join(tag.get("term", "") for tag in entry.findall("{*}category")),
        "versions": [{"created": text("published")}],
    }
