"""Checks a corpus, and words the notices that its owner should see."""

from collections.abc import Iterator
from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.corpus.clean.identifiers import ARXIV
from raysys.corpus.schema import PapersSummary
from raysys.errors import UserError
from raysys.notices import Kind, Notice

ID_TAKEN, DELETED = "id used by another paper", "deleted from OpenAlex"
MIN_PAPERS = 120
_FEW_PAPERS = 500
_BARELY_CITED = 5
_WITHOUT_SCORES = (
    "To find prior work among them with no scores, run `raysys embed SOURCE` and then "
    "`raysys review FILE`."
)


def notices(summary: PapersSummary, papers: pa.Table) -> Iterator[Notice]:
    if summary.synthetic:
        text = "This field is synthetic: its figures say nothing about real research."
        yield Notice(Kind.SYNTHETIC, text)
    yield from (Notice(Kind.INPUT, text) for text in _shortcomings(summary, papers))
    yield from (Notice(Kind.COUNTS, text) for text in _caveats_of_counts(summary))


def _shortcomings(summary: PapersSummary, papers: pa.Table) -> Iterator[str]:
    kept, counted = len(papers), summary.with_counts
    if counted == 0:
        yield "No paper has a citation count: `raysys signals` fetches them by DOI or arXiv id."
    elif counted < MIN_PAPERS:
        yield f"The corpus is too small to learn from: {counted} papers, of {MIN_PAPERS} needed."
    elif counted < _FEW_PAPERS:
        yield f"The corpus is small ({counted} papers with counts), so the ranking will be noisy."
    if 0 < counted < kept:
        yield f"{kept - counted:,} papers have no counts: they are neither learnt from nor tested."
    known = _settled_counts(papers, summary.counted_on)
    if len(known) >= 20 and np.mean(known < _BARELY_CITED) < 0.01:
        yield (
            "The corpus seems to hold only highly cited papers (hardly any has fewer than "
            f"{_BARELY_CITED} citations), so it cannot show what sets them apart from ordinary "
            "ones: export the whole field, or a random or date-sorted part of it."
        )
    if summary.no_abstract > kept / 10:
        yield f"{summary.no_abstract:,} papers have no abstract, and are read by title alone."
    if not summary.edges:
        yield "No paper cites another in the corpus, so forecasts use their text alone."


def _caveats_of_counts(summary: PapersSummary) -> Iterator[str]:
    if ARXIV in summary.databases and summary.with_counts and not summary.lookups:
        yield "arXiv gives no counts: `raysys signals --counts-from s2` fetches them for all."
    if len(summary.counted_by) > 1:
        shares = " and ".join(f"{name} ({n:,} papers)" for name, n in summary.counted_by.items())
        yield (
            f"Counts from {shares} are mixed, and are not comparable: "
            "`raysys signals --counts-from s2` takes them all from one database."
        )
    if summary.counted_since and summary.counted_since < summary.counted_on:
        yield (
            f"Citations were counted on different days, from {summary.counted_since} to "
            f"{summary.counted_on}. All are taken as of the last, so the older counts look low: "
            "`raysys signals --counts-from s2 --refresh` counts them all again."
        )
    if summary.counted_on_from == "day of ingest":
        yield f"Citations are taken as counted on {summary.counted_on}: --counted-on changes it."


def _settled_counts(papers: pa.Table, counted_on: date) -> np.ndarray:
    """Returns the counts of papers over three years old if there are enough, else all counts."""
    counted = papers.filter(papers["citations"].is_valid())
    settled = counted.filter(pc.less(counted["published"], counted_on - timedelta(days=3 * 365)))
    return np.asarray((settled if len(settled) >= 100 else counted)["citations"].to_numpy())


def dropped_notices(dropped: pa.Table) -> Iterator[Notice]:
    """Gives one example of each reason for dropping rows that may point to a fault in the file."""
    reasons = set(dropped["reason"].unique().to_pylist())
    for reason in sorted(reasons - {"duplicate", "survey", DELETED}):
        rows = dropped.filter(pc.equal(dropped["reason"], reason))
        first = rows.slice(0, 1).to_pylist()[0]
        example = ", ".join(
            filter(None, [f"{first['source']} row {first['row']}", first["detail"]])
        )
        remedy = " To ignore the id column, give --column id=" if reason == ID_TAKEN else ""
        count = f"{len(rows):,} rows were" if len(rows) > 1 else "1 row was"
        yield Notice(Kind.INPUT, f"{count} dropped: {reason} ({example}).{remedy}")


def require_enough(counted: int) -> None:
    if counted == 0:
        raise UserError(
            "No paper has a citation count to learn from: export the papers with their counts, "
            "name the column with --column citations=NAME, or run `raysys ingest` on them and "
            f"then `raysys signals`. {_WITHOUT_SCORES}"
        )
    if counted < MIN_PAPERS:
        raise UserError(
            f"The corpus is too small to learn from: it has {counted} papers with counts and needs "
            f"at least {MIN_PAPERS}, so export more of the field (best, thousands over many years)."
            f" {_WITHOUT_SCORES}"
        )
