"""What stands behind a served score: the map of topics, and the backtest."""

from typing import Any

from pydantic import Field

from raysys.forecast.backtest.backtest import BacktestSummary
from raysys.forecast.backtest.evaluator import ForecasterResult
from raysys.forecast.scoring.fit import ModelSummary
from raysys.forecast.scoring.trust import result_for, trust_sentence
from raysys.notices import Kind, Notice
from raysys.records import Record
from raysys.workspace.manifest import Manifest
from raysys.workspace.store import Workspace


class Overview(Record):
    version: str
    papers: int
    topics: list[str]
    timeline: list[dict[str, Any]] = Field(description="Each topic's papers and standing by date.")
    trust: str = Field(description="The backtest in plain words.")
    backtest: dict[str, ForecasterResult] | None = Field(description="Each forecaster's figures.")
    scored_by: str | None = Field(description="The entry of `backtest` that scores drafts.")
    notices: list[Notice]


def overview(workspace: Workspace, model: Manifest, version: str) -> Overview:
    backtest = workspace.manifest("backtest")
    scoring = result_for(model, backtest) if backtest else None
    tested = backtest if scoring else None
    cells = workspace.folder(model).read_table("timeline.parquet").to_pylist()
    notices = [*model.notices, *(tested.notices if tested else ())]
    if workspace.is_stale(model):
        notices.append(Notice(Kind.STALE, "The model is older than the corpus: run `raysys fit`."))
    return Overview(
        version=version,
        papers=model.rows.kept,
        topics=ModelSummary.of(model).topics,
        timeline=cells,
        trust=trust_sentence(model, tested),
        backtest=tested and BacktestSummary.of(tested).forecasters,
        scored_by=scoring and scoring[0],
        notices=notices,
    )
