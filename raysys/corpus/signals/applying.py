"""Writing services' answers into one part of a corpus."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from raysys.corpus.clean.references import reference_lists
from raysys.corpus.clean.values import as_yearly_counts
from raysys.corpus.schema import PAPERS, conform, rows_in
from raysys.corpus.services.queries import (
    FAILED,
    FOUND,
    NOT_FOUND,
    UNASKED,
    WITHHELD,
    ZERO,
    LookupResult,
)
from raysys.corpus.signals.requests import LookupCache


@dataclass(frozen=True)
class ServiceResults:
    """What one service was asked about every paper."""

    answers: LookupCache
    keys: Mapping[str, pa.ListArray]
    """By part: each paper's."""
    papers: pa.Table
    """`own_id` in the service, and `id` in the corpus."""


def applied(
    papers: pa.Table, part: str, asked: Sequence[ServiceResults], counts_from: str
) -> tuple[pa.Table, pa.Table]:
    """The papers with their signals, and how each look-up ended, as SERVICE.SIGNAL."""
    outcomes = {"id": papers["id"]}
    for service in asked:
        access, keys = service.answers.lookup.access, service.keys[part]
        found = service.answers.of(keys.flatten().to_pylist())
        each = [[found.get(key) for key in own] for own in keys.to_pylist()]
        for signal in service.answers.lookup.signals:
            values = [_value(own, signal) for own in each]
            ends = [_outcome(own, signal, value) for own, value in zip(each, values, strict=True)]
            outcomes[f"{access.name}.{signal}"] = pa.array(ends, pa.string())
            if signal == "references":
                papers = conform(papers, PAPERS, references=_linked(papers, values, service.papers))
            elif signal != "citations":
                new = pa.array(values, PAPERS.field(signal).type)
                papers = conform(papers, PAPERS, **{signal: pc.coalesce(new, papers[signal])})
            elif access.name == counts_from:
                papers = _counted(papers, pa.array(values, pa.int64()), access.title)
    return papers, pa.table(outcomes)


def _value(answers: Sequence[LookupResult | None], signal: str) -> Any:
    """Of several repositories or versions, the highest; unknown while any request has failed."""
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
    """Where it has none, a count from another database gives way to unknown."""
    same = pc.equal(papers["database"], database).fill_null(False)
    kept = pc.if_else(same, papers["citations"], None)
    databases = pc.if_else(counts.is_valid(), database, papers["database"])
    return conform(papers, PAPERS, citations=pc.coalesce(counts, kept), database=databases)


def _linked(papers: pa.Table, values: list[list[str] | None], corpus: pa.Table) -> pa.ListArray:
    own, new = papers["references"].combine_chunks(), pa.array(values, pa.list_(pa.string()))
    rows = rows_in(corpus["own_id"], new.flatten())
    citing = [pc.list_parent_indices(own), pc.list_parent_indices(new).filter(rows >= 0)]
    cited = pa.chunked_array([own.flatten(), *corpus["id"].take(rows[rows >= 0]).chunks])
    unknown = pc.and_(own.is_null(), new.is_null())
    return reference_lists(papers["id"], pa.concat_arrays(citing), cited, unknown)
