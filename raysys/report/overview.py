"""What stands behind a served score: the map of topics, and the backtest."""

from typing import Any

from raysys.forecast.backtest.backtest import BacktestSummary
from raysys.forecast.scoring.fit import ModelSummary
from raysys.notices import Kind, Notice
from raysys.report.trust import result_for, trust_sentence
from raysys.workspace.manifest import Manifest
from raysys.workspace.store import Workspace


def overview(workspace: Workspace, model: Manifest) -> dict[str, Any]:
    backtest = workspace.manifest("backtest")
    scoring = result_for(model, backtest) if backtest else None
    tested = backtest if scoring else None
    cells = workspace.folder(model).read_table("timeline.parquet").to_pylist()
    notices = [*model.notices, *(tested.notices if tested else ())]
    if workspace.is_stale(model):
        notices.append(Notice(Kind.STALE, "The model is older than the corpus: run `raysys fit`."))
    return {
        "papers": model.rows.kept,
        "topics": ModelSummary.of(model).topics,
        "timeline": [cell | {"period": cell["period"].isoformat()} for cell in cells],
        "trust": trust_sentence(model, tested),
        "backtest": tested and BacktestSummary.of(tested).to_json()["forecasters"],
        "scored_by": scoring and scoring[0],
        "notices": notices,
    }
