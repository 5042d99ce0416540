"""Asks services about a corpus's papers, once each, and writes their answers into the papers."""

import json
import time
import uuid
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from datetime import date
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from raysys.config.sources import ServiceSettings
from raysys.corpus.clean.references import reference_lists
from raysys.corpus.clean.values import as_yearly_counts
from raysys.corpus.schema import PAPERS, conform, read_parts, rows_in
from raysys.corpus.services.client import RequestFailed, ServiceClient, say
from raysys.corpus.services.queries import BatchRefused, Lookup, LookupResult
from raysys.corpus.steps import run_each
from raysys.runtime.progress import watching
from raysys.workspace.checksums import discard_damaged
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import digest

FOUND, ZERO, NOT_FOUND, WITHHELD, FAILED = "found", "zero", "not found", "withheld", "failed"
UNASKED = "no identifier"

_ANSWERS = pa.schema(
    {"key": pa.string(), "own_id": pa.string(), "day": pa.date32(), "answer": pa.large_string()}
)
_STATUS = ".status.json"
"""A task tells the driver its progress and its messages through this file."""
_STORE_SECONDS = 5
_FAILURES_IN_A_ROW = 3


@dataclass(frozen=True)
class ServiceAnswers:
    """One service's answers about a corpus."""

    lookup: Lookup
    table: pa.Table
    ids: pa.Table
    """The `service`'s id and the `corpus`'s id of each paper."""
    error: str | None
    """The message of the last request that failed."""

    @property
    def days(self) -> tuple[date, date] | None:
        """The days of the first answer and of the latest."""
        days = pc.min_max(self.table["day"]).as_py()
        return (days["min"], days["max"]) if days["max"] else None

    @property
    def state(self) -> str:
        """A digest that changes when an answer is added or fetched again."""
        days = self.table["day"].cast(pa.int32())
        return digest([len(days), pc.sum(days).as_py()])

    def of(self, keys: pa.Array | pa.ChunkedArray) -> dict[str, LookupResult]:
        """Returns the answers by key, without the keys whose request failed."""
        rows = rows_in(self.table["key"], keys)
        texts = self.table["answer"].take(rows[rows >= 0]).to_pylist()
        answers = [LookupResult(**json.loads(text)) for text in texts]
        return {answer.key: answer for answer in answers}

    def linked(self, papers: pa.Table, cited: list[list[str] | None]) -> pa.ListArray:
        """Adds to the papers' references those that the service lists, by its own ids."""
        old, new = papers["references"].combine_chunks(), pa.array(cited, pa.list_(pa.string()))
        rows = rows_in(self.ids["service"], new.flatten())
        citing = [pc.list_parent_indices(old), pc.list_parent_indices(new).filter(rows >= 0)]
        ids = pa.chunked_array([old.flatten(), *self.ids["corpus"].take(rows[rows >= 0]).chunks])
        unknown = pc.and_(old.is_null(), new.is_null())
        return reference_lists(papers["id"], pa.concat_arrays(citing), ids, unknown)


def ask_services(
    lookups: Sequence[Lookup], keys: pa.Table, rules: ServiceSettings, fetched: Folder
) -> dict[str, ServiceAnswers]:
    """Asks the services side by side. Each has one task, whose one client keeps to its rate.

    `keys` has each paper's `id`, and its keys for each service under that service's name.
    """
    secrets = {lookup.access.name: lookup.access.key for lookup in lookups}
    folders = [_folder(name, rules, fetched) for name in secrets]
    shown = Counter[str]()

    def look() -> tuple[float, str]:
        shares = []
        for folder in folders:
            share, messages = json.loads(folder.read(_STATUS))
            for message in messages[shown[folder.path] :]:
                say(message)
            shown[folder.path] = len(messages)
            shares.append(share)
        return min(shares), ""

    for folder in folders:
        folder.write(_STATUS, json.dumps([0, []]).encode())
    with watching("Looking up papers", 1, look):
        shared = secrets, keys, rules, fetched
        answers = run_each("Asking services", True, fetch_answers, lookups, *shared, num_cpus=0)
    return dict(zip(secrets, answers, strict=True))


