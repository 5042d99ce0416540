"""A synthetic field as shards in the format of Semantic Scholar's datasets.

The papers are those of `demo`, padded to the length of real abstracts, with 20 references each and
a vector. A tenth as many again are outside the funnel. No two datasets share an order.
"""

import gzip
import json
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from raysys.corpus import demo

SIZE, REFERENCES = 384, 20
_EXTRA_WORDS, _VOCABULARY, _SHARD = 105, 50_000, 50_000
_PHRASES = [phrase.lower() for phrase in demo.TASKS + demo.TECHNIQUES]
_DIRECTIONS = np.random.default_rng(0).normal(size=(len(_PHRASES), SIZE))
_PRIME = 299_999_977


def corpus_id(index: Any) -> Any:
    """Distinct, and unrelated to the date."""
    return 10**7 + index * 123_456_791 % _PRIME


def vector(title: str, draw: np.random.Generator) -> np.ndarray:
    signal = np.array([phrase in title.lower() for phrase in _PHRASES]) @ _DIRECTIONS
    return (signal + draw.normal(size=SIZE) / 2).astype(np.float32)


def write_shards(folder: Path, count: int, shard: int = _SHARD) -> None:
    shards = -(-count // shard)
    with ProcessPoolExecutor() as pool:
        list(pool.map(partial(_write, folder, count, shards), range(shards)))


def _write(folder: Path, count: int, shards: int, number: int) -> None:
    draw = np.random.default_rng(number)
    papers = {index: demo.paper(index, count) for index in range(number, count, shards)}

    def lines(dataset: str, shift: int, records: Iterable[dict[str, Any]]) -> None:
        path = folder / dataset / f"{dataset}-{(number + shift) % shards:03}.gz"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress("".join(f"{json.dumps(r)}\n" for r in records).encode(), 1))

    others = [_paper(count + index, papers[index]) for index in list(papers)[::10]]
    for other, change in zip(others, draw.integers(3, size=len(others)), strict=True):
        medicine = [{"category": "Medicine", "source": "external"}]
        other.update(
            [
                {"isopenaccess": False},
                {"s2fieldsofstudy": medicine},
                {"year": 2005, "publicationdate": None},
            ][change]
        )
    lines("papers", 0, [*map(_paper, papers, papers.values()), *others])
    lines("abstracts", 1, _abstracts(papers, draw))
    lines("citations", 2, _citations(list(papers), count, draw))
    vectors = np.stack([vector(paper["title"], draw) for paper in papers.values()])
    table = {
        "corpusid": corpus_id(np.array(list(papers))),
        "embedding": pa.FixedSizeListArray.from_arrays(vectors.ravel(), SIZE),
    }
    pq.write_table(pa.table(table), folder / f"vectors-{number:03}.parquet", use_dictionary=False)


def _paper(index: int, paper: dict[str, Any]) -> dict[str, Any]:
    key = corpus_id(index)
    return {
        "corpusid": key,
        "externalids": {"CorpusId": str(key), "DOI": f"10.5555/{key}", "ArXiv": None, "MAG": None},
        "title": paper["title"],
        "authors": [],
        "venue": paper["venue"],
        "year": int(paper["published"][:4]),
        "publicationdate": paper["published"],
        "referencecount": REFERENCES,
        "citationcount": paper["citations"],
        "influentialcitationcount": paper["citations"] // 10,
        "isopenaccess": True,
        "s2fieldsofstudy": [{"category": "Computer Science", "source": "s2-fos-model"}],
        "publicationtypes": None,
        "journal": None,
    }


def _abstracts(papers: dict[int, Any], draw: np.random.Generator) -> Iterable[dict[str, Any]]:
    words = np.array([f"word{number}" for number in range(_VOCABULARY)], object)
    frequency = 1 / np.arange(1, _VOCABULARY + 1)
    padding = draw.choice(words, (len(papers), _EXTRA_WORDS), p=frequency / frequency.sum())
    for (index, paper), extra in zip(papers.items(), padding, strict=True):
        text = f"{paper['abstract']} {' '.join(extra)}"
        yield {"corpusid": corpus_id(index), "abstract": text, "openaccessinfo": None}


def _citations(
    citing: list[int], count: int, draw: np.random.Generator
) -> Iterable[dict[str, Any]]:
    """To earlier papers of the same topic. As in a real release, some repeat and some are null."""
    topics = len(demo.TOPICS)
    for index in citing:
        earlier = min(index // topics, max(count // 15, REFERENCES))
        back = draw.choice(earlier, min(earlier, REFERENCES), replace=False) + 1
        cited = corpus_id(index - topics * back).tolist()
        for other in (*cited, *cited[:1], None):
            yield {
                "citingcorpusid": corpus_id(index),
                "citedcorpusid": other,
                "isinfluential": False,
                "contexts": None,
                "intents": None,
            }
