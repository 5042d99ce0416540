import shutil

import pyarrow as pa

from raysys.corpus.schema import PAPERS, conform, paper_parts
from raysys.forecast.data.loading import Corpus

PARTS, LONG = 130, 2**24


def test_over_2_gib_of_abstracts_are_read_a_part_at_a_time(released):
    """On disk each part is a few kilobytes, and in memory only one is held."""
    papers = released.workspace.manifest("papers")
    parts = paper_parts(released.workspace, papers)
    [first] = parts.sizes()
    two = parts.read_table(first).slice(0, 2)
    parts.write_table(first, conform(two, PAPERS, abstract=pa.array(["a" * LONG, None])))
    for number in range(1, PARTS):
        shutil.copy(parts.path_of(first), parts.path_of(f"{number}-{first}"))
    corpus = Corpus(released.workspace, papers)
    assert PARTS * LONG > 2**31
    assert corpus.has_abstract.tolist() == [
        row % 2 == 0 for row in corpus.index["stored"].to_pylist()
    ]
