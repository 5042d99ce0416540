"""Checks a corpus, and words the notices that its owner should see."""

from collections.abc import Iterator, Sequence
from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.corpus.clean.identifiers import ARXIV
from raysys.corpus.clean.kinds import NOT_A_PAPER
from raysys.corpus.clean.sameness import EARLIER, REASONS
from raysys.corpus.ingest.coverage import Reading
from raysys.corpus.schema import Merge, PapersSummary
from raysys.errors import UserError
from raysys.notices import Kind, Notice
from raysys.workspace.manifest import Manifest, tally

ID_TAKEN, DELETED = "id used by another paper", "deleted from OpenAlex"
MIN_PAPERS = 120
_FEW_PAPERS = 500
_BARELY_CITED = 5
_MERGES_SHOWN, _REMARKS_SHOWN = 20, 10
_MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_WITHOUT_SCORES = (
    "To find prior work among them with no scores, run `raysys embed SOURCE` and then "
    "`raysys review FILE`."
)


def notices(
    summary: PapersSummary, papers: pa.Table, findable: int, not_english: int
) -> Iterator[Notice]:
    """`findable` papers lack a count, and have an id by which a service could give one."""
    if summary.synthetic:
        text = "This field is synthetic: its figures say nothing about real research."
        yield Notice(Kind.SYNTHETIC, text)
    yield from (Notice(Kind.INPUT, text) for text in _shortcomings(summary, papers, findable))
    if not_english > len(papers) / 20:
        yield Notice(
            Kind.INPUT,
            f"{not_english:,} of {len(papers):,} papers seem not to be in English, and the default "
            f"encoder reads only English: --embedding-model {_MULTILINGUAL} reads many languages.",
        )
    yield from (Notice(Kind.COUNTS, text) for text in _caveats_of_counts(summary, papers))


def _shortcomings(summary: PapersSummary, papers: pa.Table, findable: int) -> Iterator[str]:
    kept, counted = len(papers), summary.with_counts
    fetch = (
        f"`raysys signals` can fetch them for the {findable:,} with a DOI, PubMed id or arXiv id."
    )
    if counted == 0 and summary.lookups:
        yield "No paper has a citation count: the look-ups found none."
    elif counted == 0 and findable:
        yield f"No paper has a citation count: {fetch}"
    elif counted == 0:
        yield (
            "No paper has a citation count, nor a DOI, PubMed id or arXiv id by which "
            "`raysys signals` could fetch one: export the papers with either."
        )
    elif counted < MIN_PAPERS:
        yield f"The corpus is too small to learn from: {counted} papers, of {MIN_PAPERS} needed."
    elif counted < _FEW_PAPERS:
        yield f"The corpus is small ({counted} papers with counts), so the ranking will be noisy."
    if 0 < counted < kept:
        text = f"{kept - counted:,} papers have no counts: they are neither learnt from nor tested."
        yield f"{text} {fetch}" if findable and not summary.lookups else text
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


def _caveats_of_counts(summary: PapersSummary, papers: pa.Table) -> Iterator[str]:
    counted = papers["published"].filter(papers["citations"].is_valid())
    if later := pc.sum(pc.greater(counted, summary.counted_on)).as_py():
        yield (
            f"{later:,} papers are dated after {summary.counted_on}, when citations are taken as "
            f"counted (the last is of {pc.max(counted).as_py().year}). Unless they were online "
            "earlier, correct that day with --counted-on."
        )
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
    if summary.counted_on_from == "day of ingest" and summary.with_counts:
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
        if reason == NOT_A_PAPER:
            kinds = ", ".join(f"{kind} {n:,}" for kind, n in tally(rows["detail"]).items())
            example = f"{kinds}; the first is {first['source']} row {first['row']}"
        count = f"{len(rows):,} rows were" if len(rows) > 1 else "1 row was"
        yield Notice(Kind.INPUT, f"{count} dropped: {reason} ({example}).{remedy}")


def reading_notices(readings: Sequence[Reading]) -> Iterator[Notice]:
    remarks = [text for reading in readings for text in reading.remarks]
    if (more := len(remarks) - _REMARKS_SHOWN) > 1:
        remarks[_REMARKS_SHOWN:] = [f"There are {more:,} more such remarks on other files."]
    return (Notice(Kind.INPUT, text) for text in remarks)


def merge_detail(into: str, reason: str) -> str:
    return f"of {into}: {reason}"


def merge_in(detail: str) -> tuple[str, str]:
    """Reads a `merge_detail`. Earlier releases gave no reason."""
    into, _, reason = detail.removeprefix("of ").rpartition(": ")
    return (into, reason) if reason in REASONS else (detail.removeprefix("of "), EARLIER)


def first_merges(dropped: pa.Table) -> list[Merge]:
    merged = dropped.filter(pc.equal(dropped["reason"], "duplicate"))
    rows = merged.sort_by([("source", "ascending"), ("row", "ascending")])[:_MERGES_SHOWN]
    merges = []
    for row in rows.to_pylist():
        into, reason = merge_in(row["detail"])
        merges.append(Merge(source=row["source"], row=row["row"], into=into, reason=reason))
    return merges


def can_be_fitted(papers: Manifest) -> bool:
    return PapersSummary.of(papers).with_counts >= MIN_PAPERS


def require_enough(counted: int) -> None:
    if counted == 0:
        raise UserError(
            "No paper has a citation count to learn from: export the papers with their counts, "
            "name the column with --column citations=NAME, or run `raysys ingest` on them and "
            "then `raysys signals`, which fetches counts by DOI, PubMed id or arXiv id. "
            f"{_WITHOUT_SCORES}"
        )
    if counted < MIN_PAPERS:
        raise UserError(
            f"The corpus is too small to learn from: it has {counted} papers with counts and needs "
            f"at least {MIN_PAPERS}, so export more of the field (best, thousands over many years)."
            f" {_WITHOUT_SCORES}"
        )