def fetch_answers(
    lookup: Lookup,
    secrets: Mapping[str, str],
    keys: pa.Table,
    rules: ServiceSettings,
    fetched: Folder,
) -> ServiceAnswers:
    """Asks one service for the keys that have no stored answer."""
    name = lookup.access.name
    folder, flat = _folder(name, rules, fetched), pc.list_flatten(keys[name])
    discard_damaged(folder)
    answered, wanted = read_parts(folder, _ANSWERS, ["key", "day"]), flat.unique()
    if rules.refresh:
        answered = answered.filter(pc.field("day") >= date.today())
    missing = wanted.filter(pc.invert(pc.is_in(wanted, answered["key"])))
    with (
        closing(_AnswerWriter(folder, len(missing))) as writer,
        closing(ServiceClient(lookup.access, rules, secrets[name], say=writer.say)) as client,
    ):
        error = _ask(lookup, client, missing, writer)
    if rules.refresh and not error:  # only now, so that a stop loses no answer
        for file in folder.sizes():
            if file < str(date.today()):
                folder.delete(file)

    table = read_parts(folder, _ANSWERS)
    table = table.filter(pc.is_in(table["key"], wanted)).sort_by([("day", "descending")])
    table = table.take(pc.index_in(table["key"].unique(), table["key"]))  # each key's latest
    ids = {
        "service": table["own_id"].take(pc.index_in(flat, table["key"])),
        "corpus": keys["id"].take(pc.list_parent_indices(keys[name])),
    }
    return ServiceAnswers(lookup, table.combine_chunks(), pa.table(ids).combine_chunks(), error)


def _folder(service: str, rules: ServiceSettings, fetched: Folder) -> Folder:
    return fetched / f"signals/{service}-{digest(getattr(rules, service).url)}"


class _AnswerWriter:
    """Stores answers every few seconds, and before any wait that is announced."""

    def __init__(self, folder: Folder, expected: int) -> None:
        self._folder, self._expected, self._count = folder, expected, 0
        self._rows: list[dict[str, Any]] = []
        self._messages: list[str] = []
        self._stored_at = time.monotonic()

    def add(self, answers: Sequence[LookupResult]) -> None:
        for answer in answers:
            row = {"key": answer.key, "own_id": answer.own_id, "day": date.today()}
            self._rows.append(row | {"answer": json.dumps(asdict(answer))})
        self._count += len(answers)
        if time.monotonic() - self._stored_at > _STORE_SECONDS:
            self._store()

    def say(self, message: str) -> None:
        self._messages.append(message)
        self._store()

    def close(self) -> None:
        self._store()

    def _store(self) -> None:
        if self._rows:
            table = pa.Table.from_pylist(self._rows, _ANSWERS)
            self._folder.write_table(f"{date.today()}-{uuid.uuid4().hex}.parquet", table)
        self._rows, self._stored_at = [], time.monotonic()
        share = self._count / self._expected if self._expected else 1
        self._folder.write(_STATUS, json.dumps([share, self._messages]).encode())


def _ask(lookup: Lookup, client: ServiceClient, keys: pa.Array, out: _AnswerWriter) -> str | None:
    """Skips a request that fails, unless the service is down. Returns the last such failure."""
    size, failures, last_failure = lookup.batch_size, 0, None
    pending = [keys[start : start + size] for start in reversed(range(0, len(keys), size))]
    while pending:
        batch = pending.pop()
        try:
            out.add(list(lookup.answers(client, batch.to_pylist())))
            failures = 0
        except BatchRefused:
            half = len(batch) // 2
            pending += [batch[half:], batch[:half]]
        except RequestFailed as error:
            last_failure, failures = str(error), failures + 1
            if failures == _FAILURES_IN_A_ROW:
                raise
    return last_failure


def applied(
    papers: pa.Table, keys: pa.Table, asked: Sequence[ServiceAnswers], counts_from: str
) -> tuple[pa.Table, pa.Table]:
    """Returns the papers with their signals, and how each look-up ended, as SERVICE.SIGNAL."""
    outcomes = {"id": papers["id"]}
    for service in asked:
        access = service.lookup.access
        by_key = service.of(pc.list_flatten(keys[access.name]))
        by_paper = [list(map(by_key.get, listed)) for listed in keys[access.name].to_pylist()]
        for signal in service.lookup.signals:
            values = [_value(answers, signal) for answers in by_paper]
            ends = [
                _outcome(answers, value, signal)
                for answers, value in zip(by_paper, values, strict=True)
            ]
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


def _outcome(answers: Sequence[LookupResult | None], value: Any, signal: str) -> str:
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
