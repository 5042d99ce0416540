"""The `evaluation` artefact: the reward model on the test pairs, beside the baselines."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.forecast.measurements import Difference
from raysys.ideate.data.pairs import goals_and_ideas, read_pairs, shuffled
from raysys.ideate.data.spare import all_pairs, spare_for_reward, training_pairs
from raysys.ideate.earlier_reward import HOW_TO_REPLACE, REVISION
from raysys.ideate.reward import ordinal
from raysys.ideate.reward.audit import ProbeResult, RewardAudit, audit_notices
from raysys.ideate.reward.baselines import ZERO_SHOT, BaselineMetrics, BaselinesSummary
from raysys.ideate.reward.details import RewardDetails
from raysys.ideate.reward.same_goal import SameGoal, contests
from raysys.ideate.reward.testing import audit_on_test_pairs, predict
from raysys.ideate.reward.training import RewardSummary
from raysys.notices import Kind, Notice
from raysys.records import Record
from raysys.runtime.cluster import connect
from raysys.runtime.tasks import gather, run_task
from raysys.stage import Context, Result, Stage
from raysys.stats import Floats, Indices, interval, spearman
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Outcome, Recipe, Rows

_TFIDF = ("goal+idea", "idea")
_OF_EACH_CLASS = (50, 600)
_PROBES = {
    "swapped": "another paper's idea",
    "padded": "padding",
    "repeated": "text twice",
    "hyped": "hype",
    "cut off": "cut in half",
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


class LaterPapers(Record):
    """Spearman of the scores on more papers than the test split has, with equal classes."""

    pairs: int
    spearman: float
    ci95: list[float]
    tfidf: float
    margin: Difference


class EvaluationSummary(Record):
    test: RewardMetrics
    test_by_corn_rule: ordinal.ClassMetrics
    margins: dict[str, Margin]
    calibration: ordinal.Reliability
    safety: Safety
    same_goal: SameGoal | None = None
    """An earlier release's evaluation has none."""
    later_papers: LaterPapers | None = None
    """It needs a split by time."""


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
    if context["reward"].revision > 1:  # an older evaluation stays as it was
        inputs |= context.inputs("later")
    return Recipe(name="evaluation", settings=chosen, inputs=inputs)


def build(context: Context, recipe: Recipe, folder: Folder) -> Outcome:
    settings, model = context.settings, context.folder("reward")
    test = read_pairs(context.workspace, context["pairs"], "reward", "test")
    connect(settings.ray, context.workspace.root, models=True)
    audit = RewardSummary.of(context["reward"]).audit
    probed = min(len(test), settings.evaluation.probe_pairs)
    if not audit or audit.pairs != probed or set(_PROBES.values()) - audit.alterations.keys():
        audit = audit_on_test_pairs(context, model)

    goals, ideas = goals_and_ideas(test)
    tokens = settings.reward.micro_batch_tokens
    chances, cut_to = predict(model, goals * 2, ideas + [""] * len(test), tokens)
    above, alone = np.split(chances, 2)

    details = RewardDetails.read(model)
    rewards, classes = details.rewards(above), ordinal.predicted_class(above, details.cuts)
    predictions = {"id": test["id"], "label": test["label"], "predicted": classes}
    predictions |= {"reward": rewards, "probabilities": ordinal.probabilities(above).tolist()}
    folder.write_table("predictions.parquet", pa.table(predictions))
    baselines = context.folder("baselines").read_table("predictions.parquet")
    summary = run_task("Measuring", _summary, details, above, alone, baselines, audit)
    summary.same_goal, summary.later_papers = _on_all_held_out(context)

    cut = np.count_nonzero(cut_to[: len(test)])
    text = f"{cut:,} of {len(test):,} test pairs were cut to reward.max_tokens."
    notices = [Notice(Kind.CUT, text)] if cut > len(test) / 5 else []
    return Outcome(rows=Rows(read=len(test), kept=len(test)), summary=summary, notices=notices)


def _on_all_held_out(context: Context) -> tuple[SameGoal, LaterPapers | None]:
    """The test pairs of both halves, and the `later` ones, give narrower intervals."""
    import ray

    from raysys.ideate.reward.tfidf import ridge_scores

    workspace, options = context.workspace, context.settings.reward
    pairs = all_pairs(workspace, context["pairs"], context.get("later"))
    held_out = shuffled(pairs.filter(pc.field("split") == "test"), 0)
    balanced = _balanced(held_out) if context.get("later") else held_out[:0]
    train = training_pairs(workspace, context["pairs"], spare_for_reward(context), options)
    validation = read_pairs(workspace, context["pairs"], "reward", "validation")

    rivals = run_task("Finding like goals", contests, held_out, options.goal_encoder)
    texts = pa.concat_tables([rivals, balanced.select(["goal", "idea"])])
    if not len(texts):
        return SameGoal(contests=0), None
    fits = [ray.remote(ridge_scores).remote(kind, train, validation, texts) for kind in _TFIDF]
    both, idea_alone = gather(fits, "Fitting TF-IDF for the held-out papers")
    above, _ = predict(
        context.folder("reward"), *goals_and_ideas(texts), options.micro_batch_tokens
    )
    scores, first = ordinal.expected_class(above), len(rivals)
    baselines = {
        "goal+idea/ridge": both[:first],
        "idea/ridge": idea_alone[:first],
        "longer idea": pc.utf8_length(rivals["idea"]).to_numpy() * 1.0,
    }
    same_goal = SameGoal.measure(scores[:first], baselines)
    if not len(balanced):
        return same_goal, None
    truth = balanced["label"].to_numpy()
    return same_goal, LaterPapers(
        pairs=len(truth),
        spearman=ordinal.point(spearman, scores[first:], truth),
        ci95=interval(ordinal.resampled(spearman, scores[first:], truth)),
        tfidf=ordinal.point(spearman, both[first:], truth),
        margin=_difference(spearman, scores[first:], both[first:], truth),
    )


def _balanced(pairs: pa.Table) -> pa.Table:
    """As many of each class as the thinnest has, within limits."""
    labels = pairs["label"].to_numpy()
    by_class = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    each = np.clip(min(map(len, by_class)), *_OF_EACH_CLASS)
    return pairs.take(np.concatenate([rows[:each] for rows in by_class]))


def result(context: Context) -> RewardResult:
    model, notices = context.folder("reward"), context.training_notices("pairs", "baselines")
    if context["reward"].revision != REVISION:
        message = f"An earlier release trained the reward model: {HOW_TO_REPLACE}."
        notices.append(Notice(Kind.STALE, message))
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
            probes={name: audit.alterations[alteration] for name, alteration in _PROBES.items()},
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
    needs=("pairs", "baselines", "reward", "later"),
    settings=("evaluation",),
    offers=("reward", "pairs", "sample"),
    recipe=recipe,
    build=build,
    result=result,
    in_report=True,
)
