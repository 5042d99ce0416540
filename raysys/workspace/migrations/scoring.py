"""Reads what a model of any revision stores for scoring, and the scores that it gave.

Revision 2 added DOIs. Revision 3 added the field's name, its language and the library. Revision 4
added the discount.
"""

import json

import pyarrow as pa

from raysys.records import Json
from raysys.workspace.folder import Folder, Tensors
from raysys.workspace.manifest import Manifest


def read_papers(folder: Folder, model: Manifest) -> pa.Table:
    papers = folder.read_table("papers.parquet").combine_chunks()
    if model.revision < 2:
        return papers.append_column("doi", pa.nulls(len(papers), pa.string()))
    return papers


def read_language(folder: Folder, model: Manifest) -> Tensors | None:
    return folder.read_tensors("screen.safetensors") if model.revision >= 3 else None


def stands_alone(model: Manifest) -> bool:
    """Whether it has its library and the name of its field, and so needs no corpus."""
    return model.revision >= 3


def predates_discount(model: Manifest) -> bool:
    return model.revision < 4


def read_scores(folder: Folder, scores: Manifest) -> list[Json]:
    """Before revision 3, a draft's note may be all that was said of it."""
    drafts: list[Json] = json.loads(folder.read("scores.json"))
    if scores.revision < 3:
        for draft in drafts:
            if draft["note"] and not (draft.get("warnings") or draft.get("remarks")):
                draft["remarks"] = [draft["note"]]
    return drafts
