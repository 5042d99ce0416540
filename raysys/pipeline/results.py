"""What each command returns. `--json` prints these records."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any, Self

from pydantic import ConfigDict

from raysys.corpus.schema import PapersSummary
from raysys.forecast.backtest.backtest import BacktestSummary
from raysys.forecast.embeddings.embed import EmbeddingsSummary
from raysys.forecast.graph.edges import GraphSummary
from raysys.forecast.scoring.fit import ModelSummary
from raysys.forecast.scoring.results import Score
from raysys.forecast.trends.results import Trends
from raysys.ideate.data.pairs import PairsSummary
from raysys.ideate.data.prompt_selection import PromptsSummary
from raysys.ideate.data.sample import SampleSummary
from raysys.ideate.judge.judging import JudgeSummary
from raysys.ideate.judge.sources import ComparisonSummary
from raysys.ideate.propose.results import Proposals
from raysys.ideate.reward.baselines import BaselineMetrics
from raysys.ideate.reward.evaluation import EvaluationSummary
from raysys.ideate.reward.training import RewardSummary
from raysys.ideate.rl.training import RlSummary
from raysys.ideate.sft.training import SftSummary
from raysys.llm.budget.estimates import Estimate
from raysys.llm.budget.spending import UsageReport
from raysys.notices import Kind, Notice
from raysys.records import Record
from raysys.study.study import StudySummary
from raysys.study.sweep import SweepSummary
from raysys.workspace.manifest import Manifest, Rows


class Result(Record):
    notices: list[Notice] = []
    usage: UsageReport | None = None
    report: str | None = None

    @classmethod
    def from_stage(cls, made: Manifest, **own: Any) -> Self:
        """The stage's summary and counts of rows, as far as this result has them, and `own`."""
        counts: dict[str, Any] = made.rows.model_dump() if issubclass(cls, Rows) else {}
        return cls.model_validate(made.summary | counts | own)


class StageResult(Result):
    """The summary of a stage that has no result type of its own."""

    model_config = ConfigDict(extra="allow")


class PlannedStage(Record):
    name: str
    build: bool
    why: str | None


class DryRunResult(Result):
    dry_run: bool
    calls: int
    input_tokens: int
    max_output_tokens: int
    cost: float | None
    stages: list[Estimate]
    plan: list[PlannedStage]

    @classmethod
    def of_calls(
        cls,
        calls: list[Estimate],
        notices: Sequence[Notice] = (),
        plan: Sequence[PlannedStage] = (),
    ) -> Self:
        later = Notice(
            Kind.SKIPPED, "Calls that rest on these answers, if any, are priced once they exist."
        )
        costs = [own.cost for own in calls]
        return cls(
            dry_run=True,
            calls=sum(own.calls for own in calls),
            input_tokens=sum(own.input_tokens for own in calls),
            max_output_tokens=sum(own.max_output_tokens for own in calls),
            cost=None if None in costs else sum(filter(None, costs)),
            stages=calls,
            plan=list(plan),
            notices=list(dict.fromkeys([*notices, *[later] * bool(calls)])),
        )


class IngestResult(PapersSummary, Rows, Result):
    dropped_rows: str | None


class SignalsResult(Result):
    papers: int
    signals: dict[str, int]
    lookups: dict[str, dict[str, int]]
    failed: int
    counted_by: dict[str, int]
    counted_on: date
    edges: int
    details: str


class EmbedResult(EmbeddingsSummary, Result):
    papers: int
    models: list[str]


class GraphResult(GraphSummary, Result):
    citations: int
    dropped: dict[str, int]
    neighbours: int | None = None
    verdicts: str | None = None
    graphml: str | None = None


class FitResult(ModelSummary, Result):
    papers: int


class BacktestResult(BacktestSummary, Result):
    trust: str


class ForecastResult(BacktestResult):
    """A corpus that allows no backtest has no forecasters or windows."""

    window_months: int = 0
    labels: str = ""
    field: str
    ingest: IngestResult
    scores: list[Score]


class TrendsResult(Trends, Result):
    members: str


class SweepResult(SweepSummary, Result):
    config: str


class StudyResult(StudySummary, Result):
    pass


class SampleResult(SampleSummary, Rows, Result):
    sample: str


class ExtractResult(PairsSummary, Rows, Result):
    pairs: str
    examples: list[dict[str, str]]


class PromptsResult(PromptsSummary, Result):
    papers: int
    details: str


class PairsOrigin(Record):
    source: str
    split: str
    cutoffs: list[str] | None
    parts: dict[str, dict[str, list[int]]]


class RewardResult(EvaluationSummary, RewardSummary, Result):
    baselines: dict[str, BaselineMetrics]
    pairs: PairsOrigin
    model: str


class SftResult(SftSummary, Result):
    pairs: int
    dropped: dict[str, int]
    model: str
    policy: str


class RlResult(RlSummary, Result):
    weights: Mapping[str, float]
    policy: str


class JudgeResult(JudgeSummary, Result):
    ideas: str
    verdicts: str | None


class ComparisonResult(ComparisonSummary, Result):
    ideas: str


class AlignResult(Result):
    reward: RewardResult
    sft: SftResult
    rl: RlResult
    judge: JudgeResult


class IdeateResult(Proposals, Result):
    pass
