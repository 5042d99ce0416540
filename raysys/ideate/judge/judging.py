"""The one judge: it compares any sources' scored ideas, with the verdicts of language models."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raysys.config.alignment import JudgeSettings
from raysys.ideate.judge import comparison
from raysys.ideate.judge.cases import CONTROL, QUESTION, SHOULD_FAIL, cases
from raysys.ideate.judge.comparison import (
    BySource,
    Contrasts,
    GoalMean,
    ScoreComparison,
    VerdictComparison,
)
from raysys.ideate.judge.ideas import IDEAS
from raysys.ideate.judge.measures import DESCRIPTION, ideas_of
from raysys.ideate.judge.reward_hacking import StockWord
from raysys.ideate.later.later_work import Ideas, LaterWork, PublishedSummary, cut_to, equal_lengths
from raysys.ideate.reward.audit import audit_notices
from raysys.ideate.rl.drift import variety
from raysys.llm.budget.estimates import DryRun
from raysys.llm.journal.answers import Answers
from raysys.llm.specs import Llm, named_llm, other_llm
from raysys.notices import Kind, Notice
from raysys.records import Record
from raysys.runtime.cluster import connect
from raysys.runtime.running import dataset_of
from raysys.runtime.tasks import run_task
from raysys.stage import Context, Result
from raysys.stats import Floats
from raysys.workspace.folder import Folder

VERDICTS, REAL = "verdicts.parquet", "real"
_KEPT = ["id", "place", "source", "idea"]
_MOST_PASSED = 0.25


class LaterWorkScore(Record):
    score: float | None
    ci95: list[float] | None


class Control(LaterWorkScore):
    real_ahead_by: GoalMean


class JudgeSummary(Record):
    goals: int
    sources: list[str]
    scores: dict[str, ScoreComparison]
    independent_spearman: float | None = None
    """Of the model behind the score `independent`, on the real test pairs."""
    judged_goals: int
    judges: dict[str, VerdictComparison]
    majority: VerdictComparison | None
    agreement: list[comparison.Agreement]
    failed: int
    later_work: dict[str, LaterWorkScore] = {}
    """By source, and for the `real` ideas. A split at random has none."""
    later_work_controls: dict[str, Control] = {}
    variety: dict[str, float] = {}
    stock_words: list[StockWord] = []
    conclusion: str = ""
    """This and `stock_words` are about RL against SFT."""

    @property
    def unbeaten_controls(self) -> list[str]:
        leads = {
            name: control.real_ahead_by.ci95 for name, control in self.later_work_controls.items()
        }
        return [name for name, ci95 in leads.items() if not ci95 or ci95[0] <= 0]


class JudgeResult(JudgeSummary, Result):
    ideas: str
    verdicts: str | None


def named_judges(context: Context) -> dict[str, Llm]:
    """Those of `--judge`, or else the model of `--llm`."""
    settings, llm = context.settings, named_llm(context.settings)
    judges = {name: other_llm(settings, name) for name in settings.judge.judges}
    return judges or ({llm.model: llm} if llm else {})


def ask_judges(context: Context, ideas: pa.Table, options: JudgeSettings) -> dict[str, Answers]:
    client, asked = context.client, cases(ideas, options)
    judges = named_judges(context) if len(asked) else {}
    if judges:
        connect(context.settings.ray, context.workspace.root)
    answers = client.each(
        judges, lambda name: client.ask(judges[name], QUESTION, dataset_of(asked), _KEPT)
    )
    if client.rules.dry_run:
        raise DryRun
    return answers


def judge_ideas(
    context: Context, ideas: pa.Table, contrasts: Contrasts, options: JudgeSettings, folder: Folder
) -> tuple[JudgeSummary, list[Notice]]:
    """Compares the sources by each of the table's scores, and writes any verdicts to `folder`."""
    sources = ideas["source"].unique().to_pylist()
    goals = len(ideas) // len(sources)

    def by_source(column: str, first: int = goals) -> dict[str, Floats]:
        values = ideas[column].to_numpy().astype(float).reshape(len(sources), goals)
        return dict(zip(sources, values[:, :first], strict=True))

    scores = {
        name: comparison.compare_scores(by_source(name), by_source("words"), contrasts)
        for name in ideas.drop_columns(DESCRIPTION).column_names
    }

    answers = ask_judges(context, ideas, options)
    texts = {source: ideas_of(ideas, source) for source in sources}
    later, controls = _later_work(context, ideas[:goals], texts, folder)
    if later:
        of_sources = {source: later[source] for source in sources}
        scores["later_work"] = comparison.compare_scores(of_sources, by_source("words"), contrasts)

    verdicts = {name: answered.table() for name, answered in answers.items()}
    judged = min(options.judged_goals or goals, goals) if verdicts else 0
    labels, words = ideas["label"].to_numpy()[:judged], by_source("words", judged)
    votes, judges, majority = {}, {}, None
    for name, table in verdicts.items():
        votes[name] = {source: _votes(table, source, judged) for source in sources}
        judges[name] = comparison.compare_verdicts(votes[name], labels, words, contrasts)
        judges[name].audit = {
            kind: comparison.share(_votes(table, kind, goals)) for kind in (*SHOULD_FAIL, CONTROL)
        }
    if verdicts:
        most = {s: comparison.majority([votes[name][s] for name in votes]) for s in sources}
        majority = comparison.compare_verdicts(most, labels, words, contrasts)
        scores["impact_rate"] = comparison.compare_scores(most, words, contrasts)
        _write_verdicts(folder, verdicts)

    pooled = {name: np.concatenate(list(votes[name].values())) for name in votes}
    summary = JudgeSummary(
        goals=goals,
        sources=sources,
        scores=scores,
        judged_goals=judged,
        judges=judges,
        majority=majority,
        agreement=comparison.agreement(pooled),
        failed=sum(answered.failed for answered in answers.values()),
        later_work={name: LaterWorkScore(**_mean(points)) for name, points in later.items()},
        later_work_controls={
            name: Control(**_mean(points), real_ahead_by=comparison.estimate(later[REAL] - points))
            for name, points in controls.items()
        },
        variety=variety(texts),
    )
    notices = [Notice(n.kind, f"{name}: {n}") for name in answers for n in answers[name].notices()]
    return summary, [*notices, *_later_work_notices(summary), *_audit_notices(judges)]


