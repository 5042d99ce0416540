"""A query's pages, each stored as it arrives. A search resumes by going through them again."""

import gzip
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple

from raysys.config.sources import Selection
from raysys.corpus.services.client import Client
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import digest


class Page(NamedTuple):
    total: int
    """Papers that match, on all pages."""
    records: list[dict[str, Any]]
    following: str | None = None


@dataclass(frozen=True)
class Search:
    client: Client
    folder: Folder
    query: str
    selection: Selection
    limit: int
    day: date
    """On which it began."""

    def page(self, path: str, query: Mapping[str, Any], parse: Callable[[bytes], Page]) -> Page:
        name = f"{digest([path, query])}.json.gz"
        if not self.folder.exists(name):
            page = self.client.ask(path, query, parse=parse)
            self.folder.write(name, gzip.compress(json.dumps(page).encode(), 1))
        return Page(*json.loads(gzip.decompress(self.folder.read(name))))
