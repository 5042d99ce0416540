"""The `judge` artefact: base, SFT and RL before the judge, and what that says about RL."""

from collections.abc import Iterator

import pyarrow as pa

from raysys.forecast.measurements import direction
from raysys.ideate.judge.comparison import POLICIES
from raysys.ideate.judge.ideas import IDEAS, IdeasSummary
from raysys.ideate.judge.judging import (
    JudgeResult,
    JudgeSummary,
    ask_judges,
    judge_ideas,
    judge_result,
    named_judges,
)
from raysys.ideate.judge.measures import held_out_goals, ideas_of
from raysys.ideate.judge.reward_hacking import stock_words
from raysys.notices import Kind, Notice
from raysys.stage import ASKS, Context, Stage
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Outcome, Recipe, Rows

_CONTRASTS = {"rl-sft": ("rl", "sft"), "rl-base": ("rl", "base"), "sft-base": ("sft", "base")}
_MOST_CUT_OFF = 0.25
_SCORERS = {
    "reward_model": "by the reward model",
    "reward_model_at_one_length": "by the reward model at one length",
    "independent": "by a model that RL never saw",
    "impact_rate": "in the judges' impact rate",
}


def recipe(context: Context) -> Recipe:
    """With no judge named, verdicts that were paid for stay while they are current."""
    llms = named_judges(context)
    if not llms and (paid := context.paid_result("judge")):
        return paid
    chosen = context.settings.judge.model_dump(mode="json", include={"judged_goals", "audit_goals"})
    chosen["llms"] = {name: [llm.identity, llm.context_tokens] for name, llm in llms.items()}
    return Recipe(name="judge", settings=chosen, inputs=context.inputs("ideas"))


def build(context: Context, recipe: Recipe, folder: Folder) -> Outcome:
    table = context.folder("ideas").read_table(IDEAS)
    summary, notices = judge_ideas(context, table, _CONTRASTS, context.settings.judge, folder)
    summary.independent_spearman = IdeasSummary.of(context["ideas"]).independent_spearman
    summary.stock_words = stock_words(ideas_of(table, "sft"), ideas_of(table, "rl"))
    summary.conclusion = _conclusion(summary)
    return Outcome(
        rows=Rows(read=len(table), kept=len(table)),
        summary=summary,
        models=[llm.model for llm in named_judges(context).values()],
        notices=[*notices, *_notices(summary)],
    )


def result(context: Context) -> JudgeResult:
    return judge_result(context, "judge", "ideas")


def _price_unwritten(context: Context) -> None:
    """Prices the judges in a dry run before there are ideas. The references stand in for them."""
    goals = held_out_goals(context).to_pylist()
    rows = [g | {"source": s, "idea": f"{g['reference']} {s}"} for s in POLICIES for g in goals]
    ask_judges(context, pa.Table.from_pylist(rows), context.settings.judge)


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


def _conclusion(summary: JudgeSummary) -> str:
    findings = []
    for name, by_whom in _SCORERS.items():
        if score := summary.scores.get(name):
            ci95 = score.differences["rl-sft"].ci95 or [0, 0]
            findings.append(f"{direction(ci95, 'higher', 'lower')} {by_whom}")
    return f"RL against SFT, on {summary.goals:,} held-out goals: {'; '.join(findings)}."


def _notices(summary: JudgeSummary) -> Iterator[Notice]:
    if rises := ", ".join(f"{w.word!r} {w.sft:.0%} to {w.rl:.0%}" for w in summary.stock_words):
        yield Notice(
            Kind.TRUST,
            f"RL writes some words for many more goals than SFT does ({rises}). It may be gaming "
            "the reward: read its ideas, and try a higher rl.kl_weight or fewer steps.",
        )
    cut = {source: mean.value or 0 for source, mean in summary.scores["cut_off"].means.items()}
    if max(cut.values()) > _MOST_CUT_OFF:
        shares = ", ".join(f"{source} {share:.0%}" for source, share in cut.items())
        yield Notice(Kind.CUT, f"Many held-out ideas were cut off at judge.max_tokens ({shares}).")
