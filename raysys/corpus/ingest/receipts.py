"""Summarises a corpus from a receipt for each part, taken as the part is written."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.corpus.clean.identifiers import names_of
from raysys.corpus.clean.language import is_not_english
from raysys.corpus.ingest import checks
from raysys.corpus.schema import (
    PAPERS,
    PROVENANCE,
    SIGNALS,
    UNNAMED,
    CorpusFacts,
    PapersSummary,
    read_parts,
)
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Outcome, Rows, content_key, digest, tally

_NOT_IN_REST = ("abstract", "embedding", "references", "retracted", "authors", *PROVENANCE)
# Later stages depend on one facet each, so new counts do not cost new vectors or edges.
FACETS = {
    "text": ["id", "text_key", "embedding"],
    "links": ["id", "published", "precision", "references"],
    "rest": [name for name in PAPERS.names if name not in _NOT_IN_REST],
}


class Receipt(NamedTuple):
    """The counts and digests of one part of a corpus."""

    counts: Counter[str]
    vector_sizes: set[int]
    digests: dict[str, int]

    @classmethod
    def of_part(cls, papers: pa.Table) -> "Receipt":
        sizes = pc.list_value_length(papers["embedding"]).drop_null()
        digests = {facet: _digest(papers.select(columns)) for facet, columns in FACETS.items()}
        # Added apart, so that a corpus with neither keeps the digest of earlier releases.
        digests["rest"] += _digest(papers.select(["id", "authors"]).drop_null())
        digests["rest"] += _digest(papers.select(["id"]).filter(papers["retracted"]))
        counts = Counter(
            papers=len(papers),
            edges=len(pc.list_flatten(papers["references"])),
            no_abstract=papers["abstract"].null_count,
            full_texts=len(papers) - papers["full_text"].null_count,
            vectors=len(sizes),
            findable=_findable(papers.filter(papers["citations"].is_null())),
            not_english=int(is_not_english(papers["title"], papers["abstract"]).sum()),
        )
        return cls(counts, set(sizes.unique().to_pylist()), digests)


def describe(parts: Folder, receipts: Sequence[Receipt], rows: Rows, facts: CorpusFacts) -> Outcome:
    """Works out the summary, notices and digests of the corpus in `parts`."""
    papers = read_parts(parts, PAPERS, ["published", "survey", "retracted", "database", *SIGNALS])
    known = {signal: papers[signal].is_valid().to_numpy() for signal in SIGNALS}
    counts = sum((receipt.counts for receipt in receipts), Counter[str]())
    given = facts.model_dump(
        exclude_unset=True, include={*CorpusFacts.model_fields} - {"counted_by"}
    )
    summary = PapersSummary(
        **given,
        counted_by=tally(papers["database"].filter(known["citations"]).fill_null(UNNAMED)),
        databases=sorted(papers["database"].drop_null().unique().to_pylist()),
        first_year=pc.min(papers["published"]).as_py().year,
        last_year=pc.max(papers["published"]).as_py().year,
        signals={signal: int(mask.sum()) for signal, mask in known.items() if mask.any()},
        with_counts=int(np.any(list(known.values()), axis=0).sum()),
        total_citations=pc.sum(papers["citations"]).as_py(),
        retracted=pc.sum(papers["retracted"], min_count=0).as_py(),
        surveys=pc.sum(papers["survey"]).as_py(),
        edges=counts["edges"],
        no_abstract=counts["no_abstract"],
        vectors=counts["vectors"],
        full_texts=counts["full_texts"],
        vector_sizes=sorted({size for r in receipts for size in r.vector_sizes}),
    )
    facets = {f"papers.{name}": digest(sum(r.digests[name] for r in receipts)) for name in FACETS}
    return Outcome(
        rows=rows,
        summary=summary,
        notices=list(checks.notices(summary, papers, counts["findable"], counts["not_english"])),
        provides=facets | {"papers": digest([facets, summary.counted_on.isoformat()])},
    )


def _findable(papers: pa.Table) -> int:
    columns = (papers[name].to_pylist() for name in ("id", "doi", "aliases"))
    return sum(map(bool, map(names_of, *columns)))


def _digest(table: pa.Table) -> int:
    """Sums the rows' hashes, so that neither their order nor their division into parts matters."""
    columns = []
    for name in table.column_names:
        if name == "embedding":
            vectors = table[name].to_numpy()
            columns.append([None if v is None else v.tobytes().hex() for v in vectors])
        else:
            columns.append(table[name].to_pylist())
    return sum(int(content_key(repr(row)), 16) for row in zip(*columns, strict=True))
