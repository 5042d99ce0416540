"""Where each stage is declared, in order. `--help` and `status` read this and import none."""

from __future__ import annotations

from collections.abc import Iterable
from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from raysys.stage import Context, Stage


class Entry(NamedTuple):
    declared: str
    """The `Stage`, as MODULE:NAME."""
    command: str
    """The command line that builds it, after `raysys`."""
    help: str | None = None
    """If this is given, the command is made from the stage's declaration."""
    group: str | None = None
    """`status` lists a group's stages once one of them is begun."""
    part_of: str | None = None
    """The stage that `status` counts it as a part of."""


STAGES = {
    "ingested": Entry("raysys.corpus.ingest.papers:STAGE", "ingest SOURCE", part_of="papers"),
    "papers": Entry("raysys.corpus.signals.adding:COUNTS", "ingest SOURCE"),
    "signals": Entry(
        "raysys.corpus.signals.adding:SIGNALS",
        "signals",
        "Add citations, references, GitHub stars and Altmetric scores from public services.",
        part_of="papers",
    ),
    "embeddings": Entry("raysys.forecast.embeddings.embed:STAGE", "embed"),
    "verdicts": Entry("raysys.forecast.graph.verification:STAGE", "graph", part_of="graph"),
    "graph": Entry("raysys.forecast.graph.edges:STAGE", "graph"),
    "backtest": Entry(
        "raysys.forecast.backtest.backtest:STAGE",
        "backtest",
        "Measure how well each forecaster would have ranked past papers.",
    ),
    "model": Entry(
        "raysys.forecast.scoring.fit:STAGE",
        "fit",
        "Fit the model that scores drafts, on every paper.",
    ),
    "scores": Entry("raysys.forecast.scoring.scores:STAGE", "report --score FILE"),
    "trends": Entry("raysys.forecast.trends.trends:STAGE", "trends", group="trends"),
    "sweep": Entry(
        "raysys.study.sweep:STAGE",
        "sweep",
        "Tune FAME on the windows before the cutoffs, and test the winner on those after.",
        group="studies",
    ),
    "study": Entry(
        "raysys.study.study:STAGE",
        "study",
        "Run the FAME paper's experiments, and test labels, short drafts and chances.",
        group="studies",
    ),
    "sample": Entry(
        "raysys.ideate.data.sample:STAGE",
        "sample",
        "Label papers by citations a year, and draw a balanced sample in two halves.",
        group="reward",
    ),
    "pairs": Entry(
        "raysys.ideate.data.pair_sources:STAGE",
        "extract",
        "Turn each sampled paper into a goal and an idea.",
        group="reward",
    ),
    "spare": Entry("raysys.ideate.data.spare:STAGE", "train-reward", part_of="reward"),
    "later": Entry("raysys.ideate.data.spare:LATER", "train-reward", part_of="evaluation"),
    "prompts": Entry(
        "raysys.ideate.data.prompt_selection:STAGE",
        "pick-prompt",
        "Rank extraction prompts by a blind judge's marks.",
        group="prompts",
    ),
    "baselines": Entry("raysys.ideate.reward.baselines:STAGE", "train-reward", group="reward"),
    "reward": Entry("raysys.ideate.reward.training:STAGE", "train-reward", group="reward"),
    "evaluation": Entry(
        "raysys.ideate.reward.evaluation:STAGE",
        "train-reward",
        "Train the reward model, and test it beside the baselines.",
        group="reward",
    ),
    "context": Entry("raysys.ideate.propose.context:STAGE", "sft", part_of="sft"),
    "sft": Entry(
        "raysys.ideate.sft.training:STAGE",
        "sft",
        "Fine-tune a generator on the training goals and their papers' ideas.",
        group="policy",
    ),
    "guide": Entry("raysys.ideate.rl.guide:STAGE", "rl", part_of="rl"),
    "phrases": Entry("raysys.ideate.rl.ngram_overlap:STAGE", "rl", part_of="rl"),
    "published": Entry("raysys.ideate.later.published:STAGE", "judge", part_of="judge"),
    "rl": Entry(
        "raysys.ideate.rl.training:STAGE",
        "rl",
        "Train the fine-tuned generator to raise its reward, by reinforcement learning (GRPO).",
        group="policy",
    ),
    "ideas": Entry("raysys.ideate.judge.ideas:STAGE", "judge", group="policy"),
    "judge": Entry("raysys.ideate.judge.policies:STAGE", "judge", group="policy"),
    "comparison": Entry(
        "raysys.ideate.judge.sources:STAGE", "judge --source NAME --source NAME", group="comparison"
    ),
}


def stage_named(name: str) -> Stage:
    stage: Stage = resolve_name(STAGES[name].declared)
    return stage


def needs_of(name: str, context: Context | None = None) -> list[str]:
    """The stages that this one reads. Without a context, all that it may read."""
    stage = stage_named(name)
    optional = [need for need, holds in stage.may_need.items() if not context or holds(context)]
    return [*stage.needs, *optional]


def upstream(targets: Iterable[str], context: Context | None = None) -> list[str]:
    """The targets and all that they need, each after its needs."""
    ordered: list[str] = []
    for name in targets:
        ordered += [*upstream(needs_of(name, context), context), name]
    return list(dict.fromkeys(ordered))


def offered_by(targets: Iterable[str]) -> list[str]:
    """The stages whose flags a command has. Where two share a flag, the first gets it."""
    return [name for target in targets for name in (target, *stage_named(target).offers)]
