"""One command's settings and language models, and the stages that others rest on."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa

from raysys.config.load import Choices
from raysys.config.settings import Settings
from raysys.corpus.checks import require_enough
from raysys.errors import UserError
from raysys.forecast.backtest import backtest
from raysys.forecast.embed import embed
from raysys.forecast.fit import fit
from raysys.forecast.forecasters import method_named
from raysys.forecast.graph import build_graph
from raysys.forecast.loading import Corpus
from raysys.forecast.windows import choose_windows, parse_cutoffs, parse_length
from raysys.llm.engine import Engine
from raysys.llm.estimates import DryRun
from raysys.pipeline.models import Models, choose_models
from raysys.pipeline.stored import COMMANDS
from raysys.workspace.manifest import Manifest
from raysys.workspace.store import Workspace

Document = dict[str, Any]


@dataclass
class Stages:
    """Each is brought up to date when it is first asked for."""

    corpus: Corpus
    settings: Settings
    engine: Engine
    models: Models

    @cached_property
    def embeddings(self) -> Manifest:
        workspace, papers = self.corpus.workspace, self.corpus.papers
        return embed(workspace, self.settings, papers, self.engine, self.models.embedder)

    @cached_property
    def graph(self) -> Manifest:
        verifier = self.models.verifier
        return build_graph(self.corpus, self.settings, self.embeddings, self.engine, verifier)

    def backtest(self) -> Manifest:
        require_enough(self.corpus.papers.summary["with_counts"])
        choose_windows(self.corpus.calendar, self.settings.backtest)  # refuse before embedding
        graph, llms = self._graph_for(self.settings.backtest.forecasters), self.models.forecasters
        return backtest(self.corpus, self.settings, self.embeddings, graph, self.engine, llms)

    def model(self, without: pa.Array | None = None) -> Manifest:
        require_enough(self.corpus.papers.summary["with_counts"])
        graph = self._graph_for([self.settings.fit.forecaster])
        return fit(self.corpus, self.settings, self.embeddings, graph, without)

    def _graph_for(self, forecasters: Iterable[str]) -> Manifest | None:
        return self.graph if any(method_named(name).uses_graph for name in forecasters) else None


def resume(
    workspace: Workspace, choices: Choices, command: str, work: Callable[[Stages], Document]
) -> Document:
    """Embeddings and the graph keep their stored settings and models, unless others are named."""
    workspace.require("papers", COMMANDS["papers"])  # a mistyped -w leaves no folder behind
    with workspace.writing():
        earlier = list(filter(None, map(workspace.manifest, ("embeddings", "graph"))))
        inherited = {name: values for made in earlier for name, values in made.settings.items()}
        settings = checked(choices.resolve(inherited))
        models = choose_models(settings, command, [] if choices.preset else earlier)
        corpus = Corpus(workspace, workspace.require("papers", COMMANDS["papers"]))
        engine = Engine(workspace, settings, command)
        return metered(engine, lambda: work(Stages(corpus, settings, engine, models)))


def metered(engine: Engine, work: Callable[[], Document]) -> Document:
    """Adds what the calls used; or, in a dry run, gives what they would use."""
    notices = []
    try:
        document = work()
        if not engine.rules.dry_run:
            return document | {"usage": engine.finish()}
    except DryRun:
        if engine.estimates:
            notices = ["Calls that rest on these answers, if any, are priced once they exist."]
    stages = [asdict(estimate) for estimate in engine.estimates]
    totals = {
        key: None if any(stage[key] is None for stage in stages) else sum(s[key] for s in stages)
        for key in ("calls", "input_tokens", "max_output_tokens", "cost")
    }
    return {"dry_run": True, **totals, "stages": stages, "notices": notices}


def checked(settings: Settings) -> Settings:
    """Refuses a mistyped setting before any work."""
    for name in settings.backtest.forecasters:
        method_named(name)
    if method_named(settings.fit.forecaster).prompted:
        raise UserError(
            f"{settings.fit.forecaster} is not fitted, so cannot score drafts: "
            "name it in --forecasters, or choose another --forecaster."
        )
    if settings.backtest.cutoffs:
        parse_cutoffs(settings.backtest.cutoffs)
    if settings.backtest.window:
        parse_length(settings.backtest.window)
    return settings
