"""Time and memory of ingest and fit on a large synthetic field with precomputed vectors.

python -m benchmarks.scale [PAPERS]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.measure import measure
from raysys.corpus import demo

SIZE, EXTRA_WORDS, VOCABULARY, SHARD = 384, 140, 50_000, 25_000


def write_field(folder: Path, count: int) -> None:
    """Demo papers, padded with Zipf-distributed words to the length of real abstracts."""
    draw = np.random.default_rng(0)
    phrases = [topic[0] for topic in demo.TOPICS] + list(demo.TECHNIQUES)
    directions = draw.normal(size=(len(phrases), SIZE))
    words = np.array([f"word{number}" for number in range(VOCABULARY)])
    frequency = 1 / np.arange(1, VOCABULARY + 1)
    for start in range(0, count, SHARD):
        papers = [demo.paper(index, count) for index in range(start, min(start + SHARD, count))]
        padding = draw.choice(VOCABULARY, (len(papers), EXTRA_WORDS), p=frequency / frequency.sum())
        for paper, extra in zip(papers, padding, strict=True):
            signal = np.array([phrase in paper["title"] for phrase in phrases]) @ directions
            paper["abstract"] += " " + " ".join(words[extra])
            paper["embedding"] = (signal + draw.normal(size=SIZE)).astype(np.float32)
        pq.write_table(pa.Table.from_pylist(papers), folder / f"{start}.parquet")


def main(count: str = "100000") -> None:
    with tempfile.TemporaryDirectory() as papers, tempfile.TemporaryDirectory() as workspace:
        write_field(Path(papers), int(count))
        measure("ingest", "ingest", papers, "-w", workspace)
        measure("fit default", "fit", "-w", workspace)
        measure("graph and fit fame", "fit", "--forecaster", "fame", "-w", workspace)


if __name__ == "__main__":
    main(*sys.argv[1:])
