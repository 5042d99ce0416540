"""Extracts a goal and an idea from each sampled paper, and keeps its class."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import JsonValue

from raysys.corpus.schema import read_parts
from raysys.errors import UserError
from raysys.ideate.data.extraction import extraction, instructions_for
from raysys.ideate.data.sample import SAMPLED
from raysys.ideate.data.sentences import goal_and_idea
from raysys.ideate.data.stratify import DRAWN, SplitSummary, part_counts
from raysys.llm.specs import Llm
from raysys.notices import Kind, Notice
from raysys.runtime.cluster import connect
from raysys.runtime.running import drain, read_papers
from raysys.stage import Context
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, Rows, content_key, digest, tally
from raysys.workspace.store import Workspace

PAIRS = pa.schema([*DRAWN, ("goal", pa.string()), ("idea", pa.string())])
SPLITTER = "sentence splitter"
_FAILED = pa.schema({"id": pa.string(), "failure": pa.string(), "detail": pa.string()})
_NO_METHOD = "no method sentence"
_SPLITTER_USED = "Pairs come from a sentence splitter: --llm extracts better ones."


class PairsSummary(SplitSummary):
    source: str
    """Where the pairs came from: a model, the user's file, or the sentence splitter."""
    failed: int
    cut: int
    llm: dict[str, JsonValue] | None
    """The settings of the model that extracted the pairs."""


def extractor(context: Context) -> Llm | None:
    return context.llm_of("pairs", takes_flag="pairs" in context.offered)


def recipe(context: Context) -> Recipe:
    options, chosen = context.settings.extract, {}
    if llm := extractor(context):
        instructions = instructions_for(options.prompt, options)
        custom = {options.prompt: instructions} if options.prompt in options.prompts else {}
        used = {"prompt": options.prompt, "prompts": custom, "full_text": options.full_text}
        chosen = {"extract": used, "asked": [llm.identity, llm.context_tokens, instructions]}
    return Recipe(name="pairs", settings=chosen, inputs=context.inputs("sample"))


def build(context: Context, recipe: Recipe, folder: Folder) -> Outcome:
    workspace, settings, sample = context.workspace, context.settings, context["sample"]
    options, llm = settings.extract, extractor(context)
    instructions = instructions_for(options.prompt, options)
    connect(settings.ray, workspace.root)
    papers = read_papers(workspace.folder(sample), SAMPLED.names)
    answers = None
    if llm:
        question = extraction({options.prompt: instructions}, options.full_text)
        answers = context.client.ask(llm, question, papers, DRAWN.names)
        names = {"research_goal": "goal", "idea_description": "idea"}
        for part in answers.parts():
            _write(part.rename_columns(names), folder)
    else:
        split = papers.map_batches(
            partial(split_abstracts, out=folder), batch_size=2048, batch_format="pyarrow"
        )
        drain(split, "Splitting abstracts", sample.rows.kept)
    dropped = tally(read_parts(folder / "failed", _FAILED, ["failure"])["failure"])
    kept = sample.rows.kept - sum(dropped.values())
    if kept < sample.rows.kept / 2 and not llm:
        raise UserError(
            f"The sentence splitter, which reads English abstracts, found an idea in {kept:,} "
            f"of {sample.rows.kept:,} papers: extract with --llm, or give --pairs."
        )
    counts = part_counts(read_parts(folder / "pairs", PAIRS, ["half", "split", "label"]))
    summary = PairsSummary(
        **dict(SplitSummary.of(sample), parts=counts),
        source=llm.model if llm else SPLITTER,
        failed=answers.failed if answers else 0,
        cut=answers.cut if answers else 0,
        llm=llm.model_dump(mode="json") if llm else None,
    )
    return Outcome(
        rows=Rows(read=sample.rows.kept, kept=kept, dropped=dropped),
        summary=summary,
        models=[llm.model] if llm else [],
        notices=answers.notices() if answers else [Notice(Kind.SKIPPED, _SPLITTER_USED)],
        provides={"pairs": digest([recipe.fingerprint, answers.digest if answers else None])},
    )


def read_pairs(workspace: Workspace, pairs: Manifest, half: str, split: str) -> pa.Table:
    """Reads the pairs of one half and split, in order of id."""
    folder = workspace.folder(pairs) / "pairs"
    wanted = (pc.field("half") == half) & (pc.field("split") == split)
    table = pa.concat_tables(folder.read_table(name).filter(wanted) for name in folder.sizes())
    if len(table) < 2:
        raise UserError(f"The {half} half has {len(table)} {split} pairs: sample more papers.")
    return table.sort_by("id")


def held_out_ids(workspace: Workspace, pairs: Manifest) -> pa.Array:
    """Returns the ids of the papers whose goals the generator is validated and tested on."""
    table = read_parts(workspace.folder(pairs) / "pairs", PAIRS, ["id", "half", "split"])
    held_out = (pc.field("half") == "generator") & (pc.field("split") != "train")
    return table.filter(held_out)["id"].combine_chunks()


def shuffled(pairs: pa.Table, seed: int) -> pa.Table:
    return pairs.take(np.random.default_rng(seed).permutation(len(pairs)))


def split_abstracts(batch: pa.Table, out: Folder) -> dict[str, list[int]]:
    """Writes the batch's pairs to `out/pairs`, and the papers that gave none to `out/failed`."""
    texts = (batch["title"].to_pylist(), batch["abstract"].fill_null("").to_pylist())
    found = list(map(goal_and_idea, *texts))
    own = {
        "goal": [pair and pair[0] for pair in found],
        "idea": [pair and pair[1] for pair in found],
        "failure": [None if pair else _NO_METHOD for pair in found],
    }
    for name, values in own.items():
        batch = batch.append_column(name, pa.array(values, pa.string()))
    _write(batch.append_column("detail", batch["abstract"]), out)
    return {"done": [len(batch)]}


def _write(table: pa.Table, out: Folder) -> None:
    name, failed = f"{content_key(table['id'][0].as_py())}.parquet", table["failure"].is_valid()
    (out / "pairs").write_table(name, table.filter(pc.invert(failed)).select(PAIRS.names))
    if pc.any(failed).as_py():
        (out / "failed").write_table(name, table.filter(failed).select(_FAILED.names))
