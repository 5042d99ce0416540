"""The `prompts` stage has extraction prompts ranked by judges that do not know which is which."""

import heapq
import random
import string
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, create_model
from scipy import stats

from raysys.config.settings import Settings
from raysys.errors import UserError
from raysys.ideate.data.extraction import SHIPPED, extraction, instructions_for, source_of
from raysys.llm.prompts import Answer, Prompt, Question
from raysys.llm.specs import Llm, named_llm, other_llm
from raysys.records import Record
from raysys.runtime.cluster import connect
from raysys.runtime.running import dataset_of
from raysys.stage import ASKS, Context, Result, Stage
from raysys.stats import Floats
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Outcome, Recipe, Rows, content_key

RUBRIC = {
    "goal_fidelity": "the goal is the problem that the paper really takes on",
    "idea_fidelity": "the idea is what the paper really proposes, with nothing invented",
    "completeness": "the idea explains the mechanism from input to output",
    "separation": "the goal gives away none of the method",
    "exclusion": "there are no results, comparisons, claims, limitations or future work",
    "specificity": "the detail is technical, and belongs to this paper and no other",
    "coherence": "it reads as clear, connected prose",
    "overall": "how good a record of the paper's goal and idea it is",
}
_INSTRUCTIONS = """\
Several candidates have each drawn a research goal and an idea from the same paper. Mark every \
candidate against the paper alone, from 1 (wrong or missing) through 3 (mixed) to 5 (faultless), \
on each point below. Their order and their length mean nothing.
""" + "\n".join(f"{name}: {meaning}" for name, meaning in RUBRIC.items())
_CANDIDATE = "Goal: {research_goal}\nIdea: {idea_description}"
_PAPER = ["id", "title", "abstract", "body"]
_MOST_PROMPTS = 12


class RankedPrompt(Record):
    prompt: str
    score: float
    clearly_behind: bool
    dimensions: dict[str, float]
    failed: int


class PromptsSummary(Record):
    best: str
    ranking: list[RankedPrompt]
    failed: int


class PromptsResult(PromptsSummary, Result):
    papers: int
    details: str


def recipe(context: Context) -> Recipe:
    settings, options = context.settings, context.settings.extract
    names = list(dict.fromkeys(settings.pick.prompts or SHIPPED | options.prompts))
    if not 2 <= len(names) <= _MOST_PROMPTS:
        raise UserError(f"Between 2 and {_MOST_PROMPTS} prompts can be compared: change --prompts.")
    chosen = {
        "papers": settings.pick.papers,
        "instructions": {name: instructions_for(name, options) for name in names},
        "full_text": options.full_text,
        "llms": [[llm.identity, llm.context_tokens] for llm in _llms(context)],
    }
    return Recipe(name="prompts", settings=chosen, inputs=context.inputs("sample"))


def build(context: Context, recipe: Recipe, folder: Folder) -> Outcome:
    workspace, settings, client = context.workspace, context.settings, context.client
    options, instructions = settings.extract, recipe.settings["instructions"]
    names, (llm, *judges) = list(instructions), _llms(context)
    connect(settings.ray, workspace.root)
    papers = _trial_papers(context.folder("sample"), settings)
    trials = [papers.append_column("prompt", pa.repeat(name, len(papers))) for name in names]
    question = extraction(instructions, options.full_text)
    extracted = client.ask(llm, question, dataset_of(pa.concat_tables(trials)), ["id", "prompt"])
    extractions = extracted.table()
    folder.write_table("extractions.parquet", extractions)

    cases = _cases(papers, extractions, names)
    marks: list[dict[str, Any]] = []
    failed, notices = extracted.failed, extracted.notices()
    judging = _judging(len(names), options.full_text)
    for judge in judges:
        judged = client.ask(judge, judging, dataset_of(cases), ["id", "order", "failed"])
        marks += _marks(judged.table(), judge)
        failed, notices = failed + judged.failed, notices + judged.notices()
    table = pa.Table.from_pylist(marks)
    folder.write_table("marks.parquet", table)
    ranking, kept = _ranking(table, extractions, names), len(table["id"].unique())
    dropped = {"not judged": len(papers) - kept} if kept < len(papers) else {}
    return Outcome(
        rows=Rows(read=len(papers), kept=kept, dropped=dropped),
        summary=PromptsSummary(best=ranking[0].prompt, ranking=ranking, failed=failed),
        models=[llm.model, *(judge.model for judge in judges)],
        notices=notices,
    )


def result(context: Context) -> PromptsResult:
    prompts, details = context["prompts"], str(context.folder("prompts"))
    return PromptsResult.from_stage(
        prompts, papers=prompts.rows.kept, details=details, notices=prompts.notices
    )


