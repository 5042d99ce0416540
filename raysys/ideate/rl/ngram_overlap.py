"""The `phrases` artefact: hashes of the six-word phrases of known papers, to notice copying."""

import math
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from raysys.corpus.schema import paper_parts
from raysys.ideate.data.pairs import held_out_ids
from raysys.runtime.tasks import run_task
from raysys.stage import Context, Stage
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Outcome, Recipe, Rows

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
        of_idea, of_goal = (_hashes(pa.array([text]), self.thinning) for text in (idea, goal))
        known = self.hashes.searchsorted(of_idea, "right") > self.hashes.searchsorted(of_idea)
        return -float(np.mean(known | np.isin(of_idea, of_goal))) if len(of_idea) else 0.0


def has_papers(context: Context) -> bool:
    return bool(context.arguments.sources) or "papers" in context.stored


def recipe(context: Context) -> Recipe:
    papers = context.get("papers")
    inputs = context.inputs("pairs") | (papers.as_input("text") if papers else {})
    return Recipe(name="phrases", settings={}, inputs=inputs)


def build(context: Context, recipe: Recipe, folder: Folder) -> Outcome:
    """Hashes the corpus's abstracts and the pairs' ideas, without the held-out goals' papers."""
    import ray

    columns, total = {"idea": context.folder("pairs") / "pairs"}, context["pairs"].rows.kept
    if papers := context.get("papers"):
        columns["abstract"] = paper_parts(context.workspace, papers)
        total += papers.rows.kept
    thinning = min(math.ceil(total / _TEXTS_IN_FULL), _MOST_THINNING)
    held_out = ray.put(held_out_ids(context.workspace, context["pairs"]))
    parts = [
        ray.remote(_hash_part).remote(files, name, column, held_out, thinning)
        for column, files in columns.items()
        for name in files.sizes()
    ]
    kept = run_task("Hashing known phrases", _write, folder, thinning, *parts)
    dropped = {"held out, or without text": total - kept}
    return Outcome(rows=Rows(read=total, kept=kept, dropped=dropped))


STAGE = Stage(
    needs=("pairs",), may_need={"papers": has_papers}, recipe=recipe, build=build, side_by_side=True
)


def _hash_part(
    files: Folder, name: str, column: str, held_out: pa.Array, thinning: int
) -> tuple[int, list[Hashes]]:
    """How many of the file's texts were hashed, and their hashes in blocks."""
    table = files.read_table(name, ["id", column])
    texts = table.filter(~pc.field("id").isin(held_out))[column].drop_null()
    blocks = (texts[start : start + _BLOCK] for start in range(0, len(texts), _BLOCK))
    return len(texts), [_hashes(block.combine_chunks(), thinning) for block in blocks]


def _write(folder: Folder, thinning: int, *parts: tuple[int, list[Hashes]]) -> int:
    hashes = np.sort(np.concatenate([block for _, blocks in parts for block in blocks]))
    folder.write_tensors(_FILE, {"hashes": hashes, "thinning": np.array(thinning)})
    return sum(texts for texts, _ in parts)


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
