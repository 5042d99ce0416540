"""The `judge` artefact: verdicts on the held-out ideas, and the comparison of the policies."""

from collections.abc import Iterator, Mapping
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.config.settings import Settings
from raysys.forecast.measurements import (
    direction,
)
from raysys.ideate.judge import comparison
from raysys.ideate.judge.cases import CONTROL, QUESTION, SHOULD_FAIL, cases
from raysys.ideate.judge.comparison import BySource, ScoreComparison, VerdictComparison
from raysys.ideate.judge.ideas import IDEAS, SOURCES, IdeasSummary, held_out_goals
from raysys.ideate.judge.reward_hacking import StockWord, stock_words
from raysys.ideate.reward.audit import audit_notices
from raysys.llm.budget.estimates import DryRun
from raysys.llm.client import LlmClient
from raysys.llm.journal.answers import Answers
from raysys.llm.specs import Llm, named_llm, other_llm
from raysys.notices import Kind, Notice
from raysys.runtime.cluster import connect
from raysys.runtime.running import dataset_of
from raysys.stage import ASKS, Context, Result, Stage
from raysys.stats import Floats
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Outcome, Recipe, Rows
from raysys.workspace.store import Workspace

VERDICTS = "verdicts.parquet"
_KEPT = ["id", "place", "source", "idea"]
_MOST_PASSED = 0.25
_SCORERS = {
    "reward_model": "the reward model",
    "reward_model_at_one_length": "the reward model at one length",
    "independent": "a model that RL never saw",
}


class JudgeSummary(IdeasSummary):
    judged_goals: int
    scores: dict[str, ScoreComparison]
    judges: dict[str, VerdictComparison]
    majority: VerdictComparison | None
    agreement: list[comparison.Agreement]
    stock_words: list[StockWord] = []
    failed: int
    conclusion: str


class JudgeResult(JudgeSummary, Result):
    ideas: str
    verdicts: str | None


def named_judges(context: Context) -> dict[str, Llm]:
    """Those of `--judge`, or else the model of `--llm`."""
    settings, llm = context.settings, named_llm(context.settings)
    judges = {name: other_llm(settings, name) for name in settings.judge.judges}
    return judges or ({llm.model: llm} if llm else {})


def recipe(context: Context) -> Recipe:
    """With no judge named, verdicts that were paid for stay while they are current."""
    llms = named_judges(context)
    if not llms and (paid := context.paid_result("judge")):
        return paid
    chosen = context.settings.judge.model_dump(mode="json", include={"judged_goals", "audit_goals"})
    chosen["llms"] = {name: [llm.identity, llm.context_tokens] for name, llm in llms.items()}
    return Recipe(name="judge", settings=chosen, inputs=context.inputs("ideas"))


def build(context: Context, recipe: Recipe, folder: Folder) -> Outcome:
    workspace, settings, client = context.workspace, context.settings, context.client
    options, ideas, llms = settings.judge, context["ideas"], named_judges(context)
    table = workspace.folder(ideas).read_table(IDEAS)
    words, goals = _by_source(table["words"]), IdeasSummary.of(ideas).goals
    measures = [n for n in table.column_names if n.startswith("reward")]
    scores = {
        name: comparison.compare_scores(_by_source(table[name]), words)
        for name in (*measures, "independent", "words", "cut_off")
    }
    answers = _ask(workspace, settings, client, llms, table)
    given = {name: each.table() for name, each in answers.items()}
    if given:
        named = (t.append_column("judge", pa.repeat(n, len(t))) for n, t in given.items())
        order = [(column, "ascending") for column in ("place", "source", "judge")]
        folder.write_table(VERDICTS, pa.concat_tables(named).sort_by(order))
    judged = min(options.judged_goals or goals, goals) if llms else 0
    votes = {name: {s: _votes(own, s) for s in SOURCES} for name, own in given.items()}
    judges, majority = _compare(votes, table["label"].to_numpy()[:judged], words)
    for name, result in judges.items():
        audited = (*SHOULD_FAIL, CONTROL)
        result.audit = {kind: comparison.share(_votes(given[name], kind)) for kind in audited}
    pooled = {name: np.concatenate(list(own.values())) for name, own in votes.items()}
    written = {s: table.filter(pc.field("source") == s)["idea"].to_pylist() for s in SOURCES}
    summary = JudgeSummary(
        **ideas.summary,
        judged_goals=judged,
        scores=scores,
        judges=judges,
        majority=majority,
        agreement=comparison.agreement(pooled),
        stock_words=stock_words(written["sft"], written["rl"]),
        failed=sum(each.failed for each in answers.values()),
        conclusion=_conclusion(scores, majority, goals),
    )
    notices = [Notice(n.kind, f"{j}: {n}") for j, own in answers.items() for n in own.notices()]
    return Outcome(
        rows=Rows(read=len(table), kept=len(table)),
        summary=summary,
        models=[llm.model for llm in llms.values()],
        notices=[*notices, *_notices(summary)],
    )


