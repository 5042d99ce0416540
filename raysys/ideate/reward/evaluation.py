"""The `evaluation` artefact: the reward model on the test pairs, beside the baselines."""

from typing import Any

import numpy as np
import pyarrow as pa

from raysys.forecast.measurements import Difference
from raysys.ideate.data.pairs import goals_and_ideas, read_pairs
from raysys.ideate.reward import ordinal
from raysys.ideate.reward.audit import ProbeResult, RewardAudit, audit_notices
from raysys.ideate.reward.baselines import ZERO_SHOT, BaselineMetrics, BaselinesSummary
from raysys.ideate.reward.details import RewardDetails
from raysys.ideate.reward.testing import audit_on_test_pairs, predict
from raysys.ideate.reward.training import RewardSummary
from raysys.notices import Kind, Notice
from raysys.records import Record
from raysys.runtime.cluster import connect
from raysys.runtime.tasks import run_task
from raysys.stage import Context, Result, Stage
from raysys.stats import Floats, Indices, interval, spearman
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Outcome, Recipe, Rows

_PROBES = {
    "swapped": "another paper's idea",
    "padded": "padding",
    "repeated": "text twice",
    "hyped": "hype",
}


class RewardMetrics(ordinal.ClassMetrics):
    spearman_ci95: list[float]
    qwk_ci95: list[float]


class Margin(Difference):
    baseline: str


class IdeaEffect(Difference):
    """What the idea adds to the Spearman of the goal alone."""

    goal_alone: float


class Safety(Record):
    idea_adds: IdeaEffect
    probes: dict[str, ProbeResult]
    pairs: int
    reward_spread: float
    verdict: str
    audit: RewardAudit | None = None
    """An evaluation from a release that had no audit has only `probes`."""


class EvaluationSummary(Record):
    test: RewardMetrics
    test_by_corn_rule: ordinal.ClassMetrics
    margins: dict[str, Margin]
    calibration: ordinal.Reliability
    safety: Safety


class PairsOrigin(Record):
    source: str
    split: str
    cutoffs: list[str] | None
    parts: dict[str, dict[str, list[int]]]


class RewardResult(EvaluationSummary, RewardSummary, Result):
    baselines: dict[str, BaselineMetrics]
    pairs: PairsOrigin
    model: str


def recipe(context: Context) -> Recipe:
    chosen = {"probe_pairs": context.settings.evaluation.probe_pairs}
    inputs = context.inputs("pairs", "reward", "baselines")
    return Recipe(name="evaluation", settings=chosen, inputs=inputs)


