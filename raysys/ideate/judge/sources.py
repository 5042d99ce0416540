"""The `comparison` artefact: named sources of ideas, compared on the held-out goals."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.config.settings import Settings
from raysys.errors import UserError
from raysys.forecast.inputs import FIELD, corpus_of
from raysys.ideate.judge.cases import QUESTION
from raysys.ideate.judge.comparison import GoalMean, estimate, majority
from raysys.ideate.judge.ideas import IDEAS, SOURCES, held_out_goals, score_independently
from raysys.ideate.judge.judging import named_judges
from raysys.ideate.propose import plain
from raysys.ideate.propose.context import earlier_papers, require_pairs_from_papers
from raysys.ideate.propose.grounded import ask_for_ideas
from raysys.ideate.propose.literature import Source
from raysys.ideate.propose.plain import for_sampling
from raysys.ideate.propose.questions import PROPOSE, as_row
from raysys.ideate.propose.refusals import is_refusal
from raysys.ideate.reward.audit import audit_notices
from raysys.ideate.rl.rewards import RewardFunction, RewardSpec
from raysys.llm.budget.estimates import DryRun
from raysys.llm.client import LlmClient
from raysys.llm.specs import Llm, other_llm
from raysys.notices import Kind, Notice
from raysys.records import Record
from raysys.stage import ASKS, Context, Result, Stage
from raysys.stats import Floats
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, Rows
from raysys.workspace.store import Workspace

REAL, WITH_LITERATURE = "real", "+literature"
_SEEN = (
    "A language model may have read these papers in its own training, which raises its closeness "
    "to them. That bears less on the gap between two uses of one model."
)


class Compared(Record):
    means: dict[str, GoalMean]
    differences: dict[str, GoalMean]
    """Each later source less the first, on the goals that both have an idea for."""


class ComparisonSummary(Record):
    goals: int
    sources: list[str]
    scores: dict[str, Compared]


@dataclass(frozen=True)
class Contenders:
    """What each kind of source writes with."""

    llms: Mapping[str, Llm]
    """By the source's name."""
    policies: Manifest | None
    """The `ideas` artefact."""
    earlier: Callable[[pa.Table], Mapping[str, Sequence[Source]]]
    """Finds each goal's earlier papers."""
    inputs: Mapping[str, str]


class ComparisonResult(ComparisonSummary, Result):
    ideas: str


def recipe(context: Context) -> Recipe:
    settings, contenders = context.settings, _contenders(context)
    chosen = {
        "compared": settings.judge.model_dump(mode="json", include={"sources", "goals", "seed"}),
        "llms": {name: llm.identity for name, llm in contenders.llms.items()},
        "judges": {name: llm.identity for name, llm in named_judges(context).items()},
        "prompts": [settings.policy.instructions, settings.ideate.papers],
    }
    inputs = context.inputs("pairs", "reward") | dict(contenders.inputs)
    return Recipe(name="comparison", settings=chosen, inputs=inputs)


def build(context: Context, recipe: Recipe, folder: Folder) -> Outcome:
    """Each source writes one idea for each goal, so that no scorer has a say in what is scored."""
    workspace, settings, client = context.workspace, context.settings, context.client
    pairs, contenders, judges = context["pairs"], _contenders(context), named_judges(context)
    options, names = settings.judge, list(settings.judge.sources)
    rewards = RewardSpec(workspace.root, settings.rl.rewards, context["reward"])
    goals, notices = held_out_goals(workspace, pairs, options), list[Notice]()
    written = write_ideas(workspace, settings, goals, contenders, client, notices)
    table = pa.Table.from_pylist(
        [
            goal | {"source": name, "idea": idea}
            for name in names
            for goal, idea in zip(goals.to_pylist(), written[name], strict=True)
        ]
    )
    answered = np.array([bool(idea) for idea in table["idea"].to_pylist()])
    table = score_independently(workspace, pairs, table)[0]
    scores = _scores(RewardFunction(rewards), table)
    if judges:
        scores["impact_rate"] = _verdicts(table, answered, client, judges, notices)
    scores = {name: np.where(answered, own, np.nan) for name, own in scores.items()}
    scores["answered"] = answered.astype(float)
    folder.write_table(IDEAS, pa.table(table.to_pydict() | scores))
    compared = {name: _compared(names, own) for name, own in scores.items()}
    return Outcome(
        rows=Rows(read=len(table), kept=len(table)),
        summary=ComparisonSummary(goals=len(goals), sources=names, scores=compared),
        models=list({llm.model: 0 for llm in (*contenders.llms.values(), *judges.values())}),
        notices=[*notices, *_notices(contenders, judges)],
    )


def result(context: Context) -> ComparisonResult:
    notices = context.training_notices("comparison") + audit_notices(context.folder("reward"))
    ideas = f"{context.folder('comparison')}/{IDEAS}"
    return ComparisonResult.from_stage(context["comparison"], notices=notices, ideas=ideas)


def _writers(context: Context) -> dict[str, Llm]:
    """The language models among the sources, by the sources' names."""
    settings, names = context.settings, context.settings.judge.sources
    if len(set(names)) != len(names) or len(names) < 2:
        raise UserError("--source compares two or more different sources: repeat it for each.")
    return {
        name: for_sampling(other_llm(settings, name.removesuffix(WITH_LITERATURE)), settings)
        for name in names
        if name not in (REAL, *SOURCES)
    }


