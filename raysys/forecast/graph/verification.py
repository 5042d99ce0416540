"""The `verdicts` artefact: a language model's verdict on each candidate edge."""

from functools import partial
from typing import Any

import pyarrow as pa
from pydantic import Field

from raysys.corpus.schema import read_parts
from raysys.forecast.data.loading import EDGES, Corpus
from raysys.forecast.graph.candidates import retrieve
from raysys.llm.prompts import Answer, Prompt, Question
from raysys.llm.specs import Llm
from raysys.records import Record
from raysys.runtime.cluster import connect
from raysys.runtime.running import Shared, dataset_of
from raysys.stage import ASKS, Context, Stage
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Outcome, Recipe, digest

_INSTRUCTIONS = """\
You trace how ideas pass from one research paper to another. You are given an earlier paper and a \
later one. Decide whether the later paper was inspired by the earlier: whether it takes up, \
extends or answers the earlier paper's method or findings. Sharing a topic, or using the earlier \
paper as background or as a point of comparison, is not inspiration.
Give your rationale in one or two sentences, then the verdict, then your confidence in that \
verdict as a number from 0 to 1."""


class Verdict(Answer):
    # The extra bounds are for decoding alone: without them a small model may never stop.
    rationale: str = Field(json_schema_extra={"maxLength": 400})
    is_inspired: bool
    confidence: float = Field(ge=0, le=1, json_schema_extra={"multipleOf": 0.01})


class VerdictsSummary(Record):
    failed: int
    cut: int = 0


def verifier(context: Context) -> Llm | None:
    return context.llm_of("graph", takes_flag="graph" in context.targets)


def recipe(context: Context) -> Recipe:
    llm = verifier(context)
    assert llm is not None
    rules = context.settings.graph.model_dump(exclude={"min_confidence"})
    chosen = {"graph": rules, "llm": llm.identity, "context": llm.context_tokens}
    inputs = context["papers"].as_input("links") | context.inputs("embeddings")
    return Recipe(name="verdicts", settings=chosen, inputs=inputs)


def build(context: Context, recipe: Recipe, folder: Folder) -> Outcome:
    corpus, llm = Corpus(context.workspace, context["papers"]), verifier(context)
    assert llm is not None
    connect(context.settings.ray, context.workspace.root)
    rows = retrieve(corpus, context.settings, context["embeddings"], folder / "candidates")
    outcome = Outcome(rows=rows, summary=VerdictsSummary(failed=0, cut=0), models=[llm.model])
    if rows.kept:
        edges = read_parts(folder / "candidates", EDGES)
        ends = pa.StructArray.from_arrays(list(corpus.rows_of(edges)), ["earlier", "later"])
        edges = edges.append_column("rows", ends)
        prompt = partial(_prompt, texts=Shared(corpus.texts()))
        question = Question("verification", prompt, Verdict, answer_tokens=200)
        answers = context.client.ask(llm, question, dataset_of(edges), EDGES.names)
        for number, part in enumerate(answers.parts()):
            folder.write_table(f"{number:06}.parquet", part)
        outcome.summary = VerdictsSummary(failed=answers.failed, cut=answers.cut)
        outcome.notices = answers.notices()
        outcome.provides["verdicts"] = digest([recipe.fingerprint, answers.digest])
    (folder / "candidates").remove()
    return outcome


def _prompt(edge: dict[str, Any], texts: Shared[pa.Array]) -> Prompt:
    """A prompt has only the two texts, so its verdict outlasts a new encoder, ids or dates."""
    pieces = [(f"{end}_paper", texts.value[row].as_py()) for end, row in edge["rows"].items()]
    return Prompt(_INSTRUCTIONS, pieces)


STAGE = Stage(
    needs=("papers", "embeddings"),
    settings=("graph", *ASKS),
    recipe=recipe,
    build=build,
    llms=lambda context: [verifier(context)],
)
