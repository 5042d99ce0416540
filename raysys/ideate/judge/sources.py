"""The `comparison` artefact: named sources of ideas, compared on the held-out goals."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from raysys.config.settings import Settings
from raysys.ideate.judge.comparison import POLICIES
from raysys.ideate.judge.judging import Panel, judge_ideas
from raysys.ideate.judge.measures import IDEAS, held_out_goals, ideas_of, measure
from raysys.ideate.propose.answers import Written, is_refusal
from raysys.ideate.propose.literature import Source
from raysys.ideate.propose.questions import PROPOSE, Request, ask_for_ideas, plain_question
from raysys.ideate.rl.rewards import RewardFunction, RewardSpec
from raysys.llm.budget.estimates import DryRun
from raysys.llm.client import LlmClient
from raysys.llm.specs import Llm
from raysys.notices import Kind, Notice
from raysys.runtime.scaling import capacity
from raysys.runtime.tasks import gather
from raysys.workspace.checksums import discard_damaged
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, Rows, digest
from raysys.workspace.store import Workspace

REAL, WITH_LITERATURE = "real", "+literature"
_SEEN = (
    "A language model may have read these papers in its own training, which raises its closeness "
    "to them. That bears less on the gap between two uses of one model."
)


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


def comparison(
    workspace: Workspace,
    settings: Settings,
    pairs: Manifest,
    rewards: RewardSpec,
    contenders: Contenders,
    client: LlmClient,
    judges: Mapping[str, Llm],
) -> Manifest:
    """Each source writes one idea for each goal, so that no scorer has a say in what is scored."""
    options, names = settings.judge, list(settings.judge.sources)

    def build(folder: Folder) -> Outcome:
        scratch = workspace.cache / "comparison"
        table, notices = write_ideas(workspace, settings, pairs, contenders, client)
        table, spearman = _measured(rewards, pairs, table, scratch)
        folder.write_table(IDEAS, table)
        unaudited = options.model_copy(update={"judged_goals": None, "audit_goals": 0})
        contrasts = {name: (name, names[0]) for name in names[1:]}
        summary, remarks = judge_ideas(table, contrasts, Panel(client, judges, unaudited), folder)
        summary.independent_spearman = spearman
        scratch.remove()
        llms = [*contenders.llms.values(), *judges.values()]
        return Outcome(
            rows=Rows(read=len(table), kept=len(table)),
            summary=summary,
            models=list(dict.fromkeys(llm.model for llm in llms)),
            notices=[*notices, *remarks, *_notices(contenders, judges)],
        )

    chosen = {
        "compared": options.model_dump(mode="json", include={"sources", "goals", "seed"}),
        "llms": {name: llm.identity for name, llm in contenders.llms.items()},
        "judges": {name: llm.identity for name, llm in judges.items()},
        "prompts": [settings.policy.instructions, settings.ideate.papers],
    }
    inputs = pairs.as_input() | rewards.inputs | dict(contenders.inputs)
    recipe = Recipe(name="comparison", settings=chosen, inputs=inputs)
    return workspace.ensure(recipe, build, client.rules.retry_failed)


def write_ideas(
    workspace: Workspace,
    settings: Settings,
    pairs: Manifest,
    contenders: Contenders,
    client: LlmClient,
) -> tuple[pa.Table, list[Notice]]:
    """Each source's idea for each goal. A failed call or a refusal leaves it null."""
    goals, seed = held_out_goals(workspace, pairs, settings.judge), settings.judge.seed
    reads = any(name.endswith(WITH_LITERATURE) for name in contenders.llms)
    earlier = contenders.earlier(goals) if reads else {}

    def ask(name: str) -> tuple[list[Written | None], list[Notice]]:
        question = plain_question(settings.policy.instructions)
        requests = [Request(goal, seed) for goal in goals["goal"].to_pylist()]
        if name.endswith(WITH_LITERATURE):
            question, requests = PROPOSE, [Request(r.goal, seed, earlier[r.goal]) for r in requests]
        return ask_for_ideas(client, contenders.llms[name], question, requests, on_ray=True)

    written, notices = {REAL: goals["reference"].to_pylist()}, []
    for name, (ideas, remarks) in client.each(contenders.llms, ask).items():
        written[name] = [i.method if i and not is_refusal(i.method) else "" for i in ideas]
        notices += [Notice(notice.kind, f"{name}: {notice}") for notice in remarks]
    if client.rules.dry_run and contenders.llms:
        raise DryRun
    if contenders.policies:
        table = workspace.folder(contenders.policies).read_table(IDEAS)
        written |= {policy: ideas_of(table, policy) for policy in POLICIES}
    tables = []
    for name in settings.judge.sources:
        texts = pa.array([idea or None for idea in written[name]], pa.string())
        named = goals.append_column("source", pa.repeat(name, len(goals)))
        tables.append(named.append_column("idea", texts))
    return pa.concat_tables(tables), notices


def _measured(
    rewards: RewardSpec, pairs: Manifest, ideas: pa.Table, scratch: Folder
) -> tuple[pa.Table, float]:
    """`measure` in a Ray task, whose result stays in `scratch` for a run that is stopped."""
    import ray

    name = f"{digest([rewards.inputs, pairs.as_input(), ideas.to_pydict()])}.json"

    def score() -> None:
        table, spearman = measure(RewardFunction(rewards), rewards.workspace, pairs, ideas)
        scratch.write(name, json.dumps([table.to_pydict(), spearman]).encode())

    discard_damaged(scratch)
    if not scratch.exists(name):
        task = ray.remote(num_gpus=min(sum(capacity("GPU")), 1))(score)
        gather([task.remote()], "Scoring ideas")
    columns, spearman = json.loads(scratch.read(name))
    return pa.table(columns), spearman


def _notices(contenders: Contenders, judges: Mapping[str, Llm]) -> Iterator[Notice]:
    writers = {llm.model for llm in contenders.llms.values()}
    if writers:
        yield Notice(Kind.TRUST, _SEEN)
    for name in (name for name, llm in judges.items() if llm.model in writers):
        yield Notice(Kind.TRUST, f"{name} judged its own ideas, and may favour them.")
