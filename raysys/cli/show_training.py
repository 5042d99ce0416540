"""The results of the commands from sampling papers to judging ideas, for people."""

from __future__ import annotations

from typing import TYPE_CHECKING

from raysys.cli.show import CLASSES
from raysys.cli.terminal import counts, ending, first, say, table, verbose
from raysys.report.figures import COMPARED, MEASURES, POLICIES, STEP_MEASURES, with_interval

if TYPE_CHECKING:
    from raysys.ideate.data.pair_sources import ExtractResult
    from raysys.ideate.data.prompt_selection import PromptsResult
    from raysys.ideate.data.sample import SampleResult
    from raysys.ideate.data.stratify import SplitSummary
    from raysys.ideate.judge.judging import JudgeResult
    from raysys.ideate.reward.evaluation import RewardResult
    from raysys.ideate.rl.training import RlResult
    from raysys.ideate.sft.training import SftResult
    from raysys.pipeline.align import AlignResult

_MAIN_MEASURES = ("later_work", "impact_rate", "reward_model", "words")
_MAIN_STEP_MEASURES = ("reward/total", "reward/model", "kl", "length", "diversity")


def align(result: AlignResult) -> None:
    _verdict(result.judge)
    say("")
    _reward_in_brief(result.reward)
    if verbose.get():
        _reward_in_full(result.reward)
        sft(result.sft)
        rl(result.rl)
    ending(result, {"Policy": result.rl.policy})
    say('To get ideas: raysys ideate "YOUR GOAL"')


def sample(result: SampleResult) -> None:
    say(f"Sampled {result.kept:,} of {result.read:,} papers.")
    counts(result.dropped)
    _parts(result)
    ending(result)


def extract(result: ExtractResult) -> None:
    say(f"{result.kept:,} pairs from {result.read:,} rows, by {result.source}.")
    counts(result.dropped)
    for pair in first(result.examples, 1):
        say(f"\n{pair['id']}\n  Goal: {pair['goal']}\n  Idea: {pair['idea']}")
    _parts(result)
    ending(result, {"Pairs": result.pairs})


def pick_prompt(result: PromptsResult) -> None:
    rows = [
        (
            entry.prompt,
            f"{entry.score:.2f}",
            min(entry.dimensions, key=entry.dimensions.__getitem__),
            str(entry.failed),
            "clearly behind" if entry.clearly_behind else "no clear difference" if place else "",
        )
        for place, entry in enumerate(result.ranking)
    ]
    headers = ("Prompt", ">Mean mark", "Weakest in", ">Failed", "Against the first")
    table(f"Prompts on {result.papers} papers, marked from 1 to 5", headers, rows)
    say(f"To use the best: raysys extract --prompt {result.best}", style="bold")
    ending(result, {"Extractions and marks": result.details})


def train_reward(result: RewardResult) -> None:
    _reward_in_brief(result)
    _reward_in_full(result)
    ending(result, {"Model": result.model})


def _reward_in_brief(result: RewardResult) -> None:
    if later := result.later_papers:
        lead, (low, high) = later.margin.difference, later.margin.ci95
        say(
            f"The reward model ranks {later.pairs:,} later papers at Spearman "
            f"{later.spearman:.3f}, and word counts (TF-IDF) at {later.tfidf:.3f}. "
            f"The difference is {lead:+.3f} ({low:+.3f} to {high:+.3f})."
        )
    if (same := result.same_goal) and same.accuracy is not None:
        say(
            "Of two ideas for nearly the same goal, it picks the better cited in "
            f"{same.accuracy:.0%} of {same.contests:,} cases, and TF-IDF in "
            f"{same.baselines['goal+idea/ridge']:.0%}."
        )
    say(result.safety.verdict, style="bold")


def _reward_in_full(result: RewardResult) -> None:
    best = {margin.baseline for margin in result.margins.values()}
    shown = [(n, r) for n, r in result.baselines.items() if n in best or n.startswith("zero-shot/")]
    rows = [
        (
            name,
            f"{r.accuracy:.1%}",
            f"{r.mae:.3f}",
            f"{r.within_one:.1%}",
            f"{r.spearman:.3f}",
            f"{r.qwk:.3f}",
        )
        for name, r in (("reward model", result.test), *shown)
    ]
    title = f"{result.test.n:,} test pairs, {result.pairs.split} split"
    table(title, ("Model", ">Accuracy", ">MAE", ">Within one", ">Spearman", ">QWK"), rows)
    for name in ("Spearman", "QWK"):
        margin = result.margins[name.lower()]
        gap, (low, high) = margin.difference, margin.ci95
        say(f"{name} against the best TF-IDF baseline: {gap:+.3f} ({low:+.3f} to {high:+.3f}).")
    if (audit := result.safety.audit) and verbose.get():
        audited = [
            (
                name,
                f"{probe.raised:.0%}",
                f"{probe.change:+.2f}",
                "passed" if probe.passed else "FAILED",
            )
            for name, probe in audit.alterations.items()
        ]
        headers = ("Idea altered by", ">Beats its original", ">Change in reward", "Result")
        table(f"Audit, on {audit.pairs:,} test pairs", headers, audited)