def build(context: Context, recipe: Recipe, folder: Folder) -> Outcome:
    settings, model = context.settings, context.folder("reward")
    test = read_pairs(context.workspace, context["pairs"], "reward", "test")
    probed = np.random.default_rng(0).permutation(len(test))[: settings.evaluation.probe_pairs]
    connect(settings.ray, context.workspace.root, models=True)
    audit = RewardSummary.of(context["reward"]).audit
    if not audit or audit.pairs != len(probed):
        audit = audit_on_test_pairs(context, model)

    goals, ideas = goals_and_ideas(test)
    goals += goals + [goals[row] for row in probed]
    ideas += [""] * len(test) + [ideas[row][: len(ideas[row]) // 2] for row in probed]
    chances, cut_to = predict(model, goals, ideas, settings.reward.micro_batch_tokens)
    above, alone, halved = np.split(chances, [len(test), 2 * len(test)])

    details = RewardDetails.read(model)
    rewards, classes = details.rewards(above), ordinal.predicted_class(above, details.cuts)
    predictions = {"id": test["id"], "label": test["label"], "predicted": classes}
    predictions |= {"reward": rewards, "probabilities": ordinal.probabilities(above).tolist()}
    folder.write_table("predictions.parquet", pa.table(predictions))
    probes = {name: audit.alterations[alteration] for name, alteration in _PROBES.items()}
    probes["cut off"] = ProbeResult.between(rewards[probed], details.rewards(halved))
    baselines = context.folder("baselines").read_table("predictions.parquet")
    summary = run_task("Measuring", _summary, details, above, alone, baselines, audit, probes)

    cut = np.count_nonzero(cut_to[: len(test)])
    text = f"{cut:,} of {len(test):,} test pairs were cut to reward.max_tokens."
    notices = [Notice(Kind.CUT, text)] if cut else []
    return Outcome(rows=Rows(read=len(test), kept=len(test)), summary=summary, notices=notices)


def result(context: Context) -> RewardResult:
    model, notices = context.folder("reward"), context.training_notices("pairs", "baselines")
    return RewardResult.from_stage(
        context["evaluation"],
        **context["reward"].summary,
        baselines=BaselinesSummary.of(context["baselines"]).results,
        pairs=PairsOrigin.of(context["pairs"]),
        model=str(model),
        notices=notices + context["evaluation"].notices + audit_notices(model),
    )


def verdict(idea_adds: Difference, audit: RewardAudit) -> str:
    faults = ["the idea adds nothing clear to the goal alone"] if idea_adds.ci95[0] <= 0 else []
    if audit.failed:
        faults.append(audit.finding)
    if not faults:
        return "The reward passed every check. Optimisation may still find faults that they miss."
    return f"Do not optimise against this reward without guards: {'; '.join(faults)}."


def _summary(
    details: RewardDetails,
    above: Floats,
    above_alone: Floats,
    baselines: pa.Table,
    audit: RewardAudit,
    probes: dict[str, ProbeResult],
) -> EvaluationSummary:
    """`above` has the test pairs' chances above each class, and `above_alone` their goals'."""
    truth, classes = baselines["label"].to_numpy(), ordinal.predicted_class(above, details.cuts)
    expected, alone = ordinal.expected_class(above), ordinal.expected_class(above_alone)
    gap = _difference(spearman, expected, alone, truth)
    return EvaluationSummary(
        test=RewardMetrics(
            **dict(ordinal.class_metrics(classes, truth, expected)),
            spearman_ci95=interval(ordinal.resampled(spearman, classes, truth)),
            qwk_ci95=interval(ordinal.resampled(ordinal.kappa, classes, truth)),
        ),
        test_by_corn_rule=ordinal.class_metrics(ordinal.predicted_class(above), truth),
        margins={
            name: _margin(metric, classes, baselines) for name, metric in ordinal.AGREEMENTS.items()
        },
        calibration=ordinal.calibration(above, truth),
        safety=Safety(
            idea_adds=IdeaEffect(**dict(gap), goal_alone=ordinal.point(spearman, alone, truth)),
            probes=probes,
            pairs=audit.pairs,
            reward_spread=details.rewards(above).std(),
            verdict=verdict(gap, audit),
            audit=audit,
        ),
    )


def _difference(metric: ordinal.Metric, ours: Any, theirs: Any, truth: Indices) -> Difference:
    paired = ordinal.resampled(metric, ours, truth) - ordinal.resampled(metric, theirs, truth)
    gap = ordinal.point(metric, ours, truth) - ordinal.point(metric, theirs, truth)
    return Difference(difference=gap, ci95=interval(paired))


def _margin(metric: ordinal.Metric, classes: Indices, baselines: pa.Table) -> Margin:
    """Compares with the TF-IDF baseline that did best on these very pairs, which favours it."""
    truth, columns = baselines["label"].to_numpy(), baselines.drop_columns(["id", "label"])
    tfidf = [name for name in columns.column_names if not name.startswith(ZERO_SHOT)]
    best = max(tfidf, key=lambda name: ordinal.point(metric, columns[name].to_numpy(), truth))
    gap = _difference(metric, classes, columns[best].to_numpy(), truth)
    return Margin(baseline=best, **dict(gap))


STAGE = Stage(
    needs=("pairs", "baselines", "reward"),
    settings=("evaluation",),
    offers=("reward", "pairs", "sample"),
    recipe=recipe,
    build=build,
    result=result,
    in_report=True,
)
