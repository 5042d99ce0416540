"""Every stage, declared once and in order. Each imports its work only when it is built."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from raysys.errors import UserError
from raysys.pipeline import checks, llms
from raysys.pipeline.stage import Run, Stage

if TYPE_CHECKING:
    from raysys.forecast.backtest.protocol import Backtest
    from raysys.forecast.data.loading import Corpus
    from raysys.ideate.judge.sources import Contenders
    from raysys.ideate.rl.rewards import RewardSpec
    from raysys.workspace.folder import Folder
    from raysys.workspace.manifest import Manifest

STAGES: dict[str, Stage] = {}

_FORECASTERS = ("impact", "fame", "kernel", "stack", "baselines", "networks", "boosting")
_FITTED = ("fit", "topics", *_FORECASTERS)
_FIELD = ("papers", "embeddings")
_MOST_SIDE_BY_SIDE = 20_000
_SPARE: dict[str, Callable[[Run], object]] = {"spare": lambda run: run.settings.reward.is_ensemble}
_REWARDS: dict[str, Callable[[Run], object]] = {
    "guide": lambda run: run.settings.rl.rewards.forecaster and checks.has_papers(run),
    "phrases": lambda run: run.settings.rl.rewards.copying,
}


def stage(command: str, **declared: Any) -> Callable[[Callable[[Run], Manifest | None]], None]:
    """Declares the stage that the function is named after. `Stage` describes the arguments."""

    def declare(build: Callable[[Run], Manifest | None]) -> None:
        STAGES[build.__name__] = Stage(build.__name__, build, command, **declared)

    return declare


def upstream(targets: Iterable[str], run: Run | None = None) -> list[Stage]:
    """The targets and all that they need, in order. Without a `run`, all that they may need."""
    found: dict[str, Stage] = {}
    for name in targets:
        found |= {own.name: own for own in upstream(needs_of(STAGES[name], run), run)}
        found[name] = STAGES[name]
    return list(found.values())


def needs_of(stage: Stage, run: Run | None) -> list[str]:
    return [
        *stage.needs,
        *(name for name, holds in stage.may_need.items() if not run or holds(run)),
    ]


def _graph_for(forecasters: Callable[[Run], Iterable[str]]) -> dict[str, Callable[[Run], object]]:
    return {"graph": lambda run: checks.uses_graph(forecasters(run))}


@stage("ingest SOURCE")
def papers(run: Run) -> Manifest:
    from raysys.corpus.ingest.papers import ingest
    from raysys.corpus.signals.adding import with_counts

    given, settings = run.arguments, run.settings
    if not given.sources:
        return run.workspace.require("papers", "ingest SOURCE")
    accept = checks.corpus_check(run)
    made = ingest(run.workspace, settings, given.sources, add=given.add, accept=accept)
    return made if run.command == "ingest" else with_counts(run.workspace, settings, made)


@stage(
    "embed",
    needs=("papers",),
    settings=("embed",),
    llms=lambda run: [llms.embedder(run)],
    check_input={"papers": checks.encoder},
)
def embeddings(run: Run) -> Manifest:
    from raysys.forecast.embeddings.embed import embed

    return embed(run.workspace, run.settings, run["papers"], run.client, llms.embedder(run))


@stage(
    "graph",
    needs=_FIELD,
    settings=("graph",),
    llms=lambda run: [llms.verifier(run)],
    also_makes=("verdicts",),
)
def graph(run: Run) -> Manifest:
    from raysys.forecast.data.loading import Corpus
    from raysys.forecast.graph.edges import build_graph

    corpus = Corpus(run.workspace, run["papers"])  # edges do not depend on a horizon
    return build_graph(corpus, run.settings, run["embeddings"], run.client, llms.verifier(run))


def _begin_backtest(run: Run) -> AbstractContextManager[Callable[[], None]] | None:
    """A large field waits its turn, since each fit beside another takes a gigabyte more."""
    from raysys.forecast.backtest.backtest import head_start

    if run["papers"].rows.kept > _MOST_SIDE_BY_SIDE or not checks.can_backtest(run):
        return None
    return head_start(_protocol(run, run.settings.backtest.forecasters))


@stage(
    "backtest",
    needs=_FIELD,
    may_need=_graph_for(lambda run: run.settings.backtest.forecasters),
    settings=("backtest", "prompted", *_FORECASTERS),
    single_settings={"seed": "fit.seed"},
    llms=lambda run: llms.forecasters(run).values(),
    check_input={"papers": checks.can_backtest},
    head_start=_begin_backtest,
)
def backtest(run: Run) -> Manifest | None:
    from raysys.forecast.backtest.backtest import backtest

    if not checks.can_backtest(run):
        return None
    protocol = _protocol(run, run.settings.backtest.forecasters)
    return backtest(protocol, run.client, llms.forecasters(run))


@stage(
    "fit",
    needs=_FIELD,
    may_need=_graph_for(lambda run: [run.settings.fit.forecaster]),
    settings=_FITTED,
    trained=True,
    check_input={"papers": checks.enough_papers},
)
def model(run: Run) -> Manifest:
    return _fit(run, None)


@stage("report --score FILE", needs=("model",))
def scores(run: Run) -> Manifest | None:
    from raysys.forecast.scoring.scores import store_scores

    drafts = run.arguments.drafts
    return store_scores(run.workspace, run["model"], drafts) if drafts else None


@stage(
    "trends",
    needs=_FIELD,
    may_need={"model": checks.can_refit},  # so that scores name the same topics
    settings=("trends", "topics", "impact"),
    llms=lambda run: [llms.topic_namer(run)],
    group="trends",
)
def trends(run: Run) -> Manifest:
    from raysys.forecast.trends.trends import trends

    corpus = checks.corpus_of(run)
    return trends(corpus, run.settings, run["embeddings"], run.client, llms.topic_namer(run))


@stage(
    "sweep",
    needs=(*_FIELD, "graph"),
    settings=("sweep", "backtest", "impact", "fame", "baselines"),
    single_settings={"seed": "fit.seed"},
    trained=True,
    check_input={"papers": checks.can_tune},
    group="studies",
)
def sweep(run: Run) -> Manifest:
    from raysys.study.sweep import sweep

    named = [
        key.removeprefix("fame.") for key in run.overrides.overrides if key.startswith("fame.")
    ]
    before = run.stored["sweep"].settings["fixed"] if "sweep" in run.stored else []
    return sweep(_protocol(run, ["fame"]), {*named, *before})


@stage(
    "study",
    needs=(*_FIELD, "graph"),
    settings=("study", "backtest", "fit", *_FORECASTERS),
    trained=True,
    check_input={"papers": checks.can_study},
    group="studies",
)
def study(run: Run) -> Manifest:
    from raysys.study.study import ratings_for, study

    protocol = _protocol(run, ["fame"])
    return study(protocol, ratings_for(protocol.corpus, run.settings.study))


@stage(
    "sample",
    needs=("papers",),
    settings=("sample",),
    llms=lambda run: [llms.survey_checker(run)],
    check_input={"papers": checks.can_sample},
    group="reward",
)
def sample(run: Run) -> Manifest:
    from raysys.ideate.data.sample import sample

    return sample(run.workspace, run.settings, run["papers"], run.client, llms.survey_checker(run))


@stage(
    "extract",
    may_need={"sample": lambda run: not run.settings.extract.pairs},
    settings=("sample", "extract", "ingest"),
    llms=lambda run: [] if run.settings.extract.pairs else [llms.extractor(run)],
    group="reward",
)
def pairs(run: Run) -> Manifest:
    from raysys.ideate.data.own_pairs import own_pairs
    from raysys.ideate.data.pairs import extract

    if file := run.settings.extract.pairs:
        return own_pairs(run.workspace, run.settings, file)
    return extract(run.workspace, run.settings, run["sample"], run.client, llms.extractor(run))


@stage(
    "train-reward",
    needs=("pairs",),
    may_need={"papers": lambda run: not run.settings.extract.pairs},
    part_of="reward",
)
def spare(run: Run) -> Manifest:
    """The pairs that the sample left over."""
    from raysys.ideate.data.spare import spare_pairs

    return spare_pairs(run.workspace, run.settings, run["pairs"], run.built.get("papers"))


@stage(
    "pick-prompt",
    needs=("sample",),
    single_settings={"papers": "pick.papers", "full_text": "extract.full_text"},
    llms=llms.prompt_pickers,
    group="prompts",
)
def prompts(run: Run) -> Manifest:
    from raysys.ideate.data.prompt_selection import pick_prompt

    llm, *judges = llms.prompt_pickers(run)
    return pick_prompt(run.workspace, run.settings, run["sample"], run.client, llm, judges or [llm])


@stage(
    "train-reward",
    needs=("pairs",),
    may_need=_SPARE,
    single_settings={"most": "evaluation.baseline_pairs"},
    llms=lambda run: llms.zero_shot(run).values(),
    group="reward",
)
def baselines(run: Run) -> Manifest:
    from raysys.ideate.reward.baselines import baselines

    named, spare = llms.zero_shot(run), run.built.get("spare")
    kept = None if named else llms.paid_for(run, "baselines")
    return baselines(run.workspace, run.settings, run["pairs"], spare, run.client, named, kept)


@stage(
    "train-reward",
    needs=("pairs",),
    may_need=_SPARE,
    settings=("reward",),
    trained=True,
    check=checks.reward_fits,
    group="reward",
)
def reward(run: Run) -> Manifest:
    from raysys.ideate.reward.audit import audit_notices
    from raysys.ideate.reward.training import train_reward

    made = train_reward(run.workspace, run.settings, run["pairs"], run.built.get("spare"))
    run.notices += audit_notices(run.workspace.folder(made))
    return made


@stage(
    "train-reward",
    needs=("pairs", "baselines", "reward"),
    single_settings={"probe_pairs": "evaluation.probe_pairs"},
    group="reward",
)
def evaluation(run: Run) -> Manifest:
    from raysys.ideate.reward.evaluation import evaluate

    return evaluate(run.workspace, run.settings, run["pairs"], run["reward"], run["baselines"])


@stage("sft", needs=("pairs", *_FIELD), part_of="sft")
def context(run: Run) -> Manifest:
    from raysys.ideate.propose.context import context

    count = run.settings.policy.context_papers
    return context(_corpus_of_pairs(run), run["embeddings"], run["pairs"], count)


@stage(
    "sft",
    needs=("pairs",),
    may_need={"context": lambda run: run.settings.policy.context_papers},
    settings=("policy", "sft"),
    trained=True,
    check=checks.sft_fits,
    group="policy",
)
def sft(run: Run) -> Manifest:
    from raysys.ideate.sft.training import sft

    return sft(run.workspace, run.settings, run["pairs"], run.built.get("context"))


@stage(
    "rl",
    needs=("pairs", *_FIELD),
    may_need=_graph_for(lambda run: [run.settings.fit.forecaster]),
    settings=_FITTED,
    trained=True,
    check_input={"papers": checks.can_guide},
    part_of="rl",
)
def guide(run: Run) -> Manifest:
    """The field's forecaster, without the held-out goals' papers."""
    from raysys.ideate.data.pairs import held_out_ids

    return _fit(run, held_out_ids(run.workspace, run["pairs"]))


@stage("rl", needs=("pairs",), may_need={"papers": checks.has_papers}, part_of="rl")
def phrases(run: Run) -> Manifest:
    from raysys.ideate.rl.ngram_overlap import known_phrases

    return known_phrases(run.workspace, run.built.get("papers"), run["pairs"])


@stage(
    "rl",
    needs=("pairs", "sft", "reward"),
    may_need=_REWARDS,
    settings=("rl", "sampling"),
    trained=True,
    check=checks.rl_fits,
    check_input={"pairs": checks.rollouts_have_room},
    group="policy",
)
def rl(run: Run) -> Manifest:
    from raysys.ideate.rl.training import rl

    return rl(run.workspace, run.settings, run["pairs"], run["sft"], _rewards(run), _context(run))


@stage(
    "judge",
    needs=("pairs", "sft", "reward", "rl"),
    may_need=_REWARDS,
    settings=("judge",),
    trained=True,
    check=checks.rl_fits,
    group="policy",
)
def ideas(run: Run) -> Manifest:
    from raysys.ideate.judge.ideas import ideas

    made = run["pairs"], run["sft"], run["rl"]
    return ideas(run.workspace, run.settings, *made, _rewards(run), _context(run))


def _price_judging(run: Run) -> None:
    from raysys.ideate.judge.judging import price_unwritten

    price_unwritten(run.workspace, run.settings, run["pairs"], run.client, llms.judges(run))


@stage(
    "judge",
    needs=("pairs", "ideas"),
    single_settings={"judged_goals": "judge.judged_goals", "audit_goals": "judge.audit_goals"},
    llms=lambda run: llms.judges(run).values(),
    price=_price_judging,
    group="policy",
)
def judge(run: Run) -> Manifest:
    from raysys.ideate.judge.judging import judge

    judges = llms.judges(run)
    if not judges and (kept := llms.paid_for(run, "judge")):
        return kept
    return judge(run.workspace, run.settings, run["ideas"], run.client, judges)


def _reads_literature(run: Run) -> bool:
    return any(name.endswith("+literature") for name in run.settings.judge.sources)


def _price_comparing(run: Run) -> None:
    from raysys.ideate.judge.ideas import held_out_goals
    from raysys.ideate.judge.sources import write_ideas

    goals = held_out_goals(run.workspace, run["pairs"], run.settings.judge)
    write_ideas(run.workspace, run.settings, goals, _contenders(run), run.client, [])


@stage(
    "judge --source NAME --source NAME",
    needs=("pairs", "reward"),
    may_need={
        "ideas": lambda run: {"base", "sft", "rl"} & {*run.settings.judge.sources},
        **dict.fromkeys(_FIELD, _reads_literature),
    },
    llms=lambda run: [*llms.writers(run).values(), *llms.judges(run).values()],
    price=_price_comparing,
    check=llms.writers,
    group="comparison",
)
def comparison(run: Run) -> Manifest:
    from raysys.ideate.judge.sources import comparison
    from raysys.ideate.rl.rewards import RewardSpec

    rewards = RewardSpec(run.workspace.root, run.settings.rl.rewards, run["reward"])
    given = rewards, _contenders(run), run.client, llms.judges(run)
    return comparison(run.workspace, run.settings, run["pairs"], *given)


def _contenders(run: Run) -> Contenders:
    from raysys.ideate.judge.sources import Contenders
    from raysys.ideate.propose.context import earlier_papers

    def earlier(goals: Any) -> Any:
        count = run.settings.ideate.papers
        return earlier_papers(_corpus_of_pairs(run), run["embeddings"], goals, count)

    policies = run.built.get("ideas")
    used = filter(None, [policies, *map(run.built.get, _FIELD * _reads_literature(run))])
    inputs = {key: value for made in used for key, value in made.as_input().items()}
    return Contenders(llms.writers(run), policies, earlier, inputs)


def _corpus_of_pairs(run: Run) -> Corpus:
    if run.settings.extract.pairs:
        raise UserError(
            "Pairs from --pairs have no paper in the corpus, so which papers are earlier is not "
            "known: extract them from the corpus, or do without the literature."
        )
    return checks.corpus_of(run)


def _context(run: Run) -> Folder | None:
    return run.workspace.folder(run["context"]) if "context" in run.built else None


def _protocol(run: Run, forecasters: Iterable[str]) -> Backtest:
    from raysys.forecast.backtest.protocol import Backtest

    edges = run["graph"] if checks.uses_graph(forecasters) else None
    return Backtest(checks.corpus_of(run), run.settings, run["embeddings"], edges)


def _fit(run: Run, without: Any) -> Manifest:
    from raysys.forecast.scoring.fit import fit

    edges = run["graph"] if checks.uses_graph([run.settings.fit.forecaster]) else None
    return fit(checks.corpus_of(run), run.settings, run["embeddings"], edges, without)


def _rewards(run: Run) -> RewardSpec:
    from raysys.ideate.rl.rewards import RewardSpec

    optional = map(run.built.get, _REWARDS)
    weights, gate = run.settings.rl.rewards, run.client.for_workers()
    return RewardSpec(run.workspace.root, weights, run["reward"], *optional, gate=gate)
