"""The `evaluation` artefact: the reward model on the test pairs, beside the baselines."""

from typing import Any

import numpy as np
import pyarrow as pa

from raysys.forecast.measurements import (
    Difference,
)
from raysys.ideate.data.pairs import read_pairs
from raysys.ideate.reward import ordinal
from raysys.ideate.reward.audit import (
    ProbeResult,
    RewardAudit,
    audit_notices,
    released_probes,
    verdict,
)
from raysys.ideate.reward.baselines import ZERO_SHOT, BaselineMetrics, BaselinesSummary
from raysys.ideate.reward.testing import audit_on_test_pairs, predict
from raysys.ideate.reward.training import RewardSummary
from raysys.notices import Kind, Notice
from raysys.records import Record
from raysys.runtime.cluster import connect
from raysys.stage import Context, Result, Stage
from raysys.stats import Indices, interval, spearman
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, Rows
from raysys.workspace.store import Workspace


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
    workspace, settings = context.workspace, context.settings
    pairs, baselines = context["pairs"], context["baselines"]
    count, discrete = settings.evaluation.probe_pairs, settings.reward.discrete
    trained, model = RewardSummary.of(context["reward"]), context.folder("reward")
    cuts = trained.cuts
    test = read_pairs(workspace, pairs, "reward", "test")
    goals, ideas = test["goal"].to_pylist(), test["idea"].to_pylist()
    probed = np.random.default_rng(0).permutation(len(test))[:count]
    connect(settings.ray, workspace.root, models=True)
    audit = trained.audit
    if not audit or audit.pairs != len(probed):
        audit = audit_on_test_pairs(workspace, settings, pairs, model, cuts)
    every, were_cut = predict(
        model,
        [*goals, *goals, *(goals[row] for row in probed)],
        [*ideas, *[""] * len(test), *(ideas[row][: len(ideas[row]) // 2] for row in probed)],
        settings.reward.micro_batch_tokens,
        "Testing the reward model",
    )
    cases = ("test", "goal alone", "cut off")
    above = dict(zip(cases, np.split(every, [len(test), 2 * len(test)]), strict=True))
    cut = np.count_nonzero(were_cut[: len(test)])

    truth, classes = test["label"].to_numpy(), ordinal.predicted_class(above["test"], cuts)
    expected, alone = (ordinal.expected_class(above[case]) for case in ("test", "goal alone"))
    rewards = {name: ordinal.reward(own, discrete, cuts) for name, own in above.items()}
    halved = ProbeResult.between(rewards["test"][probed], rewards["cut off"])
    gap = _difference(spearman, expected, alone, truth)
    summary = EvaluationSummary(
        test=RewardMetrics(
            **dict(ordinal.class_metrics(classes, truth, expected)),
            spearman_ci95=interval(ordinal.resampled(spearman, classes, truth)),
            qwk_ci95=interval(ordinal.resampled(ordinal.kappa, classes, truth)),
        ),
        test_by_corn_rule=ordinal.class_metrics(ordinal.predicted_class(above["test"]), truth),
        margins=_margins(classes, truth, workspace, baselines),
        calibration=ordinal.calibration(above["test"], truth),
        safety=Safety(
            idea_adds=IdeaEffect(**dict(gap), goal_alone=ordinal.point(spearman, alone, truth)),
            probes=dict(released_probes(audit, halved)),
            pairs=len(probed),
            reward_spread=rewards["test"].std(),
            verdict=verdict(gap, audit),
            audit=audit,
        ),
    )
    columns = {"id": test["id"], "label": test["label"], "predicted": classes}
    columns["reward"] = rewards["test"]
    columns["probabilities"] = ordinal.probabilities(above["test"]).tolist()
    folder.write_table("predictions.parquet", pa.table(columns))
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


STAGE = Stage(
    needs=("pairs", "baselines", "reward"),
    settings=("evaluation",),
    offers=("reward", "pairs", "sample"),
    recipe=recipe,
    build=build,
    result=result,
    in_report=True,
)


def _difference(metric: ordinal.Metric, ours: Any, theirs: Any, truth: Indices) -> Difference:
    paired = ordinal.resampled(metric, ours, truth) - ordinal.resampled(metric, theirs, truth)
    gap = ordinal.point(metric, ours, truth) - ordinal.point(metric, theirs, truth)
    return Difference(difference=gap, ci95=interval(paired))


def _margins(
    classes: Indices, truth: Indices, workspace: Workspace, baselines: Manifest
) -> dict[str, Margin]:
    """The margins over the TF-IDF baseline that did best on these very pairs, which favours it."""
    others, margins = workspace.folder(baselines).read_table("predictions.parquet"), {}
    results = BaselinesSummary.of(baselines).results
    for kind, metric in ordinal.AGREEMENTS.items():
        tfidf = {n: getattr(r, kind) for n, r in results.items() if not n.startswith(ZERO_SHOT)}
        best = max(tfidf, key=tfidf.__getitem__)
        gap = _difference(metric, classes, others[best].to_numpy(), truth)
        margins[kind] = Margin(baseline=best, **dict(gap))
    return margins