def _llms(context: Context) -> list[Llm]:
    """The model that extracts, and then those that mark its work."""
    settings = context.settings
    if not (llm := named_llm(settings)):
        raise UserError("Prompts are tried on a language model: give --llm.")
    judges = [other_llm(settings, name) for name in dict.fromkeys(settings.pick.judges)]
    return [llm, *(judges or [llm])]


def _trial_papers(sample: Folder, settings: Settings) -> pa.Table:
    """Chooses training papers to try the prompts on, those with a full text first."""

    def preference(paper: dict[str, Any]) -> tuple[bool, str]:
        return paper["body"] is None and settings.extract.full_text, content_key(paper["id"])

    parts = (
        sample.read_table(name).filter(pc.field("split") == "train") for name in sample.sizes()
    )
    papers = (paper for part in parts for paper in part.select(_PAPER).to_pylist())
    chosen = heapq.nsmallest(settings.pick.papers, papers, key=preference)
    return pa.Table.from_pylist(chosen).sort_by("id")


def _cases(papers: pa.Table, extractions: pa.Table, names: list[str]) -> pa.Table:
    """Gives each paper its candidates, so that each prompt takes each place equally often."""
    written = {(row["id"], row["prompt"]): row for row in extractions.to_pylist()}
    cases, order = [], list(names)
    for number, paper in enumerate(papers.to_pylist()):
        if number % len(names) == 0:
            random.Random(paper["id"]).shuffle(order)
        order = [*order[1:], order[0]]
        pairs = [written[paper["id"], name] for name in order]
        failed = [bool(pair["failure"]) for pair in pairs]
        texts = ["(nothing)" if pair["failure"] else _CANDIDATE.format_map(pair) for pair in pairs]
        cases.append(paper | {"order": list(order), "texts": texts, "failed": failed})
    return pa.Table.from_pylist(cases)


def _judging(count: int, full_text: bool) -> Question:
    scales: dict[str, Any] = {name: (int, Field(ge=1, le=5)) for name in RUBRIC}
    marks = create_model("Marks", __base__=Answer, **scales)
    letters: dict[str, Any] = dict.fromkeys(string.ascii_uppercase[:count], marks)
    answer = create_model("Judgement", __base__=Answer, **letters)
    return Question("marking", partial(_prompt, full_text=full_text), answer, 32 + 110 * count)


def _prompt(case: dict[str, Any], full_text: bool) -> Prompt:
    letters = zip(string.ascii_uppercase, case["texts"], strict=False)
    candidates = [(f"candidate_{letter}", text) for letter, text in letters]
    return Prompt(_INSTRUCTIONS, [*source_of(case, full_text), *candidates])


def _marks(judged: pa.Table, judge: Llm) -> Iterator[dict[str, Any]]:
    """Lists the marks. An extraction that failed gets the lowest, whatever the judge gave."""
    for case in judged.filter(judged["failure"].is_null()).to_pylist():
        for place, name in enumerate(case["order"]):
            letter = string.ascii_uppercase[place]
            marks = dict.fromkeys(RUBRIC, 1) if case["failed"][place] else case[letter]
            yield {"id": case["id"], "prompt": name, **marks, "judge": judge.model}


def _ranking(marks: pa.Table, extractions: pa.Table, names: list[str]) -> list[RankedPrompt]:
    means = marks.group_by(["prompt", "id"]).aggregate([(point, "mean") for point in RUBRIC])
    by_prompt: dict[str, Floats] = {}  # papers by points of the rubric
    for name in names:
        papers = means.filter(pc.field("prompt") == name).sort_by("id")
        by_prompt[name] = np.column_stack([papers[f"{point}_mean"] for point in RUBRIC])
    ranked = sorted(names, key=lambda name: -by_prompt[name].mean())
    failures = extractions["prompt"].filter(extractions["failure"].is_valid()).to_pylist()
    return [
        RankedPrompt(
            prompt=name,
            score=by_prompt[name].mean(),
            clearly_behind=_is_positive((by_prompt[ranked[0]] - by_prompt[name]).mean(axis=1)),
            dimensions=dict(zip(RUBRIC, by_prompt[name].mean(axis=0), strict=True)),
            failed=failures.count(name),
        )
        for name in ranked
    ]


def _is_positive(differences: Floats) -> bool:
    """Whether the paired 95% interval is above zero."""
    if len(differences) < 2:
        return False
    margin = stats.t.ppf(0.975, len(differences) - 1) * differences.std(ddof=1)
    return bool(differences.mean() > margin / np.sqrt(len(differences)))


STAGE = Stage(
    needs=("sample",),
    settings=("pick", *ASKS),
    offers=("sample",),
    recipe=recipe,
    build=build,
    result=result,
    llms=_llms,
)
