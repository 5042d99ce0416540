"""One service's answers about a corpus's papers. Each is kept, so it is asked for once."""

import json
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from datetime import date
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from raysys.config.sources import ServiceSettings
from raysys.corpus.clean.identifiers import names_of, repositories_in, repositories_offered
from raysys.corpus.schema import read_parts, rows_in
from raysys.corpus.services.client import RequestFailed, connected
from raysys.corpus.services.queries import Lookup, LookupResult
from raysys.runtime.progress import progress
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import digest

_ANSWERS = pa.schema(
    {"key": pa.string(), "own_id": pa.string(), "day": pa.date32(), "answer": pa.large_string()}
)
_STORE_SECONDS = 5
_FAILURES_IN_A_ROW = 3


def keys_of(lookup: Lookup, paper: Mapping[str, Any]) -> list[str]:
    named = [*(paper["repositories"] or ()), *repositories_in(paper["abstract"] or "")]
    repositories = dict.fromkeys(named or repositories_offered(paper["full_text"] or ""))
    return lookup.keys(names_of(paper["id"], paper["doi"], paper["aliases"]), list(repositories))


class LookupCache:
    def __init__(self, lookup: Lookup, rules: ServiceSettings, fetched: Folder) -> None:
        self.lookup, self._rules = lookup, rules
        address = getattr(rules, lookup.access.name).url
        self._folder = fetched / f"signals/{lookup.access.name}-{digest(address)}"
        self._table = _ANSWERS.empty_table()
        self.error: str | None = None
        """Why the last request that failed did."""

    def fetch(self, keys: pa.ChunkedArray) -> None:
        """A request that fails is passed over, unless the service seems to be down."""
        if self._rules.refresh:
            for name in self._folder.sizes():
                if name < str(date.today()):
                    self._folder.delete(name)
        known, wanted = read_parts(self._folder, _ANSWERS, ["key"])["key"], keys.unique()
        missing = wanted.filter(pc.invert(pc.is_in(wanted, known)))
        held: list[LookupResult] = []
        stored = time.monotonic()
        try:
            for answers in self._ask(missing):
                held += answers
                if time.monotonic() - stored > _STORE_SECONDS:
                    self._store(held)
                    held, stored = [], time.monotonic()
        finally:
            self._store(held)
        table = read_parts(self._folder, _ANSWERS)
        self._table = table.filter(pc.is_in(table["key"], wanted)).combine_chunks()

    @property
    def days(self) -> tuple[date, date] | None:
        """The days of the first answer and of the latest."""
        days = pc.min_max(self._table["day"]).as_py()
        return (days["min"], days["max"]) if days["max"] else None

    @property
    def state(self) -> str:
        """Changes when an answer is added or fetched again."""
        days = self._table["day"].cast(pa.int32())
        return digest([len(days), pc.sum(days).as_py()])

    def own_ids(self, keys: pa.ChunkedArray) -> pa.ChunkedArray:
        return self._table["own_id"].take(pc.index_in(keys, self._table["key"]))

    def of(self, keys: Sequence[str]) -> dict[str, LookupResult]:
        """Without those whose request failed."""
        rows = rows_in(self._table["key"], pa.array(keys, pa.string()))
        stored = self._table["answer"].take(rows[rows >= 0]).to_pylist()
        return {
            answer.key: answer for answer in (LookupResult(**json.loads(text)) for text in stored)
        }

    def _ask(self, keys: pa.Array) -> Iterator[list[LookupResult]]:
        if not len(keys):
            return
        access, size, failures = self.lookup.access, self.lookup.batch_size, 0
        starts = range(0, len(keys), size)
        with (
            connected(access, self._rules) as client,
            progress(f"Asking {access.title}", len(starts)) as advance,
        ):
            for start in starts:
                try:
                    yield list(self.lookup.answers(client, keys[start : start + size].to_pylist()))
                    failures = 0
                except RequestFailed as error:
                    self.error, failures = str(error), failures + 1
                    if failures == _FAILURES_IN_A_ROW:
                        raise
                advance(1)

    def _store(self, answers: Sequence[LookupResult]) -> None:
        if answers:
            today = date.today()
            rows = [(a.key, a.own_id, today, json.dumps(asdict(a))) for a in answers]
            table = pa.table(list(map(list, zip(*rows, strict=True))), schema=_ANSWERS)
            self._folder.write_table(f"{today}-{uuid.uuid4().hex}.parquet", table)
