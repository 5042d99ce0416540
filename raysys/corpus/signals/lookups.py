"""Asks one service about a corpus's papers, once each, and writes its answers into the papers."""

import json
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict
from datetime import date
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from raysys.config.sources import ServiceSettings
from raysys.corpus.clean.identifiers import names_of, repositories_in, repositories_offered
from raysys.corpus.clean.references import reference_lists
from raysys.corpus.clean.values import as_yearly_counts
from raysys.corpus.schema import PAPERS, conform, read_parts, rows_in
from raysys.corpus.services.client import BatchRefused, RequestFailed, ServiceClient
from raysys.corpus.services.queries import (
    FAILED,
    FOUND,
    NOT_FOUND,
    UNASKED,
    WITHHELD,
    ZERO,
    Lookup,
    LookupResult,
)
from raysys.runtime.progress import progress
from raysys.workspace.checksums import discard_damaged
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
    """One service's answers about a corpus. `keys` holds each paper's keys, by part."""

    def __init__(
        self,
        lookup: Lookup,
        keys: Mapping[str, pa.ListArray],
        rules: ServiceSettings,
        fetched: Folder,
    ) -> None:
        self.lookup, self.name, self.keys, self._rules = lookup, lookup.access.name, keys, rules
        address = getattr(rules, lookup.access.name).url
        self._folder = fetched / f"signals/{lookup.access.name}-{digest(address)}"
        self._table = _ANSWERS.empty_table()
        self.error: str | None = None
        """The message of the last request that failed."""

    def fetch(self, ids: pa.ChunkedArray) -> None:
        """Looks up the papers `ids`. Failed requests are skipped, unless the service is down."""
        lists = pa.chunked_array(self.keys.values())
        keys = pc.list_flatten(lists)
        discard_damaged(self._folder)
        answered, wanted = read_parts(self._folder, _ANSWERS, ["key", "day"]), keys.unique()
        if self._rules.refresh:
            answered = answered.filter(pc.field("day") >= date.today())
        known = answered["key"]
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
        if self._rules.refresh and not self.error:  # only now, so that a stop loses no answer
            for name in self._folder.sizes():
                if name < str(date.today()):
                    self._folder.delete(name)
        table = read_parts(self._folder, _ANSWERS)
        table = table.filter(pc.is_in(table["key"], wanted))
        if pc.count_distinct(table["key"]).as_py() < len(table):  # a refresh is unfinished
            table = table.sort_by([("day", "descending")])
            table = table.take(pc.index_in(table["key"].unique(), table["key"]))
        self._table = table.combine_chunks()
        own_ids = self._table["own_id"].take(pc.index_in(keys, self._table["key"]))
        self._ids = pa.table({"own": own_ids, "corpus": ids.take(pc.list_parent_indices(lists))})
        self._ids = self._ids.combine_chunks()

    @property
    def days(self) -> tuple[date, date] | None:
        """The days of the first answer and of the latest."""
        days = pc.min_max(self._table["day"]).as_py()
        return (days["min"], days["max"]) if days["max"] else None

    @property
    def state(self) -> str:
        """A digest that changes when an answer is added or fetched again."""
        days = self._table["day"].cast(pa.int32())
        return digest([len(days), pc.sum(days).as_py()])

    def linked(self, papers: pa.Table, cited: list[list[str] | None]) -> pa.ListArray:
        """Adds to the papers' references those that the service lists, by its own ids."""
        own, new = papers["references"].combine_chunks(), pa.array(cited, pa.list_(pa.string()))
        rows = rows_in(self._ids["own"], new.flatten())
        citing = [pc.list_parent_indices(own), pc.list_parent_indices(new).filter(rows >= 0)]
        ids = pa.chunked_array([own.flatten(), *self._ids["corpus"].take(rows[rows >= 0]).chunks])
        unknown = pc.and_(own.is_null(), new.is_null())
        return reference_lists(papers["id"], pa.concat_arrays(citing), ids, unknown)

    def of(self, keys: Sequence[str]) -> dict[str, LookupResult]:
        """Returns the answers by key, without the keys whose request failed."""
        rows = rows_in(self._table["key"], pa.array(keys, pa.string()))
        stored = self._table["answer"].take(rows[rows >= 0]).to_pylist()
        return {
            answer.key: answer for answer in (LookupResult(**json.loads(text)) for text in stored)
        }

    def _ask(self, keys: pa.Array) -> Iterator[list[LookupResult]]:
        if not len(keys):
            return
        access, size, failures = self.lookup.access, self.lookup.batch_size, 0
        pending = [keys[start : start + size] for start in reversed(range(0, len(keys), size))]
        with (
            closing(ServiceClient(access, self._rules)) as client,
            progress(f"Asking {access.title}", len(keys)) as advance,
        ):
            while pending:
                batch = pending.pop()
                try:
                    yield list(self.lookup.answers(client, batch.to_pylist()))
                    failures = 0
                except BatchRefused:
                    half = len(batch) // 2
                    pending += [batch[half:], batch[:half]]
                    continue
                except RequestFailed as error:
                    self.error, failures = str(error), failures + 1
                    if failures == _FAILURES_IN_A_ROW:
                        raise
                advance(len(batch))

    def _store(self, answers: Sequence[LookupResult]) -> None:
        if answers:
            today = date.today()
            rows = [(a.key, a.own_id, today, json.dumps(asdict(a))) for a in answers]
            table = pa.table(list(map(list, zip(*rows, strict=True))), schema=_ANSWERS)
            self._folder.write_table(f"{today}-{uuid.uuid4().hex}.parquet", table)


