"""What stands behind a served score: the map of topics, and the backtest."""

from typing import Any

from pydantic import Field

from raysys.forecast.backtest.backtest import BacktestSummary
from raysys.forecast.backtest.evaluator import ForecasterResult
from raysys.forecast.scoring.fit import ModelSummary
from raysys.forecast.scoring.trust import backtest_of, caveats, describe, name_in, trust_sentence
from raysys.notices import Notice
from raysys.records import Record
from raysys.workspace.manifest import Manifest
from raysys.workspace.store import Workspace


class Overview(Record):
    version: str
    field: str = Field(description="The name of the corpus.")
    papers: int
    topics: list[str]
    timeline: list[dict[str, Any]] = Field(description="Each topic's papers and standing by date.")
    trust: str = Field(description="The backtest in plain words.")
    caveats: list[str] = Field(description="What its figures leave out.")
    backtest: dict[str, ForecasterResult] | None = Field(description="Each forecaster's figures.")
    scored_by: str | None = Field(description="The entry of `backtest` that scores drafts.")
    notices: list[Notice]


def overview(workspace: Workspace, model: Manifest, version: str) -> Overview:
    tested = backtest_of(workspace, model)
    cells = workspace.folder(model).read_table("timeline.parquet").to_pylist()
    field, notices = describe(workspace, model)
    return Overview(
        version=version,
        field=field,
        papers=model.rows.kept,
        topics=ModelSummary.of(model).topics,
        timeline=cells,
        trust=trust_sentence(model, tested),
        caveats=caveats(model, tested),
        backtest=tested and BacktestSummary.of(tested).forecasters,
        scored_by=tested and name_in(tested, model),
        notices=list(dict.fromkeys([*notices, *(tested.notices if tested else ())])),
    )
