"""The `comparison` artefact: named sources of ideas, compared on the held-out goals."""

import json
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa

from raysys.config.alignment import JudgeSettings
from raysys.errors import UserError
from raysys.forecast.inputs import FIELD
from raysys.ideate.judge.comparison import POLICIES
from raysys.ideate.judge.ideas import IDEAS
from raysys.ideate.judge.judging import REAL, judge_ideas, judge_result, named_judges
from raysys.ideate.judge.measures import held_out_goals, ideas_of, measure
from raysys.ideate.propose.answers import Written, is_refusal
from raysys.ideate.propose.context import earlier_papers, require_pairs_from_papers
from raysys.ideate.propose.questions import (
    PROPOSE,
    Request,
    ask_for_ideas,
    for_sampling,
    plain_question,
)
from raysys.ideate.rl.rewards import RewardFunction, RewardSpec
from raysys.llm.budget.estimates import DryRun
from raysys.llm.specs import Llm, other_llm
from raysys.notices import Kind, Notice
from raysys.runtime.cluster import connect
from raysys.runtime.scaling import capacity
from raysys.runtime.tasks import gather
from raysys.stage import ASKS, Context, Stage
from raysys.workspace.checksums import discard_damaged
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Outcome, Recipe, Rows, digest

WITH_LITERATURE = "+literature"
_SEEN = (
    "A language model may have read these papers in its own training, which raises its closeness "
    "to them. That bears less on the gap between two uses of one model."
)


def recipe(context: Context) -> Recipe:
    settings = context.settings
    chosen = {
        "compared": settings.judge.model_dump(mode="json", include={"sources", "goals", "seed"}),
        "llms": {name: llm.identity for name, llm in _writers(context).items()},
        "judges": {name: llm.identity for name, llm in named_judges(context).items()},
        "prompts": [settings.policy.instructions, settings.ideate.papers],
    }
    field = FIELD if _reads_literature(context) else ()
    inputs = context.inputs("pairs", "reward", "ideas", "published", *field)
    return Recipe(name="comparison", settings=chosen, inputs=inputs)


def build(context: Context, recipe: Recipe, folder: Folder) -> Outcome:
    """Each source writes one idea for each goal, so that no scorer has a say in what is scored."""
    table, notices = _write(context)
    table, spearman = _measured(context, table)
    folder.write_table(IDEAS, table)
    first, *later = context.settings.judge.sources
    contrasts = {name: (name, first) for name in later}
    unaudited = JudgeSettings(judged_goals=None, audit_goals=0)
    summary, remarks = judge_ideas(context, table, contrasts, unaudited, folder)
    summary.independent_spearman = spearman
    return Outcome(
        rows=Rows(read=len(table), kept=len(table)),
        summary=summary,
        models=list(dict.fromkeys(llm.model for llm in _llms(context))),
        notices=[*notices, *remarks, *_notices(context)],
    )


def _writers(context: Context) -> dict[str, Llm]:
    """The language models among the sources, by the sources' names."""
    settings, names = context.settings, context.settings.judge.sources
    if len(set(names)) != len(names) or len(names) < 2:
        raise UserError("--source compares two or more different sources: repeat it for each.")
    return {
        name: for_sampling(other_llm(settings, name.removesuffix(WITH_LITERATURE)), settings)
        for name in names
        if name not in (REAL, *POLICIES)
    }


def _llms(context: Context) -> list[Llm]:
    return [*_writers(context).values(), *named_judges(context).values()]


def _reads_literature(context: Context) -> bool:
    return any(name.endswith(WITH_LITERATURE) for name in context.settings.judge.sources)


def _scratch(context: Context) -> Folder:
    return context.workspace.cache / "comparison"


def _write(context: Context) -> tuple[pa.Table, list[Notice]]:
    """Each source's idea for each goal. A failed call or a refusal leaves it null."""
    goals, tables = held_out_goals(context), []
    written, notices = _ask_writers(context, goals)
    written[REAL] = goals["reference"].to_pylist()
    if context.get("ideas"):
        stored = context.folder("ideas").read_table(IDEAS)
        written |= {policy: ideas_of(stored, policy) for policy in POLICIES}
    for name in context.settings.judge.sources:
        ideas = pa.array([idea or None for idea in written[name]], pa.string())
        named = goals.append_column("source", pa.repeat(name, len(goals)))
        tables.append(named.append_column("idea", ideas))
    return pa.concat_tables(tables), notices


def _ask_writers(context: Context, goals: pa.Table) -> tuple[dict[str, list[str]], list[Notice]]:
    settings, client, writers = context.settings, context.client, _writers(context)
    connect(settings.ray, context.workspace.root)
    if _reads_literature(context):
        require_pairs_from_papers(context)
        earlier = earlier_papers(context, goals, settings.ideate.papers, _scratch(context))

    def ask(name: str) -> tuple[list[Written | None], list[Notice]]:
        question = plain_question(settings.policy.instructions)
        requests = [Request(goal, settings.judge.seed) for goal in goals["goal"].to_pylist()]
        if name.endswith(WITH_LITERATURE):
            question, requests = PROPOSE, [replace(r, offered=earlier[r.goal]) for r in requests]
        return ask_for_ideas(client, writers[name], question, requests, on_ray=True)

    written, notices = {}, []
    for name, (ideas, remarks) in client.each(writers, ask).items():
        written[name] = [i.method if i and not is_refusal(i.method) else "" for i in ideas]
        notices += [Notice(notice.kind, f"{name}: {notice}") for notice in remarks]
    if client.rules.dry_run and writers:
        raise DryRun
    return written, notices


def _measured(context: Context, ideas: pa.Table) -> tuple[pa.Table, float]:
    """`measure` in a Ray task, whose result is kept for a run that is stopped later."""
    import ray

    root, pairs, scratch = context.workspace.root, context["pairs"], _scratch(context)
    spec = RewardSpec(root, context.settings.rl.rewards, context["reward"])
    name = f"{digest([context.inputs('pairs', 'reward'), ideas.to_pydict()])}.json"

    def score() -> None:
        table, spearman = measure(RewardFunction(spec), root, pairs, ideas)
        scratch.write(name, json.dumps([table.to_pydict(), spearman]).encode())

    discard_damaged(scratch)
    if not scratch.exists(name):
        connect(context.settings.ray, root, models=True)
        gpus = 1 if any(capacity("GPU")) else 0
        gather([ray.remote(score).options(num_gpus=gpus).remote()], "Scoring ideas")
    columns, spearman = json.loads(scratch.read(name))
    return pa.table(columns), spearman


def _price_writers(context: Context) -> None:
    _ask_writers(context, held_out_goals(context))


def _notices(context: Context) -> Iterator[Notice]:
    if writers := {llm.model for llm in _writers(context).values()}:
        yield Notice(Kind.TRUST, _SEEN)
    for name, judge in named_judges(context).items():
        if judge.model in writers:
            yield Notice(Kind.TRUST, f"{name} judged its own ideas, and may favour them.")


STAGE = Stage(
    needs=("pairs", "reward", "published"),
    may_need={
        "ideas": lambda context: {*POLICIES} & {*context.settings.judge.sources},
        **dict.fromkeys(FIELD, _reads_literature),
    },
    settings=("judge", *ASKS),
    recipe=recipe,
    build=build,
    result=lambda context: judge_result(context, "comparison", "comparison"),
    llms=_llms,
    scratch=lambda context, _: _scratch(context),
    price=_price_writers,
)