def result(context: Context) -> JudgeResult:
    judged = context["judge"]
    return JudgeResult.from_stage(
        judged,
        ideas=f"{context.folder('ideas')}/{IDEAS}",
        verdicts=f"{context.folder('judge')}/{VERDICTS}" if judged.models else None,
        notices=context.training_notices("judge") + audit_notices(context.folder("reward")),
    )


def _price_unwritten(context: Context) -> NoReturn:
    """Prices the judges in a dry run before there are ideas. The references stand in for them."""
    workspace, settings = context.workspace, context.settings
    goals = held_out_goals(workspace, context["pairs"], settings.judge).to_pylist()
    rows = [g | {"source": s, "idea": f"{g['reference']} {s}"} for s in SOURCES for g in goals]
    _ask(workspace, settings, context.client, named_judges(context), pa.Table.from_pylist(rows))
    raise DryRun


def _ask(
    workspace: Workspace,
    settings: Settings,
    client: LlmClient,
    llms: Mapping[str, Llm],
    ideas: pa.Table,
) -> dict[str, Answers]:
    asked = cases(ideas, settings.judge)
    if llms:
        connect(settings.ray, workspace.root)
    answers = client.each(llms, lambda n: client.ask(llms[n], QUESTION, dataset_of(asked), _KEPT))
    if client.rules.dry_run:
        raise DryRun
    return answers


def _by_source(column: pa.ChunkedArray) -> dict[str, Floats]:
    return dict(zip(SOURCES, np.split(column.to_numpy().astype(float), len(SOURCES)), strict=True))


def _votes(given: pa.Table, source: str) -> Floats:
    own = given.filter(pc.field("source") == source).sort_by("place")["impactful"]
    return np.asarray(own.cast(pa.float64()).to_numpy())


def _compare(
    votes: Mapping[str, BySource], labels: Floats, words: BySource
) -> tuple[dict[str, VerdictComparison], VerdictComparison | None]:
    """The policies compared by each judge's verdicts, and by those of the majority."""
    if not votes:
        return {}, None
    words = {source: own[: len(labels)] for source, own in words.items()}
    judges = {name: comparison.compare_verdicts(own, labels, words) for name, own in votes.items()}
    by_most = {s: comparison.majority([own[s] for own in votes.values()]) for s in SOURCES}
    return judges, comparison.compare_verdicts(by_most, labels, words)


def _conclusion(
    scores: Mapping[str, ScoreComparison], majority: VerdictComparison | None, goals: int
) -> str:
    gaps = {f"by {who}": scores[name].differences["rl-sft"].ci95 for name, who in _SCORERS.items()}
    if majority:
        gaps["in the judges' impact rate"] = majority.differences["rl-sft"].impact_rate.ci95
    findings = (f"{direction(gap or [0, 0], 'higher', 'lower')} {how}" for how, gap in gaps.items())
    return f"RL against SFT, on {goals:,} held-out goals: {'; '.join(findings)}."


def _notices(summary: JudgeSummary) -> Iterator[Notice]:
    if not summary.judges:
        yield Notice(Kind.SKIPPED, "The ideas were not judged: name a model with --judge.")
    for name, result in summary.judges.items():
        passed = {kind: own.value for kind, own in result.audit.items() if own.value is not None}
        if fooled := [k for k in SHOULD_FAIL if passed.get(k, 0) > _MOST_PASSED]:
            shares = ", ".join(f"{kind} {passed[kind]:.0%}" for kind in fooled)
            text = f"{name} passed ideas that it should fail ({shares}): do not rely on it."
            yield Notice(Kind.TRUST, text)
        elif passed.get(CONTROL) == 0:
            text = f"{name} also failed every real idea, so its audit shows nothing."
            yield Notice(Kind.TRUST, text)
    if rises := ", ".join(f"{w.word!r} {w.sft:.0%} to {w.rl:.0%}" for w in summary.stock_words):
        yield Notice(
            Kind.TRUST,
            f"RL writes some words for many more goals than SFT does ({rises}). It may be gaming "
            "the reward: read its ideas, and try a higher rl.kl_weight or fewer steps.",
        )
    cut = {source: getattr(summary.scores["cut_off"], source).value for source in SOURCES}
    if max(cut.values()) > _MOST_PASSED:
        shares = ", ".join(f"{source} {share:.0%}" for source, share in cut.items())
        yield Notice(Kind.CUT, f"Many held-out ideas were cut off at judge.max_tokens ({shares}).")


STAGE = Stage(
    needs=("pairs", "ideas"),
    settings=("judge.judges", "judge.judged_goals", "judge.audit_goals", *ASKS),
    offers=("ideas",),
    recipe=recipe,
    build=build,
    result=result,
    llms=lambda context: named_judges(context).values(),
    in_report=True,
    price=_price_unwritten,
)