def _reads_literature(context: Context) -> bool:
    return any(name.endswith(WITH_LITERATURE) for name in context.settings.judge.sources)


def _contenders(context: Context) -> Contenders:
    def earlier(goals: pa.Table) -> Mapping[str, Sequence[Source]]:
        require_pairs_from_papers(context)
        count = context.settings.ideate.papers
        return earlier_papers(corpus_of(context), context["embeddings"], goals, count)

    inputs = context.inputs("ideas", *(FIELD if _reads_literature(context) else ()))
    return Contenders(_writers(context), context.get("ideas"), earlier, inputs)


def _price_writing(context: Context) -> None:
    workspace, settings = context.workspace, context.settings
    goals = held_out_goals(workspace, context["pairs"], settings.judge)
    write_ideas(workspace, settings, goals, _contenders(context), context.client, [])


STAGE = Stage(
    needs=("pairs", "reward"),
    may_need={
        "ideas": lambda context: {*SOURCES} & {*context.settings.judge.sources},
        **dict.fromkeys(FIELD, _reads_literature),
    },
    settings=("judge", *ASKS),
    recipe=recipe,
    build=build,
    result=result,
    llms=lambda context: [*_writers(context).values(), *named_judges(context).values()],
    price=_price_writing,
)


def write_ideas(
    workspace: Workspace,
    settings: Settings,
    goals: pa.Table,
    contenders: Contenders,
    client: LlmClient,
    notices: list[Notice],
) -> dict[str, list[str]]:
    """Each source's idea for each goal. A failed call or a refusal leaves it empty."""
    texts, written, seed = goals["goal"].to_pylist(), {}, settings.judge.seed
    reads = any(name.endswith(WITH_LITERATURE) for name in contenders.llms)
    earlier = contenders.earlier(goals) if reads else {}

    def ask(name: str) -> tuple[list[str | None], list[Notice]]:
        llm = contenders.llms[name]
        if not name.endswith(WITH_LITERATURE):
            return plain.ask(client, llm, settings, [(goal, seed) for goal in texts])
        offers = [earlier[goal] for goal in texts]
        rows = [as_row(goal, earlier[goal], seed) for goal in texts]
        proposals, remarks = ask_for_ideas(client, llm, PROPOSE, rows, offers)
        return [proposal.method if proposal else None for proposal in proposals], remarks

    for name, (ideas, remarks) in client.each(contenders.llms, ask).items():
        written[name] = ["" if not idea or is_refusal(idea) else idea for idea in ideas]
        notices += [Notice(notice.kind, f"{name}: {notice}") for notice in remarks]
    if client.rules.dry_run and contenders.llms:
        raise DryRun
    if contenders.policies:
        table = workspace.folder(contenders.policies).read_table(IDEAS)
        written |= {s: table.filter(pc.field("source") == s)["idea"].to_pylist() for s in SOURCES}
    return written | {REAL: goals["reference"].to_pylist()}


def _scores(rewards: RewardFunction, table: pa.Table) -> dict[str, Floats]:
    goals, ideas, real = (table[name].to_pylist() for name in ("goal", "idea", "reference"))
    vectors = rewards.vectors(ideas)
    return {
        "reward_model": rewards.by_model(goals, ideas),
        "independent": table["independent"].to_numpy(),
        "closeness": (vectors * rewards.vectors(real)).sum(axis=1).astype(float),
        "on_goal": (vectors * rewards.vectors(goals)).sum(axis=1).astype(float),
        "words": np.array([len(idea.split()) for idea in ideas], float),
    }


def _verdicts(
    table: pa.Table,
    answered: Floats,
    client: LlmClient,
    judges: Mapping[str, Llm],
    notices: list[Notice],
) -> Floats:
    """The majority's verdict on each idea. No judge is told whose it is."""
    cases = table.select(["goal", "reference", "label", "idea"])
    cases, votes = cases.append_column("place", [np.arange(len(table))]).filter(answered), []
    asked = client.each(judges, lambda name: client.ask(judges[name], QUESTION, cases, ["place"]))
    for name, answers in asked.items():
        given, own = answers.table(), np.full(len(table), np.nan)
        own[given["place"].to_numpy()] = given["impactful"].cast(pa.float64()).to_numpy()
        votes.append(own)
        notices += [Notice(notice.kind, f"{name}: {notice}") for notice in answers.notices()]
    return majority(votes)


def _compared(names: Sequence[str], values: Floats) -> Compared:
    first, *later = by_source = np.split(values, len(names))
    return Compared(
        means=dict(zip(names, map(estimate, by_source), strict=True)),
        differences={n: estimate(own - first) for n, own in zip(names[1:], later, strict=True)},
    )


def _notices(contenders: Contenders, judges: Mapping[str, Llm]) -> Iterator[Notice]:
    writers = {llm.model for llm in contenders.llms.values()}
    if writers:
        yield Notice(Kind.TRUST, _SEEN)
    if not judges:
        yield Notice(Kind.SKIPPED, "The ideas were not judged: name a model with --judge.")
    for name in (name for name, llm in judges.items() if llm.model in writers):
        yield Notice(Kind.TRUST, f"{name} judged its own ideas, and may favour them.")
