"""The `evaluation` artefact: the reward model on the test pairs, and on altered ones."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from raysys.config.settings import Settings
from raysys.forecast.measurements import (
    Difference,
)
from raysys.ideate.data.pairs import read_pairs
from raysys.ideate.reward import ordinal, probes
from raysys.ideate.reward.baselines import ZERO_SHOT, BaselinesSummary
from raysys.ideate.reward.training import RewardSummary
from raysys.notices import Kind, Notice
from raysys.records import Record
from raysys.runtime.cluster import connect
from raysys.runtime.running import collect, dataset_of
from raysys.runtime.scaling import capacity
from raysys.stats import Floats, Indices, interval, spearman
from raysys.workspace.folder import Folder
from raysys.workspace.manifest import Manifest, Outcome, Recipe, Rows
from raysys.workspace.store import Workspace

if TYPE_CHECKING:
    from raysys.ideate.reward.network import RewardNetwork

_PAIRS_A_BLOCK = 128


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
    probes: dict[str, probes.ProbeResult]
    pairs: int
    reward_spread: float
    verdict: str


class EvaluationSummary(Record):
    test: RewardMetrics
    test_by_corn_rule: ordinal.ClassMetrics
    margins: dict[str, Margin]
    calibration: ordinal.Reliability
    safety: Safety


def evaluate(
    workspace: Workspace, settings: Settings, pairs: Manifest, reward: Manifest, baselines: Manifest
) -> Manifest:
    count, discrete = settings.evaluation.probe_pairs, settings.reward.discrete
    cuts = RewardSummary.of(reward).cuts

    def build(folder: Folder) -> Outcome:
        test = read_pairs(workspace, pairs, "reward", "test")
        goals, ideas = test["goal"].to_pylist(), test["idea"].to_pylist()
        probed = np.random.default_rng(0).permutation(len(test))[:count]
        cases = {"test": (goals, ideas), "goal alone": (goals, [""] * len(test))}
        for name, changed in probes.altered([ideas[row] for row in probed]).items():
            cases[name] = ([goals[row] for row in probed], changed)
        connect(settings.ray, workspace.root, models=True)
        above, cut = _predict(cases, workspace.folder(reward), settings.reward.micro_batch_tokens)

        truth, classes = test["label"].to_numpy(), ordinal.predicted_class(above["test"], cuts)
        expected, alone = (ordinal.expected_class(above[case]) for case in ("test", "goal alone"))
        rewards = {name: ordinal.reward(own, discrete, cuts) for name, own in above.items()}
        found = {
            n: probes.response(rewards["test"][probed], rewards[n]) for n in probes.ALTERATIONS
        }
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
                probes=found,
                pairs=len(probed),
                reward_spread=rewards["test"].std(),
                verdict=probes.verdict(gap, found),
            ),
        )
        columns = {"id": test["id"], "label": test["label"], "predicted": classes}
        columns["reward"] = rewards["test"]
        columns["probabilities"] = ordinal.probabilities(above["test"]).tolist()
        folder.write_table("predictions.parquet", pa.table(columns))
        text = f"{cut:,} of {len(test):,} test pairs were cut to reward.max_tokens."
        notices = [Notice(Kind.CUT, text)] if cut else []
        return Outcome(rows=Rows(read=len(test), kept=len(test)), summary=summary, notices=notices)

    inputs = pairs.as_input() | reward.as_input() | baselines.as_input()
    recipe = Recipe(name="evaluation", settings={"probe_pairs": count}, inputs=inputs)
    return workspace.ensure(recipe, build)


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


def _predict(
    cases: dict[str, tuple[list[str], list[str]]], model: Folder, most_tokens: int
) -> tuple[dict[str, Floats], int]:
    """Each case's chances above each class, and how many test pairs were cut."""
    import ray.data

    goals, ideas = ([text for case in cases.values() for text in case[side]] for side in (0, 1))
    rows = pa.table({"place": np.arange(len(goals)), "goal": goals, "idea": ideas})
    gpus, cpus = sum(capacity("GPU")), min(filter(None, capacity("CPU")))  # fits any node
    workers = min(gpus or 1, -(-len(rows) // _PAIRS_A_BLOCK))
    scored = dataset_of(rows, _PAIRS_A_BLOCK).map_batches(
        RewardPredictor,
        fn_constructor_args=(model, "cuda" if gpus else "cpu", most_tokens),
        compute=ray.data.ActorPoolStrategy(min_size=1, max_size=workers, initial_size=workers),
        batch_format="pyarrow",
        num_cpus=0 if gpus else cpus,
        num_gpus=1 if gpus else 0,
    )
    table = collect(scored, "Testing the reward model", len(rows)).sort_by("place")
    above = ordinal.chance_above(np.array(table["logits"].to_pylist()))
    ends = np.cumsum([len(own) for own, _ in cases.values()])
    cut = int(table["cut"].to_numpy()[: ends[0]].sum())
    return dict(zip(cases, np.split(above, ends[:-1]), strict=True)), cut


@dataclass
class RewardPredictor:
    model: Folder
    device: str
    most_tokens: int

    @cached_property
    def network(self) -> "RewardNetwork":
        from raysys.ideate.reward.network import RewardNetwork

        with self.model.on_disk() as folder:
            return RewardNetwork.load(folder, self.device)

    def __call__(self, batch: pa.Table) -> pa.Table:
        goals, ideas = batch["goal"].to_pylist(), batch["idea"].to_pylist()
        logits = self.network.logits(goals, ideas, self.most_tokens).tolist()
        cut = self.network.encoder.encode(goals, ideas)[1]
        return pa.table({"place": batch["place"], "logits": logits, "cut": cut})
