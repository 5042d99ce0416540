"""The `prompts` stage has extraction prompts ranked by judges that do not know which is which."""

import random
import string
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
from raysys.runtime.running import among, collect, dataset_of, read_papers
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
    rows = pa.concat_tables(
        papers.append_column("prompt", pa.repeat(n, len(papers))) for n in names
    )
    question = extraction(instructions, options.full_text)
    extracted = client.ask(llm, question, dataset_of(rows), ["id", "prompt"])
    outputs = extracted.table()
    folder.write_table("extractions.parquet", outputs)

    cases = _cases(papers, outputs, names)
    marks, failed, notices = [], extracted.failed, extracted.notices()
    judging = _judging(len(names), options.full_text)
    for judge in judges:
        judged = client.ask(judge, judging, dataset_of(cases), ["id", "order", "failed"])
        marks += [row | {"judge": judge.model} for row in _marks(judged.table())]
        failed, notices = failed + judged.failed, notices + judged.notices()
    table = pa.Table.from_pylist(marks)
    folder.write_table("marks.parquet", table)
    ranking, kept = _ranking(table, outputs, names), len(table["id"].unique())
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


STAGE = Stage(
    needs=("sample",),
    settings=("pick", *ASKS),
    offers=("sample",),
    recipe=recipe,
    build=build,
    result=result,
    llms=_llms,
)


def _trial_papers(sample: Folder, settings: Settings) -> pa.Table:
    """Chooses training papers to try the prompts on, those with a full text first."""
    found: list[tuple[bool, str, str]] = []
    for name in sample.sizes():
        part = sample.read_table(name, ["id", "split", "body"]).filter(pc.field("split") == "train")
        own = zip(part["body"].is_null().to_pylist(), part["id"].to_pylist(), strict=True)
        found += [(bare and settings.extract.full_text, content_key(id_), id_) for bare, id_ in own]
        found = sorted(found)[: settings.pick.papers]
    ids = pa.array([id_ for *_, id_ in found])
    papers = among(read_papers(sample, ["id", "title", "abstract", "body"]), ids)
    return collect(papers, "Choosing papers", len(ids)).sort_by("id")


def _cases(papers: pa.Table, outputs: pa.Table, names: list[str]) -> pa.Table:
    """Gives each paper its candidates, so that each prompt takes each place equally often."""
    written = {(row["id"], row["prompt"]): row for row in outputs.to_pylist()}
    cases, order = [], list(names)
    for number, paper in enumerate(papers.to_pylist()):
        if number % len(names) == 0:
            random.Random(paper["id"]).shuffle(order)
        order = [*order[1:], order[0]]
        own = [written[paper["id"], name] for name in order]
        failed = [bool(output["failure"]) for output in own]
        texts = ["(nothing)" if o["failure"] else _CANDIDATE.format_map(o) for o in own]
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


def _marks(judged: pa.Table) -> list[dict[str, Any]]:
    """Lists the marks. An extraction that failed gets the lowest, whatever the judge gave."""
    return [
        {"id": case["id"], "prompt": name, **(dict.fromkeys(RUBRIC, 1) if failed else case[letter])}
        for case in judged.filter(judged["failure"].is_null()).to_pylist()
        for letter, name, failed in zip(
            string.ascii_uppercase, case["order"], case["failed"], strict=False
        )
    ]


def _ranking(marks: pa.Table, outputs: pa.Table, names: list[str]) -> list[RankedPrompt]:
    by_paper = (
        marks.group_by(["prompt", "id"]).aggregate([(n, "mean") for n in RUBRIC]).sort_by("id")
    )
    points: dict[str, Floats] = {}  # papers by dimensions
    for name in names:
        own = by_paper.filter(pc.field("prompt") == name)
        points[name] = np.stack([own[f"{n}_mean"].to_numpy() for n in RUBRIC], axis=1)
    ranked = sorted(names, key=lambda name: -points[name].mean())
    failures = outputs["prompt"].filter(outputs["failure"].is_valid()).to_pylist()
    return [
        RankedPrompt(
            prompt=name,
            score=float(points[name].mean()),
            clearly_behind=_is_positive((points[ranked[0]] - points[name]).mean(axis=1)),
            dimensions=dict(zip(RUBRIC, points[name].mean(axis=0).tolist(), strict=True)),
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