def applied(
    papers: pa.Table, part: str, asked: Sequence[LookupCache], counts_from: str
) -> tuple[pa.Table, pa.Table]:
    """Returns the papers with their signals, and how each look-up ended, as SERVICE.SIGNAL."""
    outcomes = {"id": papers["id"]}
    for service in asked:
        access, keys = service.lookup.access, service.keys[part]
        found = service.of(keys.flatten().to_pylist())
        each = [[found.get(key) for key in own] for own in keys.to_pylist()]
        for signal in service.lookup.signals:
            values = [_value(own, signal) for own in each]
            ends = [_outcome(own, signal, value) for own, value in zip(each, values, strict=True)]
            outcomes[f"{access.name}.{signal}"] = pa.array(ends, pa.string())
            if signal == "references":
                papers = conform(papers, PAPERS, references=service.linked(papers, values))
            elif signal != "citations":
                new = pa.array(values, PAPERS.field(signal).type)
                papers = conform(papers, PAPERS, **{signal: pc.coalesce(new, papers[signal])})
            elif access.name == counts_from:
                papers = _counted(papers, pa.array(values, pa.int64()), access.title)
    return papers, pa.table(outcomes)


def _value(answers: Sequence[LookupResult | None], signal: str) -> Any:
    """Takes the highest value of several repositories or versions, or None if a request failed."""
    known = [a.values[signal] for a in answers if a and a.values.get(signal) is not None]
    if not known or None in answers:
        return None
    return as_yearly_counts(known[0], signal) if signal == "citations_by_year" else max(known)


def _outcome(answers: Sequence[LookupResult | None], signal: str, value: Any) -> str:
    if value is not None:
        return FOUND if value else ZERO
    if None in answers:
        return FAILED
    if any(answer and signal in answer.withheld for answer in answers):
        return WITHHELD
    return NOT_FOUND if answers else UNASKED


def _counted(papers: pa.Table, counts: pa.Array, database: str) -> pa.Table:
    """Sets one database's counts. Where it has none, another database's count becomes unknown."""
    same = pc.equal(papers["database"], database).fill_null(False)
    kept = pc.if_else(same, papers["citations"], None)
    databases = pc.if_else(counts.is_valid(), database, papers["database"])
    return conform(papers, PAPERS, citations=pc.coalesce(counts, kept), database=databases)
