"""The `phrases` artefact: hashes of the six-word phrases of known papers, to notice copying."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from raysys.corpus.schema import paper_parts, read_parts
from raysys.ideate.data.pairs import PAIRS, held_out_ids
from raysys.stage import Context, Stage
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, Rows
from raysys.workspace.store import Workspace

Hashes = npt.NDArray[np.uint64]

_FILE = "phrases.safetensors"
_WORDS = 6
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_TEXTS_IN_FULL, _MOST_THINNING = 125_000, 8
_BLOCK = 20_000


@dataclass(frozen=True)
class KnownPhrases:
    hashes: Hashes
    """Sorted."""
    thinning: int
    """Of a large corpus, one phrase in this many is kept, chosen by its hash."""

    @classmethod
    def read(cls, folder: Folder) -> "KnownPhrases":
        stored = folder.read_tensors(_FILE)
        return cls(stored["hashes"], int(stored["thinning"]))

    def copying(self, goal: str, idea: str) -> float:
        """Minus the share of the idea's phrases that are a known paper's or the goal's."""
        own, of_goal = (_hashes(pa.array([text]), self.thinning) for text in (idea, goal))
        known = self.hashes.searchsorted(own, "right") > self.hashes.searchsorted(own)
        return -float(np.mean(known | np.isin(own, of_goal))) if len(own) else 0.0


def has_papers(context: Context) -> bool:
    return bool(context.arguments.sources) or "papers" in context.stored


def recipe(context: Context) -> Recipe:
    papers = context.get("papers")
    inputs = context.inputs("pairs") | (papers.as_input("text") if papers else {})
    return Recipe(name="phrases", settings={}, inputs=inputs)


def build(context: Context, recipe: Recipe, folder: Folder) -> Outcome:
    """Hashes the corpus's abstracts and the pairs' ideas, without the held-out goals' papers."""
    workspace, papers, pairs = context.workspace, context.get("papers"), context["pairs"]
    total = pairs.rows.kept + (papers.rows.kept if papers else 0)
    thinning, kept = min(-(-total // _TEXTS_IN_FULL), _MOST_THINNING), 0
    found, held_out = [], held_out_ids(workspace, pairs)
    for table in _texts(workspace, papers, pairs):
        texts = table.filter(~pc.field("id").isin(held_out)).column(1).drop_null()
        kept += len(texts)
        for start in range(0, len(texts), _BLOCK):
            found.append(_hashes(texts[start : start + _BLOCK].combine_chunks(), thinning))
    hashes = np.sort(np.concatenate(found))
    folder.write_tensors(_FILE, {"hashes": hashes, "thinning": np.array(thinning)})
    dropped = {"held out, or without text": total - kept}
    return Outcome(rows=Rows(read=total, kept=kept, dropped=dropped))


STAGE = Stage(needs=("pairs",), may_need={"papers": has_papers}, recipe=recipe, build=build)


def _texts(workspace: Workspace, papers: Manifest | None, pairs: Manifest) -> Iterator[pa.Table]:
    yield read_parts(workspace.folder(pairs) / "pairs", PAIRS, ["id", "idea"])
    if papers:
        parts = paper_parts(workspace, papers)
        yield from (parts.read_table(name, ["id", "abstract"]) for name in parts.sizes())


def _hashes(texts: pa.Array, thinning: int) -> Hashes:
    spaced = pc.replace_substring_regex(pc.utf8_lower(texts), r"[^\pL\pN]+", " ")
    words = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(spaced))
    coded, owners = words.flatten().dictionary_encode(), pc.list_parent_indices(words).to_numpy()
    codes = pd.util.hash_array(coded.dictionary.to_numpy(zero_copy_only=False), categorize=False)
    codes, count = codes[coded.indices.to_numpy()], max(len(owners) - _WORDS + 1, 0)
    hashes = np.zeros(count, np.uint64)
    for offset in range(_WORDS):
        hashes = hashes * _MULTIPLIER + codes[offset : offset + count]
    within_one_text = owners[:count] == owners[_WORDS - 1 :]
    return np.asarray(hashes[within_one_text & (hashes % np.uint64(thinning) == 0)])
