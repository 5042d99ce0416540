"""Quality, time and memory of `forecast` on a real field.

python -m benchmarks.field PAPERS.parquet [FLAGS OF forecast]
"""

import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from benchmarks.measure import measure, print_backtest
from raysys.config.settings import Settings
from raysys.forecast.data.loading import Corpus
from raysys.forecast.models import method_named
from raysys.workspace.store import Workspace

DRAFTS = Path(__file__).parents[1] / "drafts.csv"


def time_one_fame_fit(workspace: Workspace) -> None:
    corpus = Corpus(workspace, workspace.require("papers", "ingest"))
    field = corpus.field(workspace.require("embeddings", "embed"), workspace.manifest("graph"))
    history = field.history(field.calendar.counted, Settings().impact)
    for label in ("with its imports", "warm"):
        started = time.process_time()
        method_named("fame").forecaster.fit(history, Settings(), 0)
        print(f"one fame fit, {label}: {time.process_time() - started:.1f} CPU-seconds")


def write_as_scopus(source: Path, target: Path) -> None:
    """Years only, new ids, a copyright line, and references by title alone."""
    papers = pd.read_parquet(source)
    year = papers["published"].str[:4]
    written = "Author A., " + papers["title"] + ", " + papers["venue"] + ", (" + year + ")"
    cited = dict(zip(papers["id"], written, strict=True))
    export = {
        "Title": papers["title"],
        "Year": year,
        "Source title": papers["venue"],
        "Cited by": papers["citations"],
        "Abstract": papers["abstract"] + " © " + year + " IEEE.",
        "References": ["; ".join(cited[key] for key in keys) for keys in papers["references"]],
        "Source": "Scopus",
        "EID": [f"2-s2.0-{number}" for number in range(len(papers))],
    }
    pd.DataFrame(export).to_csv(target, index=False, encoding="utf-8-sig")


def main(source: str, *flags: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        workspace, scopus = Path(scratch) / "workspace", Path(scratch) / "scopus.csv"
        rest = ("--score", DRAFTS, "-w", workspace, *flags)
        first = measure("first run", "forecast", source, *rest)
        print_backtest(first)
        measure("second run", "forecast", source, *rest)
        measure("score", "score", DRAFTS, "-w", workspace)
        time_one_fame_fit(Workspace(workspace))
        write_as_scopus(Path(source), scopus)
        again = measure("as a Scopus export, with vectors cached", "forecast", scopus, *rest)
        print(f"  {again['ingest']['edges']:,} of {first['ingest']['edges']:,} citations resolved")
        print_backtest(again)


if __name__ == "__main__":
    main(*sys.argv[1:])
