"""What is recorded about a corpus: a receipt for each part as it is written, and their sum."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.corpus.ingest import checks
from raysys.corpus.schema import PAPERS, PROVENANCE, SIGNALS, read_parts
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Outcome, Rows, content_key, digest, tally

# Later stages depend on one facet each, so new counts do not cost new vectors or edges.
FACETS = {
    "text": ["id", "text_key", "embedding"],
    "links": ["id", "published", "precision", "references"],
    "rest": [
        n for n in PAPERS.names if n not in ("abstract", "embedding", "references", *PROVENANCE)
    ],
}
UNNAMED = "an unnamed database"

_SUMMED = ("edges", "no_abstract", "vectors", "full_texts")


def receipt(papers: pa.Table) -> dict[str, Any]:
    widths = pc.list_value_length(papers["embedding"]).drop_null()
    return {
        "papers": len(papers),
        "edges": len(pc.list_flatten(papers["references"])),
        "no_abstract": papers["abstract"].null_count,
        "full_texts": len(papers) - papers["full_text"].null_count,
        "vectors": len(widths),
        "widths": ",".join(map(str, widths.unique().to_pylist())),
        **{facet: str(_digest(papers.select(columns))) for facet, columns in FACETS.items()},
    }


def described(
    parts: Folder, receipts: Sequence[Mapping[str, Any]], rows: Rows, facts: Mapping[str, Any]
) -> Outcome:
    """`facts` are those of the summary that the papers do not show."""
    papers = read_parts(parts, PAPERS, ["published", "survey", "database", *SIGNALS])
    known = {signal: papers[signal].is_valid().to_numpy() for signal in SIGNALS}
    summary = {
        **facts,
        "databases": sorted(papers["database"].drop_null().unique().to_pylist()),
        "counted_by": tally(papers["database"].filter(known["citations"]).fill_null(UNNAMED)),
        "first_year": pc.min(papers["published"]).as_py().year,
        "last_year": pc.max(papers["published"]).as_py().year,
        "signals": {signal: int(mask.sum()) for signal, mask in known.items() if mask.any()},
        "with_counts": int(np.any(list(known.values()), axis=0).sum()),
        "surveys": pc.sum(papers["survey"]).as_py(),
        **{key: sum(r[key] for r in receipts) for key in _SUMMED},
        "vector_sizes": sorted({int(w) for r in receipts for w in r["widths"].split(",") if w}),
    }
    facets = {f"papers.{name}": digest(sum(int(r[name]) for r in receipts)) for name in FACETS}
    return Outcome(
        rows=rows,
        summary=summary,
        notices=list(checks.notices(summary, papers)),
        provides=facets | {"papers": digest([facets, summary["counted_on"]])},
    )


def _digest(table: pa.Table) -> int:
    """A sum over rows, so that neither their order nor their division into parts matters."""
    columns = [
        [None if v is None else v.tobytes().hex() for v in column.to_numpy()]
        if name == "embedding"
        else column.to_pylist()
        for name, column in zip(table.column_names, table.columns, strict=True)
    ]
    return sum(int(content_key(repr(row)), 16) for row in zip(*columns, strict=True))
