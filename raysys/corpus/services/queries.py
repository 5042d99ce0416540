"""Defines the two things that a service is asked for: a paged search, and a look-up of papers."""

import gzip
import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any, NamedTuple

from raysys.config.sources import Selection
from raysys.corpus.clean.text import match_key
from raysys.corpus.services.client import Access, ServiceClient
from raysys.errors import UserError
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import digest

_DRIFT = 0.01
"""The share by which a count may move between two requests, as papers are added and merged."""


def least(count: int) -> int:
    """Returns the fewest papers that still amount to all of `count`."""
    return count - math.ceil(_DRIFT * count)


class Page(NamedTuple):
    total: int
    """The number of papers that match, on all pages."""
    records: list[dict[str, Any]]
    following: str | None = None
    by_date: bool = False
    """Whether the pages come in order of date. Otherwise they come in random order."""
    recent: tuple[int, int] | None = None
    """If the latest years come first: the earliest of them, and their matches."""
    file: str = ""


@dataclass(frozen=True)
class Search:
    client: ServiceClient
    folder: Folder
    query: str
    selection: Selection
    limit: int
    day: date
    """The day on which the search began."""
    recent_first: bool
    """Whether recent papers may be favoured. A limit that the user gave asks for an even sample."""

    def page(self, path: str, query: Mapping[str, Any], parse: Callable[[bytes], Page]) -> Page:
        """Fetches a page and stores it, unless it is stored already."""
        name = f"{digest([path, query])}.json.gz"
        if self.folder.exists(name):
            return self.stored(name)
        page: Page = self.client.ask(path, query, parse=parse)
        self.folder.write(name, gzip.compress(json.dumps(page[:3]).encode(), 1))
        return page._replace(file=name)

    def fields_among(self, known: Sequence[str]) -> list[str]:
        """Returns the selected fields of study, as the service spells them."""
        spellings = {match_key(name): name for name in known}
        for name in self.selection.fields:
            if match_key(name) not in spellings:
                service, choices = self.client.access.title, "; ".join(known)
                raise UserError(f"{service} has no field '{name}': choose from {choices}.")
        return [spellings[match_key(name)] for name in self.selection.fields]

    def stored(self, name: str) -> Page:
        total, records, following, *_ = json.loads(gzip.decompress(self.folder.read(name)))
        return Page(total, records, following, file=name)


class BatchRefused(Exception):
    """The fault may lie with one id of a look-up, or with its size, so its halves may pass."""


@dataclass(frozen=True)
class LookupResult:
    key: str
    own_id: str | None = None
    """The id by which the service's reference lists name this paper."""
    values: Mapping[str, Any] = field(default_factory=dict)
    """The value of each signal. A signal that is neither here nor withheld was not found."""
    withheld: Sequence[str] = ()


@dataclass(frozen=True)
class Lookup:
    access: Access
    signals: tuple[str, ...]
    keys: Callable[[Mapping[str, str], Sequence[str]], list[str]]
    """Lists the keys to ask for, given a paper's ids by kind and its repositories."""
    batch_size: int
    answers: Callable[[ServiceClient, Sequence[str]], Iterator[LookupResult]]
    """Asks the service, and yields one result for each key."""
