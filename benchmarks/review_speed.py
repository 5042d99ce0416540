"""Times `review` from start to end: a manuscript, and tables of a corpus's own papers.

python -m benchmarks.review_speed WORKSPACE paper.pdf [vis.parquet]
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow.parquet as pq

ROWS = 100


def timed(workspace: str, file: Path, folder: str) -> str:
    command = [sys.executable, "-m", "raysys", "review", str(file), "-w", workspace]
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run([*command, "--html", f"{folder}/page.html"], capture_output=True, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    used = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return f"{time.perf_counter() - started:.1f} s, and {used:.1f} CPU-seconds"


def main(workspace: str, manuscript: str, corpus: str | None = None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        print(f"{manuscript}: {timed(workspace, Path(manuscript), folder)}")
        if corpus:
            papers = pq.read_table(corpus, columns=["title", "abstract", "references"])
            pq.write_table(papers[-ROWS:], table := Path(folder, "drafts.parquet"))
            print(f"{ROWS} drafts: {timed(workspace, table, folder)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