def sft(result: SftResult) -> None:
    loss = result.validation_loss
    say(f"\nSFT on {result.pairs:,} pairs: loss {loss['base']:.2f} to {loss['sft']:.2f}.")
    counts(result.dropped)
    ending(result, {"Policy": result.policy})


def rl(result: RlResult) -> None:
    rows = [
        (label, f"{result.first[name]:.3f}", f"{result.last[name]:.3f}")
        for name, label in STEP_MEASURES.items()
        if name in result.first
        and name in result.last
        and (verbose.get() or name in _MAIN_STEP_MEASURES)
    ]
    speed = f"{result.completions_per_second:.2f} completions a second"
    title = f"RL, {result.steps:,} steps with {result.engine}, at {speed}"
    table(title, ("Mean", ">First fifth", ">Last fifth"), rows)
    checks = [
        (
            f"{check.step:,}",
            f"{check.reward:.2f}",
            f"{check.words:.0f}",
            "" if check.later_work is None else f"{check.later_work:+.2f}",
            "kept" if check.step == result.kept_step else "; ".join(check.faults),
        )
        for check in result.checks
    ]
    headers = (">Step", ">Reward", ">Words", ">Later papers", "")
    table("Ideas for held-out goals", headers, first(checks[::-1], 8)[::-1])
    ending(result, {"Policy": result.policy})


def judge(result: JudgeResult) -> None:
    if result.conclusion:  # only base, SFT and RL get one
        _verdict(result)
    else:
        _comparison(result)
    ending(result, {"Ideas": result.ideas, "Verdicts": result.verdicts})


def _verdict(result: JudgeResult) -> None:
    say(result.conclusion, style="bold")
    headers = [f">{name}" for name in (*POLICIES.values(), "RL - SFT (95% interval)")]
    rows = [
        (
            label,
            *(f"{mean.value:z.2f}" for mean in compared.means.values()),
            with_interval(compared.differences["rl-sft"], "+.2f"),
        )
        for name, label in MEASURES.items()
        if (compared := result.scores.get(name)) and (verbose.get() or name in _MAIN_MEASURES)
    ]
    if result.variety:
        rows.append(("Variety", *(f"{share:.2f}" for share in result.variety.values()), ""))
    table(f"Ideas for {result.goals:,} held-out goals", ("Mean", *headers), rows)
    _controls(result)
    majority = {"Majority": result.majority} if result.majority and len(result.judges) > 1 else {}
    rows = [
        (
            name,
            *(with_interval(rates.impact_rate, ".0%") for rates in by.means.values()),
            with_interval(by.differences["rl-sft"].impact_rate, "+.0%"),
        )
        for name, by in (result.judges | majority).items()
    ]
    table(f"Impact rate, on {result.judged_goals:,} goals", ("Judge", *headers), rows)


def _controls(result: JudgeResult) -> None:
    if controls := result.later_work_controls:
        scores = ", ".join(f"{name} {control.score:.2f}" for name, control in controls.items())
        say(
            f"Against later papers, real ideas get {result.later_work['real'].score:.2f}; {scores}."
        )


def _comparison(result: JudgeResult) -> None:
    baseline = result.sources[0]
    for name, label in COMPARED.items():
        if (compared := result.scores.get(name)) and (verbose.get() or name in _MAIN_MEASURES):
            gaps = {
                source: with_interval(gap, "+.2f") for source, gap in compared.differences.items()
            }
            rows = [
                (s, with_interval(mean, ".2f"), gaps.get(s, ""))
                for s, mean in compared.means.items()
            ]
            headers = ("Source", ">Mean (95% interval)", f">Less {baseline}")
            table(f"{label}, on {result.goals:,} held-out goals", headers, rows)
    _controls(result)


def _parts(summary: SplitSummary) -> None:
    rows = [
        (half, split, *(f"{count:,}" for count in (*classes, sum(classes))))
        for half, splits in summary.parts.items()
        for split, classes in splits.items()
    ]
    cutoffs = " and ".join(summary.cutoffs or ())
    title = f"Split by time, at {cutoffs}" if cutoffs else "Split at random"
    table(title, ("Half", "Split", *CLASSES, ">All"), rows)
