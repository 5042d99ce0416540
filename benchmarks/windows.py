"""A backtest that is named on the command line, as WORKSPACE:CUTOFFS or WORKSPACE:CUTOFFS:known."""

from typing import Any

from raysys.config.settings import Settings
from raysys.forecast.backtest.protocol import Backtest
from raysys.forecast.data.loading import Corpus
from raysys.runtime.cluster import connect
from raysys.workspace.store import Workspace


def backtest_of(name: str, **sections: Any) -> Backtest:
    location, cutoffs, labels, *_ = *name.split(":"), "hindsight"
    workspace = Workspace(location)
    papers, embeddings, graph = (
        workspace.require(artefact, "graph") for artefact in ("papers", "embeddings", "graph")
    )
    windows = {"cutoffs": cutoffs, "window": "12m", "labels": labels}
    settings = Settings.model_validate({"backtest": windows, **sections})
    connect(settings.ray, workspace.root)
    return Backtest(Corpus(workspace, papers), settings, embeddings, graph)
