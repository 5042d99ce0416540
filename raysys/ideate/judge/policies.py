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
from raysys.ideate.rl.drift import drifts
from raysys.notices import Kind, Notice
from raysys.stage import ASKS, Context, Stage
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Outcome, Recipe, Rows

_CONTRASTS = {"rl-sft": ("rl", "sft"), "rl-base": ("rl", "base"), "sft-base": ("sft", "base")}
_MOST_CUT_OFF = 0.25


def recipe(context: Context) -> Recipe:
    """With no judge named, verdicts that were paid for stay while they are current."""
    llms = named_judges(context)
    if not llms and (paid := context.paid_result("judge")):
        return paid
    chosen = context.settings.judge.model_dump(mode="json", include={"judged_goals", "audit_goals"})
    chosen["llms"] = {name: [llm.identity, llm.context_tokens] for name, llm in llms.items()}
    return Recipe(name="judge", settings=chosen, inputs=context.inputs("ideas", "published"))


def build(context: Context, recipe: Recipe, folder: Folder) -> Outcome:
    table = context.folder("ideas").read_table(IDEAS)
    summary, notices = judge_ideas(context, table, _CONTRASTS, context.settings.judge, folder)
    summary.independent_spearman = IdeasSummary.of(context["ideas"]).independent_spearman
    sft, rl = ideas_of(table, "sft"), ideas_of(table, "rl")
    summary.stock_words = stock_words(sft, rl)
    summary.conclusion = _conclusion(summary, drifts(sft, rl))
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
    needs=("pairs", "ideas", "published"),
    settings=("judge.judges", "judge.judged_goals", "judge.audit_goals", *ASKS),
    offers=("ideas",),
    recipe=recipe,
    build=build,
    result=result,
    llms=lambda context: named_judges(context).values(),
    in_report=True,
    price=_price_unwritten,
)


def _conclusion(summary: JudgeSummary, faults: list[str]) -> str:
    """Only the test against later papers can show a gain. RL was paid by the reward model."""
    changes = {
        name: score.differences["rl-sft"].ci95 or [0, 0] for name, score in summary.scores.items()
    }
    if "later_work" not in changes:
        verdict = "Whether RL's ideas are better than SFT's is not known"
    elif changes["later_work"][0] <= 0:
        how = "less well" if changes["later_work"][1] < 0 else "no better, as far as can be told"
        verdict = f"RL gained nothing on SFT: its ideas anticipate later papers {how}"
    elif faults or summary.unbeaten_controls:
        verdict = (
            "RL's ideas anticipate later papers better than SFT's, but that may be no real gain"
        )
    else:
        verdict = "RL gained on SFT: its ideas anticipate later papers better, and are as varied"
    sentences = [f"{verdict} ({summary.goals:,} held-out goals)."]
    if faults:
        sentences.append(f"Beside SFT's ideas, {', and '.join(faults)}.")
    if "impact_rate" in changes:
        rate = direction(changes["impact_rate"], "a rise", "a fall")
        sentences.append(f"The judges' impact rate shows {rate}.")
    reward = direction(changes["reward_model"], "a rise", "a fall")
    return " ".join([*sentences, f"The reward model that trained it shows {reward}."])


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