def judge_result(context: Context, stage: str, ideas_stage: str) -> JudgeResult:
    has_verdicts = context[stage].summary["judges"]
    return JudgeResult.from_stage(
        context[stage],
        ideas=f"{context.folder(ideas_stage)}/{IDEAS}",
        verdicts=f"{context.folder(stage)}/{VERDICTS}" if has_verdicts else None,
        notices=context.training_notices(stage) + audit_notices(context.folder("reward")),
    )


def _later_work(
    context: Context, goals: pa.Table, ideas: Ideas, folder: Folder
) -> tuple[BySource, BySource]:
    """Each goal's points, for the sources and the real ideas, and then for the controls."""
    if not (published := context.get("published")):
        return {}, {}
    rivals = {**ideas, REAL: goals["reference"].to_pylist()}
    load = partial(LaterWork, context.folder("published"), PublishedSummary.of(published), "test")

    def score() -> tuple[BySource, BySource]:
        test, lengths = load(), equal_lengths(rivals)
        return test.scores(goals, cut_to(rivals, lengths)), test.scores(
            goals, cut_to(test.controls(goals), lengths)
        )

    connect(context.settings.ray, context.workspace.root, models=True)
    of_sources, of_controls = run_task("Matching ideas with later papers", score)
    folder.write_table(
        "later_work.parquet", pa.table({"id": goals["id"], **of_sources, **of_controls})
    )
    return of_sources, of_controls


def _mean(points: Floats) -> dict[str, Any]:
    mean = comparison.estimate(points)
    return {"score": mean.value, "ci95": mean.ci95}


def _later_work_notices(summary: JudgeSummary) -> Iterator[Notice]:
    if not summary.later_work:
        message = "The ideas were not tested against later papers, which needs --split time."
        yield Notice(Kind.SKIPPED, message)
    elif unbeaten := summary.unbeaten_controls:
        message = (
            "The test against later papers is weak here, since real ideas do not clearly beat "
            f"{' or '.join(unbeaten)}: more --goals may settle that."
        )
        yield Notice(Kind.TRUST, message)


def _votes(verdicts: pa.Table, source: str, goals: int) -> Floats:
    given, votes = verdicts.filter(pc.field("source") == source), np.full(goals, np.nan)
    votes[given["place"].to_numpy()] = given["impactful"].cast(pa.float64()).to_numpy()
    return votes


def _write_verdicts(folder: Folder, verdicts: Mapping[str, pa.Table]) -> None:
    named = (t.append_column("judge", pa.repeat(name, len(t))) for name, t in verdicts.items())
    order = [(column, "ascending") for column in ("place", "source", "judge")]
    folder.write_table(VERDICTS, pa.concat_tables(named).sort_by(order))


def _audit_notices(judges: Mapping[str, VerdictComparison]) -> Iterator[Notice]:
    if not judges:
        yield Notice(Kind.SKIPPED, "The ideas were not judged: name a model with --judge.")
    for name, result in judges.items():
        passed = {kind: rate.value for kind, rate in result.audit.items() if rate.value is not None}
        if fooled := [kind for kind in SHOULD_FAIL if passed.get(kind, 0) > _MOST_PASSED]:
            shares = ", ".join(f"{kind} {passed[kind]:.0%}" for kind in fooled)
            message = f"{name} passed ideas that it should fail ({shares}): do not rely on it."
            yield Notice(Kind.TRUST, message)
        elif passed.get(CONTROL) == 0:
            message = f"{name} also failed every real idea, so its audit shows nothing."
            yield Notice(Kind.TRUST, message)
