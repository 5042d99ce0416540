"""A finished forecast's backtest, opened again for measurements of its own."""

from raysys.config.settings import Settings
from raysys.forecast.backtest.protocol import Backtest
from raysys.forecast.data.loading import Corpus
from raysys.runtime.cluster import connect
from raysys.workspace.store import Workspace


def stored_backtest(location: str) -> Backtest:
    workspace = Workspace(location)
    papers, embeddings, graph, tested = (
        workspace.require(name, "forecast SOURCE")
        for name in ("papers", "embeddings", "graph", "backtest")
    )
    sections = {name: own for name, own in tested.settings.items() if name in Settings.model_fields}
    connect(Settings().ray, workspace.root)
    return Backtest(Corpus(workspace, papers), Settings(**sections), embeddings, graph)
