"""The pass before any call: each row's key, and which prompts have no outcome yet."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.llm.attempts import RequestSpec
from raysys.llm.journal.keys import Keys, Places, find, groups, key_array
from raysys.llm.journal.store import write_part
from raysys.llm.prompts import Prompt, size
from raysys.runtime.running import Shared, collect
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import digest

if TYPE_CHECKING:
    import ray.data

_ROWS_A_FILE = 1024
_PLANNED = pa.schema(
    {"key": pa.string(), "size": pa.int64(), "file": pa.string(), "row": pa.int32()}
)


@dataclass(frozen=True)
class CallPlan:
    rows: pa.Table
    """Every row: the columns to keep, and `key`."""
    pending: pa.Table
    """Each prompt to send, once: `key`, `size` in bytes, and its `file` and `row` in `staged`."""
    staged: Folder

    def chunks(self, length: int) -> pa.Table:
        """Runs of adjacent places in `pending`, each within one file."""
        rows = self.pending["row"].to_numpy()
        chunks = [
            {"file": file, "first": int(places[at]), "rows": rows[places[at : at + length]]}
            for file, places in groups(self.pending["file"])
            for at in range(0, len(places), length)
        ]
        return pa.Table.from_pylist(chunks)

    def prompts(self, places: Places) -> Iterator[tuple[int, str, Prompt]]:
        chosen = self.pending.take(places)
        for file, among in groups(chosen["file"]):
            read = read_prompts(self.staged, file, chosen["row"].take(among))
            for place, (key, prompt) in zip(places[among], read, strict=True):
                yield int(place), key, prompt


def make_plan(
    spec: RequestSpec,
    rows: "ray.data.Dataset | pa.Table",
    keep: Sequence[str],
    known: Keys,
    staged: Folder,
) -> CallPlan:
    """`known` is sorted. A dry run stages nothing."""
    plan = partial(_plan_batch, spec, keep, staged)
    if isinstance(rows, pa.Table):
        table = plan(known, rows)
    else:
        shared = Shared(known)
        planned = rows.map_batches(
            lambda batch: plan(shared.value, batch), batch_size=_ROWS_A_FILE, batch_format="pyarrow"
        )
        table = collect(planned, f"Planning {spec.question.name}")
    new = table.select(_PLANNED.names).filter(table["file"].is_valid())
    first = np.unique(key_array(new["key"]), return_index=True)[1]
    pending = new.take(first).sort_by([("file", "ascending"), ("row", "ascending")])
    return CallPlan(table.select([*keep, "key"]), pending, staged)


def read_prompts(staged: Folder, file: str, rows: Any) -> list[tuple[str, Prompt]]:
    chosen = staged.read_table(file).take(rows).to_pydict()
    prompts = (Prompt(*json.loads(text)) for text in chosen["prompt"])
    return list(zip(chosen["key"], prompts, strict=True))


def key_and_size(spec: RequestSpec, prompt: Prompt) -> tuple[str, int]:
    """With the model's identity, which names the journal, the key is all that decides an answer."""
    question, context = spec.question, spec.llm.context_tokens
    messages = question.messages(prompt)
    may_be_cut = context and question.most_tokens(messages) + spec.answer_tokens > context
    key = digest([messages, question.answer_tokens, prompt.sample, context if may_be_cut else None])
    return key, size(messages)


def _plan_batch(
    spec: RequestSpec, keep: Sequence[str], staged: Folder, known: Keys, batch: pa.Table
) -> pa.Table:
    prompts = [spec.question.prompt(row) for row in batch.to_pylist()]
    measured = [key_and_size(spec, prompt) for prompt in prompts]
    keys = pa.chunked_array([[key for key, _ in measured]], pa.string())
    is_new = find(key_array(keys), known) < 0
    file = ""
    if is_new.any() and not spec.rules.dry_run:
        new = (prompts[row] for row in np.flatnonzero(is_new))
        texts = [json.dumps([prompt.instructions, list(prompt.data)]) for prompt in new]
        file = write_part(staged, pa.table({"key": keys.filter(is_new), "prompt": texts}))
    sizes, files = [length for _, length in measured], pc.if_else(is_new, file, None)
    table = pa.table([keys, sizes, files, is_new.cumsum() - 1], schema=_PLANNED)
    for name in keep:
        table = table.append_column(name, batch[name])
    return table
